"""Which recording a label file, or a name in a table, belongs to."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path, PurePath, PureWindowsPath

from edge_runtime.errors import SomasoundError
from edge_runtime.sources.recording import FileRecording
from toolchain.datasets import reviewed
from toolchain.datasets.label_files import LABEL_SUFFIXES, lists_recordings, read_labels
from toolchain.datasets.label_rows import LabelRow, LabelRows, channel_number
from toolchain.datasets.label_studio import is_label_studio
from toolchain.datasets.labels import channel_in, folded, groups
from toolchain.datasets.manifest import FILE_NAME as MANIFEST_NAME
from toolchain.datasets.tables import ROUNDING_S, is_file_name

PEOPLE_TABLES = ("people.csv", "people.xlsx")
# What editors and people put between a recording's name and a label file's suffix.
_ENDING = re.compile(
    r"([._ -]ch\d{1,3})?(\.table\.\d+|\.birdnet\.(selection\.table|results))?"
    r"([._ -](selections|labels?|annotations?|markers|regions(_markers)?|reviewed))?"
    r"([._ -]ch\d{1,3})?$",
    re.IGNORECASE,
)
Warn = Callable[[str], None]
_Parts = tuple[str, ...]
_Claims = dict[tuple[Path, int | None], tuple[Path, LabelRows]]  # by recording and channel


class RecordingIndex:
    """Finds recordings by name, in any case, with or without suffix and leading folders."""

    def __init__(self, recordings: Iterable[Path]) -> None:
        self.recordings = list(dict.fromkeys(recordings))
        root_depth = len(Path(os.path.commonpath({path.parent for path in self.recordings})).parts)
        self._by_ending: dict[_Parts, list[Path]] = defaultdict(list)
        self._by_path_from_root: dict[_Parts, list[Path]] = defaultdict(list)
        self._found: dict[str, list[Path]] = {}
        for audio in self.recordings:
            for parts in {_parts(audio), _parts(audio.with_suffix(""))}:
                self._by_path_from_root[parts[root_depth:]].append(audio)
                for start in range(len(parts)):
                    self._by_ending[parts[start:]].append(audio)

    def find(self, name: str, place: str) -> Path | None:
        return _only(self.fitting(name), name, place)

    def fitting(self, name: str) -> list[Path]:
        if name not in self._found:
            self._found[name] = self._search(PureWindowsPath(name))
        return self._found[name]

    def _search(self, name: PurePath) -> list[Path]:
        parts = _parts(name)
        if found := self._by_path_from_root.get(parts) or self._by_ending.get(parts):
            return found
        # The name may come from a copy of the folder that was somewhere else.
        tails = (self._by_path_from_root.get(parts[start:]) for start in range(len(parts)))
        return [audio for audio in next(filter(None, tails), []) if not _has_rival(audio, name)]


def _has_rival(audio: Path, name: PurePath) -> bool:
    """Whether `name` is that of another recording nearby, as `p01/a.wav` is to `p02/a.wav`."""
    folders = name.parent.relative_to(name.anchor).parts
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
    read: Callable[[Path], LabelRows] = read_labels,
) -> dict[Path, LabelRows]:
    """The rows for each recording that a label file, or those in a folder, speak of.

    A row belongs to the recording that it names, or else to the one that its file is named after.
    """
    own: _Claims = {}  # from label files that are named after their recording
    listed: _Claims = {}  # from tables that name it
    corrected: _Claims = {}  # from the workbench
    for path in _label_files(source, nested, warn):
        below = Path(path.name) if path == source else Path(*path.parts[len(source.parts) :])
        audio, channel = _owner(index, path, below)
        if audio is None and source.is_dir() and not _lists_recordings(path, warn):
            continue
        rows = read(path)
        names = rows.file_names
        if audio is None and not source.is_dir() and not names and len(index.recordings) == 1:
            audio = index.recordings[0]
        if audio and len(names) <= 1 and all(_may_mean(audio, n, index, path) for n in names):
            rows = rows or LabelRows.of([LabelRow(str(path), file=None, channel=None, label=None)])
            if channel is not None:
                rows = rows.on_channel(channel_number(str(channel), str(path)))
            claims = corrected if path.name.endswith(reviewed.SUFFIX) else own
            _claim(claims, (audio, channel), path, rows)
        else:
            for named, its_rows in _by_recording(index, path, rows, warn).items():
                _claim(listed, (named, None), path, its_rows)
    parts: dict[Path, list[LabelRows]] = defaultdict(list)
    for (audio, _), (_, rows) in own.items():
        parts[audio].append(rows)
    for table in {table for (audio, _), (table, _) in listed.items() if audio in parts}:
        warn(f"{table}: not used for the recordings that have a label file of their own")
    # The workbench's file began as a copy of the recording's other labels, so it replaces them.
    for (audio, _), (path, rows) in corrected.items():
        parts[audio] = [replace(rows, strongest_only=False)]
        other, _ = own.get((audio, None), (path, rows))
        if other.stat().st_mtime > path.stat().st_mtime:
            warn(f"{other}: not used, though newer than {path.name}; correct that")
    found = {audio: rows for (audio, _), (_, rows) in listed.items()}
    return found | {audio: LabelRows.joined(rows) for audio, rows in parts.items()}


def recording_name(label_file: Path) -> str:
    return _ENDING.sub("", label_file.stem, count=1) or label_file.stem


def _lists_recordings(path: Path, warn: Warn) -> bool:
    """Notes, or another sensor's table, may lie in the folder and must not stop an import."""
    try:
        if lists_recordings(path):
            return True
    except SomasoundError as error:
        warn(f"left out {error}")
    else:
        warn(f"{path}: left out, as it matches no recording")
    return False


