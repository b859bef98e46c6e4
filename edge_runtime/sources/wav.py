"""Where the samples lie in a WAV, Wave64, AIFF or CAF file, whatever length its header states.

A recorder that dies leaves the length of its last save, or none. A file joined with `cat` states
that of its first part.
"""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from edge_runtime.errors import SomasoundError

_MAX_CHUNKS = 1000  # in a row, around the samples
_MAX_PARTS = 10_000
_TAGS = (b"LIST", b"id3 ", b"ID3", b"TAG")  # Known by name, so also when they are cut short.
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
    format_chunk: bytes
    extents: list[Extent]  # one for each part of a joined file
    understated: bool  # whether a reader that trusts the header would miss some


class _Chunk(NamedTuple):
    name: bytes
    start: int
    body: int
    size: int


def find_samples(file: BinaryIO) -> Contents | None:
    """None for another format."""
    file_bytes = file.seek(0, io.SEEK_END)
    first, next_start = _part(file, 0, file_bytes)
    if first is None or next_start is None:
        return first
    extents = list(first.extents)
    while next_start is not None:
        part, next_start = _part(file, next_start, file_bytes)
        if part is None or part.format_chunk != first.format_chunk or len(extents) > _MAX_PARTS:
            raise SomasoundError(
                "several recordings of different formats were joined in it; replay each alone"
            )
        extents += part.extents
    return Contents(first.format_chunk, extents, understated=True)


def _part(file: BinaryIO, start: int, file_bytes: int) -> tuple[Contents | None, int | None]:
    """The recording whose header is at `start`, and where another starts after it."""
    file.seek(start)
    header = file.read(40)
    dialect = _DIALECTS.get(header[:4])
    if dialect is None or not header[: dialect.header_bytes].endswith(dialect.forms):
        return None, None
    format_chunk, long_size = b"", None
    for name, _, body, size in _chunks(file, dialect, start + dialect.header_bytes, file_bytes):
        if name in _FORMAT_CHUNKS:
            format_chunk = file.read(min(size, 40))
            if name == b"COMM":  # Leave out its count of frames.
                format_chunk = format_chunk[:2] + format_chunk[6:]
        elif name == b"ds64" and not header.startswith(b"RIFF"):
            long_size = int.from_bytes(file.read(16)[8:], "little")
        elif name in (b"data", b"SSND"):
            end = body + (size if long_size is None else long_size)
            if name == b"SSND":
                body = min(file_bytes, body + 8 + int.from_bytes(file.read(4), "big"))
            elif header.startswith(b"caff"):  # Its samples follow a count of edits.
                body = min(file_bytes, body + 4)
            # Writers disagree on whether an odd chunk is padded.
            for after in (end, end + (start - end) % dialect.alignment):
                if body <= end <= file_bytes and _is_trailer(file, dialect, after, file_bytes):
                    extents, next_start = _more_samples(file, dialect, after, file_bytes)
                    stated = Extent(body, end - body)
                    return Contents(format_chunk, [stated, *extents], bool(extents)), next_start
            to_the_end = Extent(body, file_bytes - body)
            return Contents(format_chunk, [to_the_end], understated=end < file_bytes), None
    return None, None


def _more_samples(
    file: BinaryIO, dialect: _Dialect, start: int, file_bytes: int
) -> tuple[list[Extent], int | None]:
    """The samples that a recorder added in further chunks, and where a joined file starts."""
    extents: list[Extent] = []
    for name, chunk_start, body, size in _chunks(file, dialect, start, file_bytes):
        if name in _DIALECTS:
            return extents, chunk_start
        if name == b"data":
            extents.append(Extent(body, min(size, file_bytes - body)))
    return extents, None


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
        yield _Chunk(name, start, body, size)
        start = body + size + -size % dialect.alignment


def _is_trailer(file: BinaryIO, dialect: _Dialect, start: int, file_bytes: int) -> bool:
    """Whether the file ends at `start`, or goes on with a chunk or a tag instead of sound."""
    chunk = next(_chunks(file, dialect, start, file_bytes), None)
    if chunk is None or chunk.name.startswith(_TAGS) or chunk.name in _DIALECTS:
        return True
    return all(32 <= byte < 127 for byte in chunk.name) and chunk.body + chunk.size <= file_bytes
