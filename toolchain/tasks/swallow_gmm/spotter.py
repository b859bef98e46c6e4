"""Trains the belt-sized spotting network on swallows."""

import shutil
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
from numpy.random import Generator

from edge_runtime.bundle import Bundle, Description
from edge_runtime.detectors.spotter.detector import Spotter
from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.i2s import Floats
from edge_runtime.network import Network
from edge_runtime.progress import say
from edge_runtime.signal.decimate import BELT_AUDIO
from edge_runtime.signal.features import Scaling
from edge_runtime.signal.spectrum import SpectrumSpec, band_powers
from edge_runtime.spans import Spans, as_spans, contains, merged
from toolchain.convert.gate import Runner, convert, rehearse
from toolchain.evaluation.swallow.examples import SWALLOW, Example, spans_of
from toolchain.evaluation.swallow.outcome import (
    FALSE,
    FALSE_IN_OTHER,
    FALSE_IN_SPEECH,
    Outcome,
    judge_events,
    overall,
)
from toolchain.networks import belt
from toolchain.spotter import IGNORED
from toolchain.spotter.fit import fit
from toolchain.spotter.weights import as_arrays
from toolchain.tasks.swallow_gmm.job import Job

SPEC = SpotterSpec(
    spectrum=SpectrumSpec(
        audio=BELT_AUDIO,
        frame_samples=160,
        hop_samples=80,
        fft_samples=160,
        bands=24,
        low_hz=50,
        high_hz=3400,
    ),
    scaling=Scaling(log_offset=3e-10, reference="level", divisor=4),
    window_frames=512,
    input_frames=512,
    margin_frames=64,
    threshold=0.3,
    merge_gap_s=0.6,
)
# The targets are 12%, 10 and 60; the rest is room for sound unlike the validation set's.
_LIMITS = {FALSE: 0.09, FALSE_IN_SPEECH: 6, FALSE_IN_OTHER: 45}
_MIN_SCORES = (0.4, 0.99)
_CALIBRATION_WINDOWS = 200
_BATCH = 24
_SHORTEST_TARGET_S = 0.15  # or a swallow of one click would weigh nothing in the loss
_VAGUE_EDGES_S = (-0.03, 0.1)


class Sheet(NamedTuple):
    """An example's spectrogram, which takes far less memory than its sound."""

    log_power: np.ndarray
    swallows: Spans
    unscored: Spans


def sheet_of(example: Example, swallow_kinds: Collection[str]) -> Sheet:
    power = band_powers(SPEC.spectrum, example.heard[None])[0]
    swallows = spans_of(example.labels, swallow_kinds, *swallow_kinds)
    swallows[:, 1] = np.maximum(swallows[:, 1], swallows[:, 0] + _SHORTEST_TARGET_S)
    log_power = np.log(power + 1e-15).astype(np.float16)
    return Sheet(log_power, merged(swallows), as_spans(example.unscored))


def draw_window(rng: Generator, sheet: Sheet) -> tuple[Floats, Floats]:
    """Features and targets of a random excerpt, at a random pace and colour."""
    frames = SPEC.window_frames if rng.random() < 0.7 else rng.integers(120, SPEC.window_frames)
    rows = (np.arange(frames) * rng.uniform(0.85, 1.15)).astype(int)
    rows = rows[rows < len(sheet.log_power)]
    rows += rng.integers(len(sheet.log_power) - rows[-1])
    bands = SPEC.spectrum.bands
    colour = np.interp(np.arange(bands), np.linspace(0, bands - 1, 6), rng.normal(0, 0.6, 6))
    power = np.exp(sheet.log_power[rows] + colour.astype(np.float32))

    times_s = (rows + 0.5) * SPEC.spectrum.hop_s
    whole = (sheet.swallows[:, 0] > times_s[0] - 0.05) & (sheet.swallows[:, 1] < times_s[-1] + 0.15)
    vague = merged(np.vstack([sheet.swallows + _VAGUE_EDGES_S, sheet.unscored]))
    target = np.full(SPEC.input_frames, IGNORED, np.float32)
    target[: len(rows)] = np.select(
        [contains(sheet.swallows[whole], times_s), contains(vague, times_s)], [1, IGNORED]
    )
    return SPEC.network_input(power), target[:, None]


def draw_batch(sheets: list[Sheet], size: int, rng: Generator) -> tuple[Floats, Floats]:
    lengths = np.array([len(sheet.log_power) for sheet in sheets])
    chosen = rng.choice(len(sheets), size, p=lengths / lengths.sum())
    features, targets = zip(*(draw_window(rng, sheets[index]) for index in chosen), strict=True)
    return np.array(features), np.array(targets)


def _loss(target: Any, probability: Any) -> Any:
    """Cross-entropy alone. With dice, scores crowd at 1 and a threshold has nothing to choose."""
    counted = keras.ops.cast(target >= 0, probability.dtype)
    entropy = keras.ops.binary_crossentropy(0.98 * target * counted, probability)
    return keras.ops.sum(entropy * counted * (1 + target)) / (keras.ops.sum(counted) + 1)


def train_spotter(job: Job, steps: int, out: Path) -> Bundle:
    """Train, convert and write the bundle. Run it again to resume."""
    checkpoints = out.with_name(f"{out.name}.checkpoints")
    keras.utils.set_random_seed(job.seed)
    model = belt.build(SPEC.input_frames, SPEC.input_columns)
    rehearse(model)
    say("Making spectrograms")
    sheets = [sheet_of(example, job.kinds) for example in job.training()]
    fit(
        model,
        partial(draw_batch, sheets, _BATCH),
        steps,
        checkpoints,
        loss=_loss,
        seed=job.seed,
        keep_last=True,
    )

    say("Converting, and choosing the threshold")
    validation = list(job.validation())
    windows = list(draw_batch(sheets, _CALIBRATION_WINDOWS, np.random.default_rng(job.seed))[0])
    conversion = convert(
        model,
        windows[4:],
        windows[:4],
        lambda run: try_network(run, validation, job.kinds).f1(0.5),
        "Event F1 in validation",
        allow_16_bit=False,
    )
    outcome = try_network(Network(conversion.tflite), validation, job.kinds)
    min_score = outcome.lowest_threshold(_LIMITS, *_MIN_SCORES)
    card = job.card_with(
        "A belt-sized EffUNet that marks swallows on a 10 ms grid.",
        outcome.card_figures(min_score) | conversion.figures,
        {"steps": steps, "conversion": conversion.provenance},
    )
    description = Description(
        name=job.name,
        task=SWALLOW,
        method="spotter",
        kinds=(SWALLOW,),
        settings=SPEC.model_dump() | {"min_score": min_score},
        card=card,
    )
    # Half precision is enough to fine-tune from, and keeps the bundle under 500 kB.
    weights = {name: array.astype(np.float16) for name, array in as_arrays(model).items()}
    bundle = Bundle.create(description, conversion.tflite, windows[0], weights)
    bundle.save(out)
    shutil.rmtree(checkpoints)
    return bundle


def try_network(run: Runner, examples: Iterable[Example], kinds: Collection[str]) -> Outcome:
    outcomes = []
    for example in examples:
        spotter = Spotter(SPEC, run, [1], SWALLOW, "")
        events = spotter.feed(example.heard[None]) + spotter.finish()
        outcomes.append(judge_events(example.labels, example.unscored, kinds, events))
    return overall(outcomes)
