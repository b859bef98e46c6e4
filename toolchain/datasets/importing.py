"""A folder of recordings and label files, as manifest entries."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from edge_runtime.errors import SomasoundError
from edge_runtime.people import person_in_path
from edge_runtime.sources.folders import find_recordings
from edge_runtime.sources.recording import FileRecording
from edge_runtime.spans import merged
from toolchain.datasets import circor
from toolchain.datasets.kaggle import is_kaggle, read_kaggle
from toolchain.datasets.label_files import read_labels
from toolchain.datasets.label_rows import NO_CHANNEL, LabelRow, LabelRows
from toolchain.datasets.labels import Label, SpanArray
from toolchain.datasets.manifest import Entry, Split, check_entries
from toolchain.datasets.matching import PEOPLE_TABLES, RecordingIndex, Warn, find_labels
from toolchain.datasets.people import PeopleTable
from toolchain.datasets.reviewed import REVIEWED, are_marks, reviewed_path, reviewers_of
from toolchain.datasets.rules import LabelRules, heard_from_neighbours
from toolchain.datasets.splits import split_by_person

UNKNOWN_PERSON = "unknown"
_MAX_PROBLEMS = 10


class NoLabelsError(SomasoundError):
    """The recordings are there, but none has labels yet."""


@dataclass(frozen=True)
class ImportOptions:
    labels: Path | None = None  # a label file or a folder of them, if not beside the recordings
    people: Path | None = None
    person_from: Literal["folder", "prefix", "file"] | None = None
    channels: Collection[int] = ()  # those that were labelled, where they exist
    rules: LabelRules = field(default_factory=LabelRules)
    label_column: str | None = None  # the column or tier that gives each label's kind


def import_entries(
    source: Path, options: ImportOptions, warn: Warn, used: Callable[[Path], None] = lambda _: None
) -> list[Entry]:
    """Read a folder, or one recording, in any layout. `used` hears of the label files read."""
    source.stat()
    source = absolute(source)
    if (source / circor.TABLE_NAME).is_file():
        entries = circor.read_circor(source, warn)
        used(source / circor.TABLE_NAME)
        for states in filter(Path.is_file, (entry.audio.with_suffix(".tsv") for entry in entries)):
            used(states)
        entries = [_as_reviewed(entry, source, options, warn, used) for entry in entries]
    else:
        recordings = [Path(path) for path in find_recordings([source])]
        if options.labels is None and is_kaggle(recordings):
            entries = read_kaggle(recordings, options.rules, warn)
            for entry in entries:
                used(entry.audio.with_suffix(".csv"))
            entries = [_as_reviewed(entry, source, options, warn, used) for entry in entries]
        else:
            entries = _own_layout(source, recordings, options, warn, used)
    if not entries:
        raise NoLabelsError(
            f"{source}: no recording has labels; save NAME.txt beside NAME.wav, or give --labels"
        )
    return entries


def with_splits(entries: Sequence[Entry], shares: Mapping[Split, float], seed: int) -> list[Entry]:
    """Keep the splits that were given, and deal the other people if there are enough of them."""
    check_entries([entry for entry in entries if entry.split])
    split = {entry.person: entry.split for entry in entries if entry.split}
    rest = [entry for entry in entries if entry.person not in split]
    # Someone who names the test people means those alone.
    open_shares = {
        name: share for name, share in shares.items() if share and name not in split.values()
    } or {"train": 1.0}
    if split or len({entry.person for entry in rest}) >= len(open_shares):
        split |= {
            entry.person: entry.split
            for entry in split_by_person(rest, open_shares, seed)
            if entry.split
        }
    return [entry.model_copy(update={"split": split.get(entry.person)}) for entry in entries]


def rows_by_channel(
    rows: Iterable[LabelRow], audio: Path, channels: int, default: int | None
) -> dict[int, LabelRows]:
    """`default` is the channel of labels that name none. A channel without labels has no rows."""
    rows = LabelRows.of(rows)
    rows = rows.take(rows.labelled | (rows.channels != NO_CHANNEL))
    for_all_channels = None
    if (is_mark := are_marks(rows)).any():
        # A channel with no mark of its own was not reviewed at all, which an empty mark says.
        empty_mark = LabelRow(rows.place(0), file=None, channel=None, label=Label(0, 0, REVIEWED))
        is_general = is_mark & (rows.channels == NO_CHANNEL)
        for_all_channels = LabelRows.joined([rows.take(is_general), LabelRows.of([empty_mark])])
        rows = rows.take(~is_general)
    if default is None and (unplaced := rows.channels == NO_CHANNEL).any():
        raise SomasoundError(
            f"{rows.place(unplaced.argmax())}: {audio.name} has {channels} channels, and this label"
            " names none; end its text with the channel, as in `bowel ch2`, or import with"
            " --channels 2"
        )
    placed = np.where(rows.channels == NO_CHANNEL, default or NO_CHANNEL, rows.channels)
    found: dict[int, LabelRows] = defaultdict(lambda: LabelRows.of([]))
    for channel in np.flatnonzero(np.bincount(placed)).tolist():
        found[channel] = rows.take(placed == channel)
        if channel > channels:
            raise SomasoundError(
                f"{found[channel].place(0)}: a label on channel {channel}, but {audio.name} has"
                f" {channels}"
            )
    if for_all_channels:
        for channel in range(1, channels + 1):
            found[channel] = LabelRows.joined([found[channel], for_all_channels])
    return found


def absolute(path: Path) -> Path:
    """Links keep their names, which label files go by."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _as_reviewed(
    entry: Entry, top: Path, options: ImportOptions, warn: Warn, used: Callable[[Path], None]
) -> Entry:
    """A published set's recording, with the workbench's corrections if it has any."""
    path = reviewed_path(entry.audio, top, options.labels)
    if not path.is_file():
        return entry
    used(path)
    rows = read_labels(path)
    events, unannotated = options.rules.apply(rows, entry.duration_s, warn)
    return entry.model_copy(
        update={"events": events, "unannotated": unannotated, "reviewers": reviewers_of(rows)}
    )


