"""The model that fine-tuning starts from, and how far the new one may stray from it."""

from collections.abc import Sequence

import keras
import numpy as np

from edge_runtime.bundle import Bundle, Card
from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.errors import SomasoundError
from edge_runtime.network import Runner
from edge_runtime.progress import say
from toolchain.card import inheriting, with_additions
from toolchain.convert.spec_file import spec_of
from toolchain.networks import belt
from toolchain.spotter.thresholds import CLEAR_F1_GAIN
from toolchain.spotting import scores_of, tally
from toolchain.tracks import Track

_LEAST_REACHABLE_SHARE = 0.9


def weight_arrays(model: keras.Model) -> dict[str, np.ndarray]:
    """For a bundle, so that it can be fine-tuned. Half precision is enough for that."""
    weights = enumerate(model.get_weights())
    return {f"weights_{index:03}": array.astype(np.float16) for index, array in weights}


class Base:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.spec = bundle, spec_of(bundle).spotter
        self._weights = [
            array.astype(np.float32)
            for name, array in sorted(bundle.arrays.items())
            if name.startswith("weights_")
        ]
        self.build(self.spec.input_frames)  # A bundle that will not do is refused before any work.

    def build(self, frames: int) -> keras.Model:
        build = belt.build_version_1 if self.bundle.description.format_version == 1 else belt.build
        try:
            model = build(frames, self.spec.input_columns)
            model.set_weights(self._weights)
        except ValueError as error:
            raise SomasoundError(
                f"model {self.bundle.description.name} holds no float weights of the belt-sized"
                " network; fine-tune a bundle from `train` or `distill`"
            ) from error
        for layer in model.layers:
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.trainable = False  # A few minutes would spoil its statistics.
        return model

    def spec_for(self, spec: SpotterSpec, training: Sequence[Track]) -> SpotterSpec:
        """Without the rise rule, if the labels count sounds that it would never let through."""
        if spec.min_rise_db is None:
            return spec
        certain = np.ones(spec.input_frames, np.float32)
        reachable = tally(spec, training, scores_of(spec, lambda _: certain, training))
        if reachable.found >= _LEAST_REACHABLE_SHARE * reachable.labelled:
            return spec
        say("many labelled sounds are fainter than the base model counts; the new one learns them")
        return spec.model_copy(update={"min_rise_db": None})

    def pull_back(self, model: keras.Model, held_out: Sequence[Track]) -> float:
        """Move `model` halfway back unless that clearly costs. Returns the share of change kept.

        A few minutes of labels teach their own accidents too, and make it forget other sound.
        """
        trained = model.get_weights()

        def f1_keeping(share: float) -> float:
            pairs = zip(trained, self._weights, strict=True)
            model.set_weights([old + share * (new - old) for new, old in pairs])
            return self._f1(lambda features: model.predict_on_batch(features[None]), held_out)

        if f1_keeping(1.0) < f1_keeping(0.5) + CLEAR_F1_GAIN:
            return 0.5
        model.set_weights(trained)
        return 1.0

    def compared(self, card: Card, spec: SpotterSpec, held_out: Sequence[Track], f1: float) -> Card:
        """The new model's card, with what it owes to this one and how the two differ."""
        before, about = self._f1(self.bundle.network, held_out), self.bundle.description
        warnings = laxer(spec, self.spec)
        if f1 < before:
            warnings.append("Fine-tuning made it worse on the held-out sound.")
        for warning in warnings:
            say(f"warning: {warning}")
        sound = "simulated" if about.card.simulated else "real"
        card = with_additions(
            card,
            training_data=[f"Fine-tuned from {about.name}, which learnt from {sound} sound"],
            limits=warnings,
            figures={"F1 before fine-tuning": before},
        )
        return inheriting(card, about.card, about.name)

    def _f1(self, run: Runner, tracks: Sequence[Track]) -> float:
        return tally(self.spec, tracks, scores_of(self.spec, run, tracks)).f1 or 0.0


def laxer(tuned: SpotterSpec, base: SpotterSpec) -> list[str]:
    """A few quiet minutes favour a low bar, which noise then passes."""
    now, before = (max(spec.threshold, spec.min_score) for spec in (tuned, base))
    warning = (
        f"It logs events that score {now:g}, where the model it came from asked for {before:g},"
        " so noise that its recordings lacked may give more false events."
    )
    return [warning] if now < before else []
