"""Plays each file of a batch, here or on workers, so that the caller sees no difference.

A file is decoded once: its segments and its picture are made from the words that the belt hears.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
    error: SomasoundError | None = None  # in the last step, if the file fails part of the way in


class Playback(NamedTuple):
    run: Run
    listed_run: Run  # also with the model that names the segments, of which a log never hears
    stated_duration_s: float | None
    steps: Iterable[Step]


Outcome = Playback | SomasoundError  # the error if none of the file can be played


@dataclass(frozen=True)
class FilePlayer:
    player: Player
    raw: RawFormat | None
    segments: bool
    min_prominence_db: float | None
    picture_format: str | None = None  # such as "png"
    folder: Path = Path()  # from which relative paths count

    def play_each(self, files: Sequence[str], workers: Workers) -> Iterator[Outcome]:
        if not workers.scheduler and (workers.jobs == 1 or len(files) == 1):
            return map(self._play, files)
        portable = replace(self, player=self.player.for_workers(), folder=Path.cwd())
        return workers.map(portable._play_to_the_end, files)

    def _play_to_the_end(self, file: str) -> Outcome:
        # A worker may keep `self` between commands, so only a copy may hold on to models.
        outcome = replace(self, player=replace(self.player))._play(file)
        if isinstance(outcome, SomasoundError):
            return outcome
        return outcome._replace(steps=list(outcome.steps))

    def _play(self, file: str) -> Outcome:
        try:
            return self._start(file)
        except SomasoundError as error:
            return error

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
        # A file that fails at once must not be exported as one with no events.
        first_batch = list(islice(batches, 1))
        steps = self._steps(listed_run, chain(first_batch, batches), others, spectrogram)
        return Playback(run, listed_run, recording.stated_duration_s, steps)

    def _steps(
        self,
        run: Run,
        batches: Iterator[Batch],
        others: "OtherSounds | None",
        spectrogram: "Spectrogram | None",
    ) -> Iterator[Step]:
        heard: Batch = []
        try:
            for batch in batches:
                if others or spectrogram:
                    heard += batch
                yield Step(for_log=batch, to_list=self._prominent(batch))
        except SomasoundError as error:
            yield Step([], [], error=error)
            return
        if others:
            events = (record for record in heard if isinstance(record, Event))
            swallows = [event for event in events if run.models[event.model].task == "swallow"]
            segments: Batch = [*others.finish(swallows)]
            heard += segments
            yield Step(for_log=[], to_list=self._prominent(segments))
        if spectrogram and heard:
            yield Step([], [], picture=spectrogram.draw(run, self._prominent(heard)))

    def _prominent(self, batch: Batch) -> Batch:
        least_db = self.min_prominence_db
        return [it for it in batch if not isinstance(it, Event) or is_prominent(it, least_db)]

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
