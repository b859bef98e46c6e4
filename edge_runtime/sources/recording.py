"""Sound from a file or an array, as a stream of blocks."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from edge_runtime import i2s
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.sources import pcm
from edge_runtime.sources.decoders import Decoder, open_decoder
from edge_runtime.sources.folders import RAW_SUFFIXES
from edge_runtime.sources.wav import Extent

_MIN_RATE_HZ, _MAX_RATE_HZ = 2_000, 192_000
_RAW_ENCODINGS = {
    "S16_LE": pcm.Encoding("PCM_16"),
    "S24_LE": pcm.Encoding("PCM_32", unused_top_bits=8),
    "S24_3LE": pcm.Encoding("PCM_24"),
    "S32_LE": pcm.Encoding("PCM_32"),
    "FLOAT_LE": pcm.Encoding("FLOAT"),
}
_PCM_TYPES = (np.int16, np.int32)


class Recording(Protocol):
    @property
    def rate_hz(self) -> int: ...

    @property
    def channels(self) -> int: ...

    @property
    def holds_i2s_words(self) -> bool:
        """True for a belt's own dump, which already has the microphone's offset and scale."""

    def blocks(self) -> Iterator[Floats]:
        """Fresh arrays of [frames, channels], where full scale is 1."""


@dataclass(frozen=True)
class RawFormat:
    """What was given to `arecord`, since a raw dump has no header."""

    channels: int
    rate_hz: int = i2s.RATE_HZ
    encoding: str = "S32_LE"

    def __post_init__(self) -> None:
        if self.encoding.upper() not in _RAW_ENCODINGS:
            raise SomasoundError(
                f"unknown raw format {self.encoding!r}; choose from {', '.join(_RAW_ENCODINGS)}"
            )
        _check_layout("raw dump", self.rate_hz, self.channels)


class ArrayRecording:
    """Audio in memory, as [frames] or [frames, channels]. Integers span their type's range."""

    holds_i2s_words = False

    def __init__(self, audio: np.ndarray, rate_hz: int) -> None:
        if audio.ndim not in (1, 2) or (audio.dtype.kind != "f" and audio.dtype not in _PCM_TYPES):
            raise SomasoundError(
                f"audio: {audio.dtype} of shape {audio.shape}; give floats, int16 or int32"
                " as [frames] or [frames, channels]"
            )
        self._audio = audio[:, None] if audio.ndim == 1 else audio
        self.channels = self._audio.shape[1]
        if len(audio) <= i2s.MAX_CHANNELS < self.channels:
            raise SomasoundError(
                f"audio: shape {audio.shape} looks like [channels, frames]; give audio.T"
            )
        _check_layout("audio", rate_hz, self.channels)
        self.rate_hz = int(rate_hz)

    def blocks(self) -> Iterator[Floats]:
        for start in range(0, len(self._audio), self.rate_hz):
            block = pcm.to_floats(self._audio[start : start + self.rate_hz])
            _check_finite(block, start, self.rate_hz, "audio: ")
            yield block


class FileRecording:
    """A sound file of any format, or a raw dump. Every failure names the file and the cause."""

    def __init__(
        self, path: str | Path, raw: RawFormat | None = None, folder: Path = Path()
    ) -> None:
        """A relative `path` counts from `folder`, but messages give it as it is."""
        self.name = os.fspath(path)
        with self._naming_failures():
            if self.name.encode(errors="replace").decode() != self.name:
                raise SomasoundError("no table can hold a name that is not UTF-8; rename it")
            self._decoder = _open(folder / path, raw)
        self.rate_hz, self.channels = self._decoder.rate_hz, self._decoder.channels
        _check_layout(self.name, self.rate_hz, self.channels)
        self.holds_i2s_words = (
            raw is not None
            and Path(path).suffix.lower() in RAW_SUFFIXES
            and (raw.encoding.upper(), raw.rate_hz) == ("S32_LE", i2s.RATE_HZ)
        )

    @property
    def stated_duration_s(self) -> float | None:
        """None where only decoding it all would tell, as in an MP3 or a FLAC from a pipe."""
        frames = self._decoder.frames
        return None if frames is None else frames / self.rate_hz

    @cached_property
    def duration_s(self) -> float:
        if self.stated_duration_s is not None:
            return self.stated_duration_s
        frames = 0
        with suppress(SomasoundError):  # Whoever reads the blocks hears of it.
            for block in self.blocks():
                frames += len(block)
        return frames / self.rate_hz

    def blocks(self, start_s: int = 0) -> Iterator[Floats]:
        """A second at a time."""
        frames = start_s * self.rate_hz
        with self._naming_failures():
            for block in _in_blocks_of(self.rate_hz, self._decoder.read(frames)):
                if not self._decoder.holds_integers:
                    _check_finite(block, frames, self.rate_hz)
                frames += len(block)
                yield block
            if not frames:
                raise SomasoundError("the file holds no samples")

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except SomasoundError as error:
            raise SomasoundError(f"{self.name}: {error}") from error
        except OSError as error:
            raise SomasoundError(f"{self.name}: {error.strerror}") from error


