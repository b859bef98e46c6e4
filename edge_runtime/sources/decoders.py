"""Chooses a file's decoder by what the file holds, never by its name.

Plain samples are read by NumPy, and FLAC and Ogg by libsndfile, as these start at once and seek to
the sample. All else goes to FFmpeg, which reads to the end whatever a header says.
"""

import io
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol

import soundfile

from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.sources import ogg
from edge_runtime.sources.audiomoth import with_quiet_stretches
from edge_runtime.sources.padded import padded_decoder
from edge_runtime.sources.pcm import SAMPLE_BYTES, Encoding, PcmDecoder
from edge_runtime.sources.wav import Contents, after_id3_tags, find_samples, offsets_of

_UNKNOWN_FRAMES = 2**63 - 1
# FFmpeg would stop at a second header of these, or play it as sound.
_UNJOINABLE = {
    bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c"): "WMA",
    b"Creative Voice F": "VOC",
    b"NIST_1A\n   1024\n": "SPHERE",
}
_MP4_BOX = struct.Struct(">I4sQ")  # size, name, and the true size if the first is 1
_WAV_MPEG_TAGS = (b"\x50\x00", b"\x55\x00")
_MAX_HEADER_BYTES = 2**24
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
    start = after_id3_tags(file)
    if contents := find_samples(file, start):
        return _for_wav(path, file, contents)
    file.seek(start)
    header = file.read(16)
    if header[4:8] == b"ftyp" and _count_mp4_headers(file) > 1:
        raise SomasoundError("several MP4 files were joined in it; replay each alone")
    if header in _UNJOINABLE and any(offsets_of([header], file, start + 1)):
        raise SomasoundError(
            f"several {_UNJOINABLE[header]} files were joined in it; replay each alone"
        )
    if header.startswith(b"OggS") and (starts := ogg.chain_starts(file)):
        return _ffmpeg(path, starts)  # libsndfile would stop at the end of the first stream.
    if header.startswith((b"fLaC", b"OggS")):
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
        if self.format == "OGG":
            with self._path.open("rb") as pages:
                ogg.refuse_pauses(pages)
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
                raise SomasoundError(
                    "corrupt: the file is cut short; to keep what it holds,"
                    " run `ffmpeg -i FILE new.flac`"
                )
            if self.format == "OGG":  # A short pause in Vorbis may show only now.
                ogg.refuse_skip(((self.frames or 0) - done) / self.rate_hz)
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
    rest = flac.read(_MAX_HEADER_BYTES)
    is_tag = b"APETAGEX" in rest[-_MAX_TAG_BYTES:]
    return len(rest) > _MAX_TAG_BYTES and not is_tag and any(rest)


def _for_wav(path: Path, file: BinaryIO, contents: Contents) -> Decoder:
    file.seek(contents.start)
    signature = file.read(4)
    is_big_endian = signature in (b"RIFX", b"FORM", b"caff")
    if not is_big_endian and (padded := padded_decoder(path, file, contents)):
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
    header_end = (first.offset or 0) + min(first.length_bytes, 64)
    file.seek(contents.start)
    header = file.read(min(_MAX_HEADER_BYTES, header_end - contents.start))
    with suppress(soundfile.LibsndfileError), _Stream(io.BytesIO(header)) as stated:
        if stated.subtype in SAMPLE_BYTES:
            if (stated.subtype, stated.channels) == ("PCM_16", 1) and not others:
                extents = with_quiet_stretches(file, first)
            encoding = Encoding(stated.subtype, is_big_endian and stated.endian != "LITTLE")
            return PcmDecoder(path, stated.samplerate, stated.channels, encoding, extents)
    return None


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


def _ffmpeg(path: Path, starts: Sequence[int] = (), **options: str) -> Decoder:
    try:
        from edge_runtime.sources.compressed import FfmpegDecoder  # slow to import
    except ModuleNotFoundError as error:  # A belt does not carry it.
        raise SomasoundError(
            "corrupt, or not WAV, AIFF, FLAC or Ogg; for other formats, run: pip install av"
        ) from error
    return FfmpegDecoder(path, options, starts)
