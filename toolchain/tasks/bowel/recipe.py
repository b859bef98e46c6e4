"""The bowel model: its scenes, its rules for events and its budget for false ones."""

import numpy as np
from numpy.random import Generator

from edge_runtime.i2s import Floats
from edge_runtime.tasks import BOWEL
from toolchain.simulate import body
from toolchain.simulate.interference import Interference, Kind
from toolchain.simulate.room import dry_clicks, thumps
from toolchain.simulate.scene import Scene, bowel_scene, room_scene
from toolchain.simulate.shapes import coloured_noise, gain, log_uniform, rms, wander
from toolchain.spotter.scenes import DrawScene, Mixture
from toolchain.spotter.simulated import TaskRecipe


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
    """A wide-band contact microphone, often with the rustle of its own small movements."""
    duration_s, per_minute = log_uniform(rng, 1.5, duration_s), log_uniform(rng, 30, 150)
    samples = round(duration_s * rate_hz)
    rustle = None
    if rng.random() < 0.6:
        swell = np.exp(rng.uniform(0.3, 1) * wander(rng, samples, duration_s * rng.uniform(1.5, 8)))
        rustle = _at(rng, coloured_noise(rng, samples, rate_hz, rng.uniform(-8, 0)) * swell, -5, 10)
    return bowel_scene(rng, duration_s, rate_hz, real, per_minute, faint_clicks=True, over=rustle)


def _dry_clicks(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    """Clicks from the room: many by themselves, or a few beside a loud sound."""
    if rng.random() < 0.5:
        audio = room_scene(rng, duration_s, rate_hz, real).audio
        per_s, height = log_uniform(rng, 0.3, 3), np.abs(audio).max() * gain(rng.uniform(-45, -5))
    else:
        samples = round(rng.uniform(3, duration_s) * rate_hz)
        audio = coloured_noise(rng, samples, rate_hz, rng.uniform(-6, 0))
        audio *= np.exp(rng.uniform(0, 0.5) * wander(rng, samples, duration_s * rng.uniform(1, 10)))
        per_s, height = log_uniform(rng, 4, 40), gain(rng.uniform(18, 45))
    return Scene(
        audio + dry_clicks(rng, len(audio), rate_hz, per_s) * np.float32(height), rate_hz, []
    )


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


_SHARES: dict[DrawScene, float] = {
    _abdomen: 0.14,
    _busy_gut: 0.27,
    _faint_clicks: 0.14,
    _disturbed: 0.04,
    _heartbeat: 0.09,
    _dry_clicks: 0.08,
    room_scene: 0.24,
}

RECIPE = TaskRecipe(
    task=BOWEL,
    draw_scene=Mixture(_SHARES),
    summary="An EffUNet that marks bowel sounds on a 10 ms grid.",
    limits=(
        "It has heard no real bowel sounds; check it on your own labelled recordings.",
        "One channel cannot tell every knock or crackle from a bowel sound.",
        "Not tested on a shirt.",
    ),
    # Without the onset threshold, a quarter of the events start after their burst's peak.
    # Simulated scenes would choose higher scores, at which real guts lose their fainter bursts.
    event_rules={"merge_gap_s": 0.1, "onset_threshold": 0.03, "threshold": 0.2, "min_score": 0.35},
    # These only catch a run that went badly. A shirt also rejects noise across its channels.
    false_per_hour={"speech": 5, "noise": 130, "airway": 120, "heart": 400},
    steps=6000,
    # A gut has bursts of every loudness, so where its events end is a choice. A sharp one gives
    # two recordings the same events. Noise varies less in the wide high bands, so they need less.
    min_rise=((800, 20), (1300, 13)),
)