def _own_layout(
    source: Path,
    recordings: Sequence[Path],
    options: ImportOptions,
    warn: Warn,
    used: Callable[[Path], None],
) -> list[Entry]:
    def read(path: Path) -> LabelRows:
        used(path)
        return read_labels(path, options.label_column)

    folder = source if source.is_dir() else source.parent
    index = RecordingIndex(recordings)
    # One file's neighbours are no concern.
    warn_of_strays = warn if source.is_dir() else lambda _: None
    nested = source.is_dir() or options.labels is not None
    labels = find_labels(index, options.labels or folder, warn_of_strays, nested=nested, read=read)
    tables = sorted(path for path in folder.iterdir() if path.name.lower() in PEOPLE_TABLES)
    if table := options.people or next(iter(tables), None):
        used(table)
    people = PeopleTable(table, index, warn_of_strays)
    entries = _entries(folder, recordings, labels, people, options, warn)
    for name in people.strangers({entry.person for entry in entries}):
        warn_of_strays(
            f"{table}: no labelled recording is of person {name!r}, so their row is not used"
        )
    return entries


def _entries(
    folder: Path,
    recordings: Sequence[Path],
    labels: Mapping[Path, LabelRows],
    people: PeopleTable,
    options: ImportOptions,
    warn: Warn,
) -> list[Entry]:
    entries, problems = [], []
    for audio in recordings:
        if audio not in labels and not people.has_clip_label(audio):
            warn(f"{audio}: left out, as it has no labels (an empty label file means no events)")
            continue
        try:
            person = person_in_path(Path(*audio.parts[len(folder.parts) :]), options.person_from)
            entries += _channels(audio, labels.get(audio), person, people, options, warn)
        except SomasoundError as error:
            problems.append(str(error))
    if len(problems) > _MAX_PROBLEMS:
        problems[_MAX_PROBLEMS:] = [f"and so for {len(problems) - _MAX_PROBLEMS} more recordings"]
    if problems:
        raise SomasoundError("\nerror: ".join(dict.fromkeys(problems)))
    nameless = [entry for entry in entries if entry.person == UNKNOWN_PERSON]
    if nameless and len(nameless) < len(entries):
        raise SomasoundError(
            f"{nameless[0].audio} has no person, so it could share one with another split;"
            " add it to people.csv"
        )
    return entries


def _channels(
    audio: Path,
    rows: LabelRows | None,
    person: str | None,
    people: PeopleTable,
    options: ImportOptions,
    warn: Warn,
) -> list[Entry]:
    recording = FileRecording(audio)
    if not recording.duration_s:
        raise SomasoundError(f"{audio}: the file holds no samples")
    present = set(range(1, recording.channels + 1))
    stated = set(options.channels) or people.channels(audio)
    if stated and not stated & present:
        raise SomasoundError(
            f"{audio} has {recording.channels} channel(s), so no channel {min(stated)}"
        )
    candidates = (stated & present) or present
    only = min(candidates) if len(candidates) == 1 else None
    by_channel = rows_by_channel(rows or (), audio, recording.channels, only)
    chosen = candidates if stated else set(by_channel) or present
    if not stated and chosen != present:
        warn(
            f"{audio}: left out channel(s) {', '.join(map(str, sorted(present - chosen)))}, which"
            " have no labels; if they were checked and hold no events, import with --channels all"
        )
    duration_s, events, unannotated = recording.duration_s, {}, {}
    for channel in sorted({*chosen, *by_channel} if rows and rows.strongest_only else chosen):
        events[channel], unannotated[channel] = options.rules.apply(
            by_channel[channel], duration_s, warn
        )
    if rows and rows.strongest_only:
        for channel, heard in heard_from_neighbours(events, duration_s).items():
            both = np.vstack([heard, unannotated[channel].spans])
            unannotated[channel] = SpanArray(merged(both))
    entries = []
    for channel in sorted(chosen):
        fields = {
            "audio": audio,
            "channel": channel,
            "duration_s": duration_s,
            "person": UNKNOWN_PERSON,
            "events": events[channel],
            "unannotated": ((0, duration_s),) if rows is None else unannotated[channel],
            "reviewers": reviewers_of(by_channel[channel]),
        }
        entries.append(Entry.model_validate(fields | people.about(audio, channel, person)))
    return entries