def _label_files(source: Path, nested: bool, warn: Warn) -> list[Path]:
    if not source.is_dir():
        return [source]
    return sorted(
        path
        for path in source.glob("**/*" if nested else "*")
        if path.suffix.lower() in LABEL_SUFFIXES
        and path.name.lower() not in (*PEOPLE_TABLES, MANIFEST_NAME)
        and not path.name.startswith((".", "~$"))  # Hidden files, and Excel's lock files
        and not path.name.lower().endswith(".coverage.csv")  # An export of listening time
        and path.is_file()
        and (path.suffix.lower() != ".json" or is_label_studio(path, warn))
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


def _may_mean(audio: Path, name: str, index: RecordingIndex, table: Path) -> bool:
    """Whether a name in a table may stand for the recording that the table is named after."""
    is_namesake = folded(PureWindowsPath(name).stem) == folded(audio.stem)
    fitting = _recordings_named(index, name, table)
    if fitting:
        return audio in fitting
    return is_namesake or not is_file_name(name)


def _recordings_named(index: RecordingIndex, name: str, table: Path) -> list[Path]:
    """Of several, the one beside the table. A recording may have been converted since."""
    fitting = index.fitting(name)
    if not fitting and is_file_name(name):
        fitting = index.fitting(name.rpartition(".")[0])
    beside = [audio for audio in fitting if audio.parent.resolve() == table.parent.resolve()]
    return beside or fitting


def _by_recording(
    index: RecordingIndex, table: Path, rows: LabelRows, warn: Warn
) -> dict[Path, LabelRows]:
    found: dict[Path, list[LabelRows]] = defaultdict(list)
    for name, which in groups(rows.files).items():
        its_rows = rows.take(which)
        place = its_rows.place(0)
        if not name:
            raise SomasoundError(
                f"{place}: does not say which recording it labels;"
                " name the label file after the recording, or add a file column"
            )
        if audio := _only(_recordings_named(index, name, table), name, place):
            found[audio].append(its_rows)
        else:
            warn(
                f"{place}: left out, as {name!r} is not among the recordings;"
                " if it was renamed, correct the file column"
            )
    by_recording = {audio: LabelRows.joined(parts) for audio, parts in found.items()}
    if rows.may_run_on and _times_run_on(by_recording):
        raise SomasoundError(
            f"{table}: its times seem to run on from one recording into the next; in Raven, add the"
            " measurement File Offset. If they start anew in each, delete the column Selection"
        )
    return by_recording


def _times_run_on(by_recording: dict[Path, LabelRows]) -> bool:
    """Whether each recording's labels start only after the recordings before it have ended."""
    first_onsets = sorted(
        (rows.labels.spans[rows.labelled, 0].min(), audio)
        for audio, rows in by_recording.items()
        if rows.labelled.any()
    )
    elapsed_s = 0.0
    for (_, earlier), (onset_s, _) in pairwise(first_onsets):
        elapsed_s += FileRecording(earlier).duration_s
        if onset_s < elapsed_s - ROUNDING_S:
            return False
    return len(first_onsets) > 1


def _only(fitting: list[Path], name: str, place: str) -> Path | None:
    if len(fitting) > 1:
        raise SomasoundError(
            f"{place}: {name!r} fits both {fitting[0]} and {fitting[1]}; give its whole path"
        )
    return fitting[0] if fitting else None


def _claim(claims: _Claims, key: tuple[Path, int | None], path: Path, rows: LabelRows) -> None:
    """A document and its export may lie side by side, as long as they agree."""
    other_path, other_rows = claims.setdefault(key, (path, rows))
    if other_path != path and _contents(other_rows) != _contents(rows):
        audio, _ = key
        raise SomasoundError(
            f"{audio.name} has labels in both {other_path} and {path};"
            " move one away, or choose with --labels"
        )


def _contents(rows: LabelRows) -> set[tuple]:
    return {(row.channel, row.label) for row in rows if row.label}


def _parts(path: PurePath) -> _Parts:
    parts = path.as_posix().split("/")
    return tuple(folded(part) for part in parts if part not in (".", ".."))
