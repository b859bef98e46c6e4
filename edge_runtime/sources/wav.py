"""Where the samples lie in a WAV, Wave64, AIFF or CAF file, whatever length its header states.

A recorder that dies leaves the length of its last save, or none. A file joined with `cat` states
that of its first part.
"""

import io
import re
import struct
from collections.abc import Collection, Iterator
from itertools import chain
from typing import BinaryIO, NamedTuple

from edge_runtime.errors import SomasoundError

_MAX_CHUNKS = 1000  # in a row, around the samples
_MAX_PARTS = 10_000
_SEARCHED_BYTES = 2**20  # at a time
_ALWAYS_SEARCHED_BYTES = 2**24
_MAX_JUNK_BYTES = 4096
_ID3_HEADER_BYTES = 10
_TAGS = (b"LIST", b"id3 ", b"ID3", b"TAG", b"APET")  # Known by name, so also when cut short.
_FORMAT_CHUNKS = (b"fmt ", b"COMM", b"desc")


class _Dialect(NamedTuple):
    forms: tuple[bytes, ...]  # what ends the file's header
    header_bytes: int
    chunk: struct.Struct  # a name and a size
    size_counts_header: bool = False
    alignment: int = 2


_RIFF = _Dialect((b"WAVE",), 12, struct.Struct("<4sI"))
_DIALECTS = {
    **dict.fromkeys((b"RIFF", b"RF64", b"BW64"), _RIFF),
    b"RIFX": _Dialect((b"WAVE",), 12, struct.Struct(">4sI")),
    b"FORM": _Dialect((b"AIFF", b"AIFC"), 12, struct.Struct(">4sI")),
    b"riff": _Dialect(
        (b"\x4f\x8e\xdb\x8a",), 40, struct.Struct("<4s12xQ"), size_counts_header=True, alignment=8
    ),
    b"caff": _Dialect((b"\0\1\0\0",), 8, struct.Struct(">4sQ"), alignment=1),
}


class Extent(NamedTuple):
    """A run of samples. One with no offset is silence that the file leaves out."""

    offset: int | None
    length_bytes: int


class Contents(NamedTuple):
    start: int  # of its header
    format_chunk: bytes
    extents: list[Extent]  # one for each part of a joined file
    understated: bool  # whether a reader that trusts the header would miss some


class _Chunk(NamedTuple):
    name: bytes
    body: int
    size: int


def find_samples(file: BinaryIO, start: int) -> Contents | None:
    """None if another format begins at `start`."""
    file_bytes = file.seek(0, io.SEEK_END)
    first, next_start = _part(file, start, file_bytes)
    if first is None or next_start == file_bytes:
        return first
    extents = list(first.extents)
    while next_start < file_bytes:
        part, next_start = _part(file, next_start, file_bytes)
        if part is None or part.format_chunk != first.format_chunk or len(extents) > _MAX_PARTS:
            raise SomasoundError(
                "several recordings of different formats were joined in it; replay each alone"
            )
        extents += part.extents
    return first._replace(extents=extents, understated=True)


def after_id3_tags(file: BinaryIO, start: int = 0) -> int:
    """Where the sound's own header starts. Tag editors put these before a file of any format."""
    file.seek(start)
    for _ in range(_MAX_CHUNKS):
        header = file.read(_ID3_HEADER_BYTES)
        if len(header) < _ID3_HEADER_BYTES or not header.startswith(b"ID3"):
            break
        size = sum(byte << 7 * place for place, byte in enumerate(reversed(header[6:])))
        footer_bytes = _ID3_HEADER_BYTES if header[5] & 0x10 else 0
        start = file.seek(size + footer_bytes, io.SEEK_CUR)
    return start


def offsets_of(signatures: Collection[bytes], file: BinaryIO, start: int = 0) -> Iterator[int]:
    """In order. The signatures are of one length."""
    overlap = max(map(len, signatures)) - 1
    for block_start in range(start, file.seek(0, io.SEEK_END), _SEARCHED_BYTES):
        file.seek(block_start)
        content = file.read(_SEARCHED_BYTES + overlap)
        found = (re.finditer(re.escape(each), content) for each in signatures if each in content)
        yield from sorted(block_start + match.start() for matches in found for match in matches)


