"""Values as the cells of a table.

A month holds millions of rows, so each writer makes the text that repeats once, and fills in the
numbers with an f-string. The csv and json modules take three to six times as long.
"""

from functools import cache

from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.records import channels_in

_FORMULA_SIGNS = ("=", "+", "-", "@")
_SPLITTERS = frozenset(',;"\t\r\n')  # Spreadsheets split at more than a file's own separator.


def seconds(sample: int) -> float:
    """To four decimals, in half the time that `round` takes."""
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
