"""Log rows as compressed columns, one table for each type of record."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Annotated, Any

import msgpack
from pydantic import Field, StrictStr, TypeAdapter

from edge_runtime.log.records import ROW_COLUMNS, Row
from firmware_bridge.errors import BadMessage
from firmware_bridge.messages import Batch, unpack

MAX_RECORDS = 2048
MAX_UNPACKED_BYTES = 32 * 2**20
_STEP_SAMPLES = 480  # Events lie on a 10 ms grid, so what is left over is nearly always 0.
_NAMES = ("seq", "run", *ROW_COLUMNS)
_TIMES = ("start_steps", "start_rest", "length_steps", "length_rest")

_Integer = Annotated[int, Field(strict=True, gt=-(2**40), lt=2**40)]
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
        by_type[row[2]].append(row)
    return Batch(tables={kind: _pack_table(table) for kind, table in by_type.items()})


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
    rows.sort(key=lambda row: row[0])
    numbers = [after_seq, *(row[0] for row in rows), through_seq + 1]
    if any(first >= second for first, second in pairwise(numbers)):
        raise BadMessage("the belt sent records that were not asked for")
    if any(not 0 < run <= seq or (kind == "run") != (run == seq) for seq, run, kind, *_ in rows):
        raise BadMessage("the belt sent a record that does not follow its run")
    return rows


def _pack_table(rows: Sequence[Row]) -> dict[str, bytes]:
    columns: dict[str, Any] = dict(zip(_NAMES, zip(*rows, strict=True), strict=True))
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
    return list(zip(*(columns.get(name, empty) for name in _NAMES), strict=True))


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
