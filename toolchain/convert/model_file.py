"""A user's Keras or ONNX file, to a verified bundle."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.errors import SomasoundError
from edge_runtime.progress import say
from toolchain.card import with_additions
from toolchain.convert.gate import Conversion, FloatModel, rehearse, spread
from toolchain.convert.spec_file import ModelSpec
from toolchain.convert.spotter import SpotterGate, spotter_bundle
from toolchain.datasets.kinds import counted_labels
from toolchain.datasets.manifest import Entry, read_manifest
from toolchain.spotting import tally
from toolchain.tracks import hold_back, read_tracks, unlabelled_entries

MAX_MODEL_BYTES = 400 * 2**20  # In int8, that still fits a bundle.
MODEL_SUFFIXES = (".keras", ".onnx")
_MAX_CALIBRATION_CHANNELS = 128
_MIN_FLOAT_F1 = 0.1  # A model that finds nothing has nothing to lose, so it would always pass.


def load_model(path: Path, spec: SpotterSpec) -> FloatModel:
    try:
        if path.suffix.lower() not in MODEL_SUFFIXES:
            raise SomasoundError("not a .keras or .onnx file; save the model as one")
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise SomasoundError(f"a model may be {MAX_MODEL_BYTES >> 20} MiB at most")
        if path.suffix.lower() == ".onnx":
            from toolchain.convert.from_onnx import onnx_to_float

            model = FloatModel(*onnx_to_float(path, spec.input_frames))
        else:
            from toolchain.convert.from_keras import keras_to_float, load_keras

            model = FloatModel(*keras_to_float(load_keras(path), spec.input_frames))
        spec.check_shapes(model.network.input_shape, model.network.output_shape)
    except SomasoundError as error:
        raise SomasoundError(f"{path}: {error}") from error
    return model


def convert_file(
    path: Path,
    spec: ModelSpec,
    calibration: Path,
    validation: Path | None = None,
    labels: Sequence[str] = (),
) -> tuple[Bundle, Conversion]:
    spotter = spec.spotter
    entries = unlabelled_entries([calibration])
    if validation:
        labelled = _validation_entries(validation)
        labels = counted_labels(labelled, spec.kind, labels)
        entries = _apart(entries, labelled)
    say(f"translating {path.name}")
    model = load_model(path, spotter)
    rehearse(model)
    tracks = read_tracks(spread(entries, _MAX_CALIBRATION_CHANNELS), spotter.spectrum)
    say("quantizing and checking")
    if validation:
        held_out = read_tracks(labelled, spotter.spectrum, labels)
        gate = SpotterGate(model, spotter, held_out)
        if (f1 := tally(spotter, held_out, gate.float_scores).f1 or 0) < _MIN_FLOAT_F1:
            raise SomasoundError(
                f"refused: even in float the model's F1 is {f1:.3f} on {validation}; check the"
                " spec's front end and event_class, and --label"
            )
        conversion = gate.against_labels(spotter, tracks)
    else:
        tracks, held_out = hold_back(tracks)
        conversion = SpotterGate(model, spotter, held_out).against_float(spotter, tracks)
    with path.open("rb") as file:
        origin = {"source": path.name, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}
    scored = {"labels": list(labels)} if validation else {}
    card = with_additions(spec.card, provenance=origin | scored)
    return spotter_bundle(spec.name or path.stem, spec.kind, spotter, card, conversion), conversion


def _validation_entries(manifest: Path) -> list[Entry]:
    entries = read_manifest(manifest)
    for split in ("validation", "test"):
        if chosen := [entry for entry in entries if entry.split == split]:
            say(f"scoring on the {split} split of {manifest}")
            return chosen
    return entries


def _apart(calibration: list[Entry], validation: list[Entry]) -> list[Entry]:
    people = {entry.person for entry in validation}
    files = {entry.audio.resolve() for entry in validation}
    kept = [e for e in calibration if e.person not in people and e.audio.resolve() not in files]
    if not kept:
        raise SomasoundError(
            "all the calibration audio is from the validation set's files or people;"
            " calibrate on other people (name them at import), or leave out --validation"
        )
    if len(kept) < len(calibration):
        say(f"not calibrating on {len(calibration) - len(kept)} recordings of the validation set")
    return kept
