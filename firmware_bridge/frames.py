"""Checksummed frames in a stream of bytes that may hold anything."""

import struct
import zlib
from enum import IntEnum
from typing import NamedTuple

from cobs import cobs

VERSION = 1
MAX_PAYLOAD_BYTES = 512
_HEADER = struct.Struct(">B?BIII")
_CHECKSUM_BYTES = 4
_MAX_ENCODED_BYTES = cobs.max_encoded_length(_HEADER.size + MAX_PAYLOAD_BYTES + _CHECKSUM_BYTES)


class Kind(IntEnum):
    DATA = 1
    POLL = 2
    ACK = 3
    CLOSE = 4


class Frame(NamedTuple):
    version: int
    from_belt: bool  # so that a port which echoes cannot answer for the peer
    kind: int
    session: int
    stamp: int = 0
    number: int = 0
    payload: bytes = b""

    def encode(self) -> bytes:
        *header, payload = self
        body = _HEADER.pack(*header) + payload
        # The leading zero ends whatever noise came before.
        return b"\0" + cobs.encode(body + _checksum(body)) + b"\0"


class FrameReader:
    """Drops all that is not a whole frame, and never holds more than one frame's bytes."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, data: bytes) -> list[Frame]:
        *pieces, rest = (self._unfinished + data).split(b"\0")
        self._unfinished = rest[: _MAX_ENCODED_BYTES + 1]  # enough to stay too long
        return [frame for piece in pieces if piece and (frame := _decode(piece))]


def _decode(piece: bytes) -> Frame | None:
    if len(piece) > _MAX_ENCODED_BYTES:
        return None
    try:
        decoded = cobs.decode(piece)
    except cobs.DecodeError:
        return None
    body, checksum = decoded[:-_CHECKSUM_BYTES], decoded[-_CHECKSUM_BYTES:]
    if not 0 <= len(body) - _HEADER.size <= MAX_PAYLOAD_BYTES or checksum != _checksum(body):
        return None
    return Frame._make((*_HEADER.unpack_from(body), body[_HEADER.size :]))


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES)
