"""Log rows as compressed columns, one table for each type of record."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Annotated, Any

import msgpack
from pydantic import Field, StrictStr, TypeAdapter

from edge_runtime.log.checksums import checksums
from edge_runtime.log.records import (
    DETAIL,
    MAX_NUMBER,
    NUMBERED_COLUMNS,
    ROW_COLUMNS,
    RUN,
    SCORE,
    SEQ,
    TYPE,
    Row,
    anchor_in,
    first_seq_of,
)
from firmware_bridge.errors import BadMessage
from firmware_bridge.messages import Batch, unpack

MAX_RECORDS = 2048
MAX_UNPACKED_BYTES = 32 * 2**20
_STEP_SAMPLES = 480  # Events lie on a 10 ms grid, so what is left over is nearly always 0.
_TIMES = ("start_steps", "start_rest", "length_steps", "length_rest")

_Integer = Annotated[int, Field(strict=True, gt=-MAX_NUMBER, lt=MAX_NUMBER)]
_SHAPES: dict[str, TypeAdapter[Any]] = {
    **{
        name: TypeAdapter(list[StrictStr | None] if kind == "TEXT" else list[_Integer | None])
        for name, kind in ROW_COLUMNS.items()
        if name not in ("type", "start_sample", "end_sample")
    },
    **dict.fromkeys(("seq", "run", *_TIMES), TypeAdapter(list[_Integer])),
}


def pack(rows: Sequence[Row]) -> Batch:
    """Rows are (seq, run, *row), in the log's order."""
    by_type = defaultdict(list)
    for row in rows:
        by_type[row[TYPE]].append(row)
    return Batch(
        tables={kind: _pack_table(table) for kind, table in by_type.items()},
        checksum=_checksum_of(map(_in_hundredths, rows)),
    )


def unpack_rows(batch: Batch, after_seq: int, through_seq: int) -> list[Row]:
    rows: list[Row] = []
    budget = MAX_UNPACKED_BYTES
    for kind, table in batch.tables.items():
        columns = {}
        for name, packed in table.items():
            if name not in _SHAPES:
                raise BadMessage(f"the belt sent the unknown column {name!r}; upgrade somasound")
            content = _inflate(packed, budget)
            budget -= len(content)
            columns[name] = unpack(content, _SHAPES[name], max_array_len=MAX_RECORDS)
        rows += _rows(kind, columns)
        if len(rows) > MAX_RECORDS:
            raise BadMessage("the belt sent too many records at once")
    rows.sort(key=lambda row: row[SEQ])
    numbers = [after_seq, *(row[SEQ] for row in rows), through_seq + 1]
    if any(first >= second for first, second in pairwise(numbers)):
        raise BadMessage("the belt sent records that were not asked for")
    if not all(map(_is_well_formed, rows)):
        raise BadMessage("the belt sent a record that does not follow its run, or a bad detail")
    if batch.checksum not in (None, _checksum_of(rows)):
        raise BadMessage("the belt's records do not match their checksum; sync again")
    return rows


def _is_well_formed(row: Row) -> bool:
    if row[TYPE] == "run":
        return row[RUN] == row[SEQ]
    if row[DETAIL] is None:
        return 0 < row[RUN] < row[SEQ] and row[TYPE] != "anchor"
    try:  # An anchor or a loss, which may be under no run.
        if row[TYPE] == "anchor":
            anchor = anchor_in(row)
            numbers = anchor.monotonic_ns, anchor.utc_ns, anchor.error_ns
            is_in_range = all(0 <= number < 2**62 for number in numbers)
        else:
            is_in_range = row[TYPE] == "coverage" and 0 < first_seq_of(row) <= row[SEQ]
    except ValueError:
        return False
    return is_in_range and 0 <= row[RUN] < row[SEQ]


def _checksum_of(rows: Iterable[Row]) -> int:
    return sum(checksums(rows)) % 2**32


def _in_hundredths(row: Row) -> Row:
    if row[SCORE] is None:
        return row
    return (*row[:SCORE], round(100 * row[SCORE]) / 100, *row[SCORE + 1 :])


def _pack_table(rows: Sequence[Row]) -> dict[str, bytes]:
    columns: dict[str, Any] = dict(zip(NUMBERED_COLUMNS, zip(*rows, strict=True), strict=True))
    starts, ends = columns.pop("start_sample"), columns.pop("end_sample")
    if columns.pop("type")[0] != "run":
        lengths = [end - start for start, end in zip(starts, ends, strict=True)]
        for name, values in ("start", _differences(starts)), ("length", lengths):
            columns[f"{name}_steps"] = [value // _STEP_SAMPLES for value in values]
            columns[f"{name}_rest"] = [value % _STEP_SAMPLES for value in values]
    for name in "seq", "run":
        columns[name] = _differences(columns[name])
    columns["score"] = [None if score is None else round(100 * score) for score in columns["score"]]
    return {
        name: zlib.compress(msgpack.packb(values))
        for name, values in columns.items()
        if any(value is not None for value in values)
    }


def _rows(kind: str, columns: dict[str, Any]) -> list[Row]:
    required = {"seq", "run", *(["detail"] if kind == "run" else _TIMES)}
    if not required <= columns.keys() or len(set(map(len, columns.values()))) != 1:
        raise BadMessage(f"the belt's table of {kind!r} records is incomplete")
    empty = [None] * len(columns["seq"])
    if kind != "run":
        starts = list(accumulate(_samples(columns, "start")))
        lengths = _samples(columns, "length")
        columns["start_sample"] = starts
        columns["end_sample"] = [sum(pair) for pair in zip(starts, lengths, strict=True)]
    columns |= {name: accumulate(columns[name]) for name in ("seq", "run")}
    columns["type"] = [kind] * len(empty)
    columns["score"] = [None if n is None else n / 100 for n in columns.get("score", empty)]
    return list(zip(*(columns.get(name, empty) for name in NUMBERED_COLUMNS), strict=True))


def _differences(values: Sequence[int]) -> list[int]:
    return [second - first for first, second in pairwise([0, *values])]


def _samples(columns: dict[str, Any], name: str) -> list[int]:
    pairs = zip(columns[f"{name}_steps"], columns[f"{name}_rest"], strict=True)
    return [steps * _STEP_SAMPLES + rest for steps, rest in pairs]


def _inflate(packed: bytes, limit: int) -> bytes:
    inflater = zlib.decompressobj()
    try:
        content = inflater.decompress(packed, limit + 1)
    except zlib.error as error:
        raise BadMessage(f"the belt sent a corrupt column ({error})") from error
    if len(content) > limit or not inflater.eof:
        raise BadMessage("the belt sent a column that is cut short or too large")
    return content
