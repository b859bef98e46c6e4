"""Recordings as the band powers that a spotter hears, with what it should find in them."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from edge_runtime import i2s
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats, Gap
from edge_runtime.progress import progress
from edge_runtime.signal.decimate import Decimator
from edge_runtime.signal.spectrum import SpectrumSpec, start_spectrum
from edge_runtime.sources.emulator import EmulatedSource
from edge_runtime.sources.folders import find_recordings
from edge_runtime.sources.recording import FileRecording
from edge_runtime.spans import Spans, as_spans, merged
from toolchain.datasets.manifest import FILE_NAME, Entry, by_file, read_manifest, recording_of

_HELD_BACK_ONE_IN = 4


@dataclass(frozen=True)
class Track:
    """One channel. Its times are seconds from its first frame's cell."""

    power: Floats  # [frames, bands]
    hop_s: float
    person: str = ""
    events: Spans = field(default_factory=lambda: as_spans([]))
    unscored: Spans = field(default_factory=lambda: as_spans([]))
    target: Floats | None = None  # each frame's, from a teacher or the simulator
    twin: Floats | None = None  # the same sound's power through another sensor

    @property
    def duration_s(self) -> float:
        return len(self.power) * self.hop_s

    @property
    def times_s(self) -> np.ndarray:
        """The middle of each frame."""
        return (np.arange(len(self.power)) + 0.5) * self.hop_s

    def part(self, start: int, stop: int) -> Self:
        def moved(spans: Spans) -> Spans:
            return merged((spans - start * self.hop_s).clip(0, (stop - start) * self.hop_s))

        return replace(
            self,
            power=self.power[start:stop],
            events=moved(self.events),
            unscored=moved(self.unscored),
            target=None if self.target is None else self.target[start:stop],
            twin=None if self.twin is None else self.twin[start:stop],
        )


def unlabelled_entries(paths: Sequence[Path]) -> list[Entry]:
    """Every channel of these files and folders. A manifest tells who is who, if there is one."""
    entries = []
    for path in paths:
        if path.suffix == ".json" or (path / FILE_NAME).is_file():
            entries += [entry for entry in read_manifest(path) if entry.split != "test"]
            continue
        for audio in map(Path, find_recordings([path])):
            sound = FileRecording(audio)
            if not sound.duration_s:
                raise SomasoundError(f"{audio}: the file holds no samples")
            entries += [
                Entry(audio=audio, channel=channel, duration_s=sound.duration_s, person=str(audio))
                for channel in range(1, sound.channels + 1)
            ]
    if not entries:
        raise SomasoundError(f"{paths[0]} holds only test recordings; give other audio")
    return entries


def read_tracks(
    entries: Sequence[Entry], spectrum: SpectrumSpec, labels: Sequence[str] = ()
) -> list[Track]:
    """The powers lie in a nameless file, so a data set need not fit in memory."""
    files, ends = by_file(entries), [0]
    with tempfile.TemporaryFile() as file, progress("Reading audio", len(files)) as advance:
        for done, same_file in enumerate(files, 1):
            for power in _powers(same_file, spectrum):
                file.write(power.swapaxes(0, 1).tobytes())
            ends.append(file.tell() // (4 * spectrum.bands))
            advance(done)
        if not ends[-1]:
            raise SomasoundError("the recordings are shorter than one frame")
        file.flush()
        powers = np.asarray(np.memmap(file, np.float32, "r", shape=(ends[-1], spectrum.bands)))
    lead_s = float(spectrum.cell_start_sample(0)) / i2s.RATE_HZ
    return [
        Track(
            powers[start + column : end : len(same_file)],
            spectrum.hop_s,
            entry.person,
            entry.spans(labels) - lead_s,
            entry.unannotated_spans - lead_s,
        )
        for same_file, start, end in zip(files, ends, ends[1:], strict=False)
        if end > start
        for column, entry in enumerate(same_file)
    ]


def hold_back(tracks: Sequence[Track]) -> tuple[list[Track], list[Track]]:
    """Keep a quarter apart: by person, or else by recording, or else the end of each."""
    keys: list = [track.person for track in tracks]
    if len(set(keys)) < 2:
        keys = list(range(len(tracks)))
        if len(tracks) < _HELD_BACK_ONE_IN:
            cuts = [(t, len(t.power) - len(t.power) // _HELD_BACK_ONE_IN) for t in tracks]
            ends = [t.part(cut, len(t.power)) for t, cut in cuts if cut < len(t.power)]
            return [t.part(0, cut) for t, cut in cuts], ends
    events = dict.fromkeys(keys, 0)
    for key, track in zip(keys, tracks, strict=True):
        events[key] += len(track.events)
    held = set(sorted(events, key=lambda key: -events[key])[1::_HELD_BACK_ONE_IN])
    return (
        [track for key, track in zip(keys, tracks, strict=True) if key not in held],
        [track for key, track in zip(keys, tracks, strict=True) if key in held],
    )


def _powers(same_file: Sequence[Entry], spec: SpectrumSpec) -> Iterator[Floats]:
    """Blocks of [channels, frames, bands]."""
    decimator, spectrum = (
        Decimator(spec.audio, len(same_file)),
        start_spectrum(spec, len(same_file)),
    )
    for words in EmulatedSource(recording_of(same_file)):
        assert not isinstance(words, Gap)
        yield spectrum.feed(decimator.feed(words))
    yield spectrum.feed(decimator.flush())
    yield spectrum.flush()
