"""Which column of a label table holds what.

A heading that we know comes first, then what a column holds, and last its position. Where these
leave two readings, the table is refused with the columns' names.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile, zip_longest
from typing import NamedTuple

from edge_runtime.errors import SomasoundError
from edge_runtime.sources.folders import AUDIO_SUFFIXES
from toolchain.datasets.tables import (
    HEADER_WITHIN_ROWS,
    find_columns,
    given,
    number,
    plain_heading,
    seconds,
)

FILE_HEADINGS = (
    *("file", "filename", "beginpath", "beginfile"),
    *("audio", "audiofile", "path", "filepath", "recording"),
    *("fname", "wav", "wavfile", "soundfile", "audiopath", "audioname", "clipname"),
    *("recordingname", "recordingid", "fileid", "audioid"),
)
_CLIP_HEADINGS = ("clip", "clipid", "record")  # over names of files, or numbers of labels
CHANNEL_HEADINGS = ("channel", "ch", "chan")
_TIME_HEADINGS = {
    "onset": (
        *("onset", "begintime", "starttime", "start", "begin", "onsettime", "timestart"),
        *("from", "tmin", "xmin", "tstart", "time"),
    ),
    "end": (
        *("endtime", "end", "offset", "stop", "stoptime", "offsettime", "timeend"),
        *("to", "tmax", "xmax", "tend"),
    ),
    "duration": ("duration", "length", "dur", "deltatime"),
}
_SECONDS = ("s", "", "sec", "secs", "seconds", "ssmsec", "hhmmssms", "hhmmss", "mmss")
_MILLISECONDS = ("ms", "msec", "milliseconds")
_HEADINGS = {
    "file": FILE_HEADINGS,
    "channel": CHANNEL_HEADINGS,
    **{
        role: [name + unit for name in names for unit in (*_SECONDS, *_MILLISECONDS)]
        for role, names in _TIME_HEADINGS.items()
    },
    "tier": ("tier", "tiername"),
    "selection": ("selection",),  # Raven's
    "file_offset": ("fileoffsets",),  # Raven's
    "time_format": ("timeformat",),  # Audition's
    "site": ("site",),  # a replay's
    "model": ("model",),  # a replay's
}
_ROW_NUMBER_HEADINGS = {"", "unnamed0", "index", "idx", "id", "n", "no", "nr", "number", "row"}
_UNIT_CELLS = {*_SECONDS, *_MILLISECONDS, "hz", "db"}
# Words in a heading which show that its numbers are not a start or an end in seconds.
_MEASURES_SOMETHING_ELSE = re.compile(
    r"(?<![a-z])(ms|msec|milli|min|sample|frame|dur|len|dauer|width|cent[er]|mid|peak"
    r"|score|conf|prob|freq|hz|level|db|amp)",
    re.IGNORECASE,
)
_ROUNDING_S = 0.0021
_SHORTEST_SOUND_MS = 20  # and no body sound lasts as many seconds

NumberedRow = tuple[int, list[str]]


@dataclass
class Layout:
    header: list[str]  # empty if the table has none
    header_place: str
    first_row: int  # the index of the first row below the header and any title
    roles: dict[str, int]  # the column of each role that the table has, such as onset or file
    in_milliseconds: set[str] = field(default_factory=set)  # roles
    text_from: int | None = None  # Where headings do not say, the text is the rest of the row.

    def name(self, column: int) -> str:
        heading = self.header[column] if column < len(self.header) else ""
        return f"{heading!r:.40}" if heading else f"column {column + 1}"


class _Column:
    """One column of the first rows below the header."""

    def __init__(self, cells: Sequence[str] = ()) -> None:
        texts = [given(cell) for cell in cells]
        self.filled = [text for text in texts if text]
        self.seconds = [seconds(text) for text in texts]

    @property
    def holds_times(self) -> bool:
        """Half its cells will do, so that a slip is reported with its own line."""
        times = len(self.seconds) - self.seconds.count(None)
        return times > 0 and 2 * times >= len(self.filled)

    @property
    def holds_whole_numbers(self) -> bool:
        return all(cell.isdigit() for cell in self.filled)

    @property
    def holds_file_names(self) -> bool:
        return 2 * sum(map(is_file_name, self.filled)) > len(self.filled)


class _Sample:
    """The first rows below the header. A column past the last is an empty one."""

    def __init__(self, place: str, rows: list[list[str]]) -> None:
        self.place, self.rows = place, rows
        self.columns = [_Column(cells) for cells in zip_longest(*rows, fillvalue="")]

    def __getitem__(self, column: int) -> _Column:
        return self.columns[column] if column < len(self.columns) else _Column()

    def times(self, *columns: int) -> list[list[float]]:
        """Of the rows that have a time in all these columns."""
        rows = zip(*(self[column].seconds for column in columns), strict=True)
        return [[time for time in row if time is not None] for row in rows if None not in row]


class _Top(NamedTuple):
    """Indices of rows."""

    header: int | None
    first_label: int


class _TimeColumns(NamedTuple):
    times: list[int]  # those of the roles that no heading names
    text_from: int | None


def find_layout(place: str, rows: Sequence[NumberedRow]) -> Layout | None:
    """From a table's first rows. None if it has no times, and so is no table of labels."""
    lines = [line for line, _ in rows[:HEADER_WITHIN_ROWS]]
    cells = [[cell.strip() for cell in row] for _, row in rows[:HEADER_WITHIN_ROWS]]
    if (top := _top_by_headings(cells) or _top_by_contents(cells)) is None:
        return None
    header = [] if top.header is None else _with_units(cells[top.header : top.first_label])
    header_place = f"{place}{lines[top.header or 0]}"
    if {"annotation_id", "annotator", "lead_time"} <= set(header):
        raise SomasoundError(f"{header_place}: this is Label Studio's CSV; export it as JSON")
    layout = Layout(header, header_place, top.first_label, _roles_by_heading(header))
    layout.in_milliseconds = {
        role
        for role, column in layout.roles.items()
        if role in ("onset", "end", "duration") and _says_milliseconds(header[column])
    }
    first_line = lines[min(top.first_label, len(lines) - 1)]
    sample = _Sample(f"{place}{first_line}", cells[top.first_label :])
    _find_file_column(layout, sample)
    if not _has_times(layout.roles):
        _find_time_columns(layout, sample)
    return layout


