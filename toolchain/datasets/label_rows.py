"""Labels as a label file gives them: each with its line, and perhaps a recording and a channel."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import MAX_CHANNELS
from toolchain.datasets.labels import (
    Label,
    Labels,
    Which,
    channel_in,
    meaning,
    repeated,
    reviewer_in,
)
from toolchain.datasets.tables import number

NO_CHANNEL = 0
_NO_LABEL = Label(np.nan, np.nan, "")


class LabelRow(NamedTuple):
    place: str  # for messages
    file: str | None  # the recording, where the label file names it
    channel: int | None
    label: Label | None  # None where a recording is listed as having no events
    reviewer: str = ""

    @classmethod
    def of_text(
        cls, place: str, file: str | None, onset_s: float, offset_s: float, text: str
    ) -> Self:
        kind, tentative, channel = meaning(text)
        if channel is not None:
            channel_number(str(channel), place)
        label = Label(round(onset_s, 6), round(offset_s, 6), kind, tentative)
        return cls(place, file, channel, label, reviewer_in(text))


@dataclass(frozen=True, eq=False)
class LabelRows:
    """Rows as arrays, since a table may hold millions. Iterating gives each as a `LabelRow`."""

    labels: Labels  # Times are NaN in a row that has no label.
    files: NDArray[np.object_]  # empty where a row names none
    channels: NDArray[np.int8]
    reviewers: NDArray[np.object_]
    places: NDArray[np.object_]  # such as "a.txt, line "
    lines: NDArray[np.int32]  # to follow the place; 0 if it is complete
    # The labels may come from a replay that kept each sound on its strongest channel only.
    strongest_only: bool = False
    # Times may run on from one recording into the next, as Raven's do in a file sequence.
    may_run_on: bool = False

    @classmethod
    def of(cls, rows: Iterable[LabelRow]) -> Self:
        if isinstance(rows, cls):
            return rows
        rows = list(rows)
        return cls(
            labels=Labels.of([row.label or _NO_LABEL for row in rows]),
            files=np.array([row.file or "" for row in rows], object),
            channels=np.array([row.channel or NO_CHANNEL for row in rows], np.int8),
            reviewers=np.array([row.reviewer for row in rows], object),
            places=np.array([row.place for row in rows], object),
            lines=np.zeros(len(rows), np.int32),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) <= 1:
            return parts[0] if parts else cls.of([])
        return cls(
            labels=Labels.joined([part.labels for part in parts]),
            files=_joined_texts([part.files for part in parts]),
            channels=np.concatenate([part.channels for part in parts]),
            reviewers=_joined_texts([part.reviewers for part in parts]),
            places=_joined_texts([part.places for part in parts]),
            lines=np.concatenate([part.lines for part in parts]),
            strongest_only=any(part.strongest_only for part in parts),
            may_run_on=any(part.may_run_on for part in parts),
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[LabelRow]:
        columns = zip(self.files, self.channels.tolist(), self.labels, self.labelled, strict=True)
        for index, (file, channel, label, labelled) in enumerate(columns):
            yield LabelRow(
                place=self.place(index),
                file=file or None,
                channel=channel or None,
                label=label if labelled else None,
                reviewer=self.reviewers[index],
            )

    @property
    def labelled(self) -> NDArray[np.bool_]:
        return np.isfinite(self.labels.spans[:, 0])

    @property
    def file_names(self) -> list[str]:
        return [name for name in dict.fromkeys(self.files) if name]

    def place(self, index: int | np.intp) -> str:
        return f"{self.places[index]}{self.lines[index] or ''}"

    def take(self, which: Which) -> Self:
        if isinstance(which, np.ndarray) and which.dtype == bool and which.all():
            return self
        labels = self.labels.take(which)

        def some(texts: np.ndarray) -> np.ndarray:
            return texts[: len(labels)] if _is_repeated(texts) else texts[which]

        return replace(
            self,
            labels=labels,
            files=some(self.files),
            channels=self.channels[which],
            reviewers=some(self.reviewers),
            places=some(self.places),
            lines=self.lines[which],
        )

    def on_channel(self, channel: int) -> Self:
        channels = np.full(len(self), channel, np.int8)
        return replace(self, channels=channels, strongest_only=False)


def channel_number(text: str, place: str = "") -> int:
    """Of `3` or `ch3`."""
    value = channel_in(text) or number(text)
    if value is None or value not in range(1, MAX_CHANNELS + 1):
        problem = f"no channel {text!r:.40}; channels count from 1 to {MAX_CHANNELS}"
        raise SomasoundError(f"{place}: {problem}" if place else problem)
    return int(value)


def _is_repeated(texts: np.ndarray) -> bool:
    return texts.strides == (0,) and len(texts) > 0


def _joined_texts(parts: Sequence[np.ndarray]) -> np.ndarray:
    """A column that is the same in every row goes on taking no memory."""
    if all(_is_repeated(part) and part[0] == parts[0][0] for part in parts):
        return repeated(parts[0][0], sum(map(len, parts)))
    return np.concatenate(parts)
