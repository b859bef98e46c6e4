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
)
CHANNEL_HEADINGS = ("channel", "ch", "chan")
_TIME_HEADINGS = {
    "onset": (
        *("onset", "begintime", "starttime", "start", "begin", "onsettime", "timestart"),
        *("from", "tmin", "xmin", "tstart"),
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
    "site": ("site",),
    "model": ("model",),
}
_ROW_NUMBER_HEADINGS = {"", "unnamed0", "index", "idx", "id", "n", "no", "nr", "number", "row"}
_UNIT_CELLS = {*_SECONDS, *_MILLISECONDS, "hz", "db"}
_NOT_SECONDS = re.compile(r"(?<![a-z])(ms|msec|milli|min|sample|frame)", re.IGNORECASE)
_A_LENGTH = re.compile(r"(?<![a-z])(dur|len|dauer)", re.IGNORECASE)
_ROUNDING_S = 0.0021

NumberedRow = tuple[int, list[str]]


@dataclass
class Layout:
    header: list[str]  # empty if the table has none
    header_place: str
    first_row: int  # the index of the first row below the header and any title
    roles: dict[str, int]  # the column of each role of `_HEADINGS` that the table has
    in_milliseconds: set[str] = field(default_factory=set)  # roles
    text_from: int | None = None  # Where headings do not say, the text is the rest of the row.

    def name(self, column: int) -> str:
        heading = self.header[column] if column < len(self.header) else ""
        return f"{heading!r:.40}" if heading else f"column {column + 1}"


class _Sample(NamedTuple):
    """The first rows below the header."""

    place: str  # of the first
    columns: list[list[str]]  # Cells that are not given are empty.

    def filled(self, column: int) -> list[str]:
        return list(filter(None, self.columns[column])) if column < len(self.columns) else []

    def holds_times(self, column: int) -> bool:
        cells = self.filled(column)
        return bool(cells) and 2 * sum(map(_is_time, cells)) >= len(cells)

    def holds_whole_numbers(self, column: int) -> bool:
        return all(cell.isdigit() for cell in self.filled(column))

    def times(self, *columns: int) -> list[list[float]]:
        """Of the rows that have a time in all these columns."""
        rows = zip(*(map(seconds, self.columns[column]) for column in columns), strict=True)
        return [[time or 0.0 for time in row] for row in rows if None not in row]


def find_layout(place: str, rows: Sequence[NumberedRow]) -> Layout | None:
    """From a table's first rows. None if it has no times, and so is no table of labels."""
    lines = [line for line, _ in rows[:HEADER_WITHIN_ROWS]]
    cells = [[cell.strip() for cell in row] for _, row in rows[:HEADER_WITHIN_ROWS]]
    if (top := _find_top(cells)) is None:
        return None
    header_row, first_row = top
    header = [] if header_row is None else _with_units(cells[header_row:first_row])
    layout = Layout(
        header,
        header_place=f"{place}{lines[header_row or 0]}",
        first_row=first_row,
        roles=find_columns(header, _HEADINGS),
    )
    sample = _Sample(
        f"{place}{lines[min(first_row, len(lines) - 1)]}",
        [list(map(given, column)) for column in zip_longest(*cells[first_row:], fillvalue="")],
    )
    for role in _TIME_HEADINGS.keys() & layout.roles.keys():
        heading = plain_heading(header[layout.roles[role]])
        if any(heading == name + unit for name in _TIME_HEADINGS[role] for unit in _MILLISECONDS):
            layout.in_milliseconds.add(role)
    _find_file_column(layout, sample)
    if not _has_times(layout.roles):
        _place_times(layout, sample, cells[first_row:])
    return layout


def is_file_name(cell: str) -> bool:
    """ELAN names its own document, which has the recording's name."""
    suffix = cell[cell.rfind(".") :].lower()
    return suffix in AUDIO_SUFFIXES or suffix == ".eaf"


def _find_top(rows: list[list[str]]) -> tuple[int | None, int] | None:
    """The index of the header, if there is one, and that of the first row of labels."""
    for index, row in enumerate(rows):
        if not _is_data(row) and _has_times(find_columns(row, _HEADINGS)):
            has_units = index + 1 < len(rows) and _is_units(rows[index + 1])
            return index, index + 1 + has_units
    first = next((index for index, row in enumerate(rows) if _is_data(row)), None)
    if first is None:
        return None
    if len(rows[first]) > 2 and _counts_columns(rows[first]):
        return first, first + 1
    if first > 1 and _is_units(rows[first - 1]):
        return first - 2, first
    above = list(filter(None, rows[first - 1])) if first else []
    is_header = len(above) > 1 and not any(map(_is_time, above))
    # A title may hold a comma too, but a header is as wide as the rows below it.
    as_wide = is_header and len(rows[first - 1]) >= len(list(filter(None, rows[first])))
    return (first - 1 if as_wide else None), first


def _has_times(roles: dict[str, int]) -> bool:
    return "onset" in roles and ("end" in roles or "duration" in roles)


def _is_data(row: list[str]) -> bool:
    first, *rest = filter(None, row)
    return (
        is_file_name(first)
        or _is_time(first)
        or any(map(_is_fraction, rest[:1]))
        or sum(map(_is_time, rest)) >= 2
    )


def _counts_columns(row: list[str]) -> bool:
    """pandas heads columns that have no names 0, 1, 2..."""
    headings = row if row[0] else row[1:]
    return headings == [str(index) for index in range(len(headings))]


def _is_units(row: list[str]) -> bool:
    return {*map(plain_heading, row)} <= _UNIT_CELLS


def _with_units(rows: list[list[str]]) -> list[str]:
    """A header, and perhaps a row of units below it, as one row."""
    return [" ".join(parts).strip() for parts in zip_longest(*rows, fillvalue="")]


def _find_file_column(layout: Layout, sample: _Sample) -> None:
    """A column of file names says more than a heading such as `recording` over something else."""
    naming = [
        column
        for column in range(len(sample.columns))
        if (cells := sample.filled(column)) and 2 * sum(map(is_file_name, cells)) > len(cells)
    ]
    if naming and layout.roles.get("file") not in naming:
        layout.roles["file"] = naming[0]


def _place_times(layout: Layout, sample: _Sample, rows: list[list[str]]) -> None:
    """Give the times that no heading names to the first columns of numbers that are left."""
    roles = layout.roles
    if not layout.header and any(len(row) >= 4 and all(map(str.isdigit, row[:4])) for row in rows):
        raise SomasoundError(
            f"{sample.place}: commas seem to be both separators and decimal marks;"
            " separate columns by semicolons or tabs"
        )
    free = [
        column
        for column in range(max(len(sample.columns), len(layout.header), len(roles) + 2))
        if column not in roles.values() and not _numbers_rows(layout, sample, column)
    ]
    start = next((place for place, column in enumerate(free) if sample.holds_times(column)), 0)
    before, free = free[:start], free[start:]
    times = list(takewhile(sample.holds_times, free))
    missing = [] if "onset" in roles else ["onset"]
    missing += [] if "end" in roles or "duration" in roles else ["end"]
    text_from = free[len(missing)] if len(free) > len(missing) else None
    if len(times) > len(missing):
        if layout.header and not _counts_columns(layout.header):
            raise SomasoundError(
                f"{layout.header_place}: no telling which of {', '.join(map(layout.name, times))}"
                " are the start and the end; head those two start and end"
            )
        free, text_from = _among_many_times(sample, times)
    if len(free) < len(missing):
        raise SomasoundError(
            f"{layout.header_place}: found no column of times headed {missing[-1]}"
        )
    roles.update(zip(missing, free, strict=False))
    for role in missing:
        _check_seconds(layout, roles[role])
    if not layout.header and (words := list(filter(sample.filled, before))):
        roles["tier"] = words[0]  # ELAN's export starts with the tier, then the participant.
        is_elan = len(before) > 1 or len(times) > 2
        if (
            is_elan
            and len(times) > 1
            and _look_like_milliseconds(sample, roles["onset"], roles["end"])
        ):
            layout.in_milliseconds |= {"onset", "end"}
    # Under headings in another language, a lone column after the times is the text.
    is_lone = len(missing) == 2 and not before and len(list(filter(sample.filled, free))) == 3
    if not layout.header or is_lone:
        layout.text_from = text_from


def _look_like_milliseconds(sample: _Sample, onset: int, end: int) -> bool:
    """ELAN's seconds always have decimals, and body sounds last under 20 s but over 20 ms."""
    are_whole = sample.holds_whole_numbers(onset) and sample.holds_whole_numbers(end)
    return are_whole and any(last - first >= 20 for first, last in sample.times(onset, end))


def _numbers_rows(layout: Layout, sample: _Sample, column: int) -> bool:
    return (
        column < len(layout.header)
        and plain_heading(layout.header[column]) in _ROW_NUMBER_HEADINGS
        and sample.holds_whole_numbers(column)
    )


def _among_many_times(sample: _Sample, times: list[int]) -> tuple[list[int], int]:
    """The columns of start and end, and where the text starts, among three or more numbers."""

    def repeats_start(column: int) -> bool:
        return all(
            min(abs(start - other), abs(start - other / 1000)) < _ROUNDING_S
            for start, other in sample.times(times[0], column)
        )

    # ELAN gives the start, the end and perhaps the duration, each in up to three notations.
    notations = len(list(takewhile(repeats_start, times)))
    if notations > 1 and len(times) >= 2 * notations:
        count = 3 * notations if len(times) >= 3 * notations else 2 * notations
        return [times[0], times[notations]], times[count - 1] + 1
    start, end, third = times[:3]
    rows = sample.times(start, end, third)
    if all(abs(onset + length - offset) < _ROUNDING_S for onset, offset, length in rows):
        return [start, end], third + 1
    could_be_end = all(last >= middle for _, middle, last in rows) or sample.filled(third + 1)
    if any(map(_is_fraction, sample.filled(third))) or (
        sample.holds_whole_numbers(start) and could_be_end
    ):
        raise SomasoundError(
            f"{sample.place}: three numbers, and no telling which are the start and the end;"
            " add a header that calls them start and end"
        )
    return [start, end], third  # Kinds may be numbers.


def _check_seconds(layout: Layout, column: int) -> None:
    heading = "".join(layout.header[column : column + 1])
    if _NOT_SECONDS.search(heading) or _A_LENGTH.search(heading):
        raise SomasoundError(
            f"{layout.header_place}: no telling what {layout.name(column)} measures; give times in"
            " seconds under start and end, or in milliseconds under start_ms and end_ms"
        )


def _is_time(text: str) -> bool:
    return seconds(text) is not None


def _is_fraction(text: str) -> bool:
    return not (text.isalpha() or text.isdigit()) and number(text) is not None
