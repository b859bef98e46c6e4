"""Tables of events, and the writers that turn them into text.

Polars writes the large ones. It takes longer to load than a short replay takes to run, and a plain
install lacks it, so small tables go through the standard library, to the same text.
"""

import errno
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from itertools import repeat
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, TextIO

import numpy as np

from base_station.export.cells import seconds
from base_station.export.run_records import RunRecords
from base_station.store.columns import MISSING, Coded, EventColumns, Integers, Nullable

if TYPE_CHECKING:
    import polars

LARGE_ROWS = 2000

encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Concatenated(NamedTuple):
    parts: tuple[Coded, ...]

    def tolist(self) -> list[str]:
        return list(map("".join, zip(*(part.tolist() for part in self.parts), strict=True)))


class Table(NamedTuple):
    rows: int
    columns: dict[str, Any]  # each with a `tolist`, or one value for all rows

    def tuples(self) -> Iterator[tuple[Any, ...]]:
        columns = (
            each.tolist() if hasattr(each, "tolist") else repeat(each, self.rows)
            for each in self.columns.values()
        )
        return zip(*columns, strict=True)

    def frame(self) -> "polars.DataFrame":
        import polars

        return polars.select(_for_polars(each).alias(name) for name, each in self.columns.items())


def event_fields(each: RunRecords, events: EventColumns) -> dict[str, Any]:
    """The columns that the formats share, with users' text as it is."""
    masks, mask_codes = np.unique(events.also_heard_on, return_inverse=True)
    return {
        "onset_s": seconds(events.start_sample),
        "offset_s": seconds(events.end_sample),
        "channel": events.channel,
        "site": Coded(each.run.sites, events.channel - 1),
        "kind": events.kind,
        "score": events.score,
        "level_dbfs": events.level_dbfs,
        "peak_hz": events.peak_hz,
        "rate_bpm": Nullable(events.rate_bpm),
        "prominence_db": Nullable(events.prominence_db),
        "also_heard_on": Coded(masks.tolist(), mask_codes),
    }


def times(each: RunRecords, samples: Integers) -> Concatenated | None:
    return Concatenated(each.clock.iso_parts(samples)) if each.clock else None


def once_for_each_model(models: Coded, text_of: Callable[[str], str], done: set[str]) -> Coded:
    """A text on the first row of each model that is not `done`. On all, it would fill the file."""
    texts: list[str | None] = [None]
    codes = np.zeros_like(models.codes)
    for code, model in enumerate(models.values):
        if model not in done and (own := models.codes == code).any():
            done.add(model)
            codes[own.argmax()] = len(texts)
            texts.append(text_of(model))
    return Coded(texts, codes)


def write_delimited(table: Table, separator: str, stream: TextIO) -> None:
    """The cells are quoted already, because neither library quotes all that spreadsheets split."""
    if _is_for_polars(table):
        with _as_binary(stream) as out:
            table.frame().write_csv(
                out, separator=separator, include_header=False, quote_style="never"
            )
    else:
        write_rows(table.tuples(), separator, stream)


def write_rows(rows: Iterable[Iterable[Any]], separator: str, stream: TextIO) -> None:
    for row in rows:
        stream.write(separator.join(["" if cell is None else str(cell) for cell in row]) + "\n")


def write_json_lines(table: Table, stream: TextIO) -> None:
    if _is_for_polars(table):
        with _as_binary(stream) as out:
            table.frame().write_ndjson(out)
    else:
        for row in table.tuples():
            stream.write(encode_json(dict(zip(table.columns, row, strict=True))) + "\n")


def _is_for_polars(table: Table) -> bool:
    return table.rows >= LARGE_ROWS and _has_polars()


@cache
def _has_polars() -> bool:
    return find_spec("polars") is not None


@contextmanager
def _as_binary(stream: TextIO) -> Iterator[BinaryIO]:
    stream.flush()
    try:
        yield stream.buffer
    except OSError as error:
        # Polars sets no errno, and the command needs it to end quietly under `| head`.
        if f"os error {errno.EPIPE})" in str(error):
            raise BrokenPipeError(errno.EPIPE, "Broken pipe") from error
        raise


def _for_polars(column: Any) -> "polars.Series | polars.Expr":
    import polars

    if isinstance(column, Concatenated):
        return polars.concat_str(map(_for_polars, column.parts))
    if isinstance(column, Coded):
        return polars.lit(polars.Series(column.values)).gather(column.codes.astype(np.uint32))
    if isinstance(column, Nullable):
        values = polars.lit(polars.Series(column.values))
        return polars.when(values != MISSING).then(values)
    if isinstance(column, np.ndarray):
        return polars.Series(column)
    return polars.lit(column)
