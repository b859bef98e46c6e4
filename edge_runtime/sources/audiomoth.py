"""The quiet stretches that an AudioMoth leaves out of a triggered recording (`T.WAV`).

It writes one coded block for each: 32 samples of 1 or -1, which are the bits of the stretch's
length in blocks, lowest first, and then zeros.
"""

from typing import BinaryIO

import numpy as np

from edge_runtime.errors import SomasoundError
from edge_runtime.sources.wav import Extent

_BLOCK_BYTES = 512  # Blocks count from the start of the file.
_BITS = 32
_READ_BYTES = 2**22
_MAX_HEADER_BYTES = 4096
_MAX_EXPANDED_BYTES = 2**33  # twice what a WAV file can hold


def with_quiet_stretches(file: BinaryIO, samples: Extent) -> list[Extent]:
    """`samples` are 16-bit and mono. Those of any other recorder come back as they are."""
    assert samples.offset is not None
    file.seek(0)
    if b"AudioMoth" not in file.read(min(samples.offset, _MAX_HEADER_BYTES)):
        return [samples]
    extents, sound_from, end = [], samples.offset, samples.offset + samples.length_bytes
    for start in range(sound_from + -sound_from % _BLOCK_BYTES, end, _READ_BYTES):
        file.seek(start)
        for index, block_count in _coded_blocks(file.read(min(_READ_BYTES, end - start))):
            coded_at = start + index * _BLOCK_BYTES
            extents.append(Extent(sound_from, coded_at - sound_from))
            extents.append(Extent(None, block_count * _BLOCK_BYTES))
            sound_from = coded_at + _BLOCK_BYTES
    if sum(extent.length_bytes for extent in extents) > _MAX_EXPANDED_BYTES:
        raise SomasoundError("corrupt: its triggered recording would expand to over 8 GiB")
    return [*extents, Extent(sound_from, end - sound_from)]


def _coded_blocks(content: bytes) -> list[tuple[int, int]]:
    """The index of each, and the number of blocks that it stands for."""
    block_samples = _BLOCK_BYTES // 2
    whole = len(content) // _BLOCK_BYTES * block_samples
    blocks = np.frombuffer(content, "<i2", whole).reshape(-1, block_samples)
    likely = np.flatnonzero((np.abs(blocks[:, 0]) == 1) & (blocks[:, -1] == 0))
    bits, rest = blocks[likely, :_BITS], blocks[likely, _BITS:]
    counts = (bits == 1) @ (1 << np.arange(_BITS))
    coded = (np.abs(bits) == 1).all(axis=1) & ~rest.any(axis=1) & (counts > 0)
    return list(zip(likely[coded].tolist(), counts[coded].tolist(), strict=True))
