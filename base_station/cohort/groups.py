"""Reading which wearer is in which group from a table, as a spreadsheet saves it."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from bs4 import UnicodeDammit

from base_station.export.cells import one_line
from edge_runtime.errors import SomasoundError

_MAX_BYTES = 4 * 2**20
_WEARER_TITLES = ("wearer", "pseudonym", "participant", "subject", "id")
_GROUP_TITLES = ("group", "arm")


def read_groups(path: Path, wearers: Sequence[str]) -> dict[str, str]:
    """By pseudonym, in the table's order. Letter case matters only where it tells wearers apart."""
    rows, wearer_column, group_column = _rows_below_header(path)
    by_case = {wearer.casefold(): wearer for wearer in wearers}
    groups: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for line, row in rows:
        cells = row + [""] * (max(wearer_column, group_column) + 1 - len(row))
        wearer, group = cells[wearer_column], cells[group_column]
        if not (wearer and group) or wearer.casefold() in _WEARER_TITLES:
            continue
        wearer = wearer if wearer in wearers else by_case.get(wearer.casefold(), wearer)
        group = spellings.setdefault(group.casefold(), group)
        if groups.setdefault(wearer, group) != group:
            raise SomasoundError(
                f"{path}, line {line}: {wearer} is in {groups[wearer]!r} and in {group!r}; keep one"
            )
    if groups.keys().isdisjoint(wearers):
        raise SomasoundError(f"{path} gives a group to none of the wearers, such as {wearers[0]!r}")
    return groups


def _rows_below_header(path: Path) -> tuple[list[tuple[int, list[str]]], int, int]:
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise SomasoundError(
            f"{path} is over {_MAX_BYTES // 2**20} MiB; is it the table of groups?"
        )
    text = UnicodeDammit(content or b" ", user_encodings=["utf-8", "cp1252"]).unicode_markup
    for separator in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
        )
        try:
            rows = [(reader.line_num, [_tidy(cell) for cell in row]) for row in reader]
        except csv.Error:
            continue
        for number, (_, row) in enumerate(rows, 1):
            titles = [cell.casefold() for cell in row]
            wearer = [titles.index(title) for title in _WEARER_TITLES if title in titles]
            group = [titles.index(title) for title in _GROUP_TITLES if title in titles]
            if wearer and group:
                return rows[number:], wearer[0], group[0]
    raise SomasoundError(f"{path} has no columns called wearer and group; save it so, as CSV")


def _tidy(cell: str) -> str:
    return " ".join(one_line(cell).split())
