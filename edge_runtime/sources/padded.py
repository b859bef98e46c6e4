"""WAV samples that have fewer bits than their bytes hold.

WAV puts those bits at the top, but `arecord -f S24_LE` at the bottom, so the samples must tell.
Its header says 24 bits in older versions, and 32 in newer ones.
"""

import struct
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import MAX_CHANNELS
from edge_runtime.sources.pcm import Encoding, PcmDecoder
from edge_runtime.sources.wav import Contents, Extent

_FORMAT = struct.Struct("<HHI4xHH")  # tag, channels, rate, bytes in a frame, bits in a sample
_EXTENSION = struct.Struct("<18xH4xH")  # bits in use, and the true tag
_PCM_TAG, _EXTENSIBLE_TAG = 1, 0xFFFE
_PROBED_PLACES, _PROBED_FRAMES = 16, 1024
_MICROPHONE_STEP = 2**15  # in a file's 32-bit samples


def padded_decoder(path: Path, file: BinaryIO, contents: Contents) -> PcmDecoder | None:
    """None if the samples fill their bytes."""
    if len(contents.format_chunk) < _FORMAT.size:
        return None
    tag, channels, rate_hz, frame_bytes, bits = _FORMAT.unpack_from(contents.format_chunk)
    is_extensible = tag == _EXTENSIBLE_TAG and len(contents.format_chunk) >= _EXTENSION.size
    if is_extensible:
        bits, tag = _EXTENSION.unpack_from(contents.format_chunk)
    width = frame_bytes // channels if 1 <= channels <= MAX_CHANNELS else 0
    if tag != _PCM_TAG or (bits, width) not in ((18, 3), (20, 3), (20, 4), (24, 4), (32, 4)):
        return None
    values = _probed_values(file, contents.extents[0], channels, width)
    spare_bits = 8 if bits == 32 else 8 * width - bits
    all_ones = (1 << spare_bits) - 1
    fits_the_top = not (values & all_ones).any()
    fits_the_bottom = np.isin(values >> (8 * width - spare_bits), (0, all_ones)).all()
    at_top = PcmDecoder(path, rate_hz, channels, Encoding(f"PCM_{8 * width}"), contents.extents)
    at_bottom = replace(at_top, encoding=at_top.encoding._replace(unused_top_bits=spare_bits))
    if bits == 32:
        is_suspect = fits_the_bottom and not fits_the_top
        return at_bottom if is_suspect and _is_no_32_bit_sound(at_top, values) else None
    may_be_from_16_bits = bits == 24 and fits_the_top and fits_the_bottom and not is_extensible
    if may_be_from_16_bits and _stays_in_24_bits(at_top):
        return at_bottom
    if fits_the_top and (values.any() or is_extensible):
        return at_top
    if fits_the_bottom:
        return at_bottom
    if width == 3 or is_extensible:  # All its bits are in use after all.
        return None
    raise SomasoundError(
        f"its header says {bits} bits in {width} bytes, which its samples are not; export it again"
    )


def _is_no_32_bit_sound(as_stated: PcmDecoder, values: np.ndarray) -> bool:
    """A quiet recording fits 24 bits too, but its background is above a microphone's least step."""
    signed = (values << 8).astype(np.int32) >> 8
    background = np.median(np.abs(signed - np.median(signed, axis=0)))
    lacks_its_sign = ((signed < 0) & (values < 2**24)).any()
    return (lacks_its_sign or background < _MICROPHONE_STEP) and _stays_in_24_bits(as_stated)


def _stays_in_24_bits(as_stated: PcmDecoder) -> bool:
    return all(block.min() >= -(2**-8) and block.max() <= 2**-7 for block in as_stated.read(0))


def _probed_values(file: BinaryIO, samples: Extent, channels: int, width: int) -> np.ndarray:
    """[frames, channels] from all over the file, as unsigned numbers."""
    assert samples.offset is not None
    frame_bytes = channels * width
    frames, content = samples.length_bytes // frame_bytes, b""
    for place in range(_PROBED_PLACES):
        first = frames * place // _PROBED_PLACES
        file.seek(samples.offset + first * frame_bytes)
        content += file.read(min(_PROBED_FRAMES, frames - first) * frame_bytes)
    sample_bytes = np.frombuffer(content, np.uint8, len(content) // frame_bytes * frame_bytes)
    return sample_bytes.reshape(-1, channels, width) @ (1 << 8 * np.arange(width))
