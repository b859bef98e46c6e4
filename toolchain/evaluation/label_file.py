"""One label file as a data set, whose audio may not be at hand."""

from functools import cache
from pathlib import Path, PureWindowsPath

from edge_runtime.i2s import MAX_CHANNELS
from edge_runtime.sources.folders import AUDIO_SUFFIXES, RAW_SUFFIXES
from edge_runtime.sources.recording import FileRecording
from toolchain.datasets.importing import UNKNOWN_PERSON, absolute, rows_by_channel
from toolchain.datasets.label_files import read_labels
from toolchain.datasets.label_rows import LabelRows
from toolchain.datasets.manifest import Entry
from toolchain.datasets.matching import RecordingIndex, Warn, find_labels, recording_name
from toolchain.datasets.rules import LabelRules


def entries_of_label_file(
    path: Path, other: Path | None, duration_s: float | None, warn: Warn
) -> tuple[list[Entry], bool]:
    """Entries with or without their audio, and whether every recording's length is known.

    Recordings and channels that only the `other` label file mentions have no events.
    """
    read = cache(read_labels)
    rows = read(path)
    other_rows = read(other) if other and not other.is_dir() else LabelRows.of([])
    names = [row.file for row in rows if row.file]
    recordings = [_located(name, path) for name in dict.fromkeys(names)] or [_beside(path)]
    if names and other:
        known = RecordingIndex(recordings)
        more = {row.file: row.place for row in other_rows if row.file}
        recordings += [_located(n, other) for n, place in more.items() if not known.find(n, place)]
    index = RecordingIndex(recordings)
    own = find_labels(index, path, warn, read=read)
    theirs = find_labels(index, other, lambda _: None, read=read) if other else {}
    entries = []
    for audio in index.recordings:
        both = [*own.get(audio, ()), *theirs.get(audio, ())]
        length_s = duration_s or max([0.001, *(max(row.label.span) for row in both if row.label)])
        count = MAX_CHANNELS
        default: int | None = 1
        if audio.is_file():
            recording = FileRecording(audio)
            length_s, count = recording.duration_s, recording.channels
            if other is None and count > 1:
                default = None  # A model must know which channel to listen to.
        labelled = rows_by_channel(own.get(audio, ()), audio, count, default)
        for channel in sorted({row.channel or 1 for row in both} or {1}):
            events, unannotated = LabelRules().apply(labelled[channel], length_s, warn)
            entries.append(
                Entry(
                    audio=audio,
                    channel=channel,
                    duration_s=length_s,
                    person=UNKNOWN_PERSON,
                    events=events,
                    unannotated=unannotated,
                )
            )
    return entries, duration_s is not None or all(map(Path.is_file, index.recordings))


def _located(name: str, table: Path) -> Path:
    """A table's path may start from its own folder or from the working one."""
    path = Path(PureWindowsPath(name).as_posix())
    places = [table.parent / path, path, table.parent / path.name]
    return absolute(next(filter(Path.is_file, places), places[0]))


def _beside(label_file: Path) -> Path:
    names = {label_file.stem.casefold(), recording_name(label_file).casefold()}
    for path in sorted(label_file.parent.iterdir()):
        named = names & {path.stem.casefold(), path.name.casefold()}
        if named and path.suffix.lower() in AUDIO_SUFFIXES - RAW_SUFFIXES:
            return absolute(path)
    return absolute(label_file.with_name(f"{recording_name(label_file)}.wav"))
