"""Where a label table's header is, and what its headings say: each column's role and unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from edge_runtime.errors import SomasoundError
from toolchain.datasets.tables import (
    find_columns,
    is_file_name,
    is_fraction,
    is_time,
    plain_heading,
)

FILE_HEADINGS = (
    *("file", "filename", "beginpath", "beginfile"),
    *("audio", "audiofile", "path", "filepath", "recording"),
    *("fname", "wav", "wavfile", "soundfile", "soundfiles", "audiopath", "audioname", "clipname"),
    *("recordingname", "recordingid", "fileid", "audioid"),
)
CHANNEL_HEADINGS = ("channel", "ch", "chan")
_HEADINGS = {
    "file": FILE_HEADINGS,
    "channel": CHANNEL_HEADINGS,
    "unit": ("timeunit", "timeunits", "timeformat", "unit", "units"),
    "verdict": ("present", "presence", "detected", "correct", "valid", "accepted", "keep"),
    "tier": ("tier", "tiername"),
    "selection": ("selection",),  # Raven's
    "file_offset": ("fileoffsets",),  # Raven's
    "site": ("site",),  # a replay's
    "model": ("model",),  # a replay's
}
# Of each role, and of the units, the best comes first.
TIME_NAMES = {
    "onset": ("onset", "begin", "start", "beginn", "anfang", "from", "tmin", "xmin", "time"),
    "end": ("end", "offset", "stop", "finish", "ende", "to", "tmax", "xmax"),
    "duration": ("duration", "length", "dur", "deltatime", "dauer", "länge", "durée", "duración"),
}
SECONDS = ("s", "sec", "secs", "seconds", "ssmsec", "hhmmssms", "hhmmss", "mmss")
MILLISECONDS = ("ms", "msec", "msecs", "millis", "millisecond", "milliseconds")
_UNITS = (*SECONDS, "", *MILLISECONDS)
_NAMES = [name for names in TIME_NAMES.values() for name in names]
_TIME_HEADING = re.compile(
    f"(?:t|time)??({'|'.join(_NAMES)})(?:t|time)?(?:in)?({'|'.join(_UNITS)})"
)
_OTHER_EXPORTS = {
    ("annotation_id", "annotator", "lead_time"): "Label Studio's CSV; export it as JSON",
    ("Time", "Behavior", "Behavioral category"): "BORIS's tabular export; export aggregated events",
}
# A title or a comment that says how to read the times.
_OTHER_UNIT = re.compile(
    r"(\bin|\bunits?|start|onset|begin|times?)[\W_]+(ms|msec|milli\w+|samples?|frames?|minutes)\b",
    re.IGNORECASE,
)
_THEN_A_DURATION = re.compile(r"(start|onset|begin)\w*\W+(dur|length)", re.IGNORECASE)
GIVE_SECONDS = "give seconds under start and end, or milliseconds under start_ms and end_ms"

NumberedRow = tuple[int, list[str]]


@dataclass
class Layout:
    header: list[str]  # empty if the table has none
    header_place: str
    first_row: int  # the index of the first row below the header and any title
    roles: dict[str, int]  # the column of each role that the table has, such as onset or file
    steps_per_s: dict[str, int] = field(default_factory=dict)  # by role, where its unit is known
    text_from: int | None = None  # Where headings do not say, the text is the rest of the row.

    @property
    def has_times(self) -> bool:
        return _has_times(self.roles)

    def name(self, column: int) -> str:
        heading = self.header[column] if column < len(self.header) else ""
        return f"{heading!r:.40}" if heading else f"column {column + 1}"


class _Top(NamedTuple):
    """Indices of rows."""

    header: int | None
    first_label: int


class _TimeHeading(NamedTuple):
    column: int
    name: str
    unit: str


def read_header(place: str, rows: Sequence[NumberedRow], comments: str) -> Layout | None:
    """From a table's first rows, with trimmed cells. None if no row is a header or a label."""
    cells = [row for _, row in rows]
    if (top := _top_by_headings(cells) or _top_by_contents(cells)) is None:
        return None
    for line, row in rows:
        _refuse_other_exports(row, f"{place}{line}")
    header = [] if top.header is None else _with_units(cells[top.header : top.first_label])
    line, _ = rows[top.header or 0]
    layout = Layout(header, f"{place}{line}", top.first_label, roles={})
    if header:
        _read_headings(layout)
    titles = cells[: top.first_label if top.header is None else top.header]
    _check_titles(layout, " ".join([comments, *map(" ".join, titles)]))
    return layout


def counts_columns(row: list[str]) -> bool:
    """pandas heads columns that have no names 0, 1, 2..."""
    headings = row if row[0] else row[1:]
    return headings == [str(index) for index in range(len(headings))]


