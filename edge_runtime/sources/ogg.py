"""What an Ogg file's pages show and libsndfile passes over: further streams, and pauses."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

from edge_runtime.errors import SomasoundError
from edge_runtime.sources.wav import offsets_of

_FIRST_PAGE = b"OggS\x00\x02"
_PAGE = struct.Struct("<6xq4xI4xB")  # samples up to its end, its number, and count of segments
_FULL_SEGMENT_BYTES = 255  # Its packet goes on in the next.
_MAX_SKIP_S = 0.1
_OPUS_RATE_HZ = 48_000
# A frame's samples, by the top five bits of its packet (RFC 6716, section 3.1).
_OPUS_FRAMES = (480, 960, 1920, 2880) * 3 + (480, 960) * 2 + (120, 240, 480, 960) * 4


def chain_starts(file: BinaryIO) -> list[int]:
    """Empty for a lone stream. Streams that play together, as in a video, share one start."""
    first_pages = list(offsets_of([_FIRST_PAGE], file))
    starts, previous_end = [], None
    for offset in first_pages if len(first_pages) > 1 else ():
        if offset != previous_end:
            starts.append(offset)
        file.seek(offset)
        next(_pages(file), None)
        previous_end = file.tell()
    return starts


def refuse_pauses(file: BinaryIO) -> None:
    """A page whose time stamp moves on by more than its packets hold has a pause somewhere in it.

    Only decoding tells a Vorbis packet's length, so each counts as the longest that it can be.
    """
    pages = _pages(file)
    _, (header, *_) = next(pages)
    is_opus = header.startswith(b"OpusHead")
    rate_hz = _OPUS_RATE_HZ if is_opus else int.from_bytes(header[12:16], "little")
    previous = skipped = 0
    for stamp, packets in pages:
        if previous and packets:  # A stream that was cut from a longer one starts at any time.
            if is_opus:
                held = sum(map(_opus_samples, packets))
            else:
                held = len(packets) * 2 ** (header[28] >> 4) // 2
            skipped = max(0, skipped + stamp - previous - held)
            refuse_skip(skipped / rate_hz)
        previous = max(previous, stamp)


def refuse_skip(skipped_s: float) -> None:
    if skipped_s > _MAX_SKIP_S:
        raise SomasoundError(
            f"its time stamps skip {skipped_s:.1f} s, so later events would come too early;"
            " fill its pauses with `ffmpeg -i FILE -af aresample=async=1 new.wav`"
        )


def _pages(file: BinaryIO) -> Iterator[tuple[int, list[bytes]]]:
    """Each page's time stamp, and the first bytes of each packet that ends in it.

    It stops at damage, which libsndfile reports.
    """
    head, expected = b"", None
    while len(header := file.read(_PAGE.size)) == _PAGE.size and header.startswith(b"OggS"):
        stamp, number, segments = _PAGE.unpack(header)
        if expected is not None and number != expected:
            return
        packets, expected = [], number + 1
        for length in file.read(segments):
            segment = file.read(length)
            if len(segment) < length:  # The recorder died.
                return
            head = head or segment
            if length < _FULL_SEGMENT_BYTES:
                packets.append(head)
                head = b""
        yield stamp, packets


def _opus_samples(packet: bytes) -> int:
    table, count = packet[:2].ljust(2, b"\0")
    return _OPUS_FRAMES[table >> 3] * (1, 2, 2, count & 0x3F)[table & 3]
