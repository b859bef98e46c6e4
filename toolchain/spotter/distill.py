"""A belt-sized student learns a teacher's frame probabilities on unlabelled audio."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_runtime import i2s
from edge_runtime.bundle import Bundle, Card, find_bundle
from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.network import Runner
from edge_runtime.progress import say
from edge_runtime.spans import merged
from toolchain.card import inheriting
from toolchain.convert.model_file import MODEL_SUFFIXES, load_model
from toolchain.convert.spec_file import ModelSpec, read_spec, spec_of
from toolchain.datasets.manifest import credits_of
from toolchain.spotter.options import Options
from toolchain.spotter.recipes import recipe_for
from toolchain.spotter.rooms import ROOM_BUDGET, room_tracks
from toolchain.spotter.trainer import Validation, train
from toolchain.spotting import scores_of, spotted
from toolchain.tracks import Track, hold_back, read_tracks, unlabelled_entries


def distill(
    teacher: str, audio: Sequence[Path], out: Path, options: Options, spec_path: Path | None = None
) -> Bundle:
    entries = unlabelled_entries(audio)
    about, run = _teacher(teacher, spec_path)
    recipe, base = recipe_for(replace(options, kind=about.kind), out)
    hours = sum(entry.duration_s for entry in entries) / 3600
    say(f"the teacher listens to {hours:.2f} hours")
    # A recording under one frame long gives no track, and frames differ between the two.
    entries = [entry for entry in entries if entry.duration_s > 0.5]
    scores = scores_of(about.spotter, run, read_tracks(entries, about.spectrum))
    tracks = [
        _taught(track, recipe.spec, each, about.spotter)
        for track, each in zip(read_tracks(entries, recipe.spec.spectrum), scores, strict=True)
    ]
    if not any(len(track.events) for track in tracks):
        raise SomasoundError("the teacher finds no event in this audio; give audio that has some")
    name = Path(teacher).name
    card = Card(
        simulated=any(entry.simulated for entry in entries),
        summary=f"A belt-sized student of {name}.",
        training_data=(
            f"{hours:.2f} hours of audio, labelled by the model {name}",
            *credits_of(entries),
        ),
        limits=("It was checked against its teacher, not against labels.",),
        provenance={"teacher": name},
    )
    card = inheriting(card, about.card, name)
    training, held_out = hold_back(tracks)
    rooms, other_rooms = room_tracks(recipe.spec, options, out)
    eventless = {"room": other_rooms} if other_rooms else {}
    validation = Validation(held_out, eventless, ROOM_BUDGET, "F1 against the teacher")
    return train(recipe, training, validation, base, card=card, out=out, rooms=rooms)


def _teacher(name: str, spec_path: Path | None) -> tuple[ModelSpec, Runner]:
    if Path(name).suffix.lower() not in MODEL_SUFFIXES:
        bundle = find_bundle(name)
        return spec_of(bundle), bundle.network
    if spec_path is None:
        raise SomasoundError(f"{name} does not say how it hears; give --spec")
    about = read_spec(spec_path)
    return about, load_model(Path(name), about.spotter).network


def _taught(track: Track, student: SpotterSpec, scores: Floats, teacher: SpotterSpec) -> Track:
    """Move the teacher's scores and events onto the student's frames."""
    lead = teacher.spectrum.cell_start_sample(0) - student.spectrum.cell_start_sample(0)
    lead_s = float(lead) / i2s.RATE_HZ
    times_s = (np.arange(len(scores)) + 0.5) * teacher.spectrum.hop_s + lead_s
    return replace(
        track,
        events=merged((spotted(teacher, scores) + lead_s).clip(0, track.duration_s)),
        unscored=track.unscored[:0],
        target=np.interp(track.times_s, times_s, scores).clip(0, 1).astype(np.float32),
    )
