"""A table of labels, read a batch of rows and a column at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest
from pathlib import Path
from sys import intern
from typing import Any

import numpy as np

from edge_runtime.errors import SomasoundError
from toolchain.datasets.columns import find_layout
from toolchain.datasets.header import GIVE_SECONDS, MILLISECONDS, Layout, NumberedRow
from toolchain.datasets.kind_column import has_a_column_for_each_tier, kind_columns, text_on_tier
from toolchain.datasets.label_rows import NO_CHANNEL, LabelRows, channel_number
from toolchain.datasets.labels import NO_EVENT, Labels, meaning, normal_name, repeated, reviewer_in
from toolchain.datasets.tables import (
    ROUNDING_S,
    Table,
    given,
    is_file_name,
    number,
    plain_heading,
    read_tables,
    seconds,
    too_many_cells,
)

_BATCH_ROWS = 500  # Larger ones give the garbage collector more work.
_MAX_TIME_S = 1e8
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
# First cells of rows that hold no label: Audacity's frequency ranges, and a spreadsheet's sums.
_NOT_LABELS = {"\\", "Total", "total", "TOTAL", "Sum"}
_OTHER_UNITS = re.compile(
    r".*(sample|frame|fps|beat|tick|milli|micro|nano).*|m|min(ute)?s?|h|hrs?|hours?|[uμnc]s(ec)?"
)
_ROLE_WORDS = {"end": "offset", "file_offset": "file offset"}


def read_label_table(path: Path, label_column: str | None) -> LabelRows:
    """Where several sheets hold labels, those that name no recording go by the sheet's name."""
    tables = [_LabelTable(table) for table in read_tables(path)]
    labelled = [table for table in tables if table.layout]
    if not labelled and (filled := [table for table in tables if table.top]):
        raise SomasoundError(
            f"{filled[0].first_place}: found no labels; each needs a start and an end in seconds,"
            " separated by tabs, commas or semicolons"
        )
    labelled = [table for table in labelled if table.has_header] or labelled
    return LabelRows.joined(
        [table.read(label_column, by_sheet_name=len(labelled) > 1) for table in labelled]
    )


def names_recordings(path: Path) -> bool:
    """Whether this is a table of labels with a column of file names, or a sheet for each file."""
    layouts = [layout for table in read_tables(path) if (layout := _LabelTable(table).layout)]
    return len(layouts) > 1 or any("file" in layout.roles for layout in layouts)


class _LabelTable:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._rows = ((line, cells) for line, cells in table.rows if cells[0] not in _NOT_LABELS)
        self.top = list(islice(self._rows, _BATCH_ROWS))
        self.layout = find_layout(table, self.top)

    @property
    def first_place(self) -> str:
        line, _ = self.top[0]
        return f"{self._table.place}{line}"

    @property
    def has_header(self) -> bool:
        return bool(self.layout and self.layout.header)

    def read(self, label_column: str | None, *, by_sheet_name: bool) -> LabelRows:
        layout = self.layout
        assert layout is not None
        parts, keys = [], []
        kinds: list[int] = []
        for batch in self._batches(layout):
            if layout.header and (label_column or layout.text_from is None):
                kinds = kinds or kind_columns(layout, batch.columns, label_column)
            for texts, annotated in batch.texts(kinds, label_column):
                parts.append(batch.rows(texts).take(annotated))
                if "selection" in layout.roles:
                    keys.append(batch.selection_keys(texts)[annotated])
        rows = LabelRows.joined(parts)
        if label_column and "tier" in layout.roles and not rows:
            raise SomasoundError(
                f"{self.first_place}: no tier {label_column!r}, which --label-column names"
            )
        if keys:  # Raven repeats a selection for each view.
            _, firsts = np.unique(np.concatenate(keys), return_index=True)
            rows = rows.take(np.sort(firsts))
        if by_sheet_name and "file" not in layout.roles:
            rows = replace(rows, files=repeated(self._table.sheet, len(rows)))
        return rows

    def _batches(self, layout: Layout) -> Iterator["_Batch"]:
        rows: Iterator[NumberedRow] = chain(self.top[layout.first_row :], self._rows)
        if layout.header:  # Tables that were joined end to end repeat it.
            titles = [cells for _, cells in self.top[: layout.first_row]]
            rows = ((line, cells) for line, cells in rows if cells not in titles)
        while batch := list(islice(rows, _BATCH_ROWS)):
            yield _Batch(self._table.place, batch, layout)


