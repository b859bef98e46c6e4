"""Labels: what their text says, and what can be wrong with their times."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, FiniteFloat

from edge_runtime.spans import EPSILON_S, Spans, as_spans

UNANNOTATED = "unannotated"
_OTHER_WORDS_FOR_UNANNOTATED = {"unlabelled", "unlabeled", "not_annotated", "ignore"}
# What a column of flags or classes says of a stretch that holds nothing.
NO_EVENT = {"0", "0_0", "false", "no", "none", "negative", "absent"}
_EDITORS_OWN_NAME = re.compile(r"(marker|region|cue)_?\d+")  # for one that nobody named
_CHANNEL = re.compile(r"(?<![a-z0-9])ch(?:annel)?[ _]?(\d{1,3})(?![a-z0-9])", re.IGNORECASE)
_MINUS = re.compile(r"^-(?=\d)")
_TENTATIVE = re.compile(r"\?|(?<![a-z])tentative(?![a-z])")
_REVIEWER = re.compile(r"\[by ([^\[\]]*)\]", re.IGNORECASE)
_END_TOLERANCE_S = 0.001  # Label editors round times.
_ROWS_AT_A_TIME = 10_000

Which = NDArray[np.bool_] | NDArray[np.intp] | slice


def folded(text: str) -> str:
    """Equal for spellings that differ only in letter case or in how accents are stored."""
    return unicodedata.normalize("NFKC", text).casefold()


@lru_cache(1000)
def normal_name(text: str) -> str:
    """`Bowel sound ` is `bowel_sound`."""
    # Indic and Thai scripts write their vowels as marks, which are no letters to `isalnum`.
    kept = (c if c.isalnum() or unicodedata.category(c)[0] == "M" else " " for c in folded(text))
    return "_".join(word for word in "".join(kept).split() if any(map(str.isalnum, word)))


class Meaning(NamedTuple):
    kind: str  # empty if the text names none
    tentative: bool
    channel: int | None


@lru_cache(1000)
def meaning(text: str) -> Meaning:
    """What a label's text says, as in `bowel? ch3`."""
    text = _REVIEWER.sub(" ", "none" if text == "[]" else text)  # pandas saves lists so.
    text = _MINUS.sub("minus ", text)  # Class -1 is not class 1.
    rest, doubts = _TENTATIVE.subn(" ", _CHANNEL.sub(" ", folded(text)))
    kind = normal_name(rest)
    if kind in _OTHER_WORDS_FOR_UNANNOTATED:
        kind = UNANNOTATED
    elif _EDITORS_OWN_NAME.fullmatch(kind):
        kind = ""
    return Meaning(kind, tentative=doubts > 0, channel=channel_in(text))


def reviewer_in(text: str) -> str:
    """The ann of `bowel [by ann]`."""
    return match[1].strip() if (match := _REVIEWER.search(text)) else ""


def channel_in(text: str) -> int | None:
    """The 3 of `bowel ch3`."""
    return int(match[1]) if (match := _CHANNEL.search(text)) else None


class Label(NamedTuple):
    onset_s: FiniteFloat
    offset_s: FiniteFloat
    kind: Annotated[str, AfterValidator(normal_name)]
    tentative: bool = False

    @property
    def span(self) -> tuple[float, float]:
        return self.onset_s, self.offset_s


@dataclass(frozen=True, eq=False)
class SpanArray(Sequence[Any]):
    """It reads like a tuple of (onset, offset) pairs, in a seventh of the memory."""

    spans: Spans

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.take(index)
        return next(iter(self.take(np.array([index]))))

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self.in_batches())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple | SpanArray) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def take(self, which: Which) -> Self:
        return type(self)(*(column[which] for column in vars(self).values()))

    def in_batches(self) -> Iterator[list[tuple]]:
        """As plain tuples, of which there are never millions at once."""
        for start in range(0, len(self), _ROWS_AT_A_TIME):
            spans, *others = vars(self.take(slice(start, start + _ROWS_AT_A_TIME))).values()
            yield list(zip(*(column.tolist() for column in (*spans.T, *others)), strict=True))


