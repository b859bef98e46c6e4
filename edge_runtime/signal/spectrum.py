"""Streaming band powers: a windowed DFT and a bank of triangular filters."""

from functools import cache
from typing import Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import BaseModel, ConfigDict, Field, model_validator

from edge_runtime import i2s
from edge_runtime.i2s import Floats
from edge_runtime.signal.decimate import AudioFormat
from edge_runtime.signal.high_pass import HighPass
from edge_runtime.signal.sliding import Frames, SlidingProduct
from edge_runtime.signal.whitening import Whitening, floor_predictors

_EDGE_S = 0.03


class SpectrumSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    audio: AudioFormat
    frame_samples: int = Field(ge=8, le=4096)
    hop_samples: int = Field(ge=8)
    fft_samples: int = Field(le=4096)
    bands: int = Field(ge=1, le=512)
    low_hz: float = Field(ge=0)
    high_hz: float
    scale: Literal["mel", "linear"] = "mel"  # mel as in HTK; filters peak at 1
    # True puts frame i around hop i. False starts it there, and drops an incomplete last frame.
    centred: bool = True
    # A causal second-order Butterworth. Without one, each frame loses its offset and slope,
    # which costs nothing because it is part of the DFT matrix.
    high_pass_hz: float | None = Field(default=None, gt=0)
    whitening: Whitening | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        # A Hann frame's spectrum is smooth, so fewer bins than samples lose nothing.
        if not self.hop_samples <= self.frame_samples <= 1.5 * self.fft_samples:
            raise ValueError("hop_samples <= frame_samples <= 1.5 * fft_samples must hold")
        if self.whitening and (self.high_pass_hz or not self.centred):
            raise ValueError("whitening needs centred frames, and no high_pass_hz")
        if not self.low_hz < self.high_hz <= self.audio.rate_hz / 2:
            raise ValueError("low_hz < high_hz <= half of rate_hz must hold")
        if self.high_hz - self.low_hz <= self.audio.rate_hz / self.fft_samples:
            raise ValueError("low_hz and high_hz must be more than one FFT bin apart")
        if (self.high_pass_hz or 0) >= self.high_hz:
            raise ValueError("high_pass_hz must be below high_hz")
        return self

    @property
    def hop_s(self) -> float:
        return self.hop_samples / self.audio.rate_hz

    def cell_start_sample(self, frame: np.ndarray | int) -> np.ndarray:
        """The I2S sample at which the hop-long middle of a frame starts."""
        offset = 0 if self.centred else (self.frame_samples - self.hop_samples) // 2
        return (np.asarray(frame) * self.hop_samples + offset) * self.audio.factor

    def band_edges_hz(self) -> np.ndarray:
        """Band `i` rises from edge `i`, peaks at `i + 1` and ends at `i + 2`."""
        return _band_edges_hz(self.scale, self.low_hz, self.high_hz, self.bands)

    def level_dbfs(self, power: np.ndarray) -> np.ndarray:
        """Band powers, summed over the last axis, against the microphone's full-scale sine."""
        hann_energy = 3 / 8 * self.frame_samples
        full_scale = self.fft_samples * hann_energy / 4 / i2s.HEADROOM**2
        return 10 * np.log10(np.maximum(power.sum(axis=-1) / full_scale, 1e-15))

    def peak_hz(self, power: np.ndarray) -> np.ndarray:
        """The centre of the band with the most power per hertz, over the last axis."""
        edges = self.band_edges_hz()
        return edges[1:-1][(power / (edges[2:] - edges[:-2])).argmax(axis=-1)]


class Spectrum:
    """Takes [channels, samples] and returns band powers as [channels, frames, bands]."""

    def __init__(self, spec: SpectrumSpec, channels: int) -> None:
        dft, self._bank = _matrices(spec)
        lead = (spec.frame_samples - spec.hop_samples) // 2 if spec.centred else 0
        self._product = SlidingProduct(dft, spec.hop_samples, channels, lead)
        self._centred = spec.centred
        self._high_pass = None
        if spec.high_pass_hz:
            self._high_pass = HighPass(spec.high_pass_hz, spec.audio.rate_hz, order=2)

    @property
    def ready_frames(self) -> int:
        return self._product.ready_frames

    def feed(self, audio: Floats) -> Floats:
        self.hold(audio)
        return self.take()

    def hold(self, audio: Floats) -> None:
        self._product.hold(self._high_pass.feed(audio) if self._high_pass else audio)

    def take(self) -> Floats:
        return self._powers(self._product.take())

    def flush(self) -> Floats:
        return self._powers(self._product.flush()) if self._centred else self.take()

    def _powers(self, parts: Floats) -> Floats:
        return np.square(parts, out=parts) @ self._bank


