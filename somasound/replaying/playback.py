"""Plays each file of a batch, here or on workers, so that the caller sees no difference.

A file is decoded once: its segments and its picture are made from the words that the belt hears.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from edge_runtime.bundle import Bundle, shipped_bundle
from edge_runtime.errors import SomasoundError
from edge_runtime.log.records import Event, Run, is_prominent
from edge_runtime.pipeline import Batch
from edge_runtime.replay import Player
from edge_runtime.sources.recording import FileRecording, RawFormat
from toolchain.jobs import Workers

if TYPE_CHECKING:
    from edge_runtime.detectors.lfcc_gmm.segments import OtherSounds
    from somasound.replaying.plots import Spectrogram


class Step(NamedTuple):
    """What a few more seconds of a file have given."""

    for_log: Batch  # all that a belt would log, so that a study can choose again
    to_list: Batch  # what the user asked to see
    picture: bytes = b""  # in the last step


class Playback(NamedTuple):
    run: Run
    listed_run: Run  # also with the model that names the segments, of which a log never hears
    stated_duration_s: float | None
    steps: Iterator[Step]


@dataclass(frozen=True)
class FilePlayer:
    player: Player
    raw: RawFormat | None
    segments: bool
    min_prominence_db: float | None
    picture_format: str | None  # such as "png"
    folder: Path = Path()  # from which relative paths count

    def start_each(
        self, files: Sequence[str], workers: Workers
    ) -> Iterator[Callable[[], Playback]]:
        """For each file, a function that raises if none of it can be played."""
        if not workers.scheduler and (workers.jobs == 1 or len(files) == 1):
            return (partial(self._start, file) for file in files)
        portable = replace(self, player=self.player.for_workers(), folder=Path.cwd())
        return (finished.start for finished in workers.map(portable._play_whole, files))

    def _play_whole(self, file: str) -> "_Finished":
        playback, steps, error = None, [], None
        try:
            # A worker may keep `self` between commands, so only a copy may hold on to models.
            playback = replace(self, player=replace(self.player))._start(file)
            for step in playback.steps:
                steps.append(step)
        except SomasoundError as failure:
            error = failure
        return _Finished(playback and playback._replace(steps=iter(steps)), error)

    def _start(self, file: str) -> Playback:
        recording = FileRecording(file, self.raw, self.folder)
        others = self._other_sounds(recording.channels) if self.segments else None
        spectrogram = None
        if self.picture_format:
            from somasound.replaying.plots import Spectrogram

            spectrogram = Spectrogram(recording.channels, self.picture_format)
        listeners = [each.feed for each in (others, spectrogram) if each]
        run, batches = self.player.start(recording, file, listeners)
        listed_run = run
        if others:
            model = {self._segment_model.model_id: self._segment_model.summary}
            listed_run = run.model_copy(update={"models": run.models | model})
        steps = self._steps(listed_run, batches, others, spectrogram)
        # A file that fails at once must not be exported as one with no events.
        first_step = list(islice(steps, 1))
        return Playback(run, listed_run, recording.stated_duration_s, chain(first_step, steps))

    def _steps(
        self,
        run: Run,
        batches: Iterator[Batch],
        others: "OtherSounds | None",
        spectrogram: "Spectrogram | None",
    ) -> Iterator[Step]:
        heard: Batch = []
        for batch in batches:
            if others or spectrogram:
                heard += batch
            yield Step(for_log=batch, to_list=self._prominent(batch))
        if others:
            events = (record for record in heard if isinstance(record, Event))
            swallows = [event for event in events if run.models[event.model].task == "swallow"]
            segments: Batch = [*others.finish(swallows)]
            heard += segments
            yield Step(for_log=[], to_list=self._prominent(segments))
        if spectrogram and heard:
            yield Step([], [], picture=spectrogram.draw(run, self._prominent(heard)))

    def _prominent(self, batch: Batch) -> Batch:
        return [
            record
            for record in batch
            if not isinstance(record, Event) or is_prominent(record, self.min_prominence_db)
        ]

    def _other_sounds(self, channels: int) -> "OtherSounds":
        from edge_runtime.detectors.lfcc_gmm.segments import OtherSounds

        jobs = self.player.assignments(channels)
        job = next(job for job in jobs if job.bundle.description.task == "swallow")
        return OtherSounds(self._segment_model, job.channels)

    @cached_property
    def _segment_model(self) -> Bundle:
        from edge_runtime.detectors.lfcc_gmm.classifier import METHOD

        own = self.player.bundle_for("swallow")
        # A spotter knows swallows alone.
        return own if own and own.description.method == METHOD else shipped_bundle("swallow-gmm")


class _Finished(NamedTuple):
    """A file that a worker has played as far as it could."""

    playback: Playback | None
    error: SomasoundError | None

    def start(self) -> Playback:
        if self.playback is None:
            assert self.error
            raise self.error
        return self.playback._replace(steps=self._steps(self.playback))

    def _steps(self, playback: Playback) -> Iterator[Step]:
        yield from playback.steps
        if self.error:
            raise self.error
