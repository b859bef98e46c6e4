"""MP3, phone memos, browser takes and videos' sound, decoded by FFmpeg's libraries through PyAV.

No stated length is trusted. Where time stamps skip, silence fills in, so later times stay true.
"""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.audio.plane import AudioPlane
from av.audio.stream import AudioStream
from av.container import InputContainer

from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.sources.pcm import silence, to_floats

# A playlist under a recording's name must not lead FFmpeg to other files or to the network.
_ALLOWED = {
    "protocol_whitelist": "file,subfile",
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,eac3,flac,flv,gsm,loas,matroska,"
    "mov,mp3,mpeg,mpegts,nistsphere,ogg,tta,voc,w64,wav,wv",
}
_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
# Before version 19, PyAV refuses a file whose tags are not UTF-8.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__ < "19" else {}
_JITTER_S = 0.1  # A browser's time stamps wander by less.
_MAX_GAP_S = 86_400
_WARM_UP_S = 1  # of decoding, before the first sample that is wanted
_TAGS = (b"ID3", b"TAG")  # They lie between MP3 files that were joined.


class FfmpegDecoder:
    frames = None
    holds_integers = False

    def __init__(self, path: Path, options: Mapping[str, str], starts: Sequence[int] = ()) -> None:
        """`starts` are the bytes at which the streams of a chain begin."""
        self._options = {**_ALLOWED, **options}
        # Each gets a decoder of its own, as FFmpeg would keep the first one's code books.
        self._parts = [
            f"subfile,,start,{start},end,{end},,:file:{path}"
            for start, end in pairwise([*starts, path.stat().st_size])
        ] or [f"file:{path}"]
        # The ffmpeg command gives up at such a change in a chain.
        self._remedy_for_a_change = (
            "replay each part alone" if starts else "convert it, as with `ffmpeg -i FILE new.wav`"
        )
        # The first frame tells, as HE-AAC's header gives half its rate.
        with closing(self._timed_frames(0)) as frames:
            _, first = next(frames, (0, None))
        if first is None:
            raise SomasoundError("the file holds no samples")
        self.rate_hz: int = first.sample_rate
        self.channels: int = first.layout.nb_channels

    def read(self, first_frame: int) -> Iterator[Floats]:
        done = None
        for start_s, frame in self._timed_frames(first_frame / self.rate_hz - _WARM_UP_S):
            if (frame.sample_rate, frame.layout.nb_channels) != (self.rate_hz, self.channels):
                raise SomasoundError(
                    f"its rate or channels change at {start_s:.1f} s; {self._remedy_for_a_change}"
                )
            start = round(start_s * self.rate_hz)
            done = min(start, first_frame) if done is None else done
            if (missing := start - max(done, first_frame)) > 0:
                yield from silence(missing, self.rate_hz, self.channels)
            done = start + frame.samples
            if done > first_frame:
                yield _samples(frame)[max(0, first_frame - start) :]

    def _timed_frames(self, from_s: float) -> Generator[tuple[float, av.AudioFrame]]:
        """Each frame with its time in the recording. Those before `from_s` may be left out."""
        part_start_s = 0.0
        for part in self._parts:
            with self._opened(part) as container:
                stream, timeline = _only_sound(container), _Timeline(container)
                for packet in container.demux(stream):
                    if timeline.passes_over(packet, from_s):
                        continue
                    try:
                        frames = stream.decode(packet)
                    except av.InvalidDataError:
                        timeline.lose(packet)
                        continue
                    for frame in frames:
                        yield part_start_s + timeline.place(frame, packet.pos), frame
                timeline.check_end(stream)
            part_start_s += timeline.end_s

    @contextmanager
    def _opened(self, address: str) -> Iterator[InputContainer]:
        container = None
        try:
            with av.open(address, container_options=self._options, **_LENIENT_TAGS) as container:
                yield container
        except av.FFmpegError as error:
            if container is not None:
                raise SomasoundError(
                    "corrupt, or streams of different formats were joined in it;"
                    " export it again, or replay each part alone"
                ) from error
            raise SomasoundError(
                f"corrupt, unfinished, or no sound file ({error.strerror}); export it again"
            ) from error


