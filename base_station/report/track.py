"""Events with the time in which they were listened for."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_runtime.spans import Cover, Seconds, Spans

Events = NDArray[Any]  # as `ColumnReader` gives them, but in seconds and by onset


@dataclass(frozen=True)
class Track:
    """One task on some microphones."""

    usable: Cover
    events: Events

    @classmethod
    def pooled(cls, parts: Iterable["Track"]) -> Self:
        tracks = list(parts)
        if len(tracks) == 1 and (np.diff(tracks[0].onsets_s) >= 0).all():
            return cls(tracks[0].usable, tracks[0].events)
        events = np.concatenate([track.events for track in tracks])
        order = np.argsort(events["onset_s"], kind="stable")
        return cls(Cover.pooled(track.usable for track in tracks), events.take(order))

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
