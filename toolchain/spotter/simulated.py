"""Trains a spotter from a task's simulated scenes, and real interference if there is some."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edge_runtime.bundle import Bundle, Card
from edge_runtime.tasks import Task
from toolchain.card import interference_credits
from toolchain.simulate.dataset import CREDIT
from toolchain.simulate.interference import Interference, Kind
from toolchain.spotter.options import Options, work_folder
from toolchain.spotter.scenes import DrawScene, Simulator
from toolchain.tracks import read_tracks, unlabelled_entries

_USES_OF_A_SCENE = 12
_MAX_SCENE_VALUES = 2 * 10**9  # 8 GB
_MAX_VALIDATION_SCENES = 600
_MAX_EVENTLESS_FILES = 150  # of each kind, from each split


@dataclass(frozen=True)
class TaskRecipe:
    """What is particular to one kind of sound. The trainer does the rest."""

    task: Task
    draw_scene: DrawScene
    summary: str
    limits: tuple[str, ...]
    event_rules: Mapping[str, float]  # the settings of `SpotterSpec` that are not to be tuned
    false_per_hour: Mapping[Kind, float]  # the budget on each kind of real interference
    steps: int
    # Pairs of hertz and decibels, between which each band's `min_rise_db` lies.
    min_rise: tuple[tuple[float, float], ...] = ()
    real_events: bool = False  # Its scenes mix in real recordings of the sound to find.


def train_simulated(
    task: TaskRecipe,
    out: Path,
    options: Options,
    credits: Sequence[str] = (),
    minutes: float | None = None,
) -> Bundle:
    """Run it again to resume. `credits` name the interference better than its folders do.

    `minutes` is how much to simulate; by default that follows from the steps.
    """
    from toolchain.spotter.recipes import recipe_for  # The simulator's workers need no Keras.
    from toolchain.spotter.trainer import Validation, train

    kind, steps = task.task.name, options.steps or task.steps
    options = replace(options, kind=kind, steps=steps, event_rules=task.event_rules)
    recipe, base = recipe_for(options, out, whole_windows=True)
    spec, seed = recipe.spec, options.seed
    if task.min_rise and options.size == "belt" and not base:
        least_db = np.interp(spec.spectrum.band_edges_hz()[1:-1], *np.transpose(task.min_rise))
        spec = spec.model_copy(update={"min_rise_db": tuple(least_db.round(1).tolist())})
        recipe = replace(recipe, spec=spec)
    seen, unseen = (Interference(options.interference, split) for split in ("train", "validation"))
    scenes = max(32, steps * recipe.sampling.batch // _USES_OF_A_SCENE)
    if minutes:
        scenes = round(60 * minutes / (spec.window_frames * spec.spectrum.hop_s))
    scenes = min(scenes, _MAX_SCENE_VALUES // (2 * spec.window_frames * spec.spectrum.bands))
    cache = work_folder(out)
    training = Simulator(task.draw_scene, kind, spec, seen).tracks(scenes, 2 * seed, cache)
    held_out = Simulator(task.draw_scene, kind, spec, unseen).tracks(
        min(scenes, _MAX_VALIDATION_SCENES), 2 * seed + 1, cache
    )
    eventless = {}
    for sort in task.false_per_hour:
        # The validation split alone holds too few minutes to count rare false events.
        files = [f for pool in (unseen, seen) for f in _some(pool.files[sort])]
        if files:
            eventless[f"real {sort}"] = read_tracks(unlabelled_entries(files), spec.spectrum)
    budget = {f"real {sort}": limit for sort, limit in task.false_per_hour.items()}
    simulated_minutes = round(sum(track.duration_s for track in training) / 60, 1)
    own_credit = "Scenes mixed by somasound" if task.real_events else CREDIT
    card = Card(
        simulated=not task.real_events,
        simulated_minutes=0 if task.real_events else simulated_minutes,
        summary=task.summary,
        training_data=(own_credit, *(credits or interference_credits(options.interference))),
        limits=task.limits,
    )
    measure = f"Sample-wise F1 on {'mixed' if task.real_events else 'simulated'} scenes"
    validation = Validation(held_out, eventless, budget, measure)
    return train(recipe, training, validation, base, card=card, out=out)


def _some(files: list[Path]) -> list[Path]:
    return files[:: 1 + len(files) // _MAX_EVENTLESS_FILES]
