"""Reading an excerpt's events, coverage and marks from a store.

Making a Python tuple of each row would take most of a report's or an export's time. So SQLite
writes each number as the Unicode character of that number, and joins all rows into one text. As
UTF-32, that text is an array of the numbers.
"""

import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from base_station.store.columns import MISSING, Coded, Integers
from base_station.store.selection import Excerpt
from edge_runtime.log.records import USABLE, Coverage, Event, Mark
from edge_runtime.spans import joined

_CHARACTER_BITS = 20  # Unicode ends a little above 2**20.
# A state that is not among these costs a second query.
_COMMON_STATES = (USABLE, "off_skin", "too_noisy", "paused", "clipped", "dead")
_STARTS_IN_RANGE = "run = :run AND start_sample >= :first AND start_sample < :end"
_OVERLAPS_RANGE = "run = :run AND end_sample > :first AND start_sample < :end"


class _Field(NamedTuple):
    """How a column becomes numbers that fit a character, and how they become the column again."""

    numbers_sql: list[str]
    restore: Callable[..., Any]  # given an array for each of those numbers


def _small(column: str) -> _Field:
    return _Field([column], lambda numbers: numbers)


def _large(column: str) -> _Field:
    halves = [f"{column} >> {_CHARACTER_BITS}", f"{column} & {2**_CHARACTER_BITS - 1}"]
    return _Field(halves, lambda high, low: (high << _CHARACTER_BITS) + low)


def _signed_or_null(column: str) -> _Field:
    """SQLite takes NULL for the character 0, which thus comes back as `MISSING`."""
    return _Field([f"{column} + {-MISSING}"], lambda numbers: numbers + MISSING)


def _hundredths(column: str) -> _Field:
    return _Field([f"{column} * 100 + 0.5"], lambda numbers: numbers / 100)


def _one_of(column: str, texts: Sequence[str]) -> _Field:
    """Each text becomes its index, and any other the index after the last."""
    cases = "".join(f" WHEN :{column}{index} THEN {index}" for index in range(len(texts)))
    sql = f"CASE {column}{cases} ELSE {len(texts)} END" if texts else "0"
    return _Field([sql], lambda codes: Coded(texts, codes))


_NUMERIC_COLUMNS = {
    "channel": _small,
    "start_sample": _large,
    "end_sample": _large,
    "score": _hundredths,
    "level_dbfs": _signed_or_null,
    "peak_hz": _small,
    "also_heard_on": _small,
    "rate_bpm": _signed_or_null,
    "prominence_db": _signed_or_null,
}


def read_events(
    db: sqlite3.Connection,
    excerpt: Excerpt,
    min_prominence_db: float | None,
    fields: Sequence[str] = Event._fields,
) -> dict[str, Any]:
    """Columns of `EventColumns`, by onset. Each numeric field that is left out saves time."""
    where = f"type = 'event' AND {_STARTS_IN_RANGE}"
    if min_prominence_db is not None:
        where += " AND (prominence_db IS NULL OR prominence_db >= :least)"
    models = excerpt.stored.run.models
    kinds = (kind for model in models.values() for kind in model.kinds)
    values = excerpt.query_values | {"least": min_prominence_db}
    return _read(db, fields, where, values, {"kind": kinds, "model": models})


def read_coverage(db: sqlite3.Connection, excerpt: Excerpt) -> list[Coverage]:
    """Each unbroken stretch once, cut to the excerpt, by start."""
    fields = ("channel", "kind", "start_sample", "end_sample")
    where = f"type = 'coverage' AND {_OVERLAPS_RANGE}"
    columns = _read(db, fields, where, excerpt.query_values, {"kind": _COMMON_STATES})
    masks, states, starts, ends = columns.values()
    spans = np.column_stack([starts, ends]).clip(excerpt.first_sample, excerpt.end_sample)
    found = []
    for code, state in enumerate(states.values):
        in_state = states.codes == code
        for mask in sorted(set(masks[in_state].tolist())):
            stretches = joined(spans[in_state & (masks == mask)]).astype(int)
            found += [Coverage(mask, state, *stretch) for stretch in stretches.tolist()]
    return sorted(found, key=lambda stretch: stretch.start_sample)


def read_marks(db: sqlite3.Connection, excerpt: Excerpt) -> list[Mark]:
    rows = db.execute(
        f"SELECT kind, start_sample FROM main.records WHERE type = 'mark' AND {_STARTS_IN_RANGE}"
        " ORDER BY start_sample",
        excerpt.query_values,
    )
    return list(map(Mark._make, rows))


def _read(
    db: sqlite3.Connection,
    names: Sequence[str],
    where: str,
    values: Mapping[str, Any],
    expected: Mapping[str, Iterable[str]],
) -> dict[str, Any]:
    """The named columns, by start. `expected` lists what each column of text is likely to hold."""
    texts = {name: list(dict.fromkeys(likely)) for name, likely in expected.items()}
    named_texts = {f"{name}{i}": text for name in texts for i, text in enumerate(texts[name])}
    fields = {
        name: _one_of(name, texts[name]) if name in texts else _NUMERIC_COLUMNS[name](name)
        for name in names
    }
    columns = _fetch(db, fields, where, {**values, **named_texts})
    for name in texts:
        holds_other_text = (columns[name].codes == len(texts[name])).any()
        if holds_other_text:
            held = db.execute(f"SELECT DISTINCT {name} FROM records WHERE {where}", values)
            return _read(db, names, where, values, texts | {name: [text for (text,) in held]})
    if (np.diff(columns["start_sample"]) < 0).any():  # A log is in the order of writing.
        order = np.argsort(columns["start_sample"], kind="stable")
        return {name: column.take(order) for name, column in columns.items()}
    return columns


def _fetch(
    db: sqlite3.Connection, fields: Mapping[str, _Field], where: str, values: Mapping[str, Any]
) -> dict[str, Any]:
    numbers_sql = [sql for field in fields.values() for sql in field.numbers_sql]
    all_rows = f"group_concat(char({', '.join(numbers_sql)}), '')"
    query = f"SELECT CAST({all_rows} AS BLOB) FROM records WHERE {where}"
    (utf8,) = db.execute(query, values).fetchone()
    # Some numbers are those of surrogates, which a strict codec refuses.
    utf32 = (utf8 or b"").decode(errors="surrogatepass").encode("utf-32-le", "surrogatepass")
    rows = np.frombuffer(utf32, "<u4").reshape(-1, len(numbers_sql))
    numbers: dict[str, Integers] = dict(zip(numbers_sql, rows.T.astype(np.int64, "C"), strict=True))
    return {
        name: field.restore(*(numbers[sql] for sql in field.numbers_sql))
        for name, field in fields.items()
    }
