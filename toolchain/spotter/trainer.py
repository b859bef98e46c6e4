"""From tracks to a verified bundle: fitting, thresholds, the gate and the card."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import keras

from edge_runtime.bundle import Bundle, Card, find_bundle
from edge_runtime.errors import SomasoundError
from edge_runtime.files import replacing
from edge_runtime.progress import say
from toolchain.card import interference_credits, with_additions
from toolchain.convert.gate import rehearse
from toolchain.convert.spotter import SpotterGate, spotter_bundle
from toolchain.spotter.batches import Batches
from toolchain.spotter.fine_tuning import Base
from toolchain.spotter.fit import fit
from toolchain.spotter.options import Options
from toolchain.spotter.recipes import recipe_for
from toolchain.spotter.rooms import room_interference, room_tracks
from toolchain.spotter.thresholds import tuned
from toolchain.spotter.weights import as_arrays
from toolchain.tracks import Track

_WEAK_F1 = 0.3
CHOSEN_HERE = "Its thresholds were chosen on the sound that gave these figures."


class Trainer:
    """Making one proves that its network converts, before any audio is read."""

    def __init__(self, options: Options, out: Path, *, simulated: bool = False) -> None:
        self._options, self._out, self._recipe = options, out, recipe_for(options)
        self._checkpoints = out.with_name(f"{out.name}.checkpoints")
        if out.is_dir():
            raise SomasoundError(f"{out} is a folder; give a file name")
        self._interference = room_interference(options.interference, simulated=simulated)
        self._base = Base(find_bundle(options.fine_tune)) if options.fine_tune else None
        self.spec = self._base.spec if self._base else self._recipe.spec
        keras.utils.set_random_seed(options.seed)
        self._model = self._build(self.spec.input_frames)
        if not self._base:  # A base's own bundle is the proof.
            say("trying the conversion before training")
            rehearse(self._model)

    def run(
        self, training: Sequence[Track], held_out: Sequence[Track], card: Card, measure: str = "F1"
    ) -> Bundle:
        options, base = self._options, self._base
        if not any(len(track.events) for track in held_out):
            raise SomasoundError(
                "no event is left to check the model on; give more recordings with events"
            )
        settings = self._fit(training)
        if base:
            settings["fine_tuned_from"] = base.bundle.model_id
            settings["share_of_change_kept"] = base.pull_back(self._model, held_out)
        if options.keras_out:
            with replacing(options.keras_out) as draft:
                self._model.save(draft)
        say("quantizing and checking")
        gate = SpotterGate(self._model, self.spec, held_out)
        spec = tuned(self.spec, held_out, gate.float_scores, proven=base is not None)
        conversion = gate.against_labels(spec, training, measure)

        *_, f1 = conversion.provenance["tried"].values()
        warnings = _warnings(training, held_out, f1)
        card = with_additions(
            card,
            training_data=interference_credits(options.interference),
            limits=(*warnings, CHOSEN_HERE),
            provenance={"training": settings},
        )
        if base:
            card = base.compared(card, spec, held_out, f1)
        arrays = as_arrays(self._model) if options.size == "belt" else None
        kind = options.logged_kind()
        bundle = spotter_bundle(self._out.stem, kind, spec, card, conversion, arrays)
        bundle.save(self._out)
        shutil.rmtree(self._checkpoints)
        return bundle

    def _build(self, frames: int) -> keras.Model:
        if self._base:
            return self._base.build(frames)
        model = self._recipe.build(frames, self.spec.input_columns)
        if self._options.encoder:
            from toolchain.networks.pretrained import load_encoder

            load_encoder(model, self._options.encoder)
        return model

    def _fit(self, training: Sequence[Track]) -> dict[str, object]:
        options, recipe, sampling = self._options, self._recipe, self._recipe.sampling
        with_rooms = self._base or options.interference
        rooms = room_tracks(self.spec, self._interference, options.seed) if with_rooms else ()
        batches = Batches(training, self.spec, sampling, rooms)
        steps = options.steps or recipe.steps_for(batches.frames)
        minutes = batches.frames * self.spec.spectrum.hop_s / 60
        say(f"training for {steps} steps on {minutes:.1f} minutes of sound")
        learner = self._build(sampling.crop_frames)
        # `fit` tells runs apart by their data, but not by the weights that they started from.
        encoder = options.encoder.name if options.encoder else None
        origin = self._base.bundle.model_id if self._base else encoder or ""
        fit(
            learner,
            batches,
            steps,
            self._checkpoints / origin,
            loss=recipe.loss,
            optimizer=recipe.optimizer(steps, recipe.learning_rate),
            seed=options.seed,
            keep_last=True,
        )
        self._model.set_weights(learner.get_weights())
        return {
            "size": options.size,
            "steps": steps,
            "batch": sampling.batch,
            "crop_frames": sampling.crop_frames,
            "learning_rate": recipe.learning_rate,
            "seed": options.seed,
            "minutes": round(minutes, 1),
            "people": len({track.person for track in training}),
            "encoder": encoder,
        }


def _warnings(training: Sequence[Track], held_out: Sequence[Track], f1: float) -> list[str]:
    warnings = []
    if {track.person for track in training} & {track.person for track in held_out}:
        warnings.append("It was checked on the person it learnt from, so expect less on others.")
    if f1 < _WEAK_F1:
        warnings.append(f"Its F1 is only {f1:.2f}: it needs more steps or more events.")
    for warning in warnings:
        say(f"warning: {warning}")
    return warnings