class WhitenedSpectrum:
    """As `Spectrum`, but through filters that make each channel's floor white.

    Each band then gets its gain back, so that the powers are true levels whatever the filter.
    """

    def __init__(self, spec: SpectrumSpec, whitening: Whitening, channels: int) -> None:
        self._spec, self._whitening, self._channels = spec, whitening, channels
        self._frames = Frames(
            spec.frame_samples + whitening.order,
            spec.hop_samples,
            channels,
            lead=(spec.frame_samples - spec.hop_samples) // 2 + whitening.order,
            room_frames=2 * whitening.fit_frames,
        )
        self._served = 0  # of the frames that are held, which the next filter is fitted to
        self._taps: Floats | None = None  # the last filter
        self._started = False

    @property
    def ready_frames(self) -> int:
        fit, step = self._whitening.fit_frames, self._whitening.step_frames
        beyond_fit = self._frames.ready_frames - fit
        return fit + beyond_fit // step * step - self._served if beyond_fit >= 0 else 0

    def feed(self, audio: Floats) -> Floats:
        self.hold(audio)
        return self.take()

    def hold(self, audio: Floats) -> None:
        self._frames.hold(audio)

    def take(self) -> Floats:
        fit, step = self._whitening.fit_frames, self._whitening.step_frames
        powers = np.empty((self._channels, self.ready_frames, self._spec.bands), np.float32)
        unfilled: Floats = powers
        while self._frames.ready_frames >= fit:
            self._fit(fit)
            self._serve(unfilled[:, : fit - self._served])
            unfilled = unfilled[:, fit - self._served :]
            self._frames.drop(step)
            self._served = fit - step
        return powers

    def flush(self) -> Floats:
        whole = self.take()
        self._frames.end()
        held = self._frames.ready_frames
        if held == self._served:
            return whole
        # A short rest is too little to fit a filter to, so the last one goes on.
        if self._taps is None or 2 * held >= self._whitening.fit_frames:
            self._fit(held)
        rest = np.empty((self._channels, held - self._served, self._spec.bands), np.float32)
        self._serve(rest)
        self._hide_edge(rest[:, ::-1])
        return np.concatenate([whole, rest], axis=1)

    def _fit(self, frames: int) -> None:
        """There is no filter for constant audio, as of a shirt that is off the body."""
        audio, rate_hz = self._frames.samples(frames), self._spec.audio.rate_hz
        self._taps = None
        if not _is_constant(audio):
            self._taps = floor_predictors(audio, rate_hz, self._whitening.order).astype(np.float32)

    def _serve(self, powers: Floats) -> None:
        """Fill [channels, frames, bands] from the first frame that is not yet served."""
        spec, taps, is_first = self._spec, self._taps, not self._started
        self._started = True
        if taps is None:
            powers[:] = 0
            return
        delayed_dfts, taps_to_parts = _whitening_matrices(spec, self._whitening.order)
        bank = _matrices(spec)[1]
        dfts = (taps @ delayed_dfts).swapaxes(0, 1)
        band_gains = np.square(taps @ taps_to_parts) @ bank / (bank.sum(axis=0) / 2 + 1e-20)
        banks = bank / (band_gains[:, None] + 1e-20)
        # A channel at a time, so that its parts are still in the cache when they are summed.
        parts = np.empty((powers.shape[1], len(bank)), np.float32)
        for row in range(self._channels):
            self._frames.multiply(dfts[row], self._served * spec.hop_samples, parts, row)
            np.matmul(np.square(parts, out=parts), banks[row], out=powers[row])
        if is_first:
            self._hide_edge(powers)

    def _hide_edge(self, powers: Floats) -> None:
        """Where a rumble starts or stops is a click, once it is whitened."""
        edge = min(round(_EDGE_S / self._spec.hop_s), powers.shape[1] - 1)
        powers[:, :edge] = powers[:, edge, None]


