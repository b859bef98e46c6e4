"""The columns of a label table that no heading names, found by their cells and their order.

Where these leave two readings, the table is refused with the columns' names.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile, zip_longest

from edge_runtime.errors import SomasoundError
from toolchain.datasets.header import (
    GIVE_SECONDS,
    SECONDS,
    TIME_NAMES,
    Layout,
    NumberedRow,
    counts_columns,
    read_header,
)
from toolchain.datasets.tables import (
    HEADER_WITHIN_ROWS,
    Table,
    find_columns,
    given,
    is_file_name,
    is_fraction,
    plain_heading,
    seconds,
)

ROW_NUMBER_HEADINGS = {"", "unnamed0", "index", "idx", "id", "n", "no", "nr", "number", "row"}
_CLIP_HEADINGS = ("clip", "clipid", "record")  # over names of files, or numbers of labels
_BETWEEN_WORDS = re.compile(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])")
# A heading's first word may be any, as in `cough_start`. Another after it may be a unit.
_LATER_WORDS = {"t", "in", *SECONDS, *TIME_NAMES["onset"], *TIME_NAMES["end"]}
# Words in a heading which show that its numbers are not a start or an end in seconds.
_MEASURES_SOMETHING_ELSE = re.compile(
    r"milli|sample|frame|(?<![a-z])(ms|min|dur|len|width|cent[er]|mid|peak"
    r"|score|conf|prob|freq|hz|level|db|amp)",
    re.IGNORECASE,
)
_ROUNDING_S = 0.0021
_SHORTEST_SOUND_MS = 20  # and no body sound lasts as many seconds


class _Column:
    """One column of the first rows below the header."""

    def __init__(self, cells: Sequence[str] = ()) -> None:
        self._cells = cells
        self.distinct = {given(cell) for cell in set(cells)} - {""}

    @cached_property
    def seconds(self) -> list[float | None]:
        of_text = {text: seconds(text) for text in self.distinct}
        return list(map(of_text.get, self._cells))

    @cached_property
    def holds_times(self) -> bool:
        """Half its cells will do, so that a slip is reported with its own line."""
        times = len(self.seconds) - self.seconds.count(None)
        return times > 0 and 2 * times >= sum(map(self.distinct.__contains__, self._cells))

    @property
    def holds_whole_numbers(self) -> bool:
        return all(map(str.isdigit, self.distinct))

    @property
    def holds_file_names(self) -> bool:
        return 2 * sum(map(is_file_name, self.distinct)) > len(self.distinct)

    @property
    def counts_rows(self) -> bool:
        counted = ([str(first + row) for row in range(len(self._cells))] for first in (0, 1))
        return len(self._cells) > 1 and list(self._cells) in counted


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


def find_layout(table: Table, first_rows: Sequence[NumberedRow]) -> Layout | None:
    """None if the table has no times, and so is no table of labels."""
    rows = [(line, list(map(str.strip, row))) for line, row in first_rows[:HEADER_WITHIN_ROWS]]
    if (layout := read_header(table.place, rows, table.comments)) is None:
        return None
    first_line, _ = rows[min(layout.first_row, len(rows) - 1)]
    sample = _Sample(f"{table.place}{first_line}", [row for _, row in rows[layout.first_row :]])
    _find_file_column(layout, sample)
    if not layout.header or counts_columns(layout.header):
        _find_times_by_order(layout, sample)
    elif not layout.has_times:
        _find_times_under_unknown_headings(layout, sample)
    return layout


def _find_file_column(layout: Layout, sample: _Sample) -> None:
    """A column of file names says more than a heading such as `recording` over something else."""
    naming = [index for index, column in enumerate(sample.columns) if column.holds_file_names]
    if naming and layout.roles.get("file") not in naming:
        layout.roles["file"] = naming[0]
    for role, column in find_columns(layout.header, {"file": _CLIP_HEADINGS}).items():
        if not sample[column].holds_times:
            layout.roles.setdefault(role, column)


def _find_times_under_unknown_headings(layout: Layout, sample: _Sample) -> None:
    """Such as `t0` and `t1`, or those of another language. Only a lone pair will do."""
    for role in filter(layout.roles.__contains__, TIME_NAMES):
        missing = "end or duration" if role == "onset" else "start"
        raise SomasoundError(
            f"{layout.header_place}: found {layout.name(layout.roles[role])}, but no column"
            f" headed {missing}; {GIVE_SECONDS}"
        )
    free = _free_columns(layout, sample)
    numbers = [column for column in free if sample[column].holds_times]
    if len(numbers) < 2:
        raise SomasoundError(f"{layout.header_place}: found no start and end; {GIVE_SECONDS}")
    if len(numbers) > 2 or sample[numbers[0]].counts_rows:
        raise SomasoundError(
            f"{layout.header_place}: no telling which of {', '.join(map(layout.name, numbers))}"
            " are the start and the end; head those two start and end"
        )
    for column in numbers:
        heading = layout.header[column] if column < len(layout.header) else ""
        words = [word.lower() for word in _BETWEEN_WORDS.split(heading) if word]
        if _MEASURES_SOMETHING_ELSE.search(heading) or not _LATER_WORDS.issuperset(words[1:]):
            raise SomasoundError(
                f"{layout.header_place}: no telling what {layout.name(column)} measures;"
                f" {GIVE_SECONDS}"
            )
    layout.roles["onset"], layout.roles["end"] = numbers
    others = [column for column in free if column not in numbers and sample[column].distinct]
    if len(others) == 1 and others[0] > layout.roles["end"]:
        layout.text_from = others[0]


def _find_times_by_order(layout: Layout, sample: _Sample) -> None:
    """The first columns of numbers are the start and the end, and the text follows them."""
    if not layout.header and any(
        len(row) >= 4 and all(map(str.isdigit, row[:4])) for row in sample.rows
    ):
        raise SomasoundError(
            f"{sample.place}: commas seem to be both separators and decimal marks;"
            " separate columns by semicolons or tabs"
        )
    free = _free_columns(layout, sample)
    first = next((index for index, column in enumerate(free) if sample[column].holds_times), 0)
    leading, rest = free[:first], [*free[first:], max(free) + 1, max(free) + 2]
    numbers = list(takewhile(lambda column: sample[column].holds_times, rest))
    start, end, layout.text_from = (
        rest[:3] if len(numbers) <= 2 else _among_many_numbers(sample, numbers)
    )
    layout.roles |= {"onset": start, "end": end}
    if not layout.header:
        _find_elan_columns(layout, sample, leading, numbers)


def _free_columns(layout: Layout, sample: _Sample) -> list[int]:
    """Those that have no role and number no rows."""
    numbering = [
        column
        for column, heading in enumerate(layout.header)
        if plain_heading(heading) in ROW_NUMBER_HEADINGS and sample[column].holds_whole_numbers
    ]
    taken = {*layout.roles.values(), *numbering}
    width = max(len(sample.columns), len(layout.header), len(taken) + 1)
    return [column for column in range(width) if column not in taken]


def _among_many_numbers(sample: _Sample, numbers: list[int]) -> tuple[int, int, int]:
    """The start, the end and the text, where three or more columns of numbers have no headings."""

    def repeats_start(column: int) -> bool:
        return all(
            min(abs(start - other), abs(start - other / 1000)) < _ROUNDING_S
            for start, other in sample.times(numbers[0], column)
        )

    # ELAN gives the start, the end and perhaps the duration, each in up to three notations.
    notations = len(list(takewhile(repeats_start, numbers)))
    if notations > 1 and len(numbers) >= 2 * notations:
        count = 3 * notations if len(numbers) >= 3 * notations else 2 * notations
        return numbers[0], numbers[notations], numbers[count - 1] + 1
    start, end, third = numbers[:3]
    rows = sample.times(start, end, third)
    if all(abs(onset + length - offset) < _ROUNDING_S for onset, offset, length in rows):
        return start, end, third + 1
    third_could_be_end = (
        all(last >= middle for _, middle, last in rows) or sample[third + 1].distinct
    )
    first_could_number_rows = sample[start].holds_whole_numbers and third_could_be_end
    has_more_codes = len(numbers) > 3 and sample[numbers[3]].holds_whole_numbers
    if first_could_number_rows or has_more_codes or any(map(is_fraction, sample[third].distinct)):
        raise SomasoundError(
            f"{sample.place}: three numbers or more, and no telling which are the start and the"
            " end; add a header that calls them start, and end or duration"
        )
    return start, end, third  # Kinds may be numbers.


def _find_elan_columns(
    layout: Layout, sample: _Sample, leading: list[int], numbers: list[int]
) -> None:
    """Its export has no header, and starts with the tier and then the participant."""
    words = [column for column in leading if sample[column].distinct]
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
        layout.steps_per_s = {"onset": 1000, "end": 1000}