class _Timeline:
    """Frames follow each other without a gap, unless their time stamps clearly show one."""

    def __init__(self, container: InputContainer) -> None:
        self._format = container.format.name.partition(",")[0]
        # Time counts from the first sound, or in a video from the first picture.
        self._origin_s: float | None = None
        if container.streams.video:
            self._origin_s = (container.start_time or 0) / av.time_base
        self.end_s = 0.0
        self._skipped = self._damaged = False  # since the last frame
        self._first_pages: set[int | None] = set()

    def passes_over(self, packet: av.Packet, from_s: float) -> bool:
        """These formats stamp packets to the sample, so early ones need no decoding."""
        if self._format not in ("mov", "mp3", "aac") or packet.pts is None or not self.end_s:
            return False
        assert self._origin_s is not None and packet.time_base is not None
        is_early = packet.pts * packet.time_base - self._origin_s < from_s
        self._skipped |= is_early
        return is_early

    def lose(self, packet: av.Packet) -> None:
        """Junk before or after the sound moves no time, and nor does a tag."""
        if self.end_s and not self._skipped and not any(tag in bytes(packet) for tag in _TAGS):
            self._damaged = True

    def place(self, frame: av.AudioFrame, position: int | None) -> float:
        if self._origin_s is None:
            self._origin_s = frame.time or 0.0
        gap_s = 0.0 if frame.time is None else frame.time - self._origin_s - self.end_s
        if self._format == "ogg" and len(self._first_pages) < 2:
            # FFmpeg stamps a first page from 0, even if the stream was cut from a longer one.
            self._first_pages.add(position)
            self._origin_s, gap_s = self._origin_s + gap_s, 0.0
        # In a bare stream such as MP3, time is only counted, so nothing tells how much was lost.
        if gap_s > _MAX_GAP_S or (self._damaged and self._format not in ("mov", "matroska")):
            raise SomasoundError(f"corrupt: sound is missing at {self.end_s:.1f} s")
        if gap_s > (0 if self._skipped or self._damaged else _JITTER_S):
            self.end_s += gap_s
        elif gap_s < -_JITTER_S:  # A part that was joined on counts from its own start.
            self._origin_s += gap_s
        self._skipped = self._damaged = False
        start_s = self.end_s
        self.end_s += frame.samples / frame.sample_rate
        return start_s

    def check_end(self, stream: AudioStream) -> None:
        """An MP4's index lists every packet, so it shows when the last ones are gone."""
        if self._format != "mov" or self._skipped or not (stream.duration and stream.time_base):
            return
        if stream.duration * stream.time_base > self.end_s + 1:
            raise SomasoundError(f"corrupt: the file is cut short at {self.end_s:.1f} s")


def _only_sound(container: InputContainer) -> AudioStream:
    tracks = [stream for stream in container.streams.audio if stream.codec_context]
    if not tracks:
        raise SomasoundError("the file has no sound track that can be decoded")
    if len(tracks) > 1:
        raise SomasoundError(
            f"it has {len(tracks)} sound tracks; save the one to analyse,"
            " as with `ffmpeg -i FILE -map 0:a:0 new.wav`"
        )
    return tracks[0]


def _samples(frame: av.AudioFrame) -> Floats:
    channels, sample_type = frame.layout.nb_channels, _TYPES[frame.format.packed.name]
    if frame.format.is_planar:
        planes = [AudioPlane(frame, channel) for channel in range(channels)]
        samples = np.array([np.frombuffer(plane, sample_type, frame.samples) for plane in planes]).T
    else:
        samples = np.frombuffer(AudioPlane(frame, 0), sample_type, frame.samples * channels)
    block = to_floats(samples).reshape(-1, channels)
    if sample_type == "u1":
        block -= 128
        block /= 128
    return block
