"""Which recording a label file, or a name in a table, belongs to."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path, PurePath, PureWindowsPath

from edge_runtime.errors import SomasoundError
from toolchain.datasets import reviewed
from toolchain.datasets.label_files import (
    LABEL_SUFFIXES,
    LabelRow,
    names_recordings,
    read_labels,
)
from toolchain.datasets.label_text import channel_in
from toolchain.datasets.names import folded

PEOPLE_TABLE = "people.csv"
# What editors and people put between a recording's name and a label file's suffix.
_ENDING = re.compile(
    r"([._ -]ch\d{1,3})?(\.table\.\d+)?([._ -](selections|labels?|reviewed))?([._ -]ch\d{1,3})?$",
    re.I,
)
Warn = Callable[[str], None]
_Parts = tuple[str, ...]


class RecordingIndex:
    """Finds recordings by name, in any case, with or without suffix and leading folders."""

    def __init__(self, recordings: Iterable[Path]) -> None:
        self.recordings = list(dict.fromkeys(recordings))
        root_depth = len(Path(os.path.commonpath([path.parent for path in self.recordings])).parts)
        self._by_ending: dict[_Parts, list[Path]] = defaultdict(list)
        self._by_path_from_root: dict[_Parts, list[Path]] = defaultdict(list)
        self._found: dict[str, list[Path]] = {}
        for audio in self.recordings:
            for parts in {_parts(audio), _parts(audio.with_suffix(""))}:
                self._by_path_from_root[parts[root_depth:]].append(audio)
                for start in range(len(parts)):
                    self._by_ending[parts[start:]].append(audio)

    def find(self, name: str, place: str) -> Path | None:
        if name not in self._found:
            self._found[name] = self._search(PureWindowsPath(name))
        found = self._found[name]
        if len(found) > 1:
            raise SomasoundError(
                f"{place}: {name!r} fits both {found[0]} and {found[1]}; give its whole path"
            )
        return found[0] if found else None

    def _search(self, name: PurePath) -> list[Path]:
        parts = _parts(name)
        if found := self._by_path_from_root.get(parts) or self._by_ending.get(parts):
            return found
        # The name may come from a copy of the folder that was somewhere else.
        tails = (self._by_path_from_root.get(parts[start:]) for start in range(len(parts)))
        return [audio for audio in next(filter(None, tails), []) if not _has_rival(audio, name)]


def _has_rival(audio: Path, name: PurePath) -> bool:
    """Whether `name` is that of another recording nearby, as `p01/a.wav` is to `p02/a.wav`."""
    folders = name.parts[bool(name.anchor) : -1]
    nearby = (
        parent.joinpath(*folders[start:], audio.name)
        for parent in audio.parents
        for start in range(len(folders))
    )
    others = filter(os.path.isfile, nearby)  # Unlike `Path.is_file`, it passes over closed folders.
    return audio.is_file() and not all(_same_sound(audio, other) for other in others)


def _same_sound(one: Path, other: Path) -> bool:
    return one.samefile(other) or filecmp.cmp(one, other, shallow=False)


def find_labels(
    index: RecordingIndex,
    source: Path,
    warn: Warn,
    *,
    nested: bool = True,
    read: Callable[[Path], list[LabelRow]] = read_labels,
) -> dict[Path, list[LabelRow]]:
    """The rows for each recording that a label file, or those in a folder, speak of."""
    own: dict[tuple[Path, int | None], tuple[Path, list[LabelRow]]] = {}
    listed: dict[tuple[Path, int | None], tuple[Path, list[LabelRow]]] = {}
    corrected: dict[tuple[Path, int | None], tuple[Path, list[LabelRow]]] = {}
    for path in _label_files(source, nested):
        below = path.relative_to(source) if source.is_dir() else Path(path.name)
        audio, channel = _owner(index, path, below)
        if audio is None and source.is_dir() and not _lists_recordings(path, warn):
            continue
        rows = read(path)
        if audio is None and not source.is_dir() and not any(row.file for row in rows):
            audio = index.recordings[0] if len(index.recordings) == 1 else None
        if audio and len({row.file for row in rows}) <= 1:
            rows = [row._replace(channel=channel) for row in rows] if channel else rows
            claims = corrected if path.name.endswith(reviewed.SUFFIX) else own
            rows = rows or [LabelRow(str(path), None, channel, None)]
            _claim(claims, (audio, channel), path, rows)
        else:
            for named, its_rows in _by_recording(index, rows, warn).items():
                _claim(listed, (named, None), path, its_rows)
    found: dict[Path, list[LabelRow]] = defaultdict(list)
    for (audio, _), (_, rows) in own.items():
        found[audio] += rows
    for table in {table for (audio, _), (table, _) in listed.items() if audio in found}:
        warn(f"{table}: not used for the recordings that have a label file of their own")
    # The workbench's file began as a copy of the recording's other labels, so it replaces them.
    for (audio, _), (path, rows) in corrected.items():
        found[audio] = rows
        if (audio, None) in own and own[audio, None][0].stat().st_mtime > path.stat().st_mtime:
            warn(f"{own[audio, None][0]}: not used, though newer than {path.name}; correct that")
    return {audio: rows for (audio, _), (_, rows) in listed.items()} | found


def recording_name(label_file: Path) -> str:
    return _ENDING.sub("", label_file.stem, count=1) or label_file.stem


def _lists_recordings(path: Path, warn: Warn) -> bool:
    """Notes, or another sensor's table, may lie in the folder and must not stop an import."""
    try:
        if names_recordings(path):
            return True
    except SomasoundError as error:
        warn(f"left out {error}")
    else:
        warn(f"{path}: left out, as it matches no recording")
    return False


