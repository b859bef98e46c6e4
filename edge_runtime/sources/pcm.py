"""Uncompressed samples as floats, which NumPy makes four times faster than libsndfile does."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.sources.wav import Extent

_TYPES = {"PCM_16": "<i2", "PCM_32": "<i4", "FLOAT": "<f4", "DOUBLE": "<f8"}
# By libsndfile's names for the encodings.
SAMPLE_BYTES = {
    **dict.fromkeys(("PCM_U8", "ULAW", "ALAW"), 1),
    "PCM_24": 3,
    **{subtype: np.dtype(code).itemsize for subtype, code in _TYPES.items()},
}


class Encoding(NamedTuple):
    subtype: str
    big_endian: bool = False
    unused_top_bits: int = 0  # ALSA's S24_LE has its 24 bits in the low end of 32.


@dataclass(frozen=True)
class PcmDecoder:
    path: Path
    rate_hz: int
    channels: int
    encoding: Encoding
    extents: list[Extent]

    @property
    def frames(self) -> int:
        return sum(extent.length_bytes // self._frame_bytes for extent in self.extents)

    @property
    def holds_integers(self) -> bool:
        return self.encoding.subtype not in ("FLOAT", "DOUBLE")

    @property
    def _frame_bytes(self) -> int:
        return SAMPLE_BYTES[self.encoding.subtype] * self.channels

    def read(self, first_frame: int) -> Iterator[Floats]:
        with self.path.open("rb") as file:
            for offset, length_bytes in self.extents:
                skipped = min(first_frame, length_bytes // self._frame_bytes)
                frames = length_bytes // self._frame_bytes - skipped
                first_frame -= skipped
                if offset is None:
                    yield from silence(frames, self.rate_hz, self.channels)
                    continue
                file.seek(offset + skipped * self._frame_bytes)
                count, block_count = frames * self.channels, self.rate_hz * self.channels
                for block in _read(file, self.encoding, count, block_count):
                    yield block.reshape(-1, self.channels)


def silence(frames: int, rate_hz: int, channels: int) -> Iterator[Floats]:
    for start in range(0, frames, rate_hz):
        yield np.zeros((min(rate_hz, frames - start), channels), np.float32)


def to_floats(samples: np.ndarray) -> Floats:
    """A fresh array on which full scale is 1."""
    with np.errstate(over="ignore"):  # An absurd double becomes infinite, which readers refuse.
        block = np.array(samples, np.float32, order="C")
    if samples.dtype.kind == "i":
        block *= -1 / np.iinfo(samples.dtype).min
    return block


def _read(
    file: io.BufferedIOBase, encoding: Encoding, count: int, block_count: int
) -> Iterator[Floats]:
    """`count` samples, as fresh flat arrays."""
    subtype, width = encoding.subtype, SAMPLE_BYTES[encoding.subtype]
    # These serve every block, as new pages would cost more than the conversion.
    buffer = np.empty(min(count, block_count) * width + 1, np.uint8)
    words = np.empty(min(count, block_count), np.int32)
    for start in range(0, count, block_count):
        size = min(block_count, count - start)
        content = buffer[: size * width]
        if file.readinto(content.data) < len(content):
            raise SomasoundError("it was cut short while it was being read")
        if encoding.big_endian:
            content[:] = content.reshape(size, width)[:, ::-1].flatten()
        if subtype == "PCM_24":  # Take each sample with the byte after it, and shift that out.
            overlapping: np.ndarray = np.ndarray(size, "<i4", buffer, strides=(3,))
            yield to_floats(np.left_shift(overlapping, 8 + encoding.unused_top_bits, words[:size]))
        elif encoding.unused_top_bits:
            yield to_floats(content.view(_TYPES[subtype]) << encoding.unused_top_bits)
        elif subtype in _TYPES:
            yield to_floats(content.view(_TYPES[subtype]))
        else:
            yield _byte_values(subtype).take(content)


@cache
def _byte_values(subtype: str) -> Floats:
    layout = {"format": "RAW", "subtype": subtype, "channels": 1, "samplerate": 1}
    return soundfile.read(io.BytesIO(bytes(range(256))), 256, dtype="float32", **layout)[0]
