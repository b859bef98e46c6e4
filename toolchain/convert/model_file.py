"""A user's Keras, ONNX or .tflite file, to a verified bundle."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.progress import say
from toolchain.card import with_additions
from toolchain.convert.from_tflite import IntegerModel, load_tflite
from toolchain.convert.gate import Conversion, FloatModel, check_convertible, spread
from toolchain.convert.refusals import LayerError
from toolchain.convert.spec_file import ModelSpec
from toolchain.convert.spotter import SpotterGate, calibration_inputs, spotter_bundle
from toolchain.datasets.kinds import counted_labels
from toolchain.datasets.manifest import Entry, read_manifest
from toolchain.spotting import spotted, tally
from toolchain.tracks import Track, hold_back, read_tracks, unlabelled_entries

MAX_MODEL_BYTES = 400 * 2**20  # In int8, that still fits a bundle.
MODEL_SUFFIXES = (".keras", ".h5", ".hdf5", ".onnx", ".tflite")
_MAX_CALIBRATION_CHANNELS = 128
_MIN_FLOAT_F1 = 0.1  # A model that finds nothing has nothing to lose, so it would always pass.


def load_model(path: Path, spec: SpotterSpec) -> FloatModel:
    with _naming(path):
        model = _read(path, spec.input_frames)
        spec.check_shapes(model.network.input_shape, model.network.output_shape)
    return model


def convert_file(
    path: Path,
    spec: ModelSpec,
    calibration: Path,
    validation: Path | None = None,
    labels: Sequence[str] = (),
) -> tuple[Bundle, Conversion]:
    entries = unlabelled_entries([calibration])
    if validation:
        labelled = _validation_entries(validation)
        labels = counted_labels(labelled, spec.kind, labels)
        entries = _without_validation(entries, labelled)
    say(f"translating {path.name}")
    with _naming(path):
        model = _read(path, spec.input_frames)
        spotter = spec.fitted_to(model.network.input_shape, model.network.output_shape)
        if not isinstance(model, IntegerModel):
            with _naming_layers(model):
                check_convertible(model)
    limits = _card_limits(spec, spotter, model)
    tracks = read_tracks(spread(entries, _MAX_CALIBRATION_CHANNELS), spotter.spectrum)
    say("quantizing and checking")
    if validation:
        held_out = read_tracks(labelled, spotter.spectrum, labels)
    elif isinstance(model, IntegerModel):
        held_out = tracks
    else:
        tracks, held_out = hold_back(tracks)
    gate = SpotterGate(model, spotter, held_out)
    f1 = (tally(spotter, held_out, gate.float_scores).f1 or 0) if validation else None
    if f1 is not None and f1 < _MIN_FLOAT_F1:
        before = "as it is" if isinstance(model, IntegerModel) else "even in float"
        raise SomasoundError(
            f"refused: {before} the model's F1 is {f1:.3f} on {validation}; check the"
            " spec's front end and event_class, and --label"
        )
    with _naming_layers(model):
        if isinstance(model, IntegerModel):
            conversion = _as_it_is(model, spotter, held_out, gate.float_scores, f1)
        elif validation:
            conversion = gate.against_labels(spotter, tracks)
        else:
            conversion = gate.against_float(spotter, tracks)
    with path.open("rb") as file:
        origin = {"source": path.name, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}
    scored = {"labels": list(labels)} if validation else {}
    card = with_additions(spec.card, limits=limits, provenance=origin | scored)
    return spotter_bundle(spec.name or path.stem, spec.kind, spotter, card, conversion), conversion


def _read(path: Path, frames: int) -> FloatModel:
    suffix = path.suffix.lower()
    if suffix not in MODEL_SUFFIXES:
        raise SomasoundError("not a .keras, .h5, .onnx or .tflite file; save the model as one")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise SomasoundError(f"a model may be {MAX_MODEL_BYTES >> 20} MiB at most")
    if suffix == ".tflite":
        return load_tflite(path, frames)
    if suffix == ".onnx":
        from toolchain.convert.from_onnx import onnx_to_float

        return FloatModel(*onnx_to_float(path, frames))
    from toolchain.convert.from_keras import keras_to_float, layers_of
    from toolchain.convert.keras_file import load_keras

    model = load_keras(path)
    return FloatModel(*keras_to_float(model, frames), layers=layers_of(model))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except SomasoundError as error:
        raise SomasoundError(f"{path}: {error}") from error


@contextmanager
def _naming_layers(model: FloatModel) -> Iterator[None]:
    try:
        yield
    except LayerError as error:
        raise error.naming(model.layers) from error


def _card_limits(spec: ModelSpec, spotter: SpotterSpec, model: FloatModel) -> list[str]:
    """What the card must add about how the model is run. The user hears of it now."""
    limits = []
    classes = math.prod(model.network.output_shape) // (spotter.output_frames or spec.input_frames)
    if classes > 1 and "event_class" not in spec.model_fields_set:
        say(f"warning: the first of {classes} classes is taken for {spec.kind}; set event_class")
    if spotter.output_frames == 1:
        window_s = spotter.window_frames * spotter.spectrum.hop_s
        step_s = window_s - 2 * spotter.margin_frames * spotter.spectrum.hop_s
        limits.append(
            f"It classifies {window_s:.3g} s of sound every {step_s:.3g} s, so an event's edges"
            " may lie half a window out, and close sounds count as one."
        )
        say(limits[-1])
    return limits


def _as_it_is(
    model: IntegerModel,
    spec: SpotterSpec,
    tracks: Sequence[Track],
    scores: Sequence[Floats],
    f1: float | None,
) -> Conversion:
    """There is no float network to compare it with, but it must at least find something."""
    if not any(len(spotted(spec, each)) for each in scores):
        raise SomasoundError(
            "refused: the model finds no event in the calibration audio; give the sound that it is"
            " for, and check the spec"
        )
    bits = model.activation_bits
    return Conversion(
        tflite=model.tflite,
        float_tflite=None,
        example=calibration_inputs(spec, tracks)[0],
        figures={} if f1 is None else {f"F1, int{bits}": f1},
        provenance={"activation_bits": bits, "ranges": "its own"},
    )


def _validation_entries(manifest: Path) -> list[Entry]:
    entries = read_manifest(manifest)
    for split in ("validation", "test"):
        if chosen := [entry for entry in entries if entry.split == split]:
            say(f"scoring on the {split} split of {manifest}")
            return chosen
    return entries


def _without_validation(calibration: list[Entry], validation: list[Entry]) -> list[Entry]:
    people = {entry.person for entry in validation}
    files = {entry.audio.resolve() for entry in validation}
    kept = [
        entry
        for entry in calibration
        if entry.person not in people and entry.audio.resolve() not in files
    ]
    if not kept:
        raise SomasoundError(
            "all the calibration audio is from the validation set's files or people;"
            " calibrate on other people (name them at import), or leave out --validation"
        )
    if len(kept) < len(calibration):
        say(f"not calibrating on {len(calibration) - len(kept)} recordings of the validation set")
    return kept
