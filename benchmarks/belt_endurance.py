"""The belt's service on a simulated full shirt: a long day, and kills at random moments.

python benchmarks/belt_endurance.py day --hours 24
python benchmarks/belt_endurance.py kills --count 200
"""

import argparse
import json
import logging
import multiprocessing
import os
import random
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edge_runtime import clock, i2s
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.belt.service import Service
from edge_runtime.config import find_config, load_config
from edge_runtime.i2s import RATE_HZ, Gap
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import ClockPoint, Coverage, Event
from edge_runtime.sources.live import Capture, Captured

LOOP_S = 30
FAST_BY = 50e-6  # the microphones' clock against the monotonic one
OVERRUN_EVERY_S = 1000


def simulate(path: Path) -> None:
    """In a process of its own, so that the simulator's memory is not counted."""
    from edge_runtime.sources.emulator import EmulatedSource
    from edge_runtime.sources.recording import ArrayRecording
    from toolchain.simulate.interference import Interference
    from toolchain.simulate.shirt import shirt_scene

    sites, rng = load_config("full-shirt").sites, np.random.default_rng(0)
    shirt = shirt_scene(rng, sites, LOOP_S, 8000, Interference(), per_minute=20)
    np.concatenate(list(EmulatedSource(ArrayRecording(shirt.audio, 8000)))).tofile(path / "words")
    onsets = [[label.onset_s for label in own] for own in shirt.labels]
    (path / "onsets").write_text(json.dumps(onsets))


def shirt(path: Path, seconds: int) -> Capture:
    words = np.empty((RATE_HZ, i2s.MAX_CHANNELS), np.int32)
    with (path / "words").open("rb") as file:
        for second in range(seconds):
            file.seek(second % LOOP_S * words.nbytes)
            file.readinto(words)
            overrun = second % OVERRUN_EVERY_S == OVERRUN_EVERY_S - 1
            yield Captured(Gap(RATE_HZ) if overrun else words, round(second * 1e9 / (1 + FAST_BY)))


def new_belt(path: Path) -> BeltFolder:
    folder = BeltFolder(path)
    folder.setup.mkdir(parents=True)
    shutil.copy(find_config("full-shirt"), folder.config)
    return folder


def peak_memory_mb() -> float:
    fields = Path("/proc/self/status").read_text().split()
    return round(int(fields[fields.index("VmHWM:") + 1]) * 1024 / 1e6, 1)


def day(path: Path, hours: float) -> dict[str, object]:
    folder, seconds, memory_mb = new_belt(path / "belt"), round(hours * 3600), []

    def watched(_: object) -> Capture:
        for second, captured in enumerate(shirt(path, seconds), 1):
            yield captured
            if second % (seconds // 4) == 0:
                memory_mb.append(peak_memory_mb())

    started_s = time.process_time()
    Service(folder, watched).run()
    cpu_s = time.process_time() - started_s

    with EventLog(folder.log) as log:
        records = [entry.record for entry in log.entries()]
    points = np.array([(0, 0), *(each for each in records if isinstance(each, ClockPoint))])
    onsets = json.loads((path / "onsets").read_text())
    events = [each for each in records if isinstance(each, Event) and each.kind == "bowel"]

    def error_ms(some: list[Event]) -> float:
        """Between an onset as the log dates it and the nearest true one, on the monotonic clock."""
        dated_s = np.interp([event.start_sample for event in some], *points.T) / RATE_HZ
        errors_s = [
            min((at_s * (1 + FAST_BY) % LOOP_S - np.array(onsets[event.channel - 1])), key=abs)
            for event, at_s in zip(some, dated_s, strict=True)
        ]
        return round(1000 * float(np.median(errors_s)), 1)

    part = len(events) // 24
    covered = [each for each in records if isinstance(each, Coverage) and each.channel_mask & 1]
    return {
        "peak_memory_mb_by_quarter": memory_mb,
        "onset_error_ms_first_and_last": [error_ms(events[:part]), error_ms(events[-part:])],
        "seconds_unaccounted": seconds
        - sum(c.end_sample - c.start_sample for c in covered) / RATE_HZ,
        "events": sum(isinstance(each, Event) for each in records),
        "log_mb": round(folder.log.stat().st_size / 1e6, 1),
        "cpu_ms_per_10_s": round(cpu_s * 1e4 / seconds, 1),
    }


def kills(path: Path, count: int) -> dict[str, object]:
    """Each run hears the same words, so what it logged must be a prefix of an undisturbed run."""
    clock.RTC_CLASS = path / "no-clock"  # This computer's readings would differ from run to run.
    calm, committed = new_belt(path / "calm"), []

    def counted(_: object) -> Capture:
        with EventLog(calm.log) as log:
            for captured in shirt(path, 2 * LOOP_S):
                yield captured
                committed.append(log.last_seq - 1)

    Service(calm, counted).run()
    with EventLog(calm.log) as log:
        expected = [entry.record for entry in log.entries(after_seq=1)]

    folder, rng = new_belt(path / "belt"), random.Random(0)
    history, worst_s, wrong = [], 0.0, 0
    for _ in range(count):
        done_s = killed_run(folder, path, rng)
        with EventLog(folder.log) as log:
            assert log.is_intact()
            entries = list(log.entries())
        new = [entry.record for entry in entries[len(history) + 1 :]]
        wrong += entries[: len(history)] != history or new != expected[: len(new)]
        wrong += bool(done_s) and len(new) < committed[done_s - 1]
        logged = max((each.end_sample for each in new if isinstance(each, Coverage)), default=0)
        # The second that was being analysed is lost too.
        worst_s, history = max(worst_s, done_s + 1 - logged / RATE_HZ), entries
    return {
        "kills": count,
        "runs_with_lost_or_doubled_records": wrong,
        "logs_set_aside": len(list(folder.corrupt_logs.glob("*"))),
        "most_seconds_unlogged": round(worst_s, 1),
    }


def killed_run(folder: BeltFolder, path: Path, rng: random.Random) -> int:
    """Return how many seconds the service had finished when it was killed."""
    reader, writer = os.pipe()

    def reporting(_: object) -> Iterator[Captured]:
        for captured in shirt(path, 2 * LOOP_S):
            yield captured
            os.write(writer, b".")
        signal.pause()

    if not (pid := os.fork()):
        try:
            Service(folder, reporting).run()
        finally:
            os._exit(1)
    os.close(writer)
    # Most kills aim at start-up and at the seconds in which the service commits.
    wait_s = rng.choice([0, 9, 10, 19, 20, rng.randrange(25), rng.randrange(25)])
    with os.fdopen(reader, "rb") as progress:
        done_s = len(progress.read(wait_s))
        time.sleep(rng.uniform(0, 0.015 if wait_s else 0.1))
        os.kill(pid, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL
        return done_s + len(progress.read())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=["day", "kills"])
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--count", type=int, default=200)
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # Each run would note that there are no GPIO pins.
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch)
        simulator = multiprocessing.get_context("spawn").Process(target=simulate, args=[path])
        simulator.start()
        simulator.join()
        figures = day(path, options.hours) if options.trial == "day" else kills(path, options.count)
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
