"""The cough spotter: its scenes, its rules for events and its budget for false ones."""

from collections.abc import Sequence
from pathlib import Path

from numpy.random import Generator

from edge_runtime.errors import SomasoundError
from edge_runtime.tasks import COUGH
from toolchain.simulate import neck_sounds
from toolchain.simulate.interference import Interference
from toolchain.simulate.meal import meal_scene
from toolchain.simulate.neck import chest_scene, clip_scene, crowded_scene, neck_scene
from toolchain.simulate.scene import Scene
from toolchain.spotter.scenes import DrawScene, Mixture
from toolchain.spotter.simulated import TaskRecipe

_SOUNDS: neck_sounds.Shares = {
    neck_sounds.cough: 0.4,
    neck_sounds.airway: 0.15,
    neck_sounds.knock_or_call: 0.15,
    neck_sounds.laugh: 0.11,
    neck_sounds.panting: 0.08,
    neck_sounds.talk: 0.05,
    neck_sounds.yawn: 0.04,
    neck_sounds.tuts: 0.02,
}


def require_coughs(folders: Sequence[Path]) -> None:
    """Without real ones the scenes would hold simulated coughs, and the card would be false."""
    for split in "train", "validation":
        if not neck_sounds.cough_files(Interference(folders, split)):
            raise SomasoundError(
                "too few people's coughs to train on; give a manifest of labelled recordings, or"
                " --interference DIR with clips of 20 people or more under DIR/airway/cough"
            )


def _at_the_neck(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    return neck_scene(rng, duration_s, rate_hz, real, _SOUNDS, swallow_share=0.1)


def _clip(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    return clip_scene(rng, duration_s, rate_hz, real, _SOUNDS)


def _talk_or_noise(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    return crowded_scene(
        rng, duration_s, rate_hz, real, "speech" if rng.random() < 0.4 else "noise"
    )


_SHARES: dict[DrawScene, float] = {
    _at_the_neck: 0.4,
    _clip: 0.37,
    _talk_or_noise: 0.13,
    meal_scene: 0.08,
    chest_scene: 0.02,
}

RECIPE = TaskRecipe(
    task=COUGH,
    draw_scene=Mixture(_SHARES),
    summary="An EffUNet that marks coughs. Coughs in quick succession are one event.",
    limits=(
        "Its coughs were made on request, and recorded through the air and not at the neck.",
        "Its coughs were timed by an energy rule, and mixed with synthetic body sounds.",
        "It may count a sneeze, a laugh or a cleared throat.",
        "One microphone cannot tell whose cough it hears.",
        "It counts coughs; it does not say why they happen.",
        "Not tested on a shirt.",
    ),
    event_rules={"merge_gap_s": 0.3, "min_score": 0.7},
    false_per_hour={"speech": 3, "noise": 60},  # The noise holds sneezes, which may count.
    steps=4000,
    real_events=True,
)
