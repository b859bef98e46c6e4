"""One microphone's labelled scene: a background, and target sounds placed over its floor."""

from typing import NamedTuple

import numpy as np
import soxr
from numpy.random import Generator
from scipy import fft

from edge_runtime.i2s import Floats
from edge_runtime.spans import from_frames, merged
from toolchain.datasets.manifest import Label
from toolchain.simulate import body, room
from toolchain.simulate.bowel import Sound, bowel_sounds, crackle
from toolchain.simulate.interference import Interference, Kind
from toolchain.simulate.sensor import Sensor
from toolchain.simulate.shapes import (
    add_at,
    butterworth,
    coloured_noise,
    filtered,
    gain,
    log_uniform,
    rms,
    wander,
)

MERGE_GAP_S = 0.1
_CLEAR_DB = 10  # A sound that stands less than this over all else in its band is tentative.
_FRAME_S = 0.02
_CLIP_KINDS: tuple[Kind, ...] = ("noise", "noise", "noise", "airway", "airway", "speech")
_AUDIBLE_HZ = (120, 2100)


class Scene(NamedTuple):
    audio: Floats
    rate_hz: int
    labels: list[Label]


def body_background(
    rng: Generator, samples: int, rate_hz: int, interference: Interference
) -> Floats:
    """Steady noise of unit RMS, with a random choice of the body's other sounds over it."""
    real = interference.draw(rng, "heart", samples, rate_hz) if rng.random() < 0.3 else None
    if real is None:
        audio = coloured_noise(rng, samples, rate_hz, rng.uniform(-9, 0))
    else:
        audio = body.stethoscope_floor(real)
    for share, sound, low_db, high_db in [
        (0.4, body.heartbeat, -5, 28),
        (0.45, body.breathing, -22, 6),
        (0.3, body.cloth, -15, 18),
        (0.6, body.movement, 0, 30),
        (0.15, room.hum, -15, 10),
    ]:
        if rng.random() < share:
            audio += sound(rng, samples, rate_hz) * gain(rng.uniform(low_db, high_db))
    if (
        rng.random() < 0.2
        and (heart := interference.draw(rng, "heart", samples, rate_hz)) is not None
    ):
        # Muffled, as on the abdomen. That also takes out any bowel sounds in the recording.
        heart = filtered(heart, butterworth("lowpass", rng.uniform(60, 130), rate_hz, 4))
        audio += heart * (gain(rng.uniform(-5, 20)) / rms(heart))
    return audio


def room_sound(
    rng: Generator, samples: int, rate_hz: int, interference: Interference, echo_share: float = 1
) -> Floats:
    """Speech, noise or clatter at unit RMS, as it arrives across a room and through the body."""
    audio = None
    if rng.random() < 0.85:
        kind: Kind = "speech" if rng.random() < 0.3 else "noise"
        audio = interference.draw(rng, kind, samples, rate_hz)
    if audio is None:
        audio = (room.clatter if rng.random() < 0.5 else room.engine)(rng, samples, rate_hz)
    elif rng.random() < echo_share:
        audio = room.reverberate(rng, audio, rate_hz)
    audio = room.through_body(rng, audio, rate_hz)
    return audio / np.float32(rms(audio))


def background(
    rng: Generator,
    samples: int,
    rate_hz: int,
    sensor: Sensor,
    interference: Interference,
    over: Floats | None,
    room_share: float,
) -> Floats:
    """Everything but the target sounds, as `sensor` hears it, with the recorder's own hiss."""
    audio = body_background(rng, samples, rate_hz, interference)
    if rng.random() < room_share:
        audio += room_sound(rng, samples, rate_hz, interference) * gain(rng.uniform(-12, 25))
    audio = sensor(audio)
    hiss_rms = rms(audio) * gain(rng.uniform(-70, -12))
    if over is not None:
        audio += sensor(over)
    return audio + rng.standard_normal(samples, np.float32) * np.float32(hiss_rms)


