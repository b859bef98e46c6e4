"""From tracks to a verified bundle: fitting, thresholds, the gate and the card."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import keras

from edge_runtime.bundle import Bundle, Card
from edge_runtime.errors import SomasoundError
from edge_runtime.files import replacing
from edge_runtime.progress import say
from toolchain.card import with_additions
from toolchain.spotter.batches import Batches
from toolchain.spotter.fine_tuning import Base, weight_arrays
from toolchain.spotter.fit import fit
from toolchain.spotter.options import work_folder
from toolchain.spotter.recipes import Recipe
from toolchain.spotter.thresholds import Scored, tuned, within_budget
from toolchain.spotting import scores_of
from toolchain.tracks import Track

_WEAK_F1 = 0.3
CHOSEN_HERE = "Its thresholds were chosen on the sound that gave its training figures."


class Validation(NamedTuple):
    """What thresholds are chosen on."""

    labelled: Sequence[Track]
    eventless: Mapping[str, Sequence[Track]] = {}  # by the name of the sort of sound
    false_per_hour: Mapping[str, float] = {}  # the budget for each sort
    measure: str = "F1"  # the card's name for the score on `labelled`


def train(
    recipe: Recipe,
    training: Sequence[Track],
    validation: Validation,
    base: Base | None,
    *,
    card: Card,
    out: Path,
    rooms: Sequence[Track] = (),
) -> Bundle:
    """`rooms` are tracks with no events, which fill a third of each batch."""
    options, converts_here = recipe.options, keras.backend.backend() == "tensorflow"
    if not any(len(track.events) for track in validation.labelled):
        raise SomasoundError(
            "no event is left to check the model on; give more recordings with events"
        )
    if base:
        recipe = replace(recipe, spec=base.spec_for(recipe.spec, training))
    keras.utils.set_random_seed(options.seed)
    model = _network(recipe, base, recipe.spec.input_frames)
    batches = Batches(training, recipe.spec, recipe.sampling, rooms)
    steps = options.steps or recipe.steps_for(batches.frames)
    if options.trained:
        _load_weights(model, options.trained)
    else:
        if converts_here and not base:  # A base's own bundle is the proof.
            from toolchain.convert.gate import check_convertible

            say("trying the conversion before training")
            check_convertible(model)
        model.set_weights(_fitted(recipe, base, batches, steps, work_folder(out)).get_weights())
    if not converts_here:
        saved = _saved(model, options.keras_out or out.with_suffix(".keras"))
        shutil.rmtree(work_folder(out), ignore_errors=True)
        say(
            f"wrote {saved}. To make the bundle, run the same command with --trained {saved.name}"
            " on a machine with TensorFlow"
        )
        raise SystemExit(0)  # This machine's part has gone well.
    settings = {
        "size": options.size,
        "steps": steps,
        "batch": recipe.sampling.batch,
        "crop_frames": recipe.sampling.crop_frames,
        "learning_rate": recipe.learning_rate,
        "seed": options.seed,
        "minutes": round(batches.frames * recipe.spec.spectrum.hop_s / 60, 1),
        "people": len({track.person for track in training} - {""}),
        "encoder": options.encoder and options.encoder.name,
        "weights_from": options.trained and options.trained.name,
    }
    if base:
        settings["fine_tuned_from"] = base.bundle.model_id
        settings["share_of_change_kept"] = base.pull_back(model, validation.labelled)
    if options.keras_out:
        _saved(model, options.keras_out)
    card = with_additions(card, provenance={"training": settings})
    bundle = _bundled(model, recipe, training, validation, base, card, options.name or out.stem)
    bundle.save(out)
    shutil.rmtree(work_folder(out), ignore_errors=True)
    return bundle


def _network(recipe: Recipe, base: Base | None, frames: int) -> keras.Model:
    if base:
        return base.build(frames)
    model = recipe.build(frames, recipe.spec.input_columns)
    if recipe.options.encoder:
        from toolchain.networks.pretrained import load_encoder

        load_encoder(model, recipe.options.encoder)
    return model


def _fitted(
    recipe: Recipe, base: Base | None, batches: Batches, steps: int, checkpoints: Path
) -> keras.Model:
    minutes = batches.frames * recipe.spec.spectrum.hop_s / 60
    say(f"training for {steps} steps on {minutes:.1f} minutes of sound")
    model = _network(recipe, base, recipe.sampling.crop_frames)
    optimizer, seed = recipe.optimizer(steps, recipe.learning_rate), recipe.options.seed
    fit(
        model,
        batches,
        steps,
        checkpoints,
        loss=recipe.loss,
        optimizer=optimizer,
        seed=seed,
        keep_last=True,
    )
    return model


def _saved(model: keras.Model, path: Path) -> Path:
    with replacing(path) as draft:
        model.save(draft)
    return path


def _load_weights(model: keras.Model, path: Path) -> None:
    from toolchain.convert.keras_file import load_keras

    try:
        model.set_weights(load_keras(path).get_weights())
    except ValueError as error:
        raise SomasoundError(
            f"{path} holds another network; give the options that it was trained with"
        ) from error


def _bundled(
    model: keras.Model,
    recipe: Recipe,
    training: Sequence[Track],
    validation: Validation,
    base: Base | None,
    card: Card,
    name: str,
) -> Bundle:
    from toolchain.convert.spotter import SpotterGate, spotter_bundle  # It needs TensorFlow.

    say("choosing thresholds, quantizing and checking")
    options, held_out = recipe.options, validation.labelled
    gate = SpotterGate(model, recipe.spec, held_out)
    labelled = Scored(held_out, gate.float_scores)
    eventless = {
        sort: Scored(tracks, scores_of(recipe.spec, gate.float_network, tracks))
        for sort, tracks in validation.eventless.items()
    }
    spec = tuned(recipe.spec, labelled, options.event_rules, proven=base is not None)
    spec = within_budget(spec, labelled, eventless, validation.false_per_hour)
    conversion = gate.against_labels(spec, training, validation.measure)

    *_, f1 = conversion.provenance["tried"].values()
    warnings, rates = [], {}
    for sort, scored in eventless.items():
        rates[f"False events an hour, {sort}, float"] = rate = round(
            scored.events_per_hour(spec), 1
        )
        if rate > validation.false_per_hour[sort]:
            warnings.append(f"It gave {rate:.0f} false events an hour on {sort} sound.")
    if {track.person for track in training} & {track.person for track in held_out} - {""}:
        warnings.append("It was checked on the person it learnt from, so expect less on others.")
    if f1 < _WEAK_F1:
        warnings.append(f"Its F1 is only {f1:.2f}: it needs more steps or more events.")
    for warning in warnings:
        say(f"warning: {warning}")
    card = with_additions(card, limits=(*warnings, CHOSEN_HERE), figures=rates)
    if base:
        card = base.compared(card, spec, held_out, f1)
    arrays = weight_arrays(model) if options.size == "belt" else None
    return spotter_bundle(name, options.logged_kind(), spec, card, conversion, arrays)