def is_file_name(cell: str) -> bool:
    """ELAN names its own document, which has the recording's name."""
    suffix = cell[cell.rfind(".") :].lower()
    return suffix in AUDIO_SUFFIXES or suffix == ".eaf"


def _top_by_headings(rows: list[list[str]]) -> _Top | None:
    """The header is the first row that names a start, and an end or a duration."""
    for index, row in enumerate(rows):
        if not _is_label(row) and _has_times(_roles_by_heading(row)):
            has_units = index + 1 < len(rows) and _is_units(rows[index + 1])
            return _Top(header=index, first_label=index + 2 if has_units else index + 1)
    return None


def _top_by_contents(rows: list[list[str]]) -> _Top | None:
    """Any header lies just above the first row that looks like a label."""
    first = next((index for index, row in enumerate(rows) if _is_label(row)), None)
    if first is None:
        return None
    if len(rows[first]) > 2 and _counts_columns(rows[first]):
        return _Top(header=first, first_label=first + 1)
    if first >= 2 and _is_units(rows[first - 1]):
        return _Top(header=first - 2, first_label=first)
    if first >= 1 and _could_head(rows[first - 1], rows[first]):
        return _Top(header=first - 1, first_label=first)
    return _Top(header=None, first_label=first)


def _could_head(row: list[str], below: list[str]) -> bool:
    """A title may hold a comma too, but a header is as wide as the rows below it."""
    headings, cells = [cell for cell in row if cell], [cell for cell in below if cell]
    return len(headings) > 1 and not any(map(_is_time, headings)) and len(row) >= len(cells)


