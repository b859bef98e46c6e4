"""Starts each file of a batch, here or on workers, so that the caller sees no difference."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from edge_runtime.errors import SomasoundError
from edge_runtime.log.records import Run
from edge_runtime.pipeline import Batch
from edge_runtime.replay import Player
from edge_runtime.sources.recording import FileRecording, RawFormat
from toolchain.jobs import Workers

Started = tuple[Run, Iterator[Batch]]


class _Played(NamedTuple):
    """A file that a worker has finished with."""

    run: Run | None
    batches: list[Batch]
    error: SomasoundError | None

    def start(self) -> Started:
        if self.run is None:
            assert self.error
            raise self.error
        return self.run, self._batches()

    def _batches(self) -> Iterator[Batch]:
        yield from self.batches
        if self.error:
            raise self.error


def start_each(
    player: Player, raw: RawFormat | None, files: Sequence[str], workers: Workers
) -> Iterator[Callable[[], Started]]:
    """For each file, a function that raises if none of it can be played."""
    in_this_process = not workers.scheduler and (workers.jobs == 1 or len(files) == 1)
    if in_this_process:
        return (partial(_start, player, raw, Path(), file) for file in files)
    play = partial(_play_whole, player.for_workers(), raw, Path.cwd())
    return (played.start for played in workers.map(play, files))


def _start(player: Player, raw: RawFormat | None, folder: Path, file: str) -> Started:
    run, batches = player.start(FileRecording(file, raw, folder), file)
    # A file that fails at once must not be exported as one with no events.
    return run, chain(list(islice(batches, 1)), batches)


def _play_whole(player: Player, raw: RawFormat | None, folder: Path, file: str) -> _Played:
    run, batches = None, []
    try:
        # A worker may keep `player` between commands, so only a copy may hold on to models.
        run, stream = _start(replace(player), raw, folder, file)
        for batch in stream:
            batches.append(batch)
    except SomasoundError as error:
        return _Played(run, batches, error)
    return _Played(run, batches, None)
