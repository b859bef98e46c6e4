"""Reading the rows of a damaged SQLite file page by page.

SQLite reaches a row through the header, the schema and a chain of pages, and gives up if any of
them is damaged. Here each page is read by itself, so damage costs only the rows that it hit.
The layout is that of https://www.sqlite.org/fileformat2.html.
"""

import math
import struct
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

PAGE_BYTES = 4096
_FILE_HEADER_BYTES = 100
_TABLE_LEAF, _INDEX_LEAF, _INDEX_INTERIOR = _KINDS_WITH_ROWS = 13, 10, 2
_JOURNAL_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_MAX_ROW_BYTES = 2**20
_MAX_REPAIRS_A_PAGE = 2  # More rows than that are not hit by single bits.
_REPAIRED_BYTES = 128  # Longer rows are kept twice instead.
_UNREADABLE = (ValueError, IndexError, TypeError, struct.error)

T = TypeVar("T")
# From a row's values, and its rowid if it has one, to what it means; None if it is not sound.
# The last argument says that a bit was changed to get it, so it needs a matching checksum.
Recognise = Callable[[list[Any], int | None, bool], T | None]


def rows_in(path: Path, recognise: Recognise[T]) -> Iterator[T]:
    """Every row of every table and index that `recognise` accepts, in no order, some twice."""
    with closing(_Pages(path)) as pages:
        for number in range(1, pages.count + 1):
            yield from _rows_of_page(pages, number, recognise)


class _Pages:
    """A database's pages, with the newer ones from its write-ahead journal."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self.count = math.ceil(path.stat().st_size / PAGE_BYTES)
        self._newer: dict[int, bytes] = {}
        with suppress(FileNotFoundError):
            self._apply(Path(f"{path}-wal").read_bytes())

    def close(self) -> None:
        self._file.close()

    def read(self, number: int) -> bytes:
        if number in self._newer:
            return self._newer[number]
        self._file.seek(max(number - 1, 0) * PAGE_BYTES)
        return self._file.read(PAGE_BYTES).ljust(PAGE_BYTES, b"\0")

    def _apply(self, journal: bytes) -> None:
        frame_bytes, salt, uncommitted = _FRAME_HEADER_BYTES + PAGE_BYTES, journal[16:24], {}
        for start in range(_JOURNAL_HEADER_BYTES, len(journal) - frame_bytes + 1, frame_bytes):
            number, pages_after_commit, its_salt = struct.unpack_from(">II8s", journal, start)
            if its_salt == salt:  # Otherwise it is left over from before a checkpoint.
                uncommitted[number] = journal[start + _FRAME_HEADER_BYTES : start + frame_bytes]
                if pages_after_commit:
                    self._newer |= uncommitted
                    self.count = min(pages_after_commit, self.count + len(self._newer))


def _rows_of_page(pages: _Pages, number: int, recognise: Recognise[T]) -> Iterator[T]:
    page = pages.read(number)
    header = _FILE_HEADER_BYTES if number == 1 else 0

    def row_at(content: bytes, offset: int, kind: int, repaired: bool = False) -> T | None:
        try:
            return recognise(*_cell(pages, content, offset, kind), repaired)
        except _UNREADABLE:
            return None

    def pointers(kind: int) -> list[int]:
        start = header + (12 if kind == _INDEX_INTERIOR else 8)
        return [*struct.unpack_from(f">{(PAGE_BYTES - start) // 2}H", page, start)]

    # The kind and the count of rows in the page's header may be what was damaged.
    readable = (k for k in _KINDS_WITH_ROWS for at in pointers(k)[:2] if row_at(page, at, k))
    kind = next(readable, page[header])
    if kind not in _KINDS_WITH_ROWS:
        return
    count, offsets, failed = int.from_bytes(page[header + 3 : header + 5]), pointers(kind), []
    read: set[int] = set()
    for index, offset in enumerate(offsets):
        if offset not in read and (row := row_at(page, offset, kind)):
            read.add(offset)
            yield row
        elif index >= count:
            break
        else:
            failed.append(offset)
    if len(failed) > _MAX_REPAIRS_A_PAGE:
        return
    for offset in failed:
        # A changed offset can lead to another sound row, so the search does not stop at the first.
        for content, its_offset in _one_bit_changed(page, offset):
            if row := row_at(content, its_offset, kind, repaired=True):
                yield row


def _one_bit_changed(page: bytes, offset: int) -> Iterator[tuple[bytes, int]]:
    """A cell and its offset, with each bit of either flipped in turn."""
    for bit in range(16):
        yield page, offset ^ (1 << bit)
    cell = page[offset:]
    for index, byte in enumerate(cell[:_REPAIRED_BYTES]):
        for bit in range(8):
            yield cell[:index] + bytes([byte ^ (1 << bit)]) + cell[index + 1 :], 0


def _cell(pages: _Pages, page: bytes, offset: int, kind: int) -> tuple[list[Any], int | None]:
    size, offset = _varint(page, offset + (4 if kind == _INDEX_INTERIOR else 0))
    if size > _MAX_ROW_BYTES:
        raise ValueError("too long for a row")
    rowid, most_local = None, (PAGE_BYTES - 12) * 64 // 255 - 23
    if kind == _TABLE_LEAF:
        (rowid, offset), most_local = _varint(page, offset), PAGE_BYTES - 35
    if size <= most_local:
        return _values(page[offset : offset + size]), rowid
    least_local = (PAGE_BYTES - 12) * 32 // 255 - 23
    local = least_local + (size - least_local) % (PAGE_BYTES - 4)
    end = offset + (local if local <= most_local else least_local)
    payload, following = page[offset:end], int.from_bytes(page[end : end + 4])
    while len(payload) < size and 0 < following <= pages.count:
        overflow = pages.read(following)
        payload, following = payload + overflow[4:], int.from_bytes(overflow[:4])
    return _values(payload[:size]), rowid


def _values(payload: bytes) -> list[Any]:
    header_bytes, start = _varint(payload, 0)
    fields, size = _layout(payload[start:header_bytes])
    body = payload[header_bytes:]
    if len(body) != size:
        raise ValueError("the header does not fit the row")
    return [decode(body[place]) for decode, place in fields]


@lru_cache(maxsize=4096)
def _layout(header: bytes) -> tuple[list[tuple[Callable[[bytes], Any], slice]], int]:
    """How to read each field, and the size of them all. Most rows share a few headers."""
    fields, offset, start = [], 0, 0
    while offset < len(header):
        serial_type, offset = _varint(header, offset)
        decode, size = _field(serial_type)
        fields.append((decode, slice(start, start + size)))
        start += size
    return fields, start


def _field(serial_type: int) -> tuple[Callable[[bytes], Any], int]:
    if serial_type >= 12:
        return bytes.decode if serial_type % 2 else bytes, (serial_type - 12) // 2
    if serial_type in _INTEGER_BYTES:
        return lambda data: int.from_bytes(data, signed=True), _INTEGER_BYTES[serial_type]
    if serial_type == 7:
        return lambda data: struct.unpack(">d", data)[0], 8
    constant = {8: 0, 9: 1}.get(serial_type)
    return lambda _: constant, 0


def _varint(data: bytes, offset: int) -> tuple[int, int]:
    value = 0
    for end in range(offset + 1, offset + 9):
        value = value << 7 | data[end - 1] & 0x7F
        if data[end - 1] < 0x80:
            return value, end
    raise ValueError("larger than any size or number that is stored here")
