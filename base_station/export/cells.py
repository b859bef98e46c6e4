"""Values as the cells of a table, which stay text in a spreadsheet."""

from functools import cache
from typing import Any

from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.records import channels_in

_FORMULA_SIGNS = ("=", "+", "-", "@")
_SPLITTERS = frozenset(',;"\t\r\n')  # Spreadsheets split at more than a file's own separator.


def seconds(sample: Any) -> Any:
    """Of one sample or of an array, to four decimals."""
    return (sample * 10_000 + RATE_HZ // 2) // RATE_HZ / 10_000


def text_cell(text: str) -> str:
    """Keep a spreadsheet from reading `text` as a formula."""
    text = one_line(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_SIGNS) else text


def path_cell(path: str) -> str:
    """Like `text_cell`, but the cell still names the same file: such a path is relative."""
    return f"./{path}" if path.lstrip().startswith(_FORMULA_SIGNS) else path


def quoted(cell: str, splitters: frozenset[str] = _SPLITTERS) -> str:
    return cell if splitters.isdisjoint(cell) else '"' + cell.replace('"', '""') + '"'


@cache
def channels_cell(mask: int) -> str:
    return " ".join(map(str, channels_in(mask)))


def one_line(text: str) -> str:
    """For formats that give tabs, line ends and control codes a meaning and have no quoting."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def csv_cell(text: str) -> str:
    return quoted(text_cell(text))
