"""Chooses a file's decoder by what the file holds, never by its name.

Plain samples are read by NumPy, and FLAC and Ogg by libsndfile, as these start at once and seek to
the sample. All else goes to FFmpeg, which reads to the end whatever a header says.
"""

import io
import os
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol

import numpy as np
import soundfile

from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.sources.audiomoth import with_quiet_stretches
from edge_runtime.sources.pcm import SAMPLE_BYTES, Encoding, PcmDecoder
from edge_runtime.sources.wav import Contents, Extent, find_samples

_UNKNOWN_FRAMES = 2**63 - 1
_OGG_FIRST_PAGE = b"OggS\x00\x02"
_OGG_PAGE_HEADER_BYTES = 27  # The last counts the lengths that follow it.
_WMA_HEADER = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_MP4_BOX = struct.Struct(">I4sQ")  # size, name, and the true size if the first is 1
_SEARCHED_BYTES = 2**20  # at a time
_WAV_FORMAT = struct.Struct("<HHI4xHH")  # tag, channels, rate, bytes in a frame, bits in a sample
_WAV_EXTENSION = struct.Struct("<18xH4xH")  # bits in use, and the true tag
_WAV_PCM_TAG, _WAV_EXTENSIBLE_TAG = 1, 0xFFFE
_WAV_MPEG_TAGS = (b"\x50\x00", b"\x55\x00")
_MAX_HEADER_BYTES = 2**24
_PROBED_PLACES, _PROBED_FRAMES = 16, 1024
_MAX_TAG_BYTES = 1024  # after a FLAC's last frame


class Decoder(Protocol):
    """Its errors give the cause, and leave the file's name to the caller."""

    @property
    def rate_hz(self) -> int: ...

    @property
    def channels(self) -> int: ...

    @property
    def frames(self) -> int | None:
        """None if only decoding all of it would tell."""

    @property
    def holds_integers(self) -> bool:
        """Then no sample can be NaN, and none need be checked."""

    def read(self, first_frame: int) -> Iterator[Floats]:
        """Fresh arrays of [frames, channels], of any length up to a few seconds."""


