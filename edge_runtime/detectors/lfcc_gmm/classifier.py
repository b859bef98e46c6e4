"""Names a segment by the Gaussian mixture that explains its frames best."""

from collections.abc import Callable
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat, model_validator

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.lfcc_gmm.cepstra import COEFFICIENTS, FEATURES, cepstral_features
from edge_runtime.detectors.lfcc_gmm.passage import OUTLINE_FEATURES, Segment
from edge_runtime.detectors.lfcc_gmm.wavelet import WaveletSpec
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.log.records import Event
from edge_runtime.signal.decimate import BELT_AUDIO
from edge_runtime.signal.spectrum import SpectrumSpec, band_powers

METHOD = "lfcc_gmm"
SPEECH, OTHER, FALSE_ALARM = "speech", "other", "false_alarm"
NEVER_LOGGED = (SPEECH, OTHER, FALSE_ALARM)
BLOCK_FRAMES = 32  # the network's length
LIMIT_DEVIATIONS = 4  # A bounded input quantizes finely.


class GmmSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    wavelet: WaveletSpec
    spectrum: SpectrumSpec  # a linear scale gives LFCCs, and mel gives MFCCs
    classes: tuple[str, ...]  # Every class that is not in NEVER_LOGGED is a kind of swallow.
    outline: bool = False  # Each frame's cepstra are followed by its segment's outline.
    feature_means: tuple[float, ...]
    feature_deviations: tuple[PositiveFloat, ...]
    margin: float = 0.0  # the log-likelihood a frame by which a swallow must win

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.spectrum.audio != BELT_AUDIO or not self.spectrum.centred:
            raise ValueError("the spectrum must be centred and made from the belt's 8 kHz audio")
        if self.spectrum.bands < COEFFICIENTS:
            raise ValueError(f"the spectrum needs at least {COEFFICIENTS} bands")
        if not len(self.feature_means) == len(self.feature_deviations) == self.features:
            raise ValueError(f"feature_means and feature_deviations need {self.features} values")
        if not 0 < len(self.swallow_kinds) < len(self.classes):
            raise ValueError("classes must hold a kind of swallow, and speech or other")
        return self

    @property
    def features(self) -> int:
        return FEATURES + OUTLINE_FEATURES if self.outline else FEATURES

    @property
    def swallow_kinds(self) -> tuple[str, ...]:
        return tuple(name for name in self.classes if name not in NEVER_LOGGED)

    def frames_of(self, segment: Segment) -> Floats:
        return self.scaled(segment_features(self.spectrum, segment, outline=self.outline))

    def scaled(self, features: Floats) -> Floats:
        """Features as the mixtures see them, between -1 and 1."""
        deviations = (features - self.feature_means) / self.feature_deviations
        return (deviations / LIMIT_DEVIATIONS).clip(-1, 1).astype(np.float32)

    def shares(self, likelihoods: np.ndarray, too_long: bool = False) -> np.ndarray:
        """Each class's probability, from its mean log-likelihood over a segment's frames."""
        handicap = np.inf if too_long else self.margin
        scores = likelihoods - [0 if name in NEVER_LOGGED else handicap for name in self.classes]
        odds = np.exp(scores - scores.max())
        return odds / odds.sum()


def segment_features(spectrum: SpectrumSpec, segment: Segment, *, outline: bool) -> Floats:
    """[sounding frames, features]."""
    cepstra = cepstral_features(band_powers(spectrum, segment.analysed[None])[0])
    return (
        np.hstack([cepstra, np.tile(segment.outline(), (len(cepstra), 1))]) if outline else cepstra
    )


def in_blocks(frames: Floats) -> Floats:
    """[blocks, BLOCK_FRAMES, features], filled up by starting over."""
    return np.resize(frames, (-(-len(frames) // BLOCK_FRAMES), BLOCK_FRAMES, frames.shape[1]))


def class_likelihoods(
    network: Callable[[Floats], Floats], frames: Floats, classes: int
) -> np.ndarray:
    """The network scores each weighted Gaussian; a mixture is the sum of its own."""
    scores = np.concatenate([network(block) for block in in_blocks(frames)])
    scores = scores.reshape(-1, classes, scores.shape[-1] // classes)[: len(frames)]
    best = scores.max(axis=2)
    return (best + np.log(np.exp(scores - best[..., None]).sum(axis=2))).mean(axis=0)


class Classifier:
    def __init__(self, bundle: Bundle) -> None:
        self.spec = bundle.settings(GmmSpec)
        self._network, self._model_id = bundle.network, bundle.model_id
        takes, gives = self._network.input_shape, self._network.output_shape
        if (
            takes != (1, BLOCK_FRAMES, self.spec.features)
            or gives[:-1] != takes[:-1]
            or gives[-1] % len(self.spec.classes)
        ):
            raise SomasoundError(
                f"model {bundle.description.name}: its network does not fit its classes and"
                " features; train it again"
            )

    def likelihoods(self, segment: Segment) -> np.ndarray:
        frames = self.spec.frames_of(segment)
        return class_likelihoods(self._network, frames, len(self.spec.classes))

    def name(self, segment: Segment, *, may_be_swallow: bool = True) -> tuple[str, float]:
        """The likeliest class, which need not be a swallow, and its probability."""
        shares = self.spec.shares(self.likelihoods(segment), segment.too_long or not may_be_swallow)
        return self.spec.classes[shares.argmax()], round(float(shares.max()), 2)

    def event(self, segment: Segment, channel: int, kind: str, score: float) -> Event:
        spectrum = self.spec.spectrum
        highest = band_powers(spectrum, segment.audio[None])[0].max(axis=0)
        return Event(
            channel,
            kind,
            segment.start * BELT_AUDIO.factor,
            segment.end * BELT_AUDIO.factor,
            score,
            round(float(spectrum.level_dbfs(highest))),
            round(float(spectrum.peak_hz(highest))),
            self._model_id,
            prominence_db=round(segment.prominence_db()),
        )