def start_spectrum(spec: SpectrumSpec, channels: int) -> Spectrum | WhitenedSpectrum:
    if spec.whitening:
        return WhitenedSpectrum(spec, spec.whitening, channels)
    return Spectrum(spec, channels)


class Windows:
    """A stream's band powers, worked out a window at a time: one product costs less than ten."""

    def __init__(self, spec: SpectrumSpec, channels: int) -> None:
        self._spectrum = start_spectrum(spec, channels)
        self._powers: Floats = np.empty((channels, 0, spec.bands), np.float32)
        self._first = 0  # the frame that `_powers` starts with

    @property
    def frames(self) -> int:
        """How many the stream has had."""
        return self._first + self._powers.shape[1] + self._spectrum.ready_frames

    def feed(self, audio: Floats) -> None:
        self._spectrum.hold(audio)

    def end(self) -> None:
        self._powers = np.concatenate([self._powers, self._spectrum.flush()], axis=1)

    def at(self, start: int, frames: int) -> Floats:
        """[channels, up to `frames`, bands]. What lies before `start` is then forgotten."""
        powers = self._powers[:, start - self._first :]
        if self._spectrum.ready_frames:
            unwanted = max(0, start - self._first - self._powers.shape[1])
            powers = np.concatenate([powers, self._spectrum.take()[:, unwanted:]], axis=1)
        self._powers, self._first = powers, start
        return powers[:, :frames]


def band_powers(spec: SpectrumSpec, audio: Floats) -> Floats:
    """`Spectrum` over a whole stretch of [channels, samples]."""
    spectrum = start_spectrum(spec, len(audio))
    return np.concatenate([spectrum.feed(audio), spectrum.flush()], axis=1)


def _is_constant(audio: Floats) -> bool:
    first = audio[:, :1]
    return bool((audio[:, -1:] == first).all() and (audio == first).all())  # A glance comes first.


@cache
def _band_edges_hz(scale: str, low_hz: float, high_hz: float, bands: int) -> np.ndarray:
    if scale == "linear":
        return np.linspace(low_hz, high_hz, bands + 2)
    return np.geomspace(low_hz + 700, high_hz + 700, bands + 2) - 700


@cache
def _matrices(spec: SpectrumSpec) -> tuple[np.ndarray, Floats]:
    """Frame to real and imaginary parts, and their squares to bands."""
    waves, parts_to_bands = _waves(spec, spec.frame_samples)
    window = np.hanning(spec.frame_samples + 1)[:-1, None]
    dft = window * waves
    if not spec.high_pass_hz:
        trend = np.vander(np.arange(spec.frame_samples), 2)
        dft -= window * trend @ np.linalg.solve(trend.T @ (window * trend), trend.T @ dft)
    return dft, parts_to_bands


@cache
def _whitening_matrices(spec: SpectrumSpec, order: int) -> tuple[Floats, Floats]:
    """A filter's taps to each row of the DFT matrix that includes the filter, and to its response.

    The first is a view of the DFT matrix at every delay, as [rows, taps, parts].
    """
    padded = np.pad(_matrices(spec)[0], ((order, order), (0, 0))).astype(np.float32)
    delayed = sliding_window_view(padded, order + 1, axis=0).mT
    return delayed, _waves(spec, order + 1)[0].astype(np.float32)


def _waves(spec: SpectrumSpec, samples: int) -> tuple[np.ndarray, Floats]:
    """A cosine and a sine for each bin that a band uses, and each one's weight in the bands."""
    edges = spec.band_edges_hz()
    bins_hz = np.fft.rfftfreq(spec.fft_samples, 1 / spec.audio.rate_hz)
    bank = np.stack(
        [np.interp(bins_hz, edges[band : band + 3], [0, 1, 0]) for band in range(spec.bands)], 1
    )
    used = bank.max(axis=1) > 1e-9
    phase = 2 * np.pi * np.outer(np.arange(samples), bins_hz[used]) / spec.audio.rate_hz
    waves = np.hstack([np.cos(phase), np.sin(phase)])
    spare = -waves.shape[1] % 8  # BLAS is faster on whole vectors.
    weights = np.pad(np.vstack([bank[used]] * 2), ((0, spare), (0, 0)))
    return np.pad(waves, ((0, 0), (0, spare))), weights.astype(np.float32)
