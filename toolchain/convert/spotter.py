"""The gate for a spotter: its events are scored against labels, or against its float self."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from edge_runtime.bundle import Bundle, Card, Description
from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.network import Runner
from edge_runtime.progress import say
from edge_runtime.spans import contains, total_s
from toolchain.card import with_additions
from toolchain.convert.gate import Conversion, as_float, convert, spread
from toolchain.spotting import scores_of, spotted, tally
from toolchain.tracks import Track

MAX_F1_LOSS = 0.01  # against labels
MIN_F1_AGAINST_FLOAT = 0.95
CALIBRATION_WINDOWS = 48
_MIN_EVENT_FRAMES = 100  # With fewer, a frame or two would pass or fail a model.
_SLOW_16_BIT = "Its activations are 16-bit, which runs many times slower than int8."


class SpotterGate:
    """Runs each network once over the held-out tracks."""

    def __init__(self, model: Any, spec: SpotterSpec, held_out: Sequence[Track]) -> None:
        self._exact, self._held_out = as_float(model), held_out
        spec.check_shapes(self._exact.network.input_shape, self._exact.network.output_shape)
        self._scores = cache(lambda run: scores_of(spec, run, held_out))
        self.float_network = self._exact.network
        self.float_scores: list[Floats] = self._scores(self.float_network)
        values = np.concatenate(self.float_scores)
        if values.min() < -1e-3 or values.max() > 1 + 1e-3:
            raise SomasoundError(
                f"the model's output runs from {values.min():.3g} to {values.max():.3g}, so it is"
                " not a probability; end the model with its sigmoid or softmax"
            )

    def against_labels(
        self, spec: SpotterSpec, calibration: Sequence[Track], measure: str = "F1"
    ) -> Conversion:
        return self._convert(spec, calibration, self._held_out, measure, MAX_F1_LOSS)

    def against_float(self, spec: SpotterSpec, calibration: Sequence[Track]) -> Conversion:
        decided = [
            Track(track.power, track.hop_s, events=spotted(spec, scores))
            for track, scores in zip(self._held_out, self.float_scores, strict=True)
        ]
        event_s = sum(total_s(track.events) for track in decided)
        if event_s < (needed_s := _MIN_EVENT_FRAMES * spec.spectrum.hop_s):
            heard_s = sum(track.duration_s for track in decided)
            raise SomasoundError(
                f"refused: the model finds {event_s:.2f} s of events in the {heard_s:.0f} s held"
                f" back from the calibration audio, and a check takes {needed_s:g} s; calibrate on"
                " the sound that it is for (see `somasound dataset calibrate`), and check the spec"
            )
        limit = round(1 - MIN_F1_AGAINST_FLOAT, 6)
        return self._convert(spec, calibration, decided, "F1 against float", limit)

    def _convert(
        self,
        spec: SpotterSpec,
        calibration: Sequence[Track],
        truth: Sequence[Track],
        measure: str,
        max_loss: float,
    ) -> Conversion:
        runs = []

        def score(run: Runner) -> float:
            runs.append(run)
            return tally(spec, truth, self._scores(run)).f1 or 0.0

        inputs = calibration_inputs(spec, calibration), calibration_inputs(spec, truth)
        conversion = convert(self._exact, *inputs, score, measure, max_loss)
        exact, integer = (
            np.concatenate(self._scores(run)) >= spec.threshold for run in (runs[0], runs[-1])
        )
        scored = ~np.concatenate([contains(track.unscored, track.times_s) for track in truth])
        figures = {
            "frames that agree with float": float((exact == integer)[scored].mean()),
            "held-out minutes": float(scored.sum() * spec.spectrum.hop_s / 60),
        }
        return replace(conversion, figures=conversion.figures | figures)


def calibration_inputs(spec: SpotterSpec, tracks: Sequence[Track]) -> list[Floats]:
    """Windows from all over the tracks. Half hold an event, where events are known."""
    eventful: list[Floats] = []
    others: list[Floats] = []
    for track in tracks:
        onsets = set((track.events[:, 0] / track.hop_s // spec.window_frames).astype(int))
        for index, start in enumerate(range(0, len(track.power), spec.window_frames)):
            start = max(0, min(start, len(track.power) - spec.window_frames))
            (eventful if index in onsets else others).append(
                track.power[start : start + spec.window_frames]
            )
    chosen = spread(eventful, max(CALIBRATION_WINDOWS // 2, CALIBRATION_WINDOWS - len(others)))
    chosen += spread(others, CALIBRATION_WINDOWS - len(chosen))
    return [spec.network_input(power) for power in chosen]


def spotter_bundle(
    name: str,
    kind: str,
    spec: SpotterSpec,
    card: Card,
    conversion: Conversion,
    arrays: Mapping[str, np.ndarray] | None = None,
) -> Bundle:
    wide = conversion.provenance["activation_bits"] == 16
    if wide:
        say(f"warning: {_SLOW_16_BIT}")
    card = with_additions(
        card,
        limits=[_SLOW_16_BIT] if wide else [],
        figures=conversion.figures,
        provenance={"conversion": conversion.provenance},
    )
    description = Description(
        name=name[:100],
        task=kind,
        method="spotter",
        kinds=(kind,),
        settings=spec.model_dump(),
        card=card,
    )
    return Bundle.create(description, conversion.tflite, conversion.example, arrays)