def _top_by_headings(rows: list[list[str]]) -> _Top | None:
    """The header is the first row that names a start, and an end or a duration."""
    for index, row in enumerate(rows):
        if not _is_label(row) and _has_times(_time_headings(row)):
            has_units = index + 1 < len(rows) and _is_units(rows[index + 1])
            return _Top(header=index, first_label=index + 2 if has_units else index + 1)
    return None


def _top_by_contents(rows: list[list[str]]) -> _Top | None:
    """Any header lies just above the first row that looks like a label."""
    first = next((index for index, row in enumerate(rows) if _is_label(row)), None)
    if first is None:
        return None
    if len(rows[first]) > 2 and counts_columns(rows[first]):
        return _Top(header=first, first_label=first + 1)
    if first >= 2 and _is_units(rows[first - 1]):
        return _Top(header=first - 2, first_label=first)
    if first >= 1 and _could_head(rows[first - 1], rows[first]):
        return _Top(header=first - 1, first_label=first)
    return _Top(header=None, first_label=first)


def _could_head(row: list[str], below: list[str]) -> bool:
    """A title may hold a comma too, but a header is as wide as the rows below it."""
    headings, cells = [cell for cell in row if cell], [cell for cell in below if cell]
    return len(headings) > 1 and not any(map(is_time, headings)) and len(row) >= len(cells)


def _is_label(row: list[str]) -> bool:
    first, *rest = filter(None, row)
    if is_time(first) or is_file_name(first):
        return True
    return bool(rest) and (is_fraction(rest[0]) or sum(map(is_time, rest)) >= 2)


def _is_units(row: list[str]) -> bool:
    return {*map(plain_heading, row)} <= {*_UNITS, "hz", "db"}


def _with_units(rows: list[list[str]]) -> list[str]:
    """A header, and perhaps a row of units below it, as one row."""
    header, units = rows if len(rows) > 1 else (*rows, [])
    return [
        heading if heading.endswith(f"({unit})") else f"{heading} {unit}".strip()
        for heading, unit in zip_longest(header, units, fillvalue="")
    ]


def _has_times(roles: dict[str, int] | dict[str, _TimeHeading]) -> bool:
    return "onset" in roles and ("end" in roles or "duration" in roles)


def _time_headings(header: list[str]) -> dict[str, _TimeHeading]:
    """The best column for each of onset, end and duration."""
    matches = map(_TIME_HEADING.fullmatch, map(plain_heading, header))
    found = [_TimeHeading(column, *match.groups()) for column, match in enumerate(matches) if match]
    found.sort(key=lambda each: (_NAMES.index(each.name), _UNITS.index(each.unit)))
    times = {
        role: best
        for role, names in TIME_NAMES.items()
        if (best := next((each for each in found if each.name in names), None))
    }
    if times.keys() == {"end", "duration"} and times["end"].name == "offset":
        times["onset"] = times.pop("end")  # It is the offset into the file.
    return times


def _read_headings(layout: Layout) -> None:
    layout.roles = find_columns(layout.header, _HEADINGS)
    if layout.header[:2] == ["#", "Name"]:
        layout.roles["reaper_number"] = 0  # M1 for a marker, R1 for a region
    headings, times = list(map(plain_heading, layout.header)), _time_headings(layout.header)
    for role, (column, name, unit) in times.items():
        layout.roles[role] = column
        if unit:
            layout.steps_per_s[role] = 1000 if unit in MILLISECONDS else 1
        # A second table to the right, or minutes and seconds in a column each
        twins = {headings[column], f"{headings[column]}1", f"{name}min", f"{name}minutes"}
        if role == "onset" and sum(heading in twins for heading in headings) > 1:
            raise SomasoundError(
                f"{layout.header_place}: {layout.name(column)} is not the only column that gives"
                " the start; give each label one row, with one start and one end"
            )
    if layout.has_times and "unit" not in layout.roles:
        start, end = times["onset"], times.get("end") or times["duration"]
        if {start.unit, end.unit} & {*MILLISECONDS} and not (start.unit and end.unit):
            raise SomasoundError(
                f"{layout.header_place}: only one of {layout.name(start.column)} and"
                f" {layout.name(end.column)} gives its unit; add (s) or (ms) to the other"
            )


def _refuse_other_exports(row: list[str], place: str) -> None:
    for headings, problem in _OTHER_EXPORTS.items():
        if headings[0] in row and set(headings) <= set(row):
            raise SomasoundError(f"{place}: this is {problem}")


def _check_titles(layout: Layout, titles: str) -> None:
    said = None if layout.steps_per_s or "unit" in layout.roles else _OTHER_UNIT.search(titles)
    if not (said or layout.header):
        said = _THEN_A_DURATION.search(titles)
    if said:
        raise SomasoundError(
            f"{layout.header_place}: the text above the labels says {said[0]!r:.40}, but no header"
            f" does; {GIVE_SECONDS}"
        )
