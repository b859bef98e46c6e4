"""Many events as arrays, one for each field. Reports and exports work on these."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from edge_runtime.log.records import Event

Integers = NDArray[np.int64]

MISSING = -1024  # stands for None, and lies below every level in decibels


class Coded(NamedTuple):
    """A column with few different values, each row being an index into them."""

    values: Sequence[Any]
    codes: Integers

    @classmethod
    def of(cls, column: Sequence[Any]) -> Self:
        values = list(dict.fromkeys(column))
        return cls(values, np.array([values.index(value) for value in column]))

    def take(self, rows: Integers) -> "Coded":
        return Coded(self.values, self.codes[rows])

    def map(self, convert: Callable[[Any], Any]) -> "Coded":
        return Coded([convert(value) for value in self.values], self.codes)

    def tolist(self) -> list[Any]:
        return list(map(self.values.__getitem__, self.codes.tolist()))


class Nullable(NamedTuple):
    values: Integers  # with `MISSING` among them

    def tolist(self) -> list[int | None]:
        return [None if value == MISSING else value for value in self.values.tolist()]


class EventColumns(NamedTuple):
    """The fields of `Event`, for many events."""

    channel: Integers
    kind: Coded
    start_sample: Integers
    end_sample: Integers
    score: NDArray[np.float64]
    level_dbfs: Integers
    peak_hz: Integers
    model: Coded
    also_heard_on: Integers
    rate_bpm: Integers
    prominence_db: Integers

    @classmethod
    def of(cls, events: Sequence[Event]) -> Self:
        columns: dict[str, Any] = {}
        for name, column in zip(Event._fields, zip(*events, strict=True), strict=True):
            if name in ("kind", "model"):
                columns[name] = Coded.of(column)
            else:
                columns[name] = np.array([MISSING if value is None else value for value in column])
        return cls(**columns)

    def take(self, rows: Integers) -> "EventColumns":
        return EventColumns._make(column.take(rows) for column in self)
