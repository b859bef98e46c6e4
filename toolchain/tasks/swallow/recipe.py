"""The swallow spotter: its scenes, its rules for events and its budget for false ones."""

from numpy.random import Generator

from edge_runtime.tasks import SWALLOW
from toolchain.simulate.interference import Interference
from toolchain.simulate.neck import neck_scene
from toolchain.simulate.scene import Scene, room_scene
from toolchain.spotter.simulated import TaskRecipe


def draw_scene(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    return (neck_scene if rng.random() < 0.6 else room_scene)(rng, duration_s, rate_hz, real)


RECIPE = TaskRecipe(
    task=SWALLOW,
    draw_scene=draw_scene,
    summary="An EffUNet that marks swallows on a 10 ms grid.",
    limits=(
        "It has heard no real swallows; check it on your own labelled recordings.",
        "One microphone cannot tell every soft knock from a swallow.",
        "It counts swallows; it does not judge them, and cannot detect choking.",
        "Not tested on a shirt.",
    ),
    event_rules={"merge_gap_s": 0.6},
    false_per_hour={"speech": 3, "noise": 15},
    steps=4000,
)