def _label_files(source: Path, nested: bool) -> list[Path]:
    if not source.is_dir():
        return [source]
    return sorted(
        path
        for path in source.glob("**/*" if nested else "*")
        if path.suffix.lower() in LABEL_SUFFIXES
        and path.name.lower() != PEOPLE_TABLE
        and not path.name.startswith(".")
        and not path.name.lower().endswith(".coverage.csv")  # An export of listening time
        and path.is_file()
    )


def _owner(index: RecordingIndex, path: Path, below: Path) -> tuple[Path | None, int | None]:
    """The recording that a label file is named after, and the channel in its name."""
    for name in dict.fromkeys([path.stem, recording_name(path)]):
        candidates = [Path(os.path.abspath(path)).with_name(name), below.with_name(name)]  # noqa: PTH100
        if below.parts[0].lower() in ("labels", "annotations", "meta", "metadata"):
            candidates.append(Path(*below.parts[1:-1], name))
        for candidate in candidates:
            if audio := index.find(str(candidate), str(path)):
                return audio, channel_in(path.stem.removeprefix(name))
    return None, channel_in(path.stem)


def _by_recording(
    index: RecordingIndex, rows: list[LabelRow], warn: Warn
) -> dict[Path, list[LabelRow]]:
    by_name: dict[str, list[LabelRow]] = defaultdict(list)
    for row in rows:
        if row.file is None:
            raise SomasoundError(
                f"{row.place}: does not say which recording it labels;"
                " name the label file after the recording, or add a file column"
            )
        by_name[row.file].append(row)
    found: dict[Path, list[LabelRow]] = defaultdict(list)
    for name, its_rows in by_name.items():
        if audio := index.find(name, its_rows[0].place):
            found[audio] += its_rows
        else:
            warn(f"{its_rows[0].place}: left out, as {name!r} is not among the recordings")
    return found


def _claim(
    claims: dict[tuple[Path, int | None], tuple[Path, list[LabelRow]]],
    key: tuple[Path, int | None],
    path: Path,
    rows: list[LabelRow],
) -> None:
    if key in claims:
        raise SomasoundError(
            f"{key[0].name} has labels in both {claims[key][0]} and {path};"
            " move one away, or choose with --labels"
        )
    claims[key] = path, rows


def _parts(path: PurePath) -> _Parts:
    parts = PurePath(path.as_posix()).parts
    return tuple(folded(part) for part in parts if part != "..")
