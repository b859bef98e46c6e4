"""Looped I2S words through the pipeline into a log. As a program, it prints its peak memory.

It imports only the runtime, so that the memory is the belt's and not the simulator's.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from edge_runtime import i2s
from edge_runtime.bundle import shipped_bundle
from edge_runtime.i2s import Source, Words
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import Event
from edge_runtime.pipeline import Assignment, describe_run, listen
from edge_runtime.shirt import ShirtRules


class Loop:
    def __init__(self, words: Words, loops: int) -> None:
        self._words, self._loops, self.channels = words, loops, words.shape[1]

    def __iter__(self) -> Iterator[Words]:
        for _ in range(self._loops):
            for start in range(0, len(self._words), i2s.RATE_HZ):
                yield self._words[start : start + i2s.RATE_HZ]


class DumpLoop:
    """Reads a raw dump again and again, holding one second of it at a time."""

    channels = i2s.MAX_CHANNELS

    def __init__(self, dump: Path, loops: int) -> None:
        self._dump, self._loops = dump, loops

    def __iter__(self) -> Iterator[Words]:
        for _ in range(self._loops):
            with self._dump.open("rb") as file:
                while len(words := np.fromfile(file, np.int32, i2s.RATE_HZ * self.channels)):
                    yield words.reshape(-1, self.channels)


def to_log(
    source: Source, assignments: Sequence[Assignment], path: Path, rules: ShirtRules | None = None
) -> int:
    """Return the number of events logged."""
    events = 0
    with EventLog(path) as log:
        run_id = log.start_run(describe_run(assignments, [""] * source.channels))
        for batch in listen(source, assignments, rules):
            log.append(run_id, batch)
            events += sum(isinstance(record, Event) for record in batch)
    return events


def _main(dump: Path, loops: int) -> None:
    channels = tuple(range(1, i2s.MAX_CHANNELS + 1))
    jobs = [Assignment(shipped_bundle("bowel"), channels)]
    to_log(DumpLoop(dump, loops), jobs, dump.with_suffix(f".{loops}.db"))
    # getrusage would report the parent's peak, which a child inherits.
    print(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


if __name__ == "__main__":
    _main(Path(sys.argv[1]), int(sys.argv[2]))
