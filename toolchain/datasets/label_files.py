"""Audacity labels, Raven and DCASE tables and the CSV of a replay, read as one kind of row."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import MAX_CHANNELS
from edge_runtime.sources.folders import AUDIO_SUFFIXES
from toolchain.datasets.label_text import channel_in, meaning, reviewer_in
from toolchain.datasets.labels import Label
from toolchain.datasets.tables import Record, Row, number, read_rows, records_under_header

LABEL_SUFFIXES = {".txt", ".csv", ".tsv", ".ann", ".lab"}
FILE_HEADINGS = (
    *("file", "filename", "beginpath", "beginfile"),
    *("audio", "audiofile", "path", "recording"),
)
_TIME_HEADINGS = {
    "onset": ("onset", "begintime", "starttime", "start", "begin", "onsettime", "from", "tmin"),
    "offset": ("endtime", "end", "offset", "stop", "stoptime", "offsettime", "to", "tmax"),
    "duration": ("duration", "length", "dur"),
}
_UNITS = {"": ("s", "", "sec", "seconds"), "_ms": ("ms", "msec", "milliseconds")}
_COLUMNS = {
    "file": FILE_HEADINGS,
    "channel": ("channel", "ch"),
    **{
        column + ending: [name + unit for name in names for unit in units]
        for column, names in _TIME_HEADINGS.items()
        for ending, units in _UNITS.items()
    },
    "text": (
        *("kind", "eventlabel", "annotation", "label", "class", "category"),
        *("event", "type", "species", "text", "name"),
    ),
    "selection": ("selection",),
    "file_offset": ("fileoffsets",),
}
_TIME_COLUMNS = ("onset|onset_ms", "offset|offset_ms|duration|duration_ms")
_NOT_AN_END_IN_S = re.compile(r"(?<![a-z])(ms|msec|milli|min|sample|frame|dur|len)", re.IGNORECASE)
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_CLOCK_TIME = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
_MAX_TIME_S = 1e8


class LabelRow(NamedTuple):
    place: str
    file: str | None  # the recording, where the table names it
    channel: int | None
    label: Label | None  # None where a table lists a recording that has no events
    reviewer: str = ""


def read_labels(path: Path) -> list[LabelRow]:
    """Kinds come in lower case, and are empty where the label has no text."""
    rows = [row for row in read_rows(path) if row.cells[0] != "\\"]  # Audacity's frequency lines
    records = records_under_header(rows, _COLUMNS, *_TIME_COLUMNS)
    labels = []
    selections = set()
    for record in _by_position(rows) if records is None else records:
        row = _label_row(record)
        if "selection" in record.fields:  # Raven repeats a selection for each view.
            if (selection := (record.fields["selection"], *row[1:])) in selections:
                continue
            selections.add(selection)
        labels.append(row)
    return labels


def names_recordings(path: Path) -> bool:
    """Whether this is a table of labels with a column of file names."""
    rows = read_rows(path)
    return records_under_header(rows, _COLUMNS, "file", *_TIME_COLUMNS) is not None or any(
        _is_audio(row.cells[0]) and len(row.cells) > 2 and _seconds(row.cells[2]) is not None
        for row in rows
    )


def channel_of(record: Record) -> int | None:
    if "channel" not in record.fields:
        return None
    text = record.fields["channel"]
    value = channel_in(text) or number(text)
    if value is None or value not in range(1, MAX_CHANNELS + 1):
        raise SomasoundError(
            f"{record.place}: no channel {text!r:.40}; channels count from 1 to {MAX_CHANNELS}"
        )
    return int(value)


def _by_position(rows: list[Row]) -> Iterator[Record]:
    """With no header, a row is: a file perhaps, then onset, offset and text."""
    started, above = False, None
    for place, cells in rows:
        fields = {}
        if _is_audio(cells[0]):
            fields["file"], *cells = cells
        if not (started or fields) and _is_title(cells):
            above = Row(place, cells)
            continue
        if above and not started and _NOT_AN_END_IN_S.search("".join(above.cells[1:2])):
            raise SomasoundError(
                f"{above.place}: no telling what {above.cells[1]!r:.40} measures; give times in"
                " seconds under start and end, or in milliseconds under start_ms and end_ms"
            )
        started = True
        if len(cells) >= 4 and all(cell.isdigit() for cell in cells[:4]):
            raise SomasoundError(
                f"{place}: commas seem to be both separators and decimal marks;"
                " separate columns by semicolons or tabs"
            )
        if any(map(_is_fraction, cells[2:3])):
            raise SomasoundError(
                f"{place}: three numbers, and no telling which are the start and the end;"
                " add a header that calls them start and end"
            )
        text = " ".join(cells[2:])
        fields |= zip(("onset", "offset", "text"), [*cells[:2], text], strict=False)
        yield Record(place, {name: cell for name, cell in fields.items() if cell.strip()})
    if rows and not started:
        raise SomasoundError(
            f"{rows[0].place}: found no labels; each needs a start and an end in seconds,"
            " separated by tabs, commas or semicolons"
        )


def _label_row(record: Record) -> LabelRow:
    place, fields = record
    file = fields.get("file")
    kind, tentative, channel = meaning(fields.get("text", ""))
    channel = channel_of(record if channel is None else Record(place, {"channel": str(channel)}))
    if file and not fields.keys() & {"onset", "offset", "onset_ms", "offset_ms", "text"}:
        return LabelRow(place, file, channel, None)
    onset_s = _time(record, "onset")
    if fields.keys() & {"duration", "duration_ms"} and not fields.keys() & {"offset", "offset_ms"}:
        offset_s = onset_s + _time(record, "duration")
    else:
        offset_s = _time(record, "offset")
    if "file_offset" in fields:  # Raven's own times run on through a sequence of files.
        start_s = _time(record, "file_offset")
        onset_s, offset_s = start_s, start_s + offset_s - onset_s
    label = Label(round(onset_s, 6), round(offset_s, 6), kind, tentative)
    return LabelRow(place, file, channel, label, reviewer_in(fields.get("text", "")))


def _time(record: Record, column: str) -> float:
    if text := record.fields.get(f"{column}_ms", ""):
        if _THOUSANDS_OR_DECIMALS.fullmatch(text):
            raise SomasoundError(
                f"{record.place}: {text} ms may have decimals or thousands; save whole milliseconds"
            )
        value = (milliseconds := number(text)) and milliseconds / 1000
    else:
        value = _seconds(text := record.fields.get(column, ""))
    if value is None or abs(value) > _MAX_TIME_S:
        problem = f"is {text!r:.40}" if text else "is missing"
        raise SomasoundError(f"{record.place}: the {column} {problem}; give a time in seconds")
    return value


def _seconds(text: str) -> float | None:
    if ":" in text and (clock := _CLOCK_TIME.fullmatch(text)):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    return number(text.removesuffix("s"))


def _is_title(cells: list[str]) -> bool:
    return _seconds(cells[0]) is None and not any(map(_is_fraction, cells[1:2]))


def _is_fraction(text: str) -> bool:
    return not (text.isalpha() or text.isdigit()) and number(text) is not None


def _is_audio(name: str) -> bool:
    return name[name.rfind(".") :].lower() in AUDIO_SUFFIXES