class _Batch:
    def __init__(self, place: str, rows: list[NumberedRow], layout: Layout) -> None:
        self._place, self._layout = place, layout
        self._lines, cells = zip(*rows, strict=True)
        self.columns: list[Sequence[str]] = list(zip_longest(*cells, fillvalue=""))
        for column in self.columns[len(layout.header) :] if layout.header else ():
            for index, cell in enumerate(column):
                if cell.strip():
                    raise too_many_cells(self._place_of(index))

    def texts(
        self, kind_columns: list[int], label_column: str | None
    ) -> Iterator[tuple[Sequence[str], np.ndarray]]:
        """Each row's text, and which rows count. There are several for a column to each tier."""
        layout = self._layout
        if has_a_column_for_each_tier(layout) and kind_columns:
            tiers = {layout.header[column]: self._column(column) for column in kind_columns}
            filled = np.array([[bool(cell.strip()) for cell in cells] for cells in tiers.values()])
            if not label_column and (blank := ~filled.any(axis=0)).any():
                if len(tiers) > 1:
                    raise SomasoundError(
                        f"{self._place_of(int(blank.argmax()))}: no telling which tier this"
                        " annotation is on, as it has no text; import the .eaf file instead"
                    )
                filled[:] = True
            for (tier, cells), counted_rows in zip(tiers.items(), filled, strict=True):
                yield [text_on_tier(tier, cell) for cell in cells], counted_rows
            return
        texts = self._column(kind_columns[0]) if kind_columns else self._rest_of_rows()
        counted: np.ndarray = np.ones(len(texts), bool)
        if {"tmin", "text", "tmax"} <= set(layout.header):  # Praat lists the time between labels.
            counted = np.array([text.strip() not in ("", "?") for text in texts])
        if "tier" in layout.roles:
            texts = list(map(text_on_tier, map(given, self._cells("tier")), map(given, texts)))
            if label_column and not layout.header:
                asked = normal_name(label_column)
                counted = np.array([normal_name(tier) == asked for tier in self._cells("tier")])
        yield texts, counted

    def rows(self, texts: Sequence[str]) -> LabelRows:
        files = self._each(self._cells("file"), intern, object)
        kinds = self._each(texts, lambda text: intern(meaning(text).kind), object)
        tentative = self._each(texts, lambda text: meaning(text).tentative, bool)
        in_text = self._each(texts, _channel_in_text, np.int8)
        in_column = self._each(self._cells("channel"), _channel_in_column, np.int8)
        roles = self._layout.roles
        if "verdict" in roles:
            self._each(self._cells("verdict"), self._refuse_a_no, bool)
        # A replay names sites only if it had a config. Its labels for Audacity do not tell.
        is_replay_of_shirt = "model" in roles and any(map(str.strip, self._cells("site")))
        return LabelRows(
            labels=Labels(self._spans(files, kinds), kinds, tentative),
            files=files,
            channels=np.where(in_text == NO_CHANNEL, in_column, in_text),
            reviewers=self._each(texts, reviewer_in, object),
            places=repeated(self._place, len(files)),
            lines=np.array(self._lines, np.int32),
            strongest_only=is_replay_of_shirt or bool(in_text.any()),
            may_run_on="selection" in roles and "file_offset" not in roles,
        )

    def selection_keys(self, texts: Sequence[str]) -> np.ndarray:
        roles = ("selection", "file", "channel", "onset", "end", "duration")
        return np.fromiter(map(hash, zip(texts, *map(self._cells, roles), strict=True)), np.int64)

    def _spans(self, files: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        onsets, ends = self._times("onset"), self._times("end")
        if np.isnan(ends).any():
            ends = np.where(np.isnan(ends), onsets + self._times("duration"), ends)
        if "reaper_number" in self._layout.roles:  # Its markers are points.
            is_marker = [cell.startswith("M") for cell in self._cells("reaper_number")]
            ends = np.where(is_marker & np.isnan(ends), onsets, ends)
        for index in np.flatnonzero(np.isnan(onsets + ends)).tolist():
            no_times = np.isnan(onsets[index]) and np.isnan(ends[index])
            if not (no_times and files[index] and not kinds[index]):  # a recording without events
                missing = "onset" if np.isnan(onsets[index]) else "offset"
                raise SomasoundError(
                    f"{self._place_of(index)}: the {missing} is missing; give a time in seconds"
                )
        spans = np.column_stack([onsets, ends])
        if "file_offset" in self._layout.roles:  # Raven's own times run on through several files.
            shifts = np.nan_to_num(self._times("file_offset") - onsets)
            if (is_lost := (shifts < -ROUNDING_S) & (files == "")).any():
                raise SomasoundError(
                    f"{self._place_of(int(is_lost.argmax()))}: it lies in a later recording, and"
                    " does not say which; in Raven, add the measurement Begin File"
                )
            spans += shifts[:, None]
        return spans.round(6)

    def _times(self, role: str) -> np.ndarray:
        """In seconds; NaN where there is none."""
        if role not in self._layout.roles:
            return np.full(len(self._lines), np.nan)
        cells, steps_per_s = self._cells(role), self._steps_per_s(role)
        in_steps = np.any(steps_per_s != 1)
        try:
            with_points = (cell.replace(",", ".") for cell in cells)
            times = np.fromiter(map(float, with_points if "," in "".join(cells) else cells), float)
        except ValueError:
            parse = number if in_steps else seconds
            times = np.array([parse(cell.strip()) for cell in cells], float)
        if in_steps:
            for index in np.flatnonzero((times < 1000) & (steps_per_s == 1000)).tolist():
                if _THOUSANDS_OR_DECIMALS.fullmatch(text := cells[index].strip()):
                    raise SomasoundError(
                        f"{self._place_of(index)}: {text} ms may have decimals or thousands;"
                        " save whole milliseconds"
                    )
            times /= steps_per_s
        for index in np.flatnonzero(~(np.abs(times) <= _MAX_TIME_S)).tolist():
            if text := given(cells[index]):
                raise SomasoundError(
                    f"{self._place_of(index)}: the {_ROLE_WORDS.get(role, role)} is {text!r:.40};"
                    " give a time in seconds"
                )
        return times

    def _steps_per_s(self, role: str) -> np.ndarray | int:
        """A heading's unit comes before that in a column of units."""
        if role in self._layout.steps_per_s or "unit" not in self._layout.roles:
            return self._layout.steps_per_s.get(role, 1)
        units = self._cells("unit")
        steps_per_s = self._each(units, _steps_in_a_second, float)
        if steps_per_s.max() > 1 and not all(map(given, set(units))):
            for index, time in enumerate(self._cells(role)):
                if given(time) and not given(units[index]):
                    raise SomasoundError(f"{self._place_of(index)}: the unit is missing")
        return steps_per_s

    def _refuse_a_no(self, text: str) -> None:
        if normal_name(text) in NO_EVENT:
            raise SomasoundError(
                f"{self._layout.name(self._layout.roles['verdict'])} says {text!r:.40}, so this"
                " may be no event; delete such rows, or else that column"
            )

    def _each(self, cells: Sequence[str], convert: Callable[[str], Any], dtype: type) -> np.ndarray:
        """`convert` runs once for each distinct cell."""
        values = {}
        for cell in dict.fromkeys(cells):
            try:
                values[cell] = convert(given(cell))
            except SomasoundError as error:
                raise SomasoundError(f"{self._place_of(cells.index(cell))}: {error}") from None
        if dtype is object and len(distinct := set(values.values())) == 1:
            return repeated(distinct.pop(), len(cells))
        return np.fromiter(map(values.__getitem__, cells), dtype, len(cells))

    def _rest_of_rows(self) -> Sequence[str]:
        """Without the columns that have a role, and without scores and paths."""
        if self._layout.text_from is None:
            return self._column(None)
        rest = [
            cells
            for column, cells in enumerate(self.columns)
            if column >= self._layout.text_from
            and column not in self._layout.roles.values()
            and not (column > self._layout.text_from and _holds_scores_or_paths(cells))
        ]
        if len(rest) <= 1:
            return rest[0] if rest else self._column(None)
        return [" ".join(cells) for cells in zip(*rest, strict=True)]

    def _cells(self, role: str) -> Sequence[str]:
        return self._column(self._layout.roles.get(role))

    def _column(self, column: int | None) -> Sequence[str]:
        if column is None or column >= len(self.columns):
            return ("",) * len(self._lines)
        return self.columns[column]

    def _place_of(self, index: int) -> str:
        return f"{self._place}{self._lines[index]}"


def _holds_scores_or_paths(cells: Sequence[str]) -> bool:
    filled = list(filter(None, map(given, cells)))
    holds_decimals = None not in map(number, filled) and not all(map(str.isdigit, filled))
    return holds_decimals or all(map(is_file_name, filled))


def _steps_in_a_second(unit: str) -> int:
    """Audition may count in samples, and then gives their rate. A unit such as dB is not time's."""
    if rate := re.fullmatch(r"([1-9]\d{0,6}) Hz", unit):
        return int(rate[1])
    if plain_heading(unit) in MILLISECONDS:
        return 1000
    if _OTHER_UNITS.fullmatch(plain_heading(unit)):
        raise SomasoundError(f"its times are in {unit!r:.40}; {GIVE_SECONDS}")
    return 1


def _channel_in_text(text: str) -> int:
    channel = meaning(text).channel
    return NO_CHANNEL if channel is None else channel_number(str(channel))


def _channel_in_column(text: str) -> int:
    return channel_number(text) if text else NO_CHANNEL