class ChannelRecording:
    """Some channels of a file, renumbered from 1."""

    def __init__(self, whole: FileRecording, channels: Sequence[int]) -> None:
        if max(channels) > whole.channels:
            raise SomasoundError(
                f"{whole.name} has {whole.channels} channel(s), but its labels are for"
                f" channel {max(channels)}"
            )
        self._whole, self._columns = whole, [channel - 1 for channel in channels]
        self.channels = len(channels)
        self.rate_hz, self.holds_i2s_words = whole.rate_hz, whole.holds_i2s_words

    def blocks(self, start_s: int = 0) -> Iterator[Floats]:
        return (block.take(self._columns, axis=1) for block in self._whole.blocks(start_s))


def _open(path: Path, raw: RawFormat | None) -> Decoder:
    is_raw = path.suffix.lower() in RAW_SUFFIXES
    if is_raw and raw is None:
        raise SomasoundError(
            "a raw dump does not say how many channels it has;"
            " replay it with --raw-channels, or convert it to WAV"
        )
    if path.is_fifo():
        raise SomasoundError("a pipe cannot be replayed; save it as a file first")
    with path.open("rb") as file:
        if not file.read(1):
            raise SomasoundError("the file is empty")
        if raw and is_raw:
            whole = Extent(0, file.seek(0, os.SEEK_END))
            encoding = _RAW_ENCODINGS[raw.encoding.upper()]
            return pcm.PcmDecoder(path, raw.rate_hz, raw.channels, encoding, [whole])
        return open_decoder(path, file)


def _in_blocks_of(frames: int, pieces: Iterator[Floats]) -> Iterator[Floats]:
    """A piece that has that length already is not copied."""
    held: list[Floats] = []
    held_frames = 0
    for piece in pieces:
        held.append(piece)
        held_frames += len(piece)
        while held_frames >= frames:
            whole = held[0] if len(held) == 1 else np.concatenate(held)
            held_frames -= frames
            held = [whole[frames:]] if held_frames else []
            yield whole[:frames]
    if held_frames:
        yield np.concatenate(held)


def _check_finite(block: Floats, first_frame: int, rate_hz: int, prefix: str = "") -> None:
    if not np.isfinite(block).all():
        at_s = (first_frame + np.isfinite(block).all(axis=1).argmin()) / rate_hz
        raise SomasoundError(f"{prefix}NaN or infinite sample at {at_s:.3f} s; export it again")


def _check_layout(name: str, rate_hz: int, channels: int) -> None:
    if not 1 <= channels <= i2s.MAX_CHANNELS:
        raise SomasoundError(
            f"{name}: {channels} channels, but a shirt has 1 to {i2s.MAX_CHANNELS};"
            " export the ones to analyse"
        )
    if not _MIN_RATE_HZ <= rate_hz <= _MAX_RATE_HZ:
        raise SomasoundError(
            f"{name}: sampled at {rate_hz} Hz; resample it to between {_MIN_RATE_HZ} and"
            f" {_MAX_RATE_HZ} Hz"
        )
