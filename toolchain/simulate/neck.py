"""Labelled scenes for one microphone at the neck, with every sound through the same channel."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from edge_runtime.i2s import Floats
from toolchain.datasets.manifest import Label
from toolchain.simulate import body, neck_sounds, room, throat
from toolchain.simulate.interference import Interference, Kind
from toolchain.simulate.neck_sounds import FRAMES_PER_S, Shares, Sound, any_of, frame_levels
from toolchain.simulate.scene import Scene, recorded
from toolchain.simulate.sensor import Sensor
from toolchain.simulate.shapes import (
    add_at,
    band_noise,
    butterworth,
    coloured_noise,
    filtered,
    gain,
    log_uniform,
    rms,
    wander,
)

_OVER_FLOOR_DB = (15, 52)  # a swallow's loudest frame; real ones measure 17 to 53
_OVER_NEIGHBOURS_DB = 7
_MUFFLED_SHARE = {"speech": 0.6, "cough": 0.6, "other": 0.3}
NOT_SWALLOWS: Shares = {
    neck_sounds.talk: 0.4,
    neck_sounds.noise: 0.25,
    neck_sounds.cough: 0.15,
    neck_sounds.airway: 0.07,
    neck_sounds.yawn: 0.07,
    neck_sounds.laugh: 0.03,
    neck_sounds.panting: 0.03,
}


class Neck:
    """The body's background through a random sensor, over which sounds are placed."""

    def __init__(
        self,
        rng: Generator,
        duration_s: float,
        rate_hz: int,
        real: Interference,
        *,
        swallow_db: float | None = None,
        calm: bool = False,
    ) -> None:
        """`swallow_db` is how far this wearer's swallows typically stand over the floor."""
        self._rng, self._duration_s, self._rate_hz = rng, duration_s, rate_hz
        self.swallow_db = swallow_db or rng.uniform(*_OVER_FLOOR_DB)
        self._sensor = Sensor.random(rng, rate_hz) if rng.random() < 0.7 else np.asarray
        self._echoes = rng.random() < 0.15  # A phone hears the room too.
        samples, loudest_db = round(duration_s * rate_hz), min(28, self.swallow_db - 8)
        audio = coloured_noise(rng, samples, rate_hz, rng.uniform(-8, 0))
        audio = self._sensor(
            audio if calm else _with_body_and_room(rng, audio, rate_hz, real, loudest_db)
        )
        audio += rng.standard_normal(samples, np.float32) * rms(audio) * gain(rng.uniform(-60, -15))
        self.audio, self._background = audio, frame_levels(audio, rate_hz)
        self._floor = np.quantile(self._background, 0.3)
        self._labels: list[Label] = []

    def add(self, audio: Floats, onset_s: float, over_floor_db: float) -> None:
        """Add a sound without a label, so that its loudest frame stands that far over the floor."""
        rng, rate_hz = self._rng, self._rate_hz
        audio = np.pad(audio, (0, rate_hz // 4))
        if self._echoes:
            audio += room.reverberate(rng, audio, rate_hz) * gain(rng.uniform(-28, -10))
        audio = self._sensor(audio)
        scale = self._floor * gain(over_floor_db) / (frame_levels(audio, rate_hz).max() + 1e-20)
        add_at(self.audio, audio * scale, round(onset_s * rate_hz))

    def place(self, sound: Sound, onset_s: float, over_floor_db: float | None = None) -> None:
        """By default at a level that suits its kind. A swallow is placed whole or not at all."""
        rng, audio, end_s = self._rng, sound.audio, onset_s + sound.length_s
        if over_floor_db is None:
            over_floor_db = max(_OVER_FLOOR_DB[0], rng.normal(self.swallow_db, 4))
            over_floor_db += {"swallow": 0, "cough": rng.uniform(0, 25)}.get(
                sound.kind, rng.uniform(-6, 18)
            )
        if sound.kind == "swallow":
            if onset_s < 0 or end_s >= self._duration_s:
                return
            first, last = (int(at_s * FRAMES_PER_S) for at_s in (onset_s, end_s))
            neighbours = self._background[max(0, first - 30) : last + 30].max() / self._floor
            over_floor_db = max(over_floor_db, 20 * np.log10(neighbours) + _OVER_NEIGHBOURS_DB)
        elif rng.random() < _MUFFLED_SHARE[sound.kind]:
            audio = room.through_body(rng, audio, self._rate_hz)
        self.add(audio, onset_s, over_floor_db)
        self._labels += _moved(sound.labels, onset_s, self._duration_s)

    def label(self, label: Label) -> None:
        self._labels += _moved([label], 0, self._duration_s)

    def scene(self) -> Scene:
        audio = self.audio
        if self._rng.random() < 0.12:
            audio = _gain_controlled(self._rng, audio, self._rate_hz)
        return Scene(recorded(self._rng, audio), self._rate_hz, sorted(self._labels))


def neck_scene(
    rng: Generator,
    duration_s: float,
    rate_hz: int,
    real: Interference,
    others: Shares = NOT_SWALLOWS,
    swallow_share: float | None = None,
) -> Scene:
    """Swallows and `others` in turn, over the body's background."""
    neck = Neck(rng, duration_s, rate_hz, real)
    if rng.random() < 0.35:
        clicks = throat.mouth_clicks(rng, len(neck.audio), rate_hz)
        neck.add(clicks, 0, neck.swallow_db - rng.uniform(12, 25))
    swallow_share = swallow_share or rng.choice([0.3, 0.6, 1])
    onset_s = rng.uniform(0, min(2.5, duration_s / 2.5))
    while onset_s < duration_s - 0.3:
        shares: Shares = {neck_sounds.swallow: 1.0} if rng.random() < swallow_share else others
        sound = any_of(rng, rate_hz, real, shares)
        neck.place(sound, onset_s)
        onset_s += sound.length_s + log_uniform(rng, 0.9, 5)
    return neck.scene()


def jolted_scene(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    """Low bumps and smooth swells of noise, which stand out as a dull swallow does."""
    if rng.random() < 0.4:
        duration_s = rng.uniform(2, duration_s)
    neck = Neck(rng, duration_s, rate_hz, real, calm=rng.random() < 0.7)
    bumps, level_db = rng.random() < 0.65, rng.uniform(0, 22)
    for onset_s in rng.uniform(-0.2, duration_s, rng.integers(1, 7)):
        if bumps:
            samples = int(log_uniform(rng, 0.06, 0.7) * rate_hz)
            low_pass = butterworth("lowpass", log_uniform(rng, 50, 200), rate_hz, 6)
            shape = np.exp(rng.uniform(0, 1) * wander(rng, samples, samples / rate_hz * 30))
            noise = rng.standard_normal(samples) * shape * np.hanning(samples)
            sound = filtered(np.pad(noise, (0, rate_hz // 5)), low_pass)
        else:
            samples = int(log_uniform(rng, 0.5, 2.5) * rate_hz)
            noise = band_noise(rng, samples, rate_hz, log_uniform(rng, 60, 600), 1800)
            sound = noise * np.hanning(samples).astype(np.float32) ** rng.uniform(0.5, 2)
        neck.add(sound, onset_s, rng.normal(level_db, 4))
    if rng.random() < 0.3:
        swallow = neck_sounds.swallow(rng, rate_hz, real)
        neck.place(swallow, rng.uniform(0, duration_s), max(neck.swallow_db, level_db + 12))
    return neck.scene()


def clip_scene(
    rng: Generator, longest_s: float, rate_hz: int, real: Interference, shares: Shares
) -> Scene:
    """One kind of sound as a tester may bring it: alone, trimmed, or padded with silence."""
    sound = any_of(rng, rate_hz, real, shares)
    audio = sound.audio
    if rng.random() < 0.3:
        audio = np.pad(audio, (0, rate_hz // 3))
        audio += room.reverberate(rng, audio, rate_hz) * gain(rng.uniform(-25, 0))
    if rng.random() < 0.25:
        audio = room.through_body(rng, audio, rate_hz)
    before_s, after_s = (log_uniform(rng, 0.03, 3) for _ in range(2))
    audio = np.pad(audio, (int(before_s * rate_hz), int(after_s * rate_hz)))
    peak = frame_levels(audio, rate_hz).max()
    if sound.kind == "swallow" or rng.random() < 0.75:
        floor = real.draw(rng, "noise", len(audio), rate_hz) if rng.random() < 0.4 else None
        if floor is None or rms(floor) < 1e-4:
            floor = coloured_noise(rng, len(audio), rate_hz, rng.uniform(-8, 0))
        scale = peak * gain(rng.uniform(-55, -12)) / (frame_levels(floor, rate_hz).max() + 1e-20)
        audio = audio + floor * np.float32(scale)
    if rng.random() < 0.2:
        audio = _gain_controlled(rng, audio, rate_hz)
    audio = audio[: round(longest_s * rate_hz)]
    return Scene(
        recorded(rng, audio), rate_hz, _moved(sound.labels, before_s, len(audio) / rate_hz)
    )


def chest_scene(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    """Nothing but a loud heart, and whatever else its stethoscope picked up."""
    samples = round(duration_s * rate_hz)
    audio = real.draw(rng, "heart", samples, rate_hz) if rng.random() < 0.85 else None
    if audio is None:
        audio = body.sharp_heartbeat(rng, samples, rate_hz)
    floor = coloured_noise(rng, samples, rate_hz, rng.uniform(-9, 0))
    audio += floor * np.float32(rms(audio) * gain(rng.uniform(-70, -20)))
    return Scene(recorded(rng, audio), rate_hz, [Label(0, duration_s, "other")])


def crowded_scene(
    rng: Generator, duration_s: float, rate_hz: int, real: Interference, kind: Kind
) -> Scene:
    """Nothing but talk, or nothing but noise."""
    samples = round(duration_s * rate_hz)
    audio = real.draw(rng, kind, samples, rate_hz)
    heard = "speech" if audio is not None and kind == "speech" else "other"
    if audio is None or (kind == "noise" and rng.random() < 0.1):
        audio = room.clatter(rng, samples, rate_hz)
    if rng.random() < 0.3:
        audio = room.through_body(rng, audio, rate_hz)
    if rng.random() < 0.5:
        audio = Sensor.random(rng, rate_hz)(audio)
    if rng.random() < 0.5:
        floor = coloured_noise(rng, samples, rate_hz, rng.uniform(-7, 0))
        audio += floor * np.float32(rms(audio) * gain(rng.uniform(-55, -15)))
    return Scene(recorded(rng, audio), rate_hz, [Label(0, duration_s, heard)])


def _with_body_and_room(
    rng: Generator, audio: Floats, rate_hz: int, real: Interference, loudest_db: float
) -> Floats:
    samples, floor = len(audio), np.median(frame_levels(audio, rate_hz))
    for share, sound, low_db, high_db in [
        (0.35, body.heartbeat, 0, 28),
        (0.45, body.breathing, -12, 14),
        (0.15, body.cloth, -6, 14),
        (0.6, body.movement, 0, 35),
        (0.15, room.hum, -10, 10),
    ]:
        if rng.random() < share:
            audio += sound(rng, samples, rate_hz) * np.float32(
                floor * gain(rng.uniform(low_db, high_db))
            )
    # Swallows must be heard over real sound too, or real sound alone would rule them out.
    kinds: list[tuple[Kind, float, float]] = [("heart", 0.25, 150), ("noise", 0.3, 500)]
    for kind, share, lowest_cutoff_hz in kinds:
        if rng.random() < share and (clip := real.draw(rng, kind, samples, rate_hz)) is not None:
            cutoff_hz = lowest_cutoff_hz * log_uniform(rng, 1, 8)
            clip = filtered(clip, butterworth("lowpass", cutoff_hz, rate_hz))
            peak = frame_levels(clip, rate_hz).max() + 1e-9
            audio += clip * np.float32(floor / peak * gain(rng.uniform(4, loudest_db)))
    return audio


def _moved(labels: Sequence[Label], onset_s: float, duration_s: float) -> list[Label]:
    """A sound's labels from its onset on, as far as they fall within the scene."""
    moved = (
        label._replace(
            onset_s=max(0, label.onset_s + onset_s),
            offset_s=min(label.offset_s + onset_s, duration_s),
        )
        for label in labels
    )
    return [label for label in moved if label.onset_s < label.offset_s]


def _gain_controlled(rng: Generator, audio: Floats, rate_hz: int) -> Floats:
    """A phone's processing: loud sounds are turned down, or else the floor is."""
    levels = np.convolve(frame_levels(audio, rate_hz), np.hanning(9), "same") + 1e-12
    over = levels / (np.median(levels) * gain(rng.uniform(4, 15)))
    gains = np.maximum(over, 1) ** -0.5 if rng.random() < 0.5 else np.clip(over, 0.1, 1) ** 1.5
    at = np.arange(len(audio)) * FRAMES_PER_S / rate_hz - 0.5
    return audio * np.interp(at, np.arange(len(gains)), gains).astype(np.float32)