def open_decoder(path: Path, file: BinaryIO) -> Decoder:
    if contents := find_samples(file):
        return _for_wav(path, file, contents)
    file.seek(0)
    start = file.read(len(_WMA_HEADER))
    if start[4:8] == b"ftyp" and _count_mp4_headers(file) > 1:
        raise SomasoundError("several MP4 files were joined in it; replay each alone")
    if start == _WMA_HEADER and len(_offsets_of(_WMA_HEADER, file)) > 1:
        raise SomasoundError("several WMA files were joined in it; replay each alone")
    ogg_streams = _offsets_of(_OGG_FIRST_PAGE, file) if start.startswith(b"OggS") else []
    if len(ogg_streams) > 1:  # libsndfile would stop at the end of the first.
        return _ffmpeg(path, starts=_chain_starts(file, ogg_streams))
    if start.startswith((b"fLaC", b"OggS")):
        with suppress(SomasoundError):  # It knows no Speex, nor FLAC in Ogg.
            return SndfileDecoder(path)
    return _ffmpeg(path)


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Or soundfile would seek after each read, which fails in a FLAC of unknown length."""
        return False


class SndfileDecoder:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._opened() as (sound, _):
            self.rate_hz: int = sound.samplerate
            self.channels: int = sound.channels
            self.frames: int | None = None if sound.frames == _UNKNOWN_FRAMES else sound.frames
            self.format: str = sound.format
            self.holds_integers: bool = sound.subtype.startswith("PCM")

    def read(self, first_frame: int) -> Iterator[Floats]:
        with self._opened() as (sound, file):
            # Only a FLAC of known length is sure to seek to the very sample.
            is_sized_flac = self.format == "FLAC" and self.frames is not None
            done = 0
            if is_sized_flac and 0 < first_frame < sound.frames:
                done = sound.seek(first_frame)
            while len(block := sound.read(self.rate_hz, "float32", always_2d=True)):
                # libsndfile only logs a lost page, after which every time would be wrong.
                if self.format == "OGG" and "reports a hole" in sound.extra_info:
                    raise SomasoundError("corrupt: some of its sound is missing")
                if done + len(block) > first_frame:
                    yield block[max(0, first_frame - done) :]
                done += len(block)
            if is_sized_flac and done < sound.frames:
                raise SomasoundError("corrupt: the file is cut short")
            if is_sized_flac and _goes_on(file):
                raise SomasoundError(
                    "it holds more sound than its header says;"
                    " convert it, as with `ffmpeg -i FILE new.flac`"
                )

    @contextmanager
    def _opened(self) -> Iterator[tuple[_Stream, BinaryIO]]:
        try:
            with (
                self._path.open("rb", buffering=0) as file,
                _Stream(os.dup(file.fileno())) as sound,  # libsndfile closes it, even if it fails.
            ):
                yield sound, file
        except soundfile.LibsndfileError as error:
            cause = error.error_string.removeprefix("Error : ").rstrip(".")
            raise SomasoundError(f"corrupt ({cause})") from error


def _goes_on(flac: BinaryIO) -> bool:
    """Whether libsndfile has left more unread than a tag or padding."""
    rest = flac.read(_SEARCHED_BYTES)
    is_tag = b"APETAGEX" in rest[-_MAX_TAG_BYTES:]
    return len(rest) > _MAX_TAG_BYTES and not is_tag and any(rest)


def _for_wav(path: Path, file: BinaryIO, contents: Contents) -> Decoder:
    file.seek(0)
    signature = file.read(4)
    is_big_endian = signature in (b"RIFX", b"FORM", b"caff")
    if not is_big_endian and (padded := _for_padded_samples(path, file, contents)):
        return padded
    if contents.format_chunk[:2] not in _WAV_MPEG_TAGS:  # libsndfile guesses an MP3's length.
        if plain := _for_plain_samples(path, file, contents, is_big_endian):
            return plain
        if not contents.understated:
            with suppress(SomasoundError):
                return SndfileDecoder(path)
    if not contents.understated:
        return _ffmpeg(path)
    if signature == b"RIFF" and len(contents.extents) == 1:
        return _ffmpeg(path, ignore_length="1")
    raise SomasoundError("corrupt: its header does not give its true length; export it again")


def _for_plain_samples(
    path: Path, file: BinaryIO, contents: Contents, is_big_endian: bool
) -> PcmDecoder | None:
    """libsndfile names the encoding. It sees the header alone, as what follows may mislead it."""
    first, *others = extents = contents.extents
    file.seek(0)
    header = file.read(min(_MAX_HEADER_BYTES, (first.offset or 0) + min(first.length_bytes, 64)))
    with suppress(soundfile.LibsndfileError), _Stream(io.BytesIO(header)) as stated:
        if stated.subtype in SAMPLE_BYTES:
            if (stated.subtype, stated.channels) == ("PCM_16", 1) and not others:
                extents = with_quiet_stretches(file, first)
            encoding = Encoding(stated.subtype, is_big_endian and stated.endian != "LITTLE")
            return PcmDecoder(path, stated.samplerate, stated.channels, encoding, extents)
    return None


def _for_padded_samples(path: Path, file: BinaryIO, contents: Contents) -> PcmDecoder | None:
    """For samples with fewer bits than their bytes hold.

    WAV puts those bits at the top, but `arecord` at the bottom, so the samples must tell.
    """
    if len(contents.format_chunk) < _WAV_FORMAT.size:
        return None
    tag, channels, rate_hz, frame_bytes, bits = _WAV_FORMAT.unpack_from(contents.format_chunk)
    is_extensible = tag == _WAV_EXTENSIBLE_TAG and len(contents.format_chunk) >= _WAV_EXTENSION.size
    if is_extensible:
        bits, tag = _WAV_EXTENSION.unpack_from(contents.format_chunk)
    width = frame_bytes // max(1, channels)
    if tag != _WAV_PCM_TAG or (bits, width) not in ((18, 3), (20, 3), (20, 4), (24, 4)):
        return None
    values = _probed_values(file, contents.extents[0], frame_bytes, width)
    spare_bits = 8 * width - bits
    top, bottom = values >> bits, values % (1 << spare_bits)
    fits_the_top = not bottom.any()
    fits_the_bottom = np.isin(top, (0, (1 << spare_bits) - 1)).all()  # zeros, or its sign
    if fits_the_top and (values.any() or is_extensible):
        unused_top_bits = 0
    elif fits_the_bottom:
        unused_top_bits = spare_bits
    elif width == 3 or is_extensible:  # All its bits are in use after all.
        return None
    else:
        raise SomasoundError(
            f"its header says {bits} bits in {width} bytes, which its samples are not;"
            " export it again"
        )
    encoding = Encoding(f"PCM_{8 * width}", unused_top_bits=unused_top_bits)
    return PcmDecoder(path, rate_hz, channels, encoding, contents.extents)


def _probed_values(file: BinaryIO, samples: Extent, frame_bytes: int, width: int) -> np.ndarray:
    """Samples from all over the file, as unsigned numbers."""
    assert samples.offset is not None
    frames, content = samples.length_bytes // frame_bytes, b""
    for place in range(_PROBED_PLACES):
        first = frames * place // _PROBED_PLACES
        file.seek(samples.offset + first * frame_bytes)
        content += file.read(min(_PROBED_FRAMES, frames - first) * frame_bytes)
    sample_bytes = np.frombuffer(content, np.uint8, len(content) // width * width)
    return sample_bytes.reshape(-1, width) @ (1 << 8 * np.arange(width))


def _count_mp4_headers(file: BinaryIO) -> int:
    count, start, file_bytes = 0, 0, file.seek(0, os.SEEK_END)
    while start + _MP4_BOX.size <= file_bytes:
        file.seek(start)
        size, name, long_size = _MP4_BOX.unpack(file.read(_MP4_BOX.size))
        size = long_size if size == 1 else size
        if size < 8:
            break
        if name == b"ftyp":
            count += 1
        start += size
    return count


def _offsets_of(signature: bytes, file: BinaryIO) -> list[int]:
    offsets: list[int] = []
    for start in range(0, file.seek(0, os.SEEK_END), _SEARCHED_BYTES):
        file.seek(start)
        content = file.read(_SEARCHED_BYTES + len(signature) - 1)
        offsets += [start + match.start() for match in re.finditer(re.escape(signature), content)]
    return offsets


def _chain_starts(ogg: BinaryIO, first_pages: list[int]) -> list[int]:
    """First pages that follow each other directly are streams that play together, as in a video."""
    starts, previous_end = [], None
    for offset in first_pages:
        if offset != previous_end:
            starts.append(offset)
        ogg.seek(offset)
        lengths = ogg.read(ogg.read(_OGG_PAGE_HEADER_BYTES)[-1])
        previous_end = ogg.tell() + sum(lengths)
    return starts


def _ffmpeg(path: Path, starts: Sequence[int] = (), **options: str) -> Decoder:
    try:
        from edge_runtime.sources.compressed import FfmpegDecoder  # slow to import
    except ModuleNotFoundError as error:  # A belt does not carry it.
        raise SomasoundError(
            "corrupt, or not WAV, AIFF, FLAC or Ogg; for other formats, run: pip install av"
        ) from error
    return FfmpegDecoder(path, options, starts)
