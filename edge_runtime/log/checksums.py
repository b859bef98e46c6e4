"""Telling a sound record from a damaged one. SQLite checks its pages' structure, not their data."""

import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgpack
from pydantic import TypeAdapter

from edge_runtime.i2s import MAX_CHANNELS
from edge_runtime.log.records import (
    CHECKSUM,
    DETAIL,
    MAX_NUMBER,
    NUMBERED_COLUMNS,
    RUN,
    SEQ,
    TYPE,
    ClockPoint,
    Coverage,
    Event,
    Mark,
    Row,
    Run,
    from_row,
    to_row,
)

_VERSION_1_TYPES: dict[type, TypeAdapter[Any]] = {
    kind: TypeAdapter(kind) for kind in (Event, Coverage, Mark, ClockPoint)
}


def checksums(rows: Iterable[Row]) -> list[int]:
    """The CRC-32 of each row as a MessagePack array, less 2**31, so that SQLite needs 4 bytes."""
    return [crc - 2**31 for crc in map(zlib.crc32, map(msgpack.Packer().pack, rows))]


def checksum(row: Row) -> int:
    return zlib.crc32(msgpack.packb(row)) - 2**31


def checksum_function() -> Callable[..., int]:
    """`checksum` for SQL, which gives each column as an argument."""
    pack, crc32 = msgpack.Packer().pack, zlib.crc32
    return lambda *row: crc32(pack(row)) - 2**31


def with_checksums(rows: list[Row]) -> list[Row]:
    return [(*row, its) for row, its in zip(rows, checksums(rows), strict=True)]


def all_match(stored: list[Row]) -> bool:
    """Whether rows match the checksums in their last column. Those of version 1 have none."""
    found = checksums(row[:CHECKSUM] for row in stored)
    return all(row[CHECKSUM] in (None, its) for row, its in zip(stored, found, strict=True))


def is_plausible_state(log_id: object, *seqs: object) -> bool:
    is_an_id = isinstance(log_id, str) and re.fullmatch("[0-9a-f]{32}", log_id) is not None
    return is_an_id and all(isinstance(seq, int) and 0 <= seq < MAX_NUMBER for seq in seqs)


def may_be_of_version_1(row: Row) -> bool:
    """For a row without a checksum. Version 1 wrote no prominence either.

    A flipped bit can shift a newer row's checksum into that column, and such a row is damaged.
    """
    return row[NUMBERED_COLUMNS.index("prominence_db")] is None


def is_plausible(row: Row, runs: Mapping[int, Run]) -> bool:
    """Version 1 wrote no checksums, so its rows can only be asked to make sense."""
    if not may_be_of_version_1(row):
        return False
    try:
        record = from_row(row[TYPE:])
        if isinstance(record, Run):
            return row[SEQ] == row[RUN] and set(row[TYPE + 1 : DETAIL]) == {None}
        _VERSION_1_TYPES[type(record)].validate_python(record, strict=True)
        run = runs[row[RUN]]
    except (ValueError, KeyError):
        return False
    in_range = all(abs(value) < MAX_NUMBER for value in row if isinstance(value, int))
    if not (in_range and row[RUN] < row[SEQ] and to_row(record) == row[TYPE:]):
        return False
    match record:
        case Event(channel, kind, start, end, score, model=model):
            known = model in run.models and 0 < channel <= len(run.sites) and kind.isidentifier()
            return known and 0 <= start <= end and 0 <= score <= 1
        case Coverage(mask, state, start, end):
            return 0 < mask < 2**MAX_CHANNELS and state.isidentifier() and 0 <= start <= end
    return True
