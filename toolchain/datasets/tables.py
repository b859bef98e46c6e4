"""Tables as label editors, spreadsheets and people save them: text, or a workbook's sheets."""

import csv
import io
import logging
import math
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from edge_runtime.errors import SomasoundError
from edge_runtime.sources.folders import AUDIO_SUFFIXES
from toolchain.datasets.labels import folded

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MAX_BYTES = 64 * 2**20
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".ods"}
HEADER_WITHIN_ROWS = 200
ROUNDING_S = 0.01  # by which the times in a table may be off
_COMMENTS_WITHIN_LETTERS = 2000
_MAX_UNPACKED_BYTES = 4 * MAX_BYTES
_SEPARATORS = "\t;|,"  # by priority: a comma may also be a decimal mark
_COMMENT = re.compile(r"^#(?:[ #].*)?$", re.MULTILINE)  # "#1.wav" is a file; "#" may head a column.
_NOT_A_LETTER = re.compile(r"[\W_]")
_GROUPED = re.compile(r"\d{1,3}([.,\s])\d{3}(?!\1)[.,]\d+")
_CLOCK_TIME = re.compile(r"(?:0 days )?(?:(\d{1,3}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
_NOT_GIVEN = {"nan", "n/a", "#n/a", "na", "null", "-"}

logging.getLogger("bs4.dammit").disabled = True  # It takes an empty file for a damaged one.


class Table(NamedTuple):
    place: str  # for messages; a row's number follows it
    rows: Iterator[tuple[int, list[str]]]  # the number and cells of each row that holds anything
    sheet: str = ""
    comments: str = ""  # those near the top


class Row(NamedTuple):
    place: str  # file and line, for messages
    cells: list[str]


class Record(NamedTuple):
    place: str
    fields: dict[str, str]  # by our own column names; blank cells are left out


def check_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise SomasoundError(f"{path}: it may be {MAX_BYTES >> 20} MiB at most; split it")


def read_text(path: Path) -> str:
    """In the encoding that a byte-order mark names, or else UTF-8, or else Windows-1252."""
    from bs4 import UnicodeDammit

    check_size(path)
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise SomasoundError(f"{path}: not a text table; save it as CSV or tab-separated text")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_tables(path: Path) -> list[Table]:
    """One for a text file, and one for each visible sheet of a workbook."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _sheets(path)
    text = read_text(path)
    comments = " ".join(_COMMENT.findall(text[:_COMMENTS_WITHIN_LETTERS]))
    if "#" in text:
        text = _without_comments(text)
    return [Table(f"{path}, line ", _text_rows(path, text.encode()), comments=comments)]


def read_rows(path: Path) -> list[Row]:
    """All the rows of a small table, with their cells trimmed."""
    return [
        Row(f"{table.place}{line}", [cell.strip() for cell in cells])
        for table in read_tables(path)
        for line, cells in table.rows
    ]


def records_under_header(
    rows: list[Row], columns: Mapping[str, Collection[str]], *required: str
) -> list[Record] | None:
    """The rows below the first that names the `required` columns; None if no row does.

    `columns` lists the spellings of each, best first, as `plain_heading` gives them.
    """
    for index, header in enumerate(rows[:HEADER_WITHIN_ROWS]):
        found = find_columns(header.cells, columns)
        if found.keys() >= set(required):
            return [
                _record(row, found, len(header.cells))
                for row in rows[index + 1 :]
                if row.cells != header.cells
            ]
    return None


def find_columns(header: list[str], columns: Mapping[str, Collection[str]]) -> dict[str, int]:
    headings = [plain_heading(cell) for cell in header]
    found = {}
    for column, spellings in columns.items():
        if heading := next(filter(set(headings).__contains__, spellings), None):
            found[column] = headings.index(heading)
    return found


def plain_heading(cell: str) -> str:
    """`Begin Time (s)` is `begintimes`."""
    return _NOT_A_LETTER.sub("", folded(cell))


def given(cell: str) -> str:
    """The cell's text, which is empty if it only says that there is none."""
    text = cell.strip()
    return "" if text.lower() in _NOT_GIVEN else text


def number(text: str) -> float | None:
    """A finite number. A lone point or comma is the decimal mark, never that of thousands."""
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def seconds(text: str) -> float | None:
    """Of `1.5`, `1.5 s`, `0:01.5` or `00:00:01.500`."""
    if ":" in text and (clock := _CLOCK_TIME.fullmatch(text)):
        hours, minutes, rest = clock.groups("0")
        return 3600 * int(hours) + 60 * int(minutes) + float(rest.replace(",", "."))
    return number(text.removesuffix("s"))


def is_time(text: str) -> bool:
    return seconds(text) is not None


def is_fraction(text: str) -> bool:
    return not (text.isalpha() or text.isdigit()) and number(text) is not None


def is_file_name(cell: str) -> bool:
    """ELAN names its own document, which has the recording's name."""
    suffix = cell[cell.rfind(".") :].lower()
    return suffix in AUDIO_SUFFIXES or suffix == ".eaf"


def too_many_cells(place: str) -> SomasoundError:
    return SomasoundError(
        f"{place}: more cells than the header has; give every column a heading, and with"
        " decimal commas, separate columns by semicolons or tabs"
    )


def _record(row: Row, columns: Mapping[str, int], width: int) -> Record:
    if any(row.cells[width:]):
        raise too_many_cells(row.place)
    cells = {name: row.cells[index] for name, index in columns.items() if index < len(row.cells)}
    return Record(row.place, {name: cell for name, cell in cells.items() if given(cell)})


def _text_rows(path: Path, utf8: bytes) -> Iterator[tuple[int, list[str]]]:
    lines = io.TextIOWrapper(io.BytesIO(utf8), "utf-8")  # `StringIO` takes four bytes a letter.
    separator = _separator(list(islice(lines, HEADER_WITHIN_ROWS)))
    lines.seek(0)
    has_lone_quotes = b'"' in utf8 and any(line.count('"') % 2 for line in lines)
    lines.seek(0)
    # Such a quote must not swallow the next lines. In tabbed label files, it is free text.
    quote = None if has_lone_quotes and separator == "\t" else '"'
    reader = csv.reader(
        lines, delimiter=separator, skipinitialspace=True, quotechar=quote, strict=has_lone_quotes
    )
    line = 0
    try:
        for cells in reader:
            line = reader.line_num
            if "".join(cells).strip():
                yield line, cells
    except csv.Error as error:
        raise SomasoundError(f"{path}, line {line + 1}: {error}; check its quotes") from error


def _without_comments(text: str) -> str:
    """Their lines stay, empty. A header that was saved as a comment, as NumPy does, is kept."""
    if top := re.match(r"((?:#.*\n)*)# ([^\d\n]+)\n([^#\n].*)", text):
        above, header, first_row = top.groups()
        separator = _separator([first_row])
        if header.count(separator) == first_row.count(separator):
            text = above + text[top.start(2) :]
    return _COMMENT.sub("", text)


def _separator(lines: list[str]) -> str:
    """The first separator that at least half the lines have. A title may hold any other."""
    unquoted = (re.sub(r'"[^"]*"', "", line) for line in lines if line.strip())
    counts = Counter(mark for line in unquoted for mark in _SEPARATORS if mark in line)
    for mark in _SEPARATORS:
        if counts[mark] and 2 * counts[mark] >= max(counts.values()):
            return mark
    return " "


def _sheets(path: Path) -> list[Table]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    check_size(path)
    tells_merges = path.suffix.lower() != ".ods"
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked_bytes = sum(member.file_size for member in archive.infolist())
        if unpacked_bytes > _MAX_UNPACKED_BYTES:
            raise SomasoundError(
                f"{path}: a workbook may unpack to {_MAX_UNPACKED_BYTES >> 20} MiB at most;"
                " save it as CSV"
            )
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheets = {
                sheet.name: workbook.get_sheet_by_name(sheet.name, load_merged_cells=tells_merges)
                for sheet in workbook.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
                and sheet.typ == SheetTypeEnum.WorkSheet
            }
    except (zipfile.BadZipFile, CalamineError) as error:
        raise SomasoundError(
            f"{path}: corrupt, locked, or not a workbook ({error}); save it again, or as CSV"
        ) from error
    return [
        Table(f"{path}, sheet {name!r}, row ", _sheet_rows(sheet, tells_merges), name)
        for name, sheet in sheets.items()
    ]


def _sheet_rows(sheet: "CalamineSheet", tells_merges: bool) -> Iterator[tuple[int, list[str]]]:
    rows = sheet.to_python(skip_empty_area=False)
    # A cell that is merged downwards, such as a file's name, holds for each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if tells_merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    for line, row in enumerate(rows, 1):
        cells = [f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in row]
        if "".join(cells).strip() and not _COMMENT.match(cells[0].rstrip("#")):
            yield line, cells
