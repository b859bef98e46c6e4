"""The single sounds of a scene at the neck, each with its labels. Real ones where we have them."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from numpy.random import Generator
from scipy import signal

from edge_runtime.i2s import Floats
from edge_runtime.spans import from_frames, merged
from toolchain.datasets.manifest import Label
from toolchain.simulate import throat
from toolchain.simulate.interference import Interference, read_clip
from toolchain.simulate.shapes import (
    add_at,
    band_noise,
    butterworth,
    filtered,
    gain,
    log_uniform,
    rms,
    wander,
)
from toolchain.simulate.swallow import swallow as simulated_swallow

FRAMES_PER_S = 100
COUGH_FOLDERS = ("cough", "coughs")
_PEAK_ABOVE_HZ = 100  # Levels leave out movement and most of the pulse.
_COUGH_EDGE_DB, _FIRM_COUGH_DB = -20, -12  # against the clip's peak
_SILENT_RMS = 3e-3


class Sound(NamedTuple):
    audio: Floats
    labels: Sequence[Label]  # in order, from the audio's start

    @property
    def kind(self) -> str:
        return self.labels[0].kind

    @property
    def length_s(self) -> float:
        return self.labels[-1].offset_s


Maker = Callable[[Generator, int, Interference], Sound]
Shares = Mapping[Maker, float]


def any_of(rng: Generator, rate_hz: int, real: Interference, shares: Shares) -> Sound:
    makers, weights = list(shares), np.array(list(shares.values()))
    return makers[rng.choice(len(makers), p=weights / weights.sum())](rng, rate_hz, real)


def swallow(rng: Generator, rate_hz: int, real: Interference, texture: str | None = None) -> Sound:
    made = simulated_swallow(rng, rate_hz, texture, real_clicks(real, rate_hz))
    audio = made.sound
    if made.texture != "saliva" and rng.random() < 0.45:
        audio = audio + _fizz(rng, audio, rate_hz, real) * gain(rng.uniform(-18, -3))
    return Sound(audio, [Label(0, made.duration_s, "swallow")])


def cough(rng: Generator, rate_hz: int, real: Interference) -> Sound:
    """A real bout of coughs or one cough out of it, or else a simulated one."""
    audio = _real_clip(rng, rate_hz, cough_files(real), longest_s=8)
    if audio is None:
        audio = throat.cough(rng, rate_hz)
    elif rng.random() < 0.3:
        audio = _one_cough(rng, audio, rate_hz)
    return Sound(audio, cough_labels(audio, rate_hz, gap_s=0.15))


def talk(rng: Generator, rate_hz: int, real: Interference) -> Sound:
    return _excerpt(rng, rate_hz, real, "speech")


def noise(rng: Generator, rate_hz: int, real: Interference) -> Sound:
    return _excerpt(rng, rate_hz, real, "noise")


def knock_or_call(rng: Generator, rate_hz: int, real: Interference) -> Sound:
    """One real clip of noise, cut as coughs are, so that the cutting is no sign of a cough."""
    audio = _real_clip(rng, rate_hz, real.files["noise"], longest_s=log_uniform(rng, 1, 8))
    return yawn(rng, rate_hz, real) if audio is None else _labelled(audio, rate_hz, "other")


def airway(rng: Generator, rate_hz: int, real: Interference) -> Sound:
    """Real breathing, laughter, throat clearing or the like: anything but a cough."""
    files = [path for path in real.files["airway"] if not _is_cough(path)]
    if not files:
        return yawn(rng, rate_hz, real)
    path = files[rng.integers(len(files))]
    sound = _labelled(_varied(rng, read_clip(path, rate_hz), rate_hz, 6), rate_hz, "other")
    if "throat" in path.parent.name.lower():  # Listeners too disagree on whether that is a cough.
        return sound._replace(labels=[sound.labels[0]._replace(kind="cough", tentative=True)])
    return sound


def yawn(rng: Generator, rate_hz: int, _real: Interference) -> Sound:
    """Or a sigh, a hum or a snore."""
    make = throat.yawn if rng.random() < 0.75 else throat.snore
    return _labelled(make(rng, rate_hz), rate_hz, "other")


def tuts(rng: Generator, rate_hz: int, _real: Interference) -> Sound:
    return _labelled(throat.tuts(rng, rate_hz), rate_hz, "other")


def laugh(rng: Generator, rate_hz: int, real: Interference) -> Sound:
    """Laughs, sobs and cries, from real vowels and real breath. Few people laughed for us."""
    voice = real.draw_clip(rng, "speech", rate_hz)
    if voice is None:
        return yawn(rng, rate_hz, real)
    syllables = 1 if rng.random() < 0.25 else rng.integers(2, 10)
    period_s = log_uniform(rng, 0.3, 1.2) if syllables == 1 else log_uniform(rng, 0.15, 0.36)
    vowel = _loud_part(rng, voice, rate_hz, rng.uniform(0.1, 0.22))
    breath, breathiness = _breath(rng, rate_hz, real, period_s), gain(rng.uniform(-30, 0))
    pitch, fading_db = log_uniform(rng, 0.8, 2), rng.uniform(-2.5, 0.5)
    audio, start = np.zeros(int((1.4 * syllables + 1) * period_s * rate_hz), np.float32), 0
    for index in range(syllables):
        samples = int(period_s * rng.uniform(0.35, 0.8) * rate_hz)
        speed = pitch * rng.lognormal(0, 0.05) * 0.98**index
        voiced = np.resize(soxr.resample(vowel, speed, 1, "QQ"), samples)
        level = gain(fading_db * index + rng.normal(0, 2))
        air = np.roll(breath, rng.integers(len(breath))) * _swell(rng, len(breath))
        add_at(audio, air * level * breathiness, start)
        add_at(audio, voiced * _swell(rng, samples) * level, start + samples // 4)
        start += int(period_s * rng.lognormal(0, 0.1) * rate_hz)
    return _labelled(audio, rate_hz, "other")


def panting(rng: Generator, rate_hz: int, real: Interference) -> Sound:
    """Pants, sniffs and sighs, from real breath. They swell, where a cough explodes."""
    period_s = log_uniform(rng, 0.25, 1.6)
    count, share = rng.integers(1, 2 + int(4 / period_s)), rng.uniform(0.3, 0.6)
    out, back = (_breath(rng, rate_hz, real, period_s * part) for part in (share, 0.9 - share))
    back *= gain(rng.uniform(-25, 0))
    audio = np.zeros(int((count + 0.3) * period_s * rate_hz), np.float32)
    for index in range(count):
        start_s = (index + rng.uniform(0, 0.15)) * period_s
        for breath, at_s in (out, start_s), (back, start_s + share * period_s):
            air = np.roll(breath, rng.integers(len(breath))) * _swell(rng, len(breath))
            add_at(audio, air * rng.lognormal(0, 0.25), int(at_s * rate_hz))
    return _labelled(audio, rate_hz, "other")


def cough_files(real: Interference) -> list[Path]:
    return [path for path in real.files["airway"] if _is_cough(path)]


def cough_labels(audio: Floats, rate_hz: int, gap_s: float) -> list[Label]:
    """Where a clip that is known to hold coughs is loud. Weaker sounds may be breaths in."""
    levels = np.convolve(frame_levels(audio, rate_hz), np.ones(3), "same")
    loud = from_frames(levels >= levels.max() * gain(_COUGH_EDGE_DB), 1)
    return [
        Label(
            start / FRAMES_PER_S,
            end / FRAMES_PER_S,
            "cough",
            tentative=bool(levels[start:end].max() < levels.max() * gain(_FIRM_COUGH_DB)),
        )
        for start, end in merged(loud, gap_s * FRAMES_PER_S).astype(int).tolist()
    ]


def frame_levels(audio: Floats, rate_hz: int) -> Floats:
    """The RMS of each 10 ms."""
    size = rate_hz // FRAMES_PER_S
    audible = filtered(audio, butterworth("highpass", _PEAK_ABOVE_HZ, rate_hz, 4))
    frames = np.pad(audible, (0, -len(audio) % size)).reshape(-1, size)
    return np.sqrt(np.einsum("ij,ij->i", frames, frames) / size)


def real_clicks(real: Interference, rate_hz: int) -> list[Floats]:
    """Up to six sudden, short sounds from each file of noise, 50 ms long and with a peak of 1."""
    return _clicks_in(tuple(real.files["noise"]), rate_hz)


@lru_cache(maxsize=4)
def _clicks_in(files: tuple[Path, ...], rate_hz: int) -> list[Floats]:
    clicks = []
    for path in files:
        clip = read_clip(path, rate_hz)
        levels = np.pad(frame_levels(clip, rate_hz), (2, 4), constant_values=1e-5)
        around = np.maximum(np.maximum(levels[:-6], levels[6:]), 1e-4)
        for frame in signal.find_peaks(levels[2:-4] / around, 3, distance=8)[0][:6]:
            click = clip[(frame - 1) * rate_hz // FRAMES_PER_S :][: rate_hz // 14]
            click = click / np.abs(click).max()
            clicks.append(click[max(0, np.argmax(np.abs(click) > 0.2) - 4) :][: rate_hz // 20])
    return clicks


def _fizz(rng: Generator, swallow: Floats, rate_hz: int, real: Interference) -> Floats:
    """The broadband wash that fills a real swallow between its clicks."""
    samples, hop = len(swallow), rate_hz // FRAMES_PER_S
    hiss = real.draw(rng, "noise", samples, rate_hz) if rng.random() < 0.5 else None
    if hiss is None or rms(hiss) < _SILENT_RMS:
        hiss = band_noise(rng, samples, rate_hz, 150, log_uniform(rng, 800, 3000))
    hiss *= np.exp(rng.uniform(0.3, 0.9) * wander(rng, samples, samples / rate_hz * 60))
    hiss = np.tanh(hiss / np.float32(3 * rms(hiss))) * 3  # No bark or knock may stand out.
    decay = np.geomspace(1, 0.03, rng.integers(4, 16))
    envelope = np.convolve(frame_levels(swallow, rate_hz), decay / np.linalg.norm(decay))
    return hiss * np.repeat(envelope, hop)[:samples].astype(np.float32)


def _is_cough(path: Path) -> bool:
    return not {part.lower() for part in path.parts[-3:-1]}.isdisjoint(COUGH_FOLDERS)


def _real_clip(
    rng: Generator, rate_hz: int, files: Sequence[Path], longest_s: float
) -> Floats | None:
    if not files:
        return None
    return _varied(
        rng, read_clip(files[int(rng.integers(len(files)))], rate_hz), rate_hz, longest_s
    )


def _varied(rng: Generator, clip: Floats, rate_hz: int, longest_s: float) -> Floats:
    """A stretch that holds the clip's peak, as a larger or smaller person would have made it."""
    longest = int(longest_s * rate_hz)
    start = min(np.abs(clip).argmax() - rng.integers(longest), len(clip) - longest)
    clip = np.pad(clip[max(0, start) :][:longest], (0, max(0, rate_hz // 10 - len(clip))))
    return _faded(soxr.resample(clip, log_uniform(rng, 0.75, 1.35), 1, "LQ"), rate_hz, 0.01)


def _one_cough(rng: Generator, audio: Floats, rate_hz: int) -> Floats:
    labels = cough_labels(audio, rate_hz, gap_s=0.02)
    index = rng.choice([index for index, label in enumerate(labels) if not label.tentative])
    start_s = max(labels[index].onset_s - 0.05, labels[index - 1].offset_s if index else 0)
    end_s = labels[index + 1].onset_s if index + 1 < len(labels) else len(audio) / rate_hz
    piece = audio[int(start_s * rate_hz) : int(end_s * rate_hz)]
    return _faded(piece, rate_hz, 0.02) if len(piece) > 0.15 * rate_hz else audio


def _excerpt(rng: Generator, rate_hz: int, real: Interference, kind: str) -> Sound:
    samples = int(log_uniform(rng, 0.6, 5) * rate_hz)
    audio = real.draw(rng, "speech" if kind == "speech" else "noise", samples, rate_hz)
    if audio is None or rms(audio) < _SILENT_RMS:  # An excerpt may hit a pause.
        return yawn(rng, rate_hz, real)
    return _labelled(_faded(audio, rate_hz, 0.15), rate_hz, kind if kind == "speech" else "other")


def _breath(rng: Generator, rate_hz: int, real: Interference, length_s: float) -> Floats:
    """Steady rushing air at unit RMS."""
    files = [path for path in real.files["airway"] if "breath" in path.parent.name.lower()]
    source = _real_clip(rng, rate_hz, files, longest_s=6)
    source = throat.yawn(rng, rate_hz) if source is None else source
    return np.resize(_loud_part(rng, source, rate_hz, min(length_s, 0.5)), int(length_s * rate_hz))


def _loud_part(rng: Generator, clip: Floats, rate_hz: int, length_s: float) -> Floats:
    """One of the stretches that stay loud throughout, at unit RMS."""
    frames, hop = max(1, int(length_s * FRAMES_PER_S)), rate_hz // FRAMES_PER_S
    log_levels = np.log(frame_levels(clip, rate_hz) + 1e-9)
    loudness = np.convolve(log_levels, np.ones(min(frames, len(log_levels))), "valid")
    start = rng.choice(np.flatnonzero(loudness >= np.quantile(loudness, 0.9)))
    part = clip[start * hop :][: frames * hop]
    return part / np.float32(rms(part))


def _swell(rng: Generator, samples: int) -> Floats:
    """An envelope that rises over a quarter to a half of its length."""
    along = np.linspace(0, 1, samples, dtype=np.float32) ** np.float32(rng.uniform(0.5, 1))
    return np.abs(np.sin(np.pi * along)) ** np.float32(rng.uniform(1.2, 3))


def _faded(audio: Floats, rate_hz: int, fade_s: float) -> Floats:
    window = signal.windows.tukey(len(audio), 2 * fade_s * rate_hz / len(audio))
    return audio * window.astype(np.float32)


def _labelled(audio: Floats, rate_hz: int, kind: str) -> Sound:
    """Trimmed to start just before it can be heard."""
    levels = frame_levels(audio, rate_hz)
    first, last = np.flatnonzero(levels >= levels.max() * gain(-30))[[0, -1]]
    audio = audio[max(0, first - 3) * rate_hz // FRAMES_PER_S :]
    return Sound(audio, [Label(0, float(last - first + 4) / FRAMES_PER_S, kind)])
