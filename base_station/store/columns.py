"""A run's records as arrays, straight from SQLite.

Making a Python tuple of each row would take most of an export's time. So SQLite writes each number
as one Unicode character and joins them all into one text, which NumPy reads as UTF-32.
"""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from edge_runtime.log.records import USABLE, Coverage, Event, Mark
from edge_runtime.spans import joined

if TYPE_CHECKING:  # A replay needs the columns, and should not load the store for them.
    from base_station.store.selection import Excerpt

Integers = NDArray[np.int64]

MISSING = -1024  # stands for NULL, and lies below every level in decibels
_CHARACTER_BITS = 20
_SAMPLE_COLUMNS = ("start_sample", "end_sample")  # These take two characters.
_SQL = {"score": "score * 100 + 0.5"}  # Scores are logged in hundredths.
_SIGNED_OR_NULL = ("level_dbfs", "rate_bpm", "prominence_db")
# A state that is not among these costs a second query.
_COMMON_STATES = (USABLE, "off_skin", "too_noisy", "paused", "clipped", "dead")
_EVENTS_IN_RANGE = (
    "run = :run AND type = 'event' AND start_sample >= :first AND start_sample < :end"
    " AND (:least IS NULL OR coalesce(prominence_db >= :least, 1))"
)
_COVERAGE_IN_RANGE = (
    "run = :run AND type = 'coverage' AND end_sample > :first AND start_sample < :end"
)


class Coded(NamedTuple):
    """A column with few different values, each row being an index into them."""

    values: Sequence[Any]
    codes: Integers

    @classmethod
    def of(cls, column: Sequence[Any]) -> Self:
        values = list(dict.fromkeys(column))
        return cls(values, np.array([values.index(value) for value in column]))

    def map(self, convert: Callable[[Any], Any]) -> "Coded":
        return Coded([convert(value) for value in self.values], self.codes)

    def tolist(self) -> list[Any]:
        return [self.values[code] for code in self.codes.tolist()]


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

    def part(self, rows: slice) -> "EventColumns":
        return EventColumns._make(
            Coded(each.values, each.codes[rows]) if isinstance(each, Coded) else each[rows]
            for each in self
        )

    def events(self) -> list[Event]:
        optional = {name: Nullable(getattr(self, name)) for name in ("rate_bpm", "prominence_db")}
        plain = (self._asdict() | optional).values()
        return list(map(Event._make, zip(*(column.tolist() for column in plain), strict=True)))


def read_events(
    db: sqlite3.Connection,
    excerpt: "Excerpt",
    min_prominence_db: float | None,
    fields: Sequence[str] = Event._fields,
) -> dict[str, Any]:
    """Columns of `EventColumns`, by onset. Each field that is left out saves time."""
    models = excerpt.stored.run.models
    likely = {"kind": [kind for each in models.values() for kind in each.kinds], "model": [*models]}
    values = excerpt.query_values | {"least": min_prominence_db}
    columns = _read(db, fields, _EVENTS_IN_RANGE, values, likely)
    if "score" in columns:
        columns["score"] = columns["score"] / 100
    return columns


def read_coverage(db: sqlite3.Connection, excerpt: "Excerpt") -> list[Coverage]:
    """Each unbroken stretch once, cut to the excerpt, by start."""
    fields = ("channel", "kind", *_SAMPLE_COLUMNS)
    rows = _read(db, fields, _COVERAGE_IN_RANGE, excerpt.query_values, {"kind": _COMMON_STATES})
    spans = np.column_stack([rows[name] for name in _SAMPLE_COLUMNS])
    spans = spans.clip(excerpt.first_sample, excerpt.end_sample)
    found = []
    for code, state in enumerate(rows["kind"].values):
        in_state = rows["kind"].codes == code
        for mask in np.unique(rows["channel"][in_state]).tolist():
            stretches = joined(spans[in_state & (rows["channel"] == mask)]).astype(int)
            found += [Coverage(mask, state, *stretch) for stretch in stretches.tolist()]
    return sorted(found, key=lambda stretch: stretch.start_sample)


def read_marks(db: sqlite3.Connection, excerpt: "Excerpt") -> list[Mark]:
    rows = db.execute(
        "SELECT kind, start_sample FROM records WHERE run = :run AND type = 'mark'"
        " AND start_sample >= :first AND start_sample < :end ORDER BY start_sample",
        excerpt.query_values,
    )
    return list(map(Mark._make, rows))


def _read(
    db: sqlite3.Connection,
    fields: Sequence[str],
    where: str,
    values: Mapping[str, Any],
    likely: Mapping[str, Sequence[str]],
) -> dict[str, Any]:
    """`likely` lists what each column of text is expected to hold."""
    texts = {name: list(dict.fromkeys(likely[name])) for name in likely if name in fields}
    characters, values = [], dict(values)
    for name in fields:
        if name in _SAMPLE_COLUMNS:
            characters += [f"{name} >> {_CHARACTER_BITS}", f"{name} & {2**_CHARACTER_BITS - 1}"]
        elif name in texts:
            cases = "".join(f" WHEN :{name}{n} THEN {n}" for n in range(len(texts[name])))
            characters.append(f"CASE {name}{cases} ELSE {len(texts[name])} END" if cases else "0")
            values |= {f"{name}{n}": text for n, text in enumerate(texts[name])}
        elif name in _SIGNED_OR_NULL:
            characters.append(f"{name} + {-MISSING}")  # char() takes NULL for 0.
        else:
            characters.append(_SQL.get(name, name))
    (content,) = db.execute(
        f"SELECT CAST(group_concat(char({', '.join(characters)}), '') AS BLOB)"
        f" FROM records WHERE {where}",
        values,
    ).fetchone()
    wide = (content or b"").decode(errors="surrogatepass").encode("utf-32-le", "surrogatepass")
    numbers = iter(np.frombuffer(wide, "<u4").reshape(-1, len(characters)).T.astype(np.int64, "C"))

    columns: dict[str, Any] = {}
    for name in fields:
        columns[name] = next(numbers)
        if name in _SAMPLE_COLUMNS:
            columns[name] = (columns[name] << _CHARACTER_BITS) + next(numbers)
        elif name in _SIGNED_OR_NULL:
            columns[name] += MISSING
    for name, expected in texts.items():
        if (columns[name] == len(expected)).any():
            held = db.execute(f"SELECT DISTINCT {name} FROM records WHERE {where}", values)
            return _read(db, fields, where, values, {**texts, name: [text for (text,) in held]})
    if (np.diff(columns["start_sample"]) < 0).any():  # A log is in the order of writing.
        order = np.argsort(columns["start_sample"], kind="stable")
        columns = {name: column[order] for name, column in columns.items()}
    return columns | {name: Coded(texts[name], columns[name]) for name in texts}
