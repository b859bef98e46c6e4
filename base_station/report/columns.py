"""A run's records as arrays, straight from SQLite.

SQLite joins each column into one text, which is three times as fast as making a tuple of each row.
"""

import json
from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from base_station.store.selection import Excerpt
from base_station.store.store import Store
from edge_runtime.log.records import USABLE

# As `is_prominent`: with no limit or no prominence the comparison is NULL, and the event counts.
PROMINENT = "coalesce(prominence_db >= :min_prominence_db, 1)"

_Fields = dict[str, tuple[str, str]]  # for each name, its type and its SQL

_EVENT: _Fields = {
    "channel": ("i1", "channel"),
    "onset_s": ("f8", "start_sample"),
    "duration_s": ("f8", "end_sample - start_sample"),
    "peak_hz": ("i4", "peak_hz"),
    "rate_bpm": ("i2", "coalesce(rate_bpm, 0)"),
    "also_heard_on": ("u1", "also_heard_on"),
}
_COVERAGE: _Fields = {
    "mask": ("i4", "channel"),
    "start": ("f8", "max(start_sample, :first)"),
    "end": ("f8", "min(end_sample, :end)"),
}
_MARK: _Fields = {"sample": ("f8", "start_sample")}


class ColumnReader:
    """An event's model and kind become one number, its `label`, the same in every run."""

    def __init__(self, store: Store, min_prominence_db: float | None) -> None:
        self._db, self._min_prominence_db = store.db, min_prominence_db
        self._event_codes: dict[str, int] = defaultdict(count().__next__)

    @property
    def models_and_kinds(self) -> list[list[str]]:
        """What the events' labels stand for."""
        return [text.split(" ", 1) for text in self._event_codes]

    def events(self, excerpt: Excerpt) -> NDArray[Any]:
        """Onsets and durations are in samples still."""
        chosen = f"type = 'event' AND start_sample >= :first AND {PROMINENT}"
        return self._read(excerpt, chosen, _EVENT, "model || ' ' || kind", self._event_codes)

    def coverage(self, excerpt: Excerpt) -> dict[str, NDArray[Any]]:
        """By state. `USABLE` is always there."""
        chosen = "type = 'coverage' AND end_sample > :first"
        codes = defaultdict(count(1).__next__, {USABLE: 0})
        spans = self._read(excerpt, chosen, _COVERAGE, "kind", codes)
        return {state: spans[spans["label"] == code] for state, code in codes.items()}

    def meal_marks(self, excerpt: Excerpt) -> NDArray[Any]:
        chosen = "type = 'mark' AND kind = 'meal' AND start_sample >= :first"
        return self._read(excerpt, chosen, _MARK, "kind", defaultdict(int))["sample"]

    def _read(
        self, excerpt: Excerpt, chosen: str, fields: _Fields, label: str, codes: dict[str, int]
    ) -> NDArray[Any]:
        joined = ", ".join(f"group_concat({sql})" for _, sql in fields.values())
        length, labels, *columns = self._db.execute(
            f"SELECT count(*), json_group_array({label}), {joined} FROM records"
            f" WHERE run = :run AND start_sample < :end AND {chosen}",
            excerpt.query_values | {"min_prominence_db": self._min_prominence_db},
        ).fetchone()
        table = np.empty(length, [("label", "i4"), *((n, kind) for n, (kind, _) in fields.items())])
        table["label"] = np.fromiter(map(codes.__getitem__, json.loads(labels)), "i4")
        for name, column in zip(fields, columns, strict=True):
            table[name] = np.fromstring(column or "", np.int64, sep=",")
        return table
