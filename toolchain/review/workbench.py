"""The workbench's state: recordings, their labels and the model's candidates, kept in step."""

import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np

from edge_runtime.errors import SomasoundError
from edge_runtime.spans import Spans, as_spans, merged
from toolchain.evaluation.mistakes import Mistake
from toolchain.evaluation.own_output import Likeness, same_edges
from toolchain.review import playback, queues, views
from toolchain.review.background import Background
from toolchain.review.candidates import (
    Candidates,
    Verdict,
    draws,
    fingerprints,
    judge,
    passing,
    spans_of,
)
from toolchain.review.detection import Failed, Found, detect
from toolchain.review.estimates import EventSample, StretchSample
from toolchain.review.labels import IMPORTED, Change, LabelFile, SignedLabel
from toolchain.review.overview import CELL_S, Pyramid, Scratch
from toolchain.review.queues import Stretch, Stretches
from toolchain.review.sounds import Sound
from toolchain.review.target import Limits, Target
from toolchain.spectrogram import BANDS, read_excerpt

Queue = Literal["random", "uncertain", "similar", "order", "stretches"]
_MOST_SAMPLED_STRETCHES = 500


class Workbench:
    """Any thread may call it. Detection goes on behind it until `close`."""

    def __init__(
        self,
        sounds: Sequence[Sound],
        target: Target,
        folder: Path,
        reviewer: str,
        mistakes: Sequence[Mistake] = (),
    ) -> None:
        self.sounds, self.target, self.folder, self.reviewer = sounds, target, folder, reviewer
        self.mistakes = mistakes
        self.analysed_s = np.zeros(len(sounds))
        self.detecting = True
        self.problems: list[str] = []
        self._lock = threading.RLock()
        self._labels = [LabelFile(sound, target.task, target.kinds[0]) for sound in sounds]
        self._own_output: set[int] = set()
        self._candidates = Candidates()
        self._stretches = Stretches(sounds, target.stretch_s)
        self._scratch = scratch = Scratch()
        self._levels = [
            Pyramid(scratch, each.duration_s, CELL_S, (len(each.channels), BANDS))
            for each in sounds
        ]
        self._scores = [
            Pyramid(scratch, each.duration_s, target.spec.spectrum.hop_s, (len(each.channels),))
            if target.spec
            else None
            for each in sounds
        ]
        files = [(sound.path, sound.channels) for sound in sounds]
        self._detection = Background(partial(detect, target.model, files), self._take, self._end)

    def wait_for_detection(self) -> None:
        self._detection.join()

    def close(self) -> None:
        self._detection.stop()
        self._scratch.close()

    def picture(self, sound: int, view: views.View) -> dict[str, Any]:
        return views.picture(self.sounds[sound], self._levels[sound], view)

    def marks(self, sound: int, view: views.View, limits: Limits) -> list[dict[str, Any]]:
        with self._lock:
            self._refresh(sound)
            labels = {each: self._labels[sound].on(each) for each in self.sounds[sound].channels}
            rows, scores = self._candidates.of(sound), self._scores[sound]
            return views.marks(rows, labels, scores, view, limits, self.target.kinds)

    def audio(self, place: Stretch, shift_hz: float) -> np.ndarray:
        sound, channel, start_s, end_s = self._checked(place)
        recording = self.sounds[sound].recording
        excerpt = read_excerpt(recording, [channel], start_s, end_s, playback.RATE_HZ)
        return playback.for_listening(excerpt, start_s, end_s, shift_hz)

    def next(
        self, queue: Queue, limits: Limits, count: int, place: Stretch | None = None
    ) -> list[dict[str, Any]]:
        """`place` is the sound to find more of, or the moment to go on from."""
        with self._lock:
            rows = self._candidates.all
            if queue == "stretches":
                ordered = self._stretches.in_order(self.analysed_s, self.reviewed)
                waiting = (stretch._asdict() for stretch, done in ordered if not done)
                return list(islice(waiting, count))
            if queue == "random":
                rows = queues.at_random(rows, limits, count)
            elif queue == "uncertain":
                rows = queues.least_sure(rows, limits, count)
            elif place is None:
                raise SomasoundError("choose an event or a label first")
            elif queue == "order":
                rows = queues.in_time_order(rows, limits, place.sound, place.onset_s, count)
            else:
                sound, channel, onset_s, offset_s = self._checked(place)
                channel_row = np.array([self.sounds[sound].channels.index(channel)])
                like = fingerprints(self._levels[sound], channel_row, as_spans([onset_s, offset_s]))
                rows = queues.most_like(rows, like[0], count)
            return views.described(rows, limits, self.target.kinds)

    def change(self, sound: int, plan: Callable[[Collection[SignedLabel]], Change]) -> Change:
        """It is on the disk when this returns."""

        def checked(labels: Collection[SignedLabel]) -> Change:
            change = plan(labels)
            for label in change.added:
                self._checked(Stretch(sound, label.channel, label.onset_s, label.offset_s))
            return change

        with self._lock:
            self._refresh(sound)
            change = self._labels[sound].change(checked)
            self._judge(sound, {label.channel for label in (*change.added, *change.removed)})
            return change

    def samples(self) -> tuple[EventSample, StretchSample]:
        with self._lock:
            rows = self._candidates.all
            return EventSample(rows), StretchSample(self.sampled_stretches(), self.truth, rows)

    def sampled_stretches(self) -> list[Stretch]:
        if self.target.judges_clips:
            return []
        with self._lock:
            ordered = self._stretches.in_order(self.analysed_s, self.reviewed)
            sample = []
            for stretch, is_labelled in islice(ordered, _MOST_SAMPLED_STRETCHES):
                if not is_labelled:
                    break
                sample.append(stretch)
            return sample

    def counts(self, limits: Limits) -> dict[str, int]:
        with self._lock:
            rows = self._candidates.all
            events = np.count_nonzero(passing(rows, limits))
            decided = np.count_nonzero(rows["verdict"] != Verdict.OPEN)
            return {
                "events": int(events),
                "near_misses": int(len(rows) - events),
                "decided": int(decided),
            }

    def reviewed(self, sound: int, channel: int) -> Spans:
        with self._lock:
            return self._labels[sound].on(channel).reviewed

    def undecided(self, sound: int, channel: int) -> Spans:
        """Events and near misses."""
        with self._lock:
            rows = self._candidates.of(sound)
            return spans_of(rows[(rows["channel"] == channel) & (rows["verdict"] == Verdict.OPEN)])

    def truth(self, sound: int, channel: int, *, tentative: bool = False) -> Spans:
        """The labels of the model's sound."""
        kinds = self.target.labels_for(self.target.kinds[0])
        with self._lock:
            return self._labels[sound].on(channel).truth(kinds, tentative=tentative)

    def label_notes(self) -> list[str]:
        """What a reader of the figures must know about labels that were not made here."""
        with self._lock:
            imported = sum(
                any(label.reviewer == IMPORTED for label in file.labels) for file in self._labels
            )
        notes = []
        if imported:
            notes.append(
                f"{imported} recording(s) came with labels, which count as reviewed. If a model"
                " wrote them, move them away or start afresh with --labels FOLDER."
            )
        if self._own_output:
            notes.append(
                f"The labels of {len(self._own_output)} recording(s) are this model's own untouched"
                " output, and are left out."
            )
        return notes

    def _checked(self, place: Stretch) -> Stretch:
        sound = self.sounds[place.sound]
        if place.channel not in sound.channels:
            raise SomasoundError(f"{sound.name} has no channel {place.channel} under review")
        if not 0 <= place.onset_s < place.offset_s <= sound.duration_s + 0.001:
            raise SomasoundError(f"{sound.name} runs from 0 to {sound.duration_s:.3f} s")
        return place

    def _refresh(self, sound: int) -> None:
        if self._labels[sound].refresh():
            self._judge(sound, self.sounds[sound].channels)

    def _judge(self, sound: int, channels: Collection[int], rows: np.ndarray | None = None) -> None:
        rows = self._candidates.of(sound) if rows is None else rows
        for channel in channels:
            judge(rows, channel, self._labels[sound].on(channel), self.target)

    def _take(self, message: Found | Failed) -> None:
        if isinstance(message, Failed):
            self.problems.append(f"Not analysed to its end: {message.cause}")
            return
        index, rows = message.sound, message.candidates
        sound, scores = self.sounds[index], self._scores[index]
        self._levels[index].append(message.levels)
        if scores:
            scores.append(message.scores)
        if len(rows):
            channel_rows = np.searchsorted(sound.channels, rows["channel"])
            rows["fingerprint"] = fingerprints(self._levels[index], channel_rows, spans_of(rows))
            rows["draw"] = draws(sound, rows["channel"], rows["onset_s"])
        with self._lock:
            self._judge(index, sound.channels, rows)
            self._candidates.append(index, rows)
            self.analysed_s[index] = min(message.until_s, sound.duration_s)
            if self.analysed_s[index] == sound.duration_s and self._holds_own_output(index):
                self._own_output.add(index)
                self._labels[index].forget_imported()
                self._judge(index, sound.channels)

    def _holds_own_output(self, sound: int) -> bool:
        entries = self.sounds[sound].entries
        if not entries or any(entry.reviewers or entry.simulated for entry in entries):
            return False
        rows = self._candidates.of(sound)
        rows = rows[passing(rows, self.target.own_limits)]
        labels = same = 0
        for entry in (entry for entry in entries if entry.channel in self.sounds[sound].channels):
            for index, kind in enumerate(self.target.kinds):
                own = rows[(rows["channel"] == entry.channel) & (rows["kind"] == index)]
                labels += len(entry.spans([kind]))
                same += same_edges(entry.spans([kind]), merged(spans_of(own)))
        return same > 0 and Likeness(labels, len(rows), same).identical

    def _end(self, failure: str | None) -> None:
        if failure:
            self.problems.append(f"Detection failed: {failure}")
        self.detecting = False
