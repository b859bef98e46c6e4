"""Plays a recording as the words that SPH0645 microphones would send."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import soxr

from edge_runtime import i2s
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats, Gap, Words
from edge_runtime.signal.high_pass import HighPass
from edge_runtime.signal.resample import RateChange, Resampler
from edge_runtime.sources.faults import Fault
from edge_runtime.sources.recording import Recording

_FULL_SCALE = -i2s.MIN_SAMPLE
_DC_OFFSETS = (-0.050, -0.046, -0.055, -0.052, -0.043, -0.058, -0.048, -0.053)  # of full scale
_ROLL_OFF_HZ = 50  # First order: -1 dB at 100 Hz and -3 dB at 50 Hz.
_SELF_NOISE_RMS = 2.7e-5  # White noise of full scale, near -91 dBFS(A).
_ROUNDING_STEPS = 1.5 * 2**23
_PASSBAND_HZ, _STOPBAND_DB = 18_000, 90
_SHORT_FILTER_FROM_HZ, _MAX_PERIOD = 44_100, 160
_PACED_BLOCK_FRAMES = i2s.RATE_HZ // 10


@dataclass(frozen=True)
class Emulation:
    """What to emulate beyond the word format."""

    roll_off: bool = False
    self_noise: bool = False
    real_time: bool = False
    faults: tuple[Fault, ...] = ()
    block_frames: int = i2s.RATE_HZ  # the longest block
    seed: int = 0


class EmulatedSource:
    def __init__(self, recording: Recording, emulation: Emulation | None = None) -> None:
        self._recording, self._emulation = recording, emulation or Emulation()
        self.channels = recording.channels
        for fault in self._emulation.faults:
            if fault.channel is not None and not 1 <= fault.channel <= self.channels:
                raise SomasoundError(
                    f"the {fault.kind} fault is on channel {fault.channel},"
                    f" but the recording has channels 1 to {self.channels}"
                )

    def __iter__(self) -> Iterator[Words | Gap]:
        emulation = self._emulation
        step = emulation.block_frames
        if emulation.real_time:
            step = min(step, _PACED_BLOCK_FRAMES)
        started_s, position = time.monotonic(), 0
        for words in self._words():
            for fault in emulation.faults:
                fault.corrupt(words, position)
            lost = [
                fault.span_in(position, len(words))
                for fault in emulation.faults
                if fault.kind == "overrun"
            ]
            cuts = {*range(0, len(words), step), len(words)}
            cuts.update(edge for span in lost for edge in (span.start, span.stop))
            for start, stop in pairwise(sorted(cuts)):
                if emulation.real_time:
                    due_s = started_s + (position + stop) / i2s.RATE_HZ
                    time.sleep(max(0, due_s - time.monotonic()))
                overrun = any(span.start <= start < span.stop for span in lost)
                yield Gap(stop - start) if overrun else words[start:stop]
            position += len(words)

    def _words(self) -> Iterator[Words]:
        blocks: Iterator[Floats] = filter(len, _at_i2s_rate(self._recording))
        if self._emulation.roll_off:
            blocks = _rolled_off(blocks)
        as_captured = self._recording.holds_i2s_words
        steps_per_unit = _FULL_SCALE if as_captured else _FULL_SCALE * i2s.HEADROOM
        if self._emulation.self_noise:
            rms = _SELF_NOISE_RMS * _FULL_SCALE / steps_per_unit
            blocks = _with_noise(blocks, rms, np.random.default_rng(self._emulation.seed))
        offsets = np.zeros(self.channels)
        if not as_captured:
            offsets = np.round(np.array(_DC_OFFSETS[: self.channels]) * _FULL_SCALE)
        # Near this value a float's last bit is one step of the microphone. Adding it rounds the
        # sample and leaves it in the low bits, which saves three passes over the sound.
        zero = _ROUNDING_STEPS / steps_per_unit
        rails = (zero + i2s.MIN_SAMPLE / steps_per_unit, zero + i2s.MAX_SAMPLE / steps_per_unit)
        shifts: Floats = np.empty((0, self.channels), np.float32)
        for audio in blocks:
            if len(shifts) < len(audio):  # Broadcasting over so few columns is slow.
                shifts = np.full_like(audio, zero + offsets / steps_per_unit)
            audio += shifts[: len(audio)]
            words = audio.clip(*rails, out=audio).view(np.int32)
            words <<= i2s.UNUSED_BITS
            yield words


def _at_i2s_rate(recording: Recording) -> Iterator[Floats]:
    if recording.rate_hz == i2s.RATE_HZ:
        return recording.blocks()
    change = RateChange(recording.rate_hz, i2s.RATE_HZ, _PASSBAND_HZ, _STOPBAND_DB)
    # With that much room above the passband a short filter will do, at a third of soxr's cost.
    if recording.rate_hz >= _SHORT_FILTER_FROM_HZ and change.period <= _MAX_PERIOD:
        return _through_short_filter(recording, change)
    return _through_soxr(recording, change)


def _through_short_filter(recording: Recording, change: RateChange) -> Iterator[Floats]:
    resampler = Resampler(change, recording.channels)
    for block in recording.blocks():
        yield resampler.feed(block).T
    yield resampler.flush().T


def _through_soxr(recording: Recording, change: RateChange) -> Iterator[Floats]:
    # A recording rarely starts or ends at zero. Holding its edges keeps the resampler from
    # turning that step into a click; the hold is a whole number of samples at both rates.
    period = change.period * change.from_hz // change.to_hz
    hold = period * math.ceil(400 / period)
    skip = trim = hold * change.to_hz // change.from_hz
    stream = soxr.ResampleStream(change.from_hz, change.to_hz, recording.channels)
    block = None
    for index, block in enumerate(recording.blocks()):
        audio = stream.resample_chunk(
            block if index else np.pad(block, ((hold, 0), (0, 0)), "edge")
        )
        yield audio[skip:]
        skip = max(0, skip - len(audio))
    if block is not None:
        yield stream.resample_chunk(np.repeat(block[-1:], hold, axis=0), last=True)[skip:-trim]


def _with_noise(blocks: Iterator[Floats], rms: float, rng: np.random.Generator) -> Iterator[Floats]:
    return (block + rms * rng.standard_normal(block.shape, np.float32) for block in blocks)


def _rolled_off(blocks: Iterator[Floats]) -> Iterator[Floats]:
    high_pass = HighPass(_ROLL_OFF_HZ, i2s.RATE_HZ, order=1)
    return (np.ascontiguousarray(high_pass.feed(block.T).T) for block in blocks)
