"""The swallow spotter: its scenes, its rules for events and its budget for false ones."""

from numpy.random import Generator

from edge_runtime.tasks import SWALLOW
from toolchain.simulate import neck_sounds
from toolchain.simulate.interference import Interference
from toolchain.simulate.meal import faint_meal_scene, meal_scene
from toolchain.simulate.neck import chest_scene, clip_scene, jolted_scene, neck_scene
from toolchain.simulate.scene import Scene, room_scene
from toolchain.simulate.shapes import log_uniform
from toolchain.spotter.scenes import DrawScene, Mixture
from toolchain.spotter.simulated import TaskRecipe

_CLIPS: neck_sounds.Shares = {
    neck_sounds.swallow: 0.3,
    neck_sounds.cough: 0.32,
    neck_sounds.airway: 0.1,
    neck_sounds.tuts: 0.08,
    neck_sounds.laugh: 0.07,
    neck_sounds.panting: 0.06,
    neck_sounds.yawn: 0.07,
}


def _short_take(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    return neck_scene(rng, log_uniform(rng, 1.2, duration_s / 2), rate_hz, real, swallow_share=0.8)


def _clip(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    return clip_scene(rng, duration_s, rate_hz, real, _CLIPS)


_SHARES: dict[DrawScene, float] = {
    neck_scene: 0.14,
    meal_scene: 0.12,
    faint_meal_scene: 0.12,
    _short_take: 0.1,
    _clip: 0.18,
    jolted_scene: 0.08,
    room_scene: 0.2,
    chest_scene: 0.06,
}

RECIPE = TaskRecipe(
    task=SWALLOW,
    draw_scene=Mixture(_SHARES),
    summary="An EffUNet that marks swallows on a 10 ms grid.",
    limits=(
        "It has heard no real swallows; check it on your own labelled recordings.",
        "One microphone cannot tell every soft knock or last chew from a swallow.",
        "It counts swallows; it does not judge them, and cannot detect choking.",
        "Not tested on a shirt.",
    ),
    # Simulated scenes would choose higher scores, at which half of real mouthfuls have no swallow.
    event_rules={"merge_gap_s": 0.6, "threshold": 0.4, "min_score": 0.5},
    false_per_hour={"speech": 3, "noise": 25, "airway": 60, "heart": 20},
    steps=4000,
)
