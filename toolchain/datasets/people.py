"""`people.csv`: whose each recording is, with their group and split, and each channel's site."""

import os
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from edge_runtime.errors import SomasoundError
from edge_runtime.people import person_id
from toolchain.datasets.header import CHANNEL_HEADINGS, FILE_HEADINGS
from toolchain.datasets.label_rows import channel_number
from toolchain.datasets.labels import normal_name
from toolchain.datasets.matching import RecordingIndex, Warn
from toolchain.datasets.tables import Record, read_rows, records_under_header

_COLUMNS = {
    "file": FILE_HEADINGS,
    "channel": CHANNEL_HEADINGS,
    "person": [
        name + ending
        for name in ("person", "participant", "subject", "patient", "wearer")
        for ending in ("", "id")
    ],
    "group": ("group", "cohort"),
    "site": ("site", "location"),
    "split": ("split", "set"),
    "clip_label": ("cliplabel",),
}
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "dev", "development"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class PeopleTable:
    """A row describes a file, a person or a channel, or several of them at once."""

    def __init__(self, path: Path | None, index: RecordingIndex, warn: Warn) -> None:
        self._rows: dict[Path | str | None, list[tuple[int | None, Record]]] = defaultdict(list)
        strays = []
        for record in _records(path) if path else ():
            fields = _normal(record)
            subject: Path | str | None = fields.get("person")
            if name := record.fields.get("file"):
                subject = index.find(name, record.place)
                if subject is None:
                    strays.append(record)
                    continue
            text = record.fields.get("channel")
            channel = channel_number(text, record.place) if text else None
            self._rows[subject].append((channel, Record(record.place, fields)))
        if path and strays:
            _warn_of_missing(strays, path.parent, warn)

    def strangers(self, people: Collection[str]) -> list[str]:
        """Those whom a row describes, but who are not among `people`."""
        return [name for name in self._rows if isinstance(name, str) and name not in people]

    def channels(self, audio: Path) -> set[int]:
        return {channel for channel, _ in self._rows.get(audio, ()) if channel}

    def has_clip_label(self, audio: Path) -> bool:
        return any("clip_label" in record.fields for _, record in self._rows.get(audio, ()))

    def about(self, audio: Path, channel: int, person: str | None) -> dict[str, str]:
        """Fields for an `Entry`. `person` applies where no row names one."""
        of_file = self._agreed(audio, channel)
        person = of_file.get("person", person)
        of_person = self._agreed(person, channel) | {"person": person} if person else {}
        return self._agreed(None, channel) | of_person | of_file

    def _agreed(self, subject: Path | str | None, channel: int) -> dict[str, str]:
        agreed: dict[str, str] = {}
        for row_channel, (place, fields) in self._rows.get(subject, ()):
            if row_channel not in (None, channel):
                continue
            for name, value in fields.items():
                if agreed.setdefault(name, value) != value:
                    raise SomasoundError(
                        f"{place}: {subject or f'channel {channel}'} is given two {name}s"
                        f" ({agreed[name]} and {value}); keep one"
                    )
        return agreed


def _warn_of_missing(strays: list[Record], folder: Path, warn: Warn) -> None:
    """A row is in order if its recording is there, and was just not asked for."""
    stems = {path.stem for path in folder.iterdir()}
    names = {record.place: record.fields["file"] for record in strays}
    missing = [
        (place, name)
        for place, name in names.items()
        if name not in stems and not os.path.isfile(folder / name)  # noqa: PTH113 - any text
    ]
    if missing:
        (place, name), *others = missing
        more = f", and so for {len(others)} more row(s)" if others else ""
        warn(f"{place}: left out, as {name!r} is not among the recordings{more}")


def _records(path: Path) -> list[Record]:
    rows = read_rows(path)
    for required in (("file", "person"), ("person",), ("file",), ("channel",)):
        if (records := records_under_header(rows, _COLUMNS, *required)) is not None:
            return records
    raise SomasoundError(f"{path}: found no header; name the columns, from: {', '.join(_COLUMNS)}")


def _normal(record: Record) -> dict[str, str]:
    fields = {
        name: person_id(text) if name == "person" else normal_name(text)
        for name, text in record.fields.items()
        if name not in ("file", "channel")
    }
    if "split" in fields:
        if fields["split"] not in _SPLITS:
            raise SomasoundError(
                f"{record.place}: no split {record.fields['split']!r:.40};"
                " choose train, validation or test"
            )
        fields["split"] = _SPLITS[fields["split"]]
    return fields
