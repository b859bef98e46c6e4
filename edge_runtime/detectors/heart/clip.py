"""Reads one clip's verdict from the network's frames.

For each frame the network gives logits for the phases of a beat and for "no beat", and a logit for
"a heart is heard". The graders then judge the clip's typical beat.

The network of a bundle without graders also gives two votes for each phase: murmur, and loud
murmur. A frame's votes count for the phase that it is in.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.heart.finding import (
    CLIP_S,
    LOUD,
    MIN_BEATS,
    MURMUR,
    NO_MURMUR,
    SOFT,
    UNCLEAR,
)
from edge_runtime.detectors.heart.grading import Graders, beat_profile, profile_size
from edge_runtime.detectors.heart.rhythm import Rhythm, find_rhythm
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.network import Runner
from edge_runtime.signal.features import Scaling, scale
from edge_runtime.signal.spectrum import SpectrumSpec

S1, SYSTOLE, S2, DIASTOLE, NO_BEAT = 0, 1, 4, 5, 7  # Systole has three phases, diastole two.
PHASES = NO_BEAT
HEARD = NO_BEAT + 1
MARKS = HEARD + 1
VOTES = 2 * PHASES
_LEAST_WEIGHT = 1e-4


class Marks(NamedTuple):
    """What the network makes of a clip."""

    features: Floats  # [frames, bands], its input
    phases: Floats  # [PHASES, frames] of probabilities
    heard: float  # a logit
    votes: Floats


class Reading(NamedTuple):
    """The first three are logits."""

    heard: float
    murmur: float
    loud: float
    rhythm: Rhythm | None


class Verdict(NamedTuple):
    kind: str
    score: float
    rate_bpm: int | None


class HeartSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    spectrum: SpectrumSpec
    scaling: Scaling
    input_frames: int = Field(le=10_000)
    heard_logit: FiniteFloat = 0.0  # A clip holds a heart above this,
    murmur_logit: FiniteFloat = 0.0  # a murmur above this,
    loud_logit: FiniteFloat | None = 0.0  # and a loud one above this too. None gives no grade.
    graders_sha256: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        spectrum = self.spectrum
        if CLIP_S * spectrum.audio.rate_hz % spectrum.hop_samples or not spectrum.centred:
            raise ValueError(f"frames must be centred, and their hop must divide {CLIP_S} s")
        if self.input_frames < self.clip_frames:
            raise ValueError(f"input_frames must cover {CLIP_S} s")
        if self.graders_sha256 and (spectrum.bands % 2 or self.scaling.floor_columns):
            raise ValueError("graders need an even number of bands, and no floor_columns")
        return self

    @property
    def clip_frames(self) -> int:
        return round(CLIP_S / self.spectrum.hop_s)

    def check_shapes(self, input_shape: Sequence[int], output_shape: Sequence[int]) -> None:
        outputs = MARKS if self.graders_sha256 else MARKS + VOTES
        columns = (self.spectrum.bands + self.scaling.floor_columns, outputs)
        for shape, width in zip((input_shape, output_shape), columns, strict=True):
            if [size for size in shape if size != 1] != [self.input_frames, width]:
                raise SomasoundError(
                    f"the network has the shape {list(shape)} where a heart model needs"
                    f" {[self.input_frames, width]}; make it with `somasound train heart`"
                )

    def network_input(self, power: Floats) -> Floats:
        """Features for a clip of [frames, bands]. It repeats to fill the input."""
        features = scale(power, self.scaling)
        return np.resize(features, (self.input_frames, features.shape[1]))

    def mark(self, power: Floats, network: Runner) -> Marks:
        features = self.network_input(power)
        output = network(features).reshape(self.input_frames, -1)
        rows = np.ascontiguousarray(output[: len(power)].T)
        phases = phase_probabilities(rows)
        return Marks(features[: len(power)], phases, float(rows[HEARD].mean()), rows[MARKS:])

    def judge(self, reading: Reading, *, whole: bool = True) -> Verdict:
        """A clear clip's score is the confidence in a murmur, or in none: 0.5 at the threshold."""
        rhythm, heard = reading.rhythm, reading.heard - self.heard_logit
        # A whole clip may hold a slow heart, or lose a part to noise.
        if heard <= 0 or not rhythm or rhythm.beats < (3 if whole else MIN_BEATS):
            return Verdict(UNCLEAR, _confidence(max(0, -heard)), None)
        murmur = reading.murmur - self.murmur_logit
        loud = None if self.loud_logit is None else reading.loud - self.loud_logit
        if murmur <= 0:
            kind = NO_MURMUR
        elif loud is None:
            kind = MURMUR
        else:
            kind = LOUD if loud > 0 else SOFT
        return Verdict(kind, _confidence(abs(murmur)), round(rhythm.rate_bpm))


class HeartModel(NamedTuple):
    spec: HeartSpec
    network: Runner
    graders: Graders | None

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        spec, graders = bundle.settings(HeartSpec), None
        spec.check_shapes(bundle.network.input_shape, bundle.network.output_shape)
        if spec.graders_sha256:
            size = profile_size(spec.spectrum.bands, PHASES)
            graders = Graders.from_arrays(bundle.arrays, size, spec.graders_sha256)
        return cls(spec, bundle.network, graders)

    def read(self, power: Floats) -> Reading:
        if not power.max():  # digital silence
            return Reading(heard=-math.inf, murmur=0, loud=0, rhythm=None)
        marks = self.spec.mark(power, self.network)
        if self.graders:
            profile = beat_profile(marks.features, marks.phases)
            murmur, loud = self.graders.logits(profile[None]).mean(axis=0)[0].tolist()
        else:
            murmur, loud = (marks.votes.reshape(2, -1) @ _vote_weights(marks.phases)).tolist()
        rhythm = find_rhythm(marks.phases[S1], marks.phases[S2], self.spec.spectrum.hop_s)
        return Reading(marks.heard, murmur, loud, rhythm)


def phase_probabilities(rows: Floats) -> Floats:
    """From the network's [..., outputs, frames] to [..., PHASES, frames]."""
    logits = rows[..., :HEARD, :]
    odds = np.exp(logits - logits.max(axis=-2, keepdims=True))
    return odds[..., :PHASES, :] / odds.sum(axis=-2, keepdims=True)


def _vote_weights(phases: Floats) -> Floats:
    """Each phase weighs the same, however long it lasts."""
    weights = phases + np.float32(_LEAST_WEIGHT)
    return (weights / weights.sum(axis=-1, keepdims=True)).ravel()


def _confidence(margin: float) -> float:
    return round(1 / (1 + math.exp(-margin)), 2)