class Stage:
    """Places sounds over a background by how far they stand above its floor."""

    def __init__(self, audio: Floats, rate_hz: int) -> None:
        self.audio, self.rate_hz = audio, rate_hz
        self._window = np.hanning(int(_FRAME_S * rate_hz)).astype(np.float32)
        self._background = self._spectrogram(audio)
        self._floor = np.median(self._background[::4], axis=0)
        self._floor = np.maximum(self._floor, 1e-6 * self._background.mean() + 1e-30)
        self._labels: list[Label] = []

    def place(
        self, kind: str, sound: Sound, onset_s: float, over_floor_db: float
    ) -> tuple[Floats, Label | None]:
        """Scale `sound` so that its peak stands that far over the floor, and add it."""
        power = self._own_power(sound)
        scale = gain(over_floor_db) / np.sqrt((power / self._floor).max() + 1e-30)
        scaled = sound._replace(audio=sound.audio * np.float32(scale))
        return scaled.audio, self._add(kind, scaled, onset_s, scale**2 * power)

    def place_over_floor(self, kind: str, sound: Floats, peak_db: float) -> None:
        """Add a sound as long as the scene, in the floor's colour. Label it where it stands out."""
        bins_hz = (round(_AUDIBLE_HZ[0] * _FRAME_S) + 1 + np.arange(len(self._floor))) / _FRAME_S
        size = fft.next_fast_len(len(sound), real=True)
        colour = np.interp(fft.rfftfreq(size, 1 / self.rate_hz), bins_hz, np.sqrt(self._floor))
        sound = fft.irfft(fft.rfft(sound, size) * colour.astype(np.float32))[: len(sound)]
        power = self._spectrogram(sound)
        scale = gain(peak_db) / np.sqrt((power / self._floor).max() + 1e-30)
        contrast = (scale**2 * power / np.maximum(self._background, 1.5 * self._floor)).max(axis=1)
        self.audio += sound * np.float32(scale)
        hop_s = _FRAME_S / 2
        for onset_s, offset_s in from_frames(contrast >= gain(_CLEAR_DB) ** 2, hop_s).tolist():
            self.label(Label(onset_s + hop_s / 2, offset_s + hop_s / 2, kind))

    def add(self, kind: str, sound: Sound, onset_s: float) -> Label | None:
        """Add `sound` at the level it has."""
        return self._add(kind, sound, onset_s, self._own_power(sound))

    def label(self, label: Label) -> Label | None:
        """Keep and return the part of a label that falls within the scene."""
        onset_s = round(max(0, label.onset_s), 4)
        offset_s = round(min(label.offset_s, len(self.audio) / self.rate_hz), 4)
        if onset_s >= offset_s:
            return None
        self._labels.append(label._replace(onset_s=onset_s, offset_s=offset_s))
        return self._labels[-1]

    def labels(self) -> list[Label]:
        """Sounds of a kind that lie under `MERGE_GAP_S` apart become one label."""
        return sorted(
            Label(onset_s, offset_s, *sort)
            for sort in {label[2:] for label in self._labels}
            for onset_s, offset_s in merged(
                [label[:2] for label in self._labels if label[2:] == sort], MERGE_GAP_S
            ).tolist()
        )

    def _own_power(self, sound: Sound) -> Floats:
        hop = len(self._window) // 2
        power = self._spectrogram(np.pad(sound.audio, (hop, 2 * hop)))
        # Judge it in the bands that hold its energy, not where the floor happens to be low.
        return power * (power.max(axis=0) > 0.03 * power.max())

    def _add(self, kind: str, sound: Sound, onset_s: float, power: Floats) -> Label | None:
        first = round(onset_s / _FRAME_S * 2) - 1
        rest = self._background.take(first + np.arange(len(power)), axis=0, mode="clip")
        contrast = (power / np.maximum(rest, self._floor)).max(axis=1)
        labelled = contrast[: max(2, round(sound.duration_s / _FRAME_S * 2))]
        clear = bool(np.sort(labelled)[len(labelled) * 4 // 5] >= gain(_CLEAR_DB) ** 2)
        add_at(self.audio, sound.audio, round(onset_s * self.rate_hz))
        return self.label(Label(onset_s, onset_s + sound.duration_s, kind, not clear))

    def _spectrogram(self, audio: Floats) -> Floats:
        """Power in half-overlapping frames, smoothed over three bins."""
        size = len(self._window)
        audio = np.pad(audio, (0, max(0, size - len(audio))))
        frames = np.lib.stride_tricks.sliding_window_view(audio, size)[:: size // 2]
        low, high = (round(hz * _FRAME_S) for hz in _AUDIBLE_HZ)
        power = np.abs(fft.rfft(frames * self._window)[:, low : high + 2]) ** 2
        return power[:, :-2] + power[:, 1:-1] + power[:, 2:]


def recorded(rng: Generator, audio: Floats) -> Floats:
    """Set a peak level anywhere in a range of 50 dB; now and then, clip."""
    audio = audio / (np.abs(audio).max() + np.float32(1e-20))
    if rng.random() < 0.06:
        audio = np.clip(audio * gain(rng.uniform(1, 10)), -1, 1)
    return audio * np.float32(gain(rng.uniform(-50, -0.5)))


def room_scene(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    """No body at all: one real clip by itself, or the room's sounds one after another."""
    samples = round(duration_s * rate_hz)
    kind = _CLIP_KINDS[rng.integers(len(_CLIP_KINDS))]
    clip = real.draw_clip(rng, kind, rate_hz) if rng.random() < 0.6 else None
    if clip is None or len(clip) < rate_hz // 5:
        audio = room_sound(rng, samples, rate_hz, real, echo_share=0.15)
        if rng.random() < 0.1:
            audio += room.thumps(rng, samples, rate_hz) * gain(rng.uniform(0, 24))
    else:
        start = rng.integers(max(1, len(clip) - samples))
        audio = soxr.resample(clip[start : start + samples], log_uniform(rng, 0.65, 1.5), 1, "LQ")[
            :samples
        ]
        if rng.random() < 0.4:
            audio = room.through_body(rng, audio, rate_hz)
    # There are few recordings of noise, and a network would otherwise learn each by heart.
    if rng.random() < 0.15 and (other := real.draw(rng, "noise", len(audio), rate_hz)) is not None:
        audio = audio + other * np.float32(rms(audio) / rms(other) * gain(rng.uniform(-25, 0)))
    if rng.random() < 0.25:
        swell_db = rng.uniform(3, 14) * wander(rng, len(audio), rng.uniform(0, 4))
        audio = audio * 10 ** (swell_db / 20)
    if rng.random() < 0.3:  # A noisier recorder hides the faint parts.
        floor = coloured_noise(rng, len(audio), rate_hz, rng.uniform(-9, 0))
        audio += floor * np.float32(rms(audio) * gain(rng.uniform(-50, -10)))
    return Scene(recorded(rng, audio), rate_hz, [])


def bowel_scene(
    rng: Generator,
    duration_s: float,
    rate_hz: int,
    interference: Interference,
    per_minute: float,
    *,
    faint_clicks: bool = False,
    crackling: bool = False,
    over: Floats | None = None,
) -> Scene:
    """About `per_minute` bowel sounds a minute, through one random sensor.

    `faint_clicks` insists on a wide-band contact microphone that hears mostly weak, high clicks.
    `crackling` adds the swarms of a busy gut, whatever `per_minute` is.
    `over` is more sound for the background, whose steady noise has unit RMS.
    """
    sensor = Sensor.random(rng, rate_hz, 2500) if faint_clicks else Sensor.random(rng, rate_hz)
    samples = round(duration_s * rate_hz)
    room_share = 0 if faint_clicks else 0.3  # Amid noise, a faint click could be anything.
    stage = Stage(
        background(rng, samples, rate_hz, sensor, interference, over, room_share), rate_hz
    )
    typical_db, spread_db, home_hz = rng.uniform(15, 40), rng.uniform(3, 10), None
    if faint_clicks:
        typical_db, spread_db, home_hz = rng.uniform(13, 24), 4, rng.uniform(900, 1900)
    if crackling:
        real = interference.draw(rng, "heart", 8 * rate_hz, rate_hz) if rng.random() < 0.4 else None
        stage.place_over_floor("bowel", crackle(rng, samples, rate_hz, real), rng.uniform(25, 54))
    if per_minute:
        sounds = bowel_sounds(rng, duration_s, rate_hz, sensor.bandwidth_hz, per_minute, home_hz)
        for onset_s, sound in sounds:
            heard = sound._replace(audio=sensor(np.pad(sound.audio, (0, int(0.04 * rate_hz)))))
            long_db = 5 if sound.duration_s > 0.1 else 0  # Its peak is not its typical level.
            stage.place("bowel", heard, onset_s, rng.normal(typical_db + long_db, spread_db))
    return Scene(recorded(rng, stage.audio), rate_hz, stage.labels())