@dataclass(frozen=True, eq=False)
class Labels(SpanArray):
    """It reads like a tuple of `Label`."""

    kinds: NDArray[np.object_]
    tentative: NDArray[np.bool_]

    @classmethod
    def of(cls, labels: Sequence[Label]) -> Self:
        if isinstance(labels, cls):
            return labels
        return cls(
            as_spans([label.span for label in labels]),
            np.array([label.kind for label in labels], object),
            np.array([label.tentative for label in labels], bool),
        )

    @classmethod
    def of_kind(cls, kind: str, spans: Spans, *, tentative: bool = False) -> Self:
        return cls(spans, repeated(kind, len(spans)), np.full(len(spans), tentative))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        parts = parts or [cls.of([])]
        return cls(
            np.concatenate([part.spans for part in parts]),
            np.concatenate([part.kinds for part in parts]),
            np.concatenate([part.tentative for part in parts]),
        )

    def __iter__(self) -> Iterator[Label]:
        return map(Label._make, super().__iter__())

    @property
    def lengths_s(self) -> np.ndarray:
        return self.spans[:, 1] - self.spans[:, 0]

    def are_of(self, kinds: Collection[str]) -> NDArray[np.bool_]:
        return np.fromiter(map(frozenset(kinds).__contains__, self.kinds), bool, len(self))

    def in_order(self) -> Self:
        onsets, offsets = self.spans.T
        if (onsets[:-1] < onsets[1:]).all():
            return self
        return self.take(np.lexsort((self.tentative, self._kind_ranks(), offsets, onsets)))

    def first_misplaced(self, duration_s: float) -> tuple[int, str] | None:
        """The index of a label whose times are impossible, and what is wrong with them."""
        onsets, offsets = self.spans.T
        is_reversed = offsets < onsets
        wrong = is_reversed | (onsets < 0) | (offsets > duration_s + _END_TOLERANCE_S)
        if not wrong.any():
            return None
        index = int(wrong.argmax())
        label = describe(self[index])
        if is_reversed[index]:
            return index, f"{label} is reversed: it ends before it starts; swap its times"
        return index, (
            f"{label} is out of range: the recording runs from 0 to {duration_s:.10g} s;"
            " check that times are in seconds and belong to this recording"
        )

    def first_overlap(self) -> tuple[int, int] | None:
        """The indices of two firm labels of one kind that share time, the earlier one first."""
        onsets, offsets = self.spans.T
        if (offsets[:-1] <= onsets[1:]).all() and (onsets <= offsets).all():
            return None
        ranks = self._kind_ranks()
        order = np.lexsort((onsets, ranks))
        order = order[~self.tentative[order]]
        earlier, later = order[:-1], order[1:]
        clash = (ranks[earlier] == ranks[later]) & (onsets[later] < offsets[earlier] - EPSILON_S)
        if not clash.any():
            return None
        return int(earlier[clash.argmax()]), int(later[clash.argmax()])

    def _kind_ranks(self) -> NDArray[np.int32]:
        return _places_among(sorted(set(self.kinds)), self.kinds)


def describe(label: Label) -> str:
    return f"label {label.kind!r} at {label.onset_s:.10g} to {label.offset_s:.10g} s"


def repeated(text: str, count: int) -> NDArray[np.object_]:
    """One string many times over, in no more memory than once."""
    return _endless(text)[:count]


@lru_cache(100)
def _endless(text: str) -> NDArray[np.object_]:
    return np.broadcast_to(np.array(text, object), 2**27)  # more rows than a table may have


def groups(values: Sequence[Hashable] | np.ndarray) -> dict[Any, Which]:
    """Where each value occurs, in order of first occurrence."""
    distinct = list(dict.fromkeys(values))
    if len(distinct) <= 1:
        return dict.fromkeys(distinct, slice(None))
    places = _places_among(distinct, values)
    ends = np.bincount(places).cumsum()
    return dict(zip(distinct, np.split(places.argsort(kind="stable"), ends[:-1]), strict=True))


def _places_among(distinct: Sequence[Hashable], values: Iterable[Hashable]) -> NDArray[np.int32]:
    place = {value: index for index, value in enumerate(distinct)}
    return np.fromiter(map(place.__getitem__, values), np.int32)