def _part(file: BinaryIO, start: int, file_bytes: int) -> tuple[Contents | None, int]:
    """The recording whose header is at `start`, and where another starts or the file ends."""
    signature, dialect = _header_at(file, start)
    if dialect is None:
        return None, file_bytes
    format_chunk, long_size = b"", None
    for name, body, size in _chunks(file, dialect, start + dialect.header_bytes, file_bytes):
        if name in _FORMAT_CHUNKS:
            format_chunk = file.read(min(size, 40))
            if name == b"COMM":  # Leave out its count of frames.
                format_chunk = format_chunk[:2] + format_chunk[6:]
        elif name == b"ds64" and signature != b"RIFF":
            long_size = int.from_bytes(file.read(16)[8:], "little")
        elif name in (b"data", b"SSND"):
            stated_end = body + (size if long_size is None else long_size)
            if name == b"SSND":
                body = min(file_bytes, body + 8 + int.from_bytes(file.read(4), "big"))
            elif signature == b"caff":  # Its samples follow a count of edits.
                body = min(file_bytes, body + 4)
            # Writers disagree on whether an odd chunk is padded.
            padded_end = stated_end + (start - stated_end) % dialect.alignment
            for after in (stated_end, padded_end) if body <= stated_end <= file_bytes else ():
                if _is_trailer(file, dialect, after, file_bytes):
                    end = _next_header(file, _DIALECTS, after, file_bytes)
                    added = _added_samples(file, dialect, start, after, end)
                    extents = [Extent(body, stated_end - body), *added]
                    return Contents(start, format_chunk, extents, understated=bool(added)), end
            end = file_bytes
            if _is_worth_searching(format_chunk, file_bytes - body):
                end = _next_header(file, [signature], body, file_bytes)
            extents = [Extent(body, end - body)]
            return Contents(start, format_chunk, extents, understated=stated_end < end), end
    return None, file_bytes


def _header_at(file: BinaryIO, start: int) -> tuple[bytes, _Dialect | None]:
    file.seek(start)
    header = file.read(40)
    dialect = _DIALECTS.get(header[:4])
    is_whole = dialect is not None and header[: dialect.header_bytes].endswith(dialect.forms)
    return header[:4], dialect if is_whole else None


def _is_worth_searching(format_chunk: bytes, sample_bytes: int) -> bool:
    """For a joined file's header among the samples, which takes a second for each gigabyte.

    Where it leaves whole frames, it is a mere click. Otherwise it would mix up all that follow.
    """
    frame_bytes = int.from_bytes(format_chunk[12:14], "little") or 1
    return sample_bytes <= _ALWAYS_SEARCHED_BYTES or sample_bytes % frame_bytes > 0


def _next_header(file: BinaryIO, signatures: Collection[bytes], start: int, file_bytes: int) -> int:
    for offset in chain([start], offsets_of(signatures, file, start)):
        _, dialect = _header_at(file, offset)
        if dialect:
            return offset
    return file_bytes


def _added_samples(
    file: BinaryIO, dialect: _Dialect, header_start: int, start: int, end: int
) -> list[Extent]:
    """Some recorders go on in further chunks, and a tag editor may cut into unfinished sound."""
    chunks = _chunks(file, dialect, start, end)
    added = [Extent(body, min(size, end - body)) for name, body, size in chunks if name == b"data"]
    whole = next(_chunks(file, dialect, header_start, end))
    stated_end = whole.body + whole.size + -whole.size % dialect.alignment
    if added or not start <= stated_end < end - _MAX_JUNK_BYTES:
        return added
    rest = after_id3_tags(file, stated_end)
    is_sound = rest < end - _MAX_JUNK_BYTES and not _is_trailer(file, dialect, rest, end)
    return [Extent(rest, end - rest)] if is_sound else []


def _chunks(file: BinaryIO, dialect: _Dialect, start: int, file_bytes: int) -> Iterator[_Chunk]:
    """The file stands at each chunk's body as it is given."""
    for _ in range(_MAX_CHUNKS):
        body = start + dialect.chunk.size
        if body > file_bytes:
            return
        file.seek(start)
        name, size = dialect.chunk.unpack(file.read(dialect.chunk.size))
        if dialect.size_counts_header:
            size = max(0, size - dialect.chunk.size)
        yield _Chunk(name, body, size)
        start = body + size + -size % dialect.alignment


def _is_trailer(file: BinaryIO, dialect: _Dialect, start: int, file_bytes: int) -> bool:
    """Whether the file ends at `start`, or goes on with a chunk or a tag instead of sound."""
    chunk = next(_chunks(file, dialect, start, file_bytes), None)
    if chunk is None or chunk.name.startswith(_TAGS) or chunk.name in _DIALECTS:
        return True
    return all(32 <= byte < 127 for byte in chunk.name) and chunk.body + chunk.size <= file_bytes
