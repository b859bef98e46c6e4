"""Grades a clip by its typical beat.

A murmur is there in every beat, and speech, breath and rubbing are not. So each phase of the beat
is summed up by quantiles of its frames' levels, which a noisy few cannot move.
"""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats

GRADERS, GRADER_UNITS = 5, 32
_QUANTILES = np.array([0.2, 0.5, 0.8])
_BLOCK_FRAMES, _LOWEST_OF_BLOCKS = 5, 7  # The local floor is the quietest 0.1 s of 0.7 s.
_APART = 64  # more than any two levels differ by


def beat_profile(features: Floats, phases: Floats) -> Floats:
    """From [frames, bands] of levels and [phases, frames] of probabilities to one vector."""
    levels = (features[:, ::2] + features[:, 1::2]) / 2
    levels = np.hstack([levels, levels - _local_floor(levels)])
    phase = phases.argmax(axis=0)
    # With the phases set apart, one sort ranks the frames within each.
    ranked = np.ascontiguousarray(levels.T) + phase.astype(np.float32) * _APART
    ranked.sort()
    frames = np.bincount(phase, minlength=len(phases))[:, None]
    ranks = np.cumsum(frames, axis=0) - frames + (frames * _QUANTILES).astype(int)
    quantiles = ranked.take(ranks, axis=1, mode="clip")
    quantiles -= np.arange(len(phases), dtype=np.float32)[:, None] * _APART
    return np.where(frames > 0, quantiles, 0).ravel()


def profile_size(bands: int, phases: int) -> int:
    return bands * phases * len(_QUANTILES)


class Graders(NamedTuple):
    """Small networks with one hidden layer. Each gives logits for a murmur and for a loud one."""

    mean: Floats  # [profile]
    spread: Floats
    hidden_weights: Floats  # [profile, GRADERS * GRADER_UNITS]
    hidden_biases: Floats
    output_weights: Floats  # [GRADERS, GRADER_UNITS, 2]
    output_biases: Floats

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], size: int, digest: str) -> Self:
        units = GRADERS * GRADER_UNITS
        shapes = [
            (size,),
            (size,),
            (size, units),
            (units,),
            (GRADERS, GRADER_UNITS, 2),
            (GRADERS, 2),
        ]
        if [np.shape(arrays.get(name, ())) for name in cls._fields] == shapes:
            graders = cls(*(arrays[name].astype(np.float32) for name in cls._fields))
            if graders.digest() == digest:
                return graders
        raise SomasoundError("the heart model's graders are damaged; install the bundle again")

    def arrays(self) -> dict[str, np.ndarray]:
        """For a bundle."""
        return {name: array.astype("<f2") for name, array in self._asdict().items()}

    def digest(self) -> str:
        """It goes into the settings, so that other graders give another model id."""
        return hashlib.sha256(b"".join(map(np.ndarray.tobytes, self.arrays().values()))).hexdigest()

    def logits(self, profiles: Floats) -> Floats:
        """From [clips, profile] to [GRADERS, clips, 2]."""
        hidden = (profiles - self.mean) / self.spread @ self.hidden_weights + self.hidden_biases
        each = np.maximum(hidden, 0).reshape(-1, GRADERS, GRADER_UNITS).swapaxes(0, 1)
        return each @ self.output_weights + self.output_biases[:, None]


def _local_floor(levels: Floats) -> Floats:
    """What lasts through a whole beat, as a breath does."""
    starts = np.arange(0, len(levels), _BLOCK_FRAMES)
    frames = np.diff(starts, append=len(levels))
    blocks = np.add.reduceat(levels, starts) / frames[:, None].astype(np.float32)
    lowest = _with_neighbours(blocks, _LOWEST_OF_BLOCKS).min(axis=0)
    return _with_neighbours(lowest, 3).mean(axis=0).repeat(frames, axis=0)


def _with_neighbours(rows: Floats, count: int) -> Floats:
    """[count, rows, columns]"""
    nearby = np.arange(count)[:, None] - count // 2 + np.arange(len(rows))
    return rows.take(nearby, axis=0, mode="clip")