def _is_label(row: list[str]) -> bool:
    first, *rest = filter(None, row)
    if is_file_name(first) or _is_time(first):
        return True
    return bool(rest) and (_is_fraction(rest[0]) or sum(map(_is_time, rest)) >= 2)


def _counts_columns(row: list[str]) -> bool:
    """pandas heads columns that have no names 0, 1, 2..."""
    headings = row if row[0] else row[1:]
    return headings == [str(index) for index in range(len(headings))]


def _is_units(row: list[str]) -> bool:
    return {*map(plain_heading, row)} <= _UNIT_CELLS


def _with_units(rows: list[list[str]]) -> list[str]:
    """A header, and perhaps a row of units below it, as one row."""
    return [" ".join(parts).strip() for parts in zip_longest(*rows, fillvalue="")]


def _roles_by_heading(header: list[str]) -> dict[str, int]:
    roles = find_columns(header, _HEADINGS)
    has_only_end_and_duration = roles.keys() & _TIME_HEADINGS.keys() == {"end", "duration"}
    if has_only_end_and_duration and plain_heading(header[roles["end"]]).startswith("offset"):
        roles["onset"] = roles.pop("end")  # It is the offset into the file.
    if header[:2] == ["#", "Name"]:
        roles["reaper_number"] = 0  # M1 for a marker, R1 for a region
    return roles


def _has_times(roles: dict[str, int]) -> bool:
    return "onset" in roles and ("end" in roles or "duration" in roles)


def _says_milliseconds(heading: str) -> bool:
    """`hh:mm:ss.ms` and `ss.msec` are seconds."""
    names = (name for names in _TIME_HEADINGS.values() for name in names)
    return plain_heading(heading) in {name + unit for name in names for unit in _MILLISECONDS}


def _find_file_column(layout: Layout, sample: _Sample) -> None:
    """A column of file names says more than a heading such as `recording` over something else."""
    naming = [index for index, column in enumerate(sample.columns) if column.holds_file_names]
    if naming and layout.roles.get("file") not in naming:
        layout.roles["file"] = naming[0]
    for role, column in find_columns(layout.header, {"file": _CLIP_HEADINGS}).items():
        if not sample[column].holds_times:
            layout.roles.setdefault(role, column)


def _find_time_columns(layout: Layout, sample: _Sample) -> None:
    """Give the times that no heading names to the first columns of numbers that are left."""
    if not layout.header:
        _check_separators(sample)
    missing = _missing_roles(layout.roles)
    leading, rest = _free_columns(layout, sample)
    numbers = list(takewhile(lambda column: sample[column].holds_times, rest))
    if len(rest) < len(missing):
        raise SomasoundError(
            f"{layout.header_place}: found no column of times headed {missing[-1]}"
        )
    if len(numbers) <= len(missing):
        found = _TimeColumns(rest[: len(missing)], next(iter(rest[len(missing) :]), None))
    elif not layout.header or _counts_columns(layout.header):
        found = _among_many_numbers(sample, numbers)
    else:
        raise SomasoundError(
            f"{layout.header_place}: no telling which of {', '.join(map(layout.name, numbers))}"
            " are the start and the end; head those two start and end"
        )
    for role, column in zip(missing, found.times, strict=False):
        _check_heading(layout, column)
        layout.roles[role] = column
    if not layout.header:
        layout.text_from = found.text_from
        _find_elan_columns(layout, sample, leading, numbers)
    elif len(missing) == 2 and not leading and sum(bool(sample[c].filled) for c in rest) == 3:
        # Under headings in another language, a lone column after the times is the text.
        layout.text_from = found.text_from


def _missing_roles(roles: dict[str, int]) -> list[str]:
    missing = []
    if "onset" not in roles:
        missing.append("onset")
    if "end" not in roles and "duration" not in roles:
        missing.append("end")
    return missing


