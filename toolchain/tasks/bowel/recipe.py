"""The bowel model: its scenes, its rules for events and its budget for false ones."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from edge_runtime.i2s import Floats
from edge_runtime.signal.features import prominence_db
from edge_runtime.signal.spectrum import SpectrumSpec
from edge_runtime.tasks import BOWEL
from toolchain.simulate import body
from toolchain.simulate.interference import Interference, Kind
from toolchain.simulate.room import thumps
from toolchain.simulate.scene import Scene, bowel_scene, room_scene
from toolchain.simulate.shapes import gain, log_uniform, rms
from toolchain.spotter.simulated import TaskRecipe

_LEAST_SUM_DB = 20


def draw_scene(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    draws, shares = zip(*_SHARES.items(), strict=True)
    return draws[rng.choice(len(draws), p=shares)](rng, duration_s, rate_hz, real)


def loud_enough(over_floor: Floats, spectrum: SpectrumSpec) -> np.ndarray:
    """A gut has bursts of every loudness, so where its events end is a choice.

    This one is sharp, the network can see all that it rests on, and its sum over three frames
    hardly depends on where they fall. So two recordings of one gut give the same events.
    """
    summed = ndimage.convolve1d(over_floor, np.ones(3), axis=0)
    # The high bands are wide, so noise varies less in them and a fainter click is as clear.
    bonus_db = np.interp(spectrum.band_edges_hz()[1:-1], [800, 1300], [0, 6])
    return prominence_db((summed * 10 ** (bonus_db / 10)).astype(np.float32)) >= _LEAST_SUM_DB


def _abdomen(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    if rng.random() < 0.3:
        duration_s = log_uniform(rng, 1.5, duration_s)
    per_minute = 0 if rng.random() < 0.05 else log_uniform(rng, 6, 400)
    return bowel_scene(rng, duration_s, rate_hz, real, per_minute)


def _busy_gut(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    if rng.random() < 0.15:
        duration_s = log_uniform(rng, 1.5, duration_s)
    per_minute = 0 if rng.random() < 0.6 else log_uniform(rng, 6, 60)
    return bowel_scene(rng, duration_s, rate_hz, real, per_minute, crackling=True)


def _faint_clicks(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    duration_s, per_minute = log_uniform(rng, 1.5, duration_s), log_uniform(rng, 30, 250)
    return bowel_scene(rng, duration_s, rate_hz, real, per_minute, faint_clicks=True)


def _disturbed(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    """The wearer coughs, talks or is bumped."""
    samples = round(duration_s * rate_hz)
    kind: Kind = "airway" if rng.random() < 0.6 else "speech"
    sound = real.draw(rng, kind, samples, rate_hz) if rng.random() < 0.6 else None
    if sound is None:
        sound = thumps(rng, samples, rate_hz)
    per_minute = 0 if rng.random() < 0.3 else log_uniform(rng, 8, 200)
    return bowel_scene(rng, duration_s, rate_hz, real, per_minute, over=_at(rng, sound, -5, 35))


def _heartbeat(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    """A loud heart, which only its rhythm may tell from the bowel sounds among its beats."""
    samples = round(duration_s * rate_hz)
    heart = real.draw(rng, "heart", samples, rate_hz) if rng.random() < 0.75 else None
    if heart is None:
        over = _at(rng, body.sharp_heartbeat(rng, samples, rate_hz), -10, 20)
    else:
        over = _at(rng, heart, 25, 70)
    per_minute = log_uniform(rng, 10, 120) if rng.random() < 0.25 else 0
    return bowel_scene(rng, duration_s, rate_hz, real, per_minute, over=over)


def _at(rng: Generator, sound: Floats, low_db: float, high_db: float) -> Floats:
    return sound * np.float32(gain(rng.uniform(low_db, high_db)) / rms(sound))


_SHARES = {
    _abdomen: 0.15,
    _busy_gut: 0.31,
    _faint_clicks: 0.09,
    _disturbed: 0.05,
    _heartbeat: 0.15,
    room_scene: 0.25,
}

RECIPE = TaskRecipe(
    task=BOWEL,
    draw_scene=draw_scene,
    summary="An EffUNet that marks bowel sounds on a 10 ms grid.",
    limits=(
        "It has heard no real bowel sounds; check it on your own labelled recordings.",
        "One channel cannot tell every knock or crackle from a bowel sound.",
        "Not tested on a shirt.",
    ),
    # Without the onset threshold, a quarter of the events start after their burst's peak.
    event_rules={"merge_gap_s": 0.1, "onset_threshold": 0.03},
    # Under what the product allows, since half of that sound was trained on.
    false_per_hour={"speech": 5, "noise": 25, "airway": 60, "heart": 200},
    steps=6000,
    loud_enough=loud_enough,
)
