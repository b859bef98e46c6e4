"""What the paths on the command line hold: recordings, their labels, an evaluation's mistakes."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from edge_runtime.errors import SomasoundError
from edge_runtime.sources.folders import find_recordings
from edge_runtime.sources.recording import FileRecording
from toolchain.datasets.importing import (
    UNKNOWN_PERSON,
    ImportOptions,
    NoLabelsError,
    absolute,
    import_entries,
)
from toolchain.datasets.label_files import LABEL_SUFFIXES
from toolchain.datasets.manifest import FILE_NAME, Entry, read_manifest
from toolchain.datasets.matching import PEOPLE_TABLES, RecordingIndex, Warn
from toolchain.datasets.people import PeopleTable
from toolchain.datasets.reviewed import reviewed_path
from toolchain.datasets.rules import LabelRules
from toolchain.evaluation.label_file import entries_of_label_file
from toolchain.evaluation.result import Result, read_result

_MANY_FILES = 20  # For so many of one folder, its label files are read once and not for each.


@dataclass(frozen=True)
class Sound:
    """One recording in the workbench."""

    path: Path
    name: str  # its path below the folder that they all share
    recording: FileRecording
    channels: tuple[int, ...]  # those under review
    label_path: Path
    person: str | None
    entries: tuple[Entry, ...]  # the labels that it came with

    @property
    def duration_s(self) -> float:
        return self.recording.duration_s


def evaluation_in(paths: Sequence[Path]) -> Result | None:
    """The result that `evaluate --out` saved, if that is what was given."""
    results = [path for path in paths if path.suffix.lower() == ".json" and _is_result(path)]
    if not results:
        return None
    if len(paths) > 1:
        raise SomasoundError(
            f"{results[0]} is an evaluation, which names its own files; give it alone"
        )
    result = read_result(results[0])
    if result.source is None:
        raise SomasoundError(f"{results[0]} lists no mistakes; run `somasound evaluate` again")
    return result


def open_sounds(
    paths: Sequence[Path], labels: Path | None, channels: Collection[int], kind: str, warn: Warn
) -> tuple[list[Sound], Path]:
    """The recordings, and the folder for what the workbench saves."""
    paths = [absolute(path) for path in paths]
    for path in paths:
        path.stat()
    if labels:
        labels.mkdir(parents=True, exist_ok=True)
    only = channels if len(channels) == 1 else ()  # for labels that name no channel
    options = ImportOptions(labels, channels=only, rules=LabelRules(kind, merge_gap_s=0))
    entries: dict[Path, dict[int, Entry]] = defaultdict(dict)
    for entry in _entries(paths, options):
        entries[entry.audio][entry.channel] = entry
    files = list(dict.fromkeys(file for path in paths for file in _files(path, entries)))
    folders = [path for path in paths if path.is_dir()]
    top = Path(os.path.commonpath([*folders, *(file.parent for file in files)]))
    table = next((file for file in top.iterdir() if file.name.lower() in PEOPLE_TABLES), None)
    people = PeopleTable(table, RecordingIndex(files), lambda _: None)

    def opened(file: Path) -> Sound:
        recording, own = FileRecording(file), tuple(entries.get(file, {}).values())
        present = range(1, recording.channels + 1)
        if not recording.duration_s:
            raise SomasoundError(f"{file}: the file holds no samples")
        if not (chosen := tuple(each for each in present if each in (channels or present))):
            raise SomasoundError(f"{file} has {recording.channels} channel(s); check --channels")
        person = people.about(file, 1, None).get("person")
        if own and own[0].person != UNKNOWN_PERSON:
            person = own[0].person
        name, label_path = file.relative_to(top).as_posix(), reviewed_path(file, top, labels)
        return Sound(file, name, recording, chosen, label_path, person, own)

    sounds, failures = [], []
    for file in files:
        try:
            sounds.append(opened(file))
        except SomasoundError as error:
            failures.append(error)
    if not sounds:
        raise failures[0]
    for failure in failures:
        warn(f"left out {failure}")
    for folder in {labels} if labels else {sound.path.parent for sound in sounds}:
        if not os.access(folder, os.W_OK):
            raise SomasoundError(f"labels cannot be saved in {folder}; name a folder with --labels")
    return sounds, absolute(labels or top)


def _is_result(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"subject"' in file.read(200)


def _lists_recordings(path: Path) -> bool:
    return not path.is_dir() and path.suffix.lower() in LABEL_SUFFIXES


def _files(path: Path, entries: Collection[Path]) -> list[Path]:
    """A folder's manifest lacks the recordings that have no labels yet, and may name others."""
    if _lists_recordings(path):
        return list(entries)
    try:
        return [Path(file) for file in find_recordings([path])]
    except SomasoundError:
        if (path / FILE_NAME).is_file():
            return list(entries)
        raise


def _entries(paths: Sequence[Path], options: ImportOptions) -> Iterator[Entry]:
    loose = defaultdict(list)
    for path in paths:
        if path.suffix.lower() == ".json" or (path / FILE_NAME).is_file():
            yield from read_manifest(path, reviews_ok=True)
        elif _lists_recordings(path):
            entries, _ = entries_of_label_file(path, None, duration_s=None, warn=lambda _: None)
            yield from entries
        elif path.is_dir():
            yield from _imported(path, options)
        else:
            loose[path.parent].append(path)
    for folder, files in loose.items():
        for source in [folder] if len(files) > _MANY_FILES else files:
            yield from (each for each in _imported(source, options) if each.audio in files)


def _imported(source: Path, options: ImportOptions) -> list[Entry]:
    try:
        return import_entries(source, options, lambda _: None)
    except NoLabelsError:
        return []