def _free_columns(layout: Layout, sample: _Sample) -> tuple[list[int], list[int]]:
    """Those without a role that number no rows: before the first of times, and from it on."""
    width = max(len(sample.columns), len(layout.header), len(layout.roles) + 2)
    free = [
        column
        for column in range(width)
        if column not in layout.roles.values() and not _numbers_rows(layout, sample, column)
    ]
    first = next((index for index, column in enumerate(free) if sample[column].holds_times), 0)
    return free[:first], free[first:]


def _numbers_rows(layout: Layout, sample: _Sample, column: int) -> bool:
    return (
        column < len(layout.header)
        and plain_heading(layout.header[column]) in _ROW_NUMBER_HEADINGS
        and sample[column].holds_whole_numbers
    )


def _among_many_numbers(sample: _Sample, numbers: list[int]) -> _TimeColumns:
    """For three or more columns of numbers that have no headings."""

    def repeats_start(column: int) -> bool:
        return all(
            min(abs(start - other), abs(start - other / 1000)) < _ROUNDING_S
            for start, other in sample.times(numbers[0], column)
        )

    # ELAN gives the start, the end and perhaps the duration, each in up to three notations.
    notations = len(list(takewhile(repeats_start, numbers)))
    if notations > 1 and len(numbers) >= 2 * notations:
        count = 3 * notations if len(numbers) >= 3 * notations else 2 * notations
        return _TimeColumns([numbers[0], numbers[notations]], text_from=numbers[count - 1] + 1)
    start, end, third = numbers[:3]
    rows = sample.times(start, end, third)
    if all(abs(onset + length - offset) < _ROUNDING_S for onset, offset, length in rows):
        return _TimeColumns([start, end], text_from=third + 1)
    third_could_be_end = all(last >= middle for _, middle, last in rows) or sample[third + 1].filled
    first_could_number_rows = sample[start].holds_whole_numbers and third_could_be_end
    if first_could_number_rows or any(map(_is_fraction, sample[third].filled)):
        raise SomasoundError(
            f"{sample.place}: three numbers, and no telling which are the start and the end;"
            " add a header that calls them start, and end or duration"
        )
    return _TimeColumns([start, end], text_from=third)  # Kinds may be numbers.


def _find_elan_columns(
    layout: Layout, sample: _Sample, leading: list[int], numbers: list[int]
) -> None:
    """Its export has no header, and starts with the tier and then the participant."""
    words = [column for column in leading if sample[column].filled]
    if not words:
        return
    layout.roles["tier"] = words[0]
    is_elan = len(leading) > 1 or len(numbers) > 2
    if not is_elan or len(numbers) < 2:
        return
    # Its seconds always have decimals.
    onset, end = layout.roles["onset"], layout.roles["end"]
    are_whole = sample[onset].holds_whole_numbers and sample[end].holds_whole_numbers
    lengths = (last - first for first, last in sample.times(onset, end))
    if are_whole and any(length >= _SHORTEST_SOUND_MS for length in lengths):
        layout.in_milliseconds |= {"onset", "end"}


def _check_separators(sample: _Sample) -> None:
    if any(len(row) >= 4 and all(map(str.isdigit, row[:4])) for row in sample.rows):
        raise SomasoundError(
            f"{sample.place}: commas seem to be both separators and decimal marks;"
            " separate columns by semicolons or tabs"
        )


def _check_heading(layout: Layout, column: int) -> None:
    if column < len(layout.header) and _MEASURES_SOMETHING_ELSE.search(layout.header[column]):
        raise SomasoundError(
            f"{layout.header_place}: no telling what {layout.name(column)} measures; give times in"
            " seconds under start and end, or in milliseconds under start_ms and end_ms"
        )


def _is_time(text: str) -> bool:
    return seconds(text) is not None


def _is_fraction(text: str) -> bool:
    return not (text.isalpha() or text.isdigit()) and number(text) is not None
