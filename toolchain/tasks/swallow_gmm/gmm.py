"""Trains the wavelet detector and the LFCC-GMM."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator
from sklearn.mixture import GaussianMixture

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.lfcc_gmm.classifier import (
    FALSE_ALARM,
    NEVER_LOGGED,
    OTHER,
    SPEECH,
    GmmSpec,
    segment_features,
)
from edge_runtime.detectors.lfcc_gmm.wavelet import WaveletSpec
from edge_runtime.i2s import Floats
from edge_runtime.progress import say
from edge_runtime.signal.decimate import BELT_AUDIO
from edge_runtime.signal.spectrum import SpectrumSpec
from toolchain.evaluation.swallow.examples import Example, spans_of
from toolchain.evaluation.swallow.outcome import (
    FALSE_IN_OTHER,
    FALSE_IN_SPEECH,
    Outcome,
    judge,
    overall,
)
from toolchain.evaluation.swallow.segments import (
    detected_segments,
    given_segments,
    seconds,
    segments_of,
)
from toolchain.simulate.interference import Interference
from toolchain.tasks.swallow_gmm.discrimination import sharpened
from toolchain.tasks.swallow_gmm.job import Job, check_count
from toolchain.tasks.swallow_gmm.mixtures import fit_mixture, float_likelihoods, gmm_bundle
from toolchain.tasks.swallow_gmm.scenes import simulated
from toolchain.tasks.swallow_gmm.tuning import tune_wavelet

SPECTRUM = SpectrumSpec(
    audio=BELT_AUDIO,
    frame_samples=128,
    hop_samples=64,
    fft_samples=128,
    bands=24,
    low_hz=30,
    high_hz=2300,  # Above this, a muffled sensor hears nothing and would differ from the others.
)
LIMITS = {FALSE_IN_SPEECH: 8.0, FALSE_IN_OTHER: 150.0}
LEAST_MARGIN, MOST_MARGIN = -1.5, 3.0  # Beyond the latter, most swallows are lost.
_FRAMES_A_GAUSSIAN = 100
_MOST_FRAMES, _MOST_FRAMES_A_SEGMENT = 30_000, 20
_TUNING_S = 1000
_MIN_GATE_SEGMENTS = 500  # With fewer, one close call would decide the gate.


class GmmOptions(NamedTuple):
    scale: Literal["linear", "mel"] = "linear"
    gaussians: int = 32  # at most; a small data set gets fewer
    false_alarm_class: bool = False


def train_gmm(job: Job, options: GmmOptions) -> Bundle:
    rng, kinds = np.random.default_rng(job.seed), job.kinds
    say("Tuning the wavelet detector")
    wavelet = tune_wavelet(list(_with_swallows(job.training(), kinds)), kinds)
    spectrum = SPECTRUM.model_copy(update={"scale": options.scale})
    say("Cutting segments")
    classes = (*kinds, SPEECH, OTHER, *([FALSE_ALARM] if options.false_alarm_class else []))
    segments = features_by_class(wavelet, spectrum, job.training(), classes, as_labelled=job.scarce)
    if options.false_alarm_class:
        check_count(FALSE_ALARM, len(segments[FALSE_ALARM]), "leave out --false-alarm-class")
    frames = [_pooled(rng, segments[each]) for each in classes]
    everything = np.concatenate(frames)
    spec = GmmSpec(
        wavelet=wavelet,
        spectrum=spectrum,
        classes=classes,
        outline=True,
        feature_means=everything.mean(axis=0).tolist(),
        feature_deviations=np.maximum(everything.std(axis=0), 1e-3).tolist(),
    )
    gaussians = max(1, min(options.gaussians, min(map(len, frames)) // _FRAMES_A_GAUSSIAN))
    say(f"Fitting {gaussians} Gaussians for each of {', '.join(classes)}")
    mixtures = [fit_mixture(spec.scaled(each), gaussians, job.seed) for each in frames]
    mixtures = sharpened(rng, mixtures, [list(map(spec.scaled, segments[c])) for c in classes])

    say("Choosing the margin, and converting")
    outcome, held_out = try_mixtures(spec, mixtures, job.validation())
    margin = outcome.best_threshold(LIMITS, LEAST_MARGIN, MOST_MARGIN)
    cepstra = "LFCCs" if options.scale == "linear" else "MFCCs"
    card = job.card_with(
        f"A wavelet detector, and Gaussian mixtures on {cepstra} that name its segments.",
        outcome.card_figures(margin),
        {"gaussians": gaussians},
    )
    spec = spec.model_copy(update={"margin": margin})
    calibration = spec.scaled(rng.permutation(everything))
    return gmm_bundle(job.name, spec, mixtures, calibration, filled_up(spec, held_out), card)


def features_by_class(
    wavelet: WaveletSpec,
    spectrum: SpectrumSpec,
    examples: Iterable[Example],
    classes: Collection[str],
    *,
    as_labelled: bool = True,
    outline: bool = True,
) -> dict[str, list[Floats]]:
    """The detector's own segments, which are all that the belt hears, and those `as_labelled`."""
    kinds = [each for each in classes if each not in NEVER_LOGGED]
    segments: dict[str, list[Floats]] = defaultdict(list)
    for example in examples:
        labelled = given_segments(wavelet, example, kinds) if as_labelled else ()
        for each in chain(labelled, detected_segments(wavelet, example, kinds)):
            truth = each.truth if each.truth in classes else OTHER
            segments[truth].append(segment_features(spectrum, each.segment, outline=outline))
    return segments


def try_mixtures(
    spec: GmmSpec, mixtures: Sequence[GaussianMixture], examples: Iterable[Example]
) -> tuple[Outcome, list[Floats]]:
    """How far each detected segment wins as a swallow, and those segments' features."""
    is_swallow = np.isin(spec.classes, spec.swallow_kinds)
    outcomes, seen = [], []
    for example in examples:
        short = [each for each in segments_of(spec.wavelet, example) if not each.too_long]
        features = [spec.frames_of(each) for each in short]
        scores = float_likelihoods(mixtures, features)
        leads = scores[:, is_swallow].max(axis=1) - scores[:, ~is_swallow].max(axis=1)
        outcomes.append(
            judge(example.labels, example.unscored, spec.swallow_kinds, seconds(short), leads)
        )
        seen += features
    return overall(outcomes), seen


def filled_up(spec: GmmSpec, held_out: list[Floats]) -> list[Floats]:
    """Enough segments for the gate, with simulated ones where there are too few."""
    spare = (
        spec.frames_of(segment)
        for example in simulated(Interference(), minutes=60, seed=0)
        for segment in segments_of(spec.wavelet, example)
    )
    return [*held_out, *islice(spare, max(0, _MIN_GATE_SEGMENTS - len(held_out)))]


def _with_swallows(examples: Iterable[Example], kinds: Collection[str]) -> Iterator[Example]:
    heard_s = 0.0
    for example in examples:
        if len(spans_of(example.labels, kinds, *kinds)):
            yield example
            if (heard_s := heard_s + example.duration_s) >= _TUNING_S:
                return


def _pooled(rng: Generator, segments: Sequence[Floats]) -> Floats:
    """A class's frames, in which long segments do not drown the short ones."""
    frames = np.concatenate([rng.permutation(each)[:_MOST_FRAMES_A_SEGMENT] for each in segments])
    return rng.permutation(frames)[:_MOST_FRAMES]
