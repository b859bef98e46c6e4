"""What the page may ask. Recordings go by number, so no request can name a file."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from edge_runtime.errors import SomasoundError
from edge_runtime.tasks import task_named
from toolchain.datasets.labels import normal_name
from toolchain.review import edits, playback
from toolchain.review.adapt import ADAPTED, Adaptation
from toolchain.review.bundles import save_with_limits
from toolchain.review.candidates import Verdict
from toolchain.review.labels import Change, SignedLabel, kind_named, reviewer_named
from toolchain.review.queues import Stretch
from toolchain.review.target import Limits
from toolchain.review.views import View
from toolchain.review.workbench import Queue, Workbench

LONGEST_PLAYED_S = 60
_HIGHEST_SCORE, _HIGHEST_PROMINENCE_DB = 0.99, 60
_CURVE_POINTS, _MOST_PROBLEMS = 21, 5

Time = Annotated[float, Field(ge=0, le=1e8)]
Index = Annotated[int, Field(ge=0)]


class Empty(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class WithLimits(Empty):
    min_score: float = Field(ge=0, lt=1)
    min_prominence_db: int = Field(ge=0, le=200)

    @property
    def limits(self) -> Limits:
        return Limits(self.min_score, self.min_prominence_db)


class OfSound(Empty):
    sound: Index


class InView(OfSound):
    start_s: Time
    end_s: Time
    columns: int = Field(ge=1, le=4000)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.end_s <= self.start_s:
            raise ValueError("a view must end after it starts")
        return self

    @property
    def view(self) -> View:
        return View(self.start_s, self.end_s, self.columns)


class MarksInView(InView, WithLimits):
    pass


class Span(Empty):
    channel: Index
    onset_s: Time
    offset_s: Time


class Place(OfSound, Span):
    @property
    def stretch(self) -> Stretch:
        return Stretch(self.sound, self.channel, self.onset_s, self.offset_s)


class Played(Place):
    shift_hz: float = Field(ge=0, le=2000)


class Wanted(WithLimits):
    queue: Queue
    place: Place | None = None


class Decided(Place):
    kind: str
    decision: edits.Decision


class Given(Span):
    kind: str
    tentative: bool = False
    reviewer: str = ""

    @property
    def label(self) -> SignedLabel:
        return SignedLabel(**self.model_dump())


class Relabelled(OfSound):
    old: Given | None = None
    new: Given | None = None


class Undone(OfSound):
    added: list[Given]
    removed: list[Given]


class Api:
    """Each public method answers `POST api/NAME`, and takes the request's JSON."""

    def __init__(self, workbench: Workbench, adaptation: Adaptation) -> None:
        self._workbench, self._adaptation, self._target = workbench, adaptation, workbench.target

    def setup(self, _: Empty) -> dict[str, Any]:
        """What never changes."""
        workbench, target = self._workbench, self._target
        numbers = {str(sound.path): number for number, sound in enumerate(workbench.sounds)}
        return {
            "sounds": [
                {"name": sound.name, "duration_s": sound.duration_s, "channels": sound.channels}
                for sound in workbench.sounds
            ],
            "model": target.bundle.description.name,
            "trained_on": target.bundle.summary.trained_on,
            "kinds": target.kinds,
            "words": task_named(target.task).kinds,
            "is_spotter": target.spec is not None,
            "judges_clips": target.judges_clips,
            "limits": target.own_limits._asdict(),
            "lowest_score": target.lowest_score,
            "reviewer": workbench.reviewer,
            "folder": str(workbench.folder),
            "playback_rate_hz": playback.RATE_HZ,
            "longest_played_s": LONGEST_PLAYED_S,
            "mistakes": [
                {"sound": numbers[mistake.file], **mistake.model_dump(exclude={"file", "picture"})}
                for mistake in workbench.mistakes
                if mistake.file in numbers
                and mistake.channel in workbench.sounds[numbers[mistake.file]].channels
            ],
        }

    def status(self, _: Empty) -> dict[str, Any]:
        workbench = self._workbench
        return {
            "detecting": workbench.detecting,
            "analysed_s": workbench.analysed_s.tolist(),
            "adapting": self._adaptation.status,
        }

    def picture(self, asked: InView) -> dict[str, Any]:
        return self._workbench.picture(self._sound(asked), asked.view)

    def marks(self, asked: MarksInView) -> list[dict[str, Any]]:
        return self._workbench.marks(self._sound(asked), asked.view, asked.limits)

    def audio(self, asked: Played) -> bytes:
        self._sound(asked)
        if asked.offset_s - asked.onset_s > LONGEST_PLAYED_S + 0.001:
            raise SomasoundError(f"{LONGEST_PLAYED_S} s can be played at a time")
        return self._workbench.audio(asked.stretch, asked.shift_hz).tobytes()

    def next(self, asked: Wanted) -> list[dict[str, Any]]:
        """The next two, so that the page can fetch the second ahead."""
        place = None
        if asked.place:
            self._sound(asked.place)
            place = asked.place.stretch
        return self._workbench.next(asked.queue, asked.limits, 2, place)

    def decide(self, asked: Decided) -> dict[str, Any]:
        event = self._signed(asked, asked.kind)
        return self._changed(
            asked, lambda labels: edits.decided(labels, self._target, event, asked.decision)
        )

    def finish(self, asked: Place) -> dict[str, Any]:
        stretch = self._signed(asked, self._target.kinds[0])
        return self._changed(asked, lambda _: edits.finished(self._target, stretch))

    def relabel(self, asked: Relabelled) -> dict[str, Any]:
        old = asked.old.label if asked.old else None
        new = None
        if asked.new:
            new = self._signed(asked.new, asked.new.kind)._replace(tentative=asked.new.tentative)
        return self._changed(asked, lambda labels: edits.relabelled(labels, self._target, old, new))

    def undo(self, asked: Undone) -> dict[str, Any]:
        """It takes what another change returned, and returns what would redo that."""
        restored = [
            each.label._replace(kind=normal_name(each.kind), reviewer=reviewer_named(each.reviewer))
            for each in asked.removed
        ]
        change = Change(added=restored, removed=[each.label for each in asked.added])
        return self._changed(asked, lambda _: change)

    def figures(self, asked: WithLimits) -> dict[str, Any]:
        workbench, chosen = self._workbench, asked.limits
        events, stretches = workbench.samples()

        def point(limits: Limits) -> dict[str, Any]:
            return {
                **limits._asdict(),
                "precision": events.precision(limits)._asdict(),
                "recall": stretches.recall(limits)._asdict(),
            }

        scores = np.linspace(self._target.lowest_score, _HIGHEST_SCORE, _CURVE_POINTS).tolist()
        levels_db = range(0, _HIGHEST_PROMINENCE_DB + 1, 3)
        notes = [*workbench.problems[:_MOST_PROBLEMS], *workbench.label_notes()]
        if ADAPTED in self._target.bundle.description.card.provenance:
            notes.append("If this model was adapted on these labels, the figures flatter it.")
        return {
            **point(chosen),
            **workbench.counts(chosen),
            "unsure": int(np.count_nonzero(events.verdicts(chosen) == Verdict.UNSURE)),
            "stretches": stretches.count,
            "over_score": [point(chosen._replace(min_score=score)) for score in scores],
            "over_prominence": [point(chosen._replace(min_prominence_db=db)) for db in levels_db],
            "notes": notes,
        }

    def save_limits(self, asked: WithLimits) -> dict[str, Any]:
        events, stretches = self._workbench.samples()
        limits, folder = asked.limits, self._workbench.folder
        precision, recall = events.precision(limits), stretches.recall(limits)
        path = save_with_limits(self._target, limits, precision, recall, folder)
        return {"saved": str(path)}

    def adapt(self, _: Empty) -> dict[str, Any]:
        self._adaptation.start()
        return self._adaptation.status

    def stop_adapting(self, _: Empty) -> dict[str, Any]:
        self._adaptation.close()
        return self._adaptation.status

    def _sound(self, asked: OfSound) -> int:
        if asked.sound >= len(self._workbench.sounds):
            raise SomasoundError(f"there is no recording {asked.sound}")
        return asked.sound

    def _signed(self, span: Span, text: str) -> SignedLabel:
        kind = text if text in self._target.kinds else kind_named(text)
        label = SignedLabel(span.onset_s, span.offset_s, span.channel, kind)
        return label._replace(reviewer=self._workbench.reviewer).rounded()

    def _changed(self, asked: OfSound, plan: edits.Plan) -> dict[str, Any]:
        change = self._workbench.change(self._sound(asked), plan)
        return {
            "sound": asked.sound,
            "added": [label._asdict() for label in change.added],
            "removed": [label._asdict() for label in change.removed],
        }
