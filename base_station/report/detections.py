"""A run's events as arrays, with the time in which they were listened for."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from base_station.store.columns import MISSING
from base_station.store.excerpts import read_coverage, read_events, read_marks
from base_station.store.selection import Excerpt
from base_station.store.store import Store
from edge_runtime.log.records import USABLE
from edge_runtime.spans import Cover, Seconds, Spans

Events = NDArray[Any]  # as `ColumnReader` gives them, but in seconds and by onset
_COPIED = {"peak_hz": "i4", "rate_bpm": "i2", "channel": "i1", "also_heard_on": "u1"}
_DERIVED = {"onset_s": "f8", "duration_s": "f8", "label": "i4", "score_percent": "i2"}
_EVENT = np.dtype([*_DERIVED.items(), ("prominence_db", "i2"), *_COPIED.items()])
_COVERAGE = np.dtype([("mask", "i4"), ("start", "f8"), ("end", "f8")])


class Label(NamedTuple):
    model: str
    kind: str


class ColumnReader:
    """An event's model and kind become one number, its `label`, the same in every run."""

    def __init__(self, store: Store, min_prominence_db: float | None) -> None:
        self._db, self._min_prominence_db = store.db, min_prominence_db
        self._labels: dict[tuple[str, str], int] = defaultdict(count().__next__)

    @property
    def models_and_kinds(self) -> list[Label]:
        """What the events' labels stand for."""
        return list(map(Label._make, self._labels))

    def events(self, excerpt: Excerpt) -> NDArray[Any]:
        """Onsets and durations are in samples still. Only a replay's prominences are read."""
        fields = ["start_sample", "end_sample", "model", "kind", "score", *_COPIED]
        if excerpt.stored.run.recording is not None:
            fields.append("prominence_db")
        columns = read_events(self._db, excerpt, self._min_prominence_db, fields)
        models, kinds = columns["model"], columns["kind"]
        labels = [[self._labels[model, kind] for kind in kinds.values] for model in models.values]
        table = np.empty(len(models.codes), _EVENT)
        if len(table):
            table["label"] = np.array(labels)[models.codes, kinds.codes]
        table["onset_s"] = columns["start_sample"]
        table["duration_s"] = columns["end_sample"] - columns["start_sample"]
        table["score_percent"] = np.round(100 * columns["score"])
        table["prominence_db"] = columns.get("prominence_db", MISSING)
        for name in _COPIED:
            table[name] = columns[name].clip(0)  # A missing heart rate becomes 0.
        return table

    def coverage(self, excerpt: Excerpt) -> dict[str, NDArray[Any]]:
        """By state. `USABLE` is always there."""
        by_state: dict[str, list[tuple[int, int, int]]] = {USABLE: []}
        for mask, state, start, end in read_coverage(self._db, excerpt):
            by_state.setdefault(state, []).append((mask, start, end))
        return {state: np.array(spans, _COVERAGE) for state, spans in by_state.items()}

    def meal_marks(self, excerpt: Excerpt) -> NDArray[Any]:
        marks = read_marks(self._db, excerpt)
        return np.array([mark.sample for mark in marks if mark.kind == "meal"], float)


@dataclass(frozen=True)
class Detections:
    """One task on some microphones."""

    usable: Cover
    events: Events

    @classmethod
    def pooled(cls, parts: Iterable["Detections"]) -> Self:
        parts = list(parts)
        if len(parts) == 1 and (np.diff(parts[0].onsets_s) >= 0).all():
            return cls(parts[0].usable, parts[0].events)
        events = np.concatenate([part.events for part in parts])
        order = np.argsort(events["onset_s"], kind="stable")
        return cls(Cover.pooled(part.usable for part in parts), events.take(order))

    @cached_property
    def onsets_s(self) -> Seconds:
        return np.ascontiguousarray(self.events["onset_s"])

    @cached_property
    def intervals_s(self) -> Seconds:
        """From each onset to the next, where the microphone listened all the way."""
        gaps = np.diff(self.onsets_s)
        return gaps[self.usable.between(self.onsets_s) >= gaps - 1e-3]

    def counts(self, edges: ArrayLike) -> NDArray[np.intp]:
        return np.diff(np.searchsorted(self.onsets_s, np.asarray(edges)))

    def during(self, start_s: float, end_s: float) -> Events:
        return self.events[slice(*self.onsets_s.searchsorted([start_s, end_s]))]


def spans_of(events: Events) -> Spans:
    return np.column_stack([events["onset_s"], events["onset_s"] + events["duration_s"]])


def median(values: np.ndarray) -> float | None:
    return float(np.median(values)) if len(values) else None
