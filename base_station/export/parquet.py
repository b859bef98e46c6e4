"""Parquet: the CSV's rows and columns, with types, and with users' text as it is."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, BinaryIO

from base_station.export.cells import seconds
from base_station.export.csv_table import EVENT_COLUMNS
from base_station.export.run_records import RunRecords
from base_station.export.tables import Table, event_fields
from base_station.store.columns import EventColumns
from edge_runtime.log.records import Mark, channels_in

if TYPE_CHECKING:
    import polars

FORMAT_VERSION = 1
_PART_ROWS, _MOST_PENDING = 200_000, 100


def write(runs: Iterable[RunRecords], stream: BinaryIO) -> None:
    import polars

    schema = _schema()
    # Polars cannot append to a file, so parts wait on disk and memory stays flat.
    with TemporaryDirectory() as folder:
        parts: list[Path] = []
        pending, rows = [polars.DataFrame(schema=schema)], 0

        def set_aside() -> None:
            parts.append(Path(folder) / f"{len(parts)}.parquet")
            polars.concat(pending).write_parquet(parts[-1], compression="lz4")
            del pending[1:]

        for table in (table for each in runs for table in _tables(each)):
            columns = {name: table.columns.get(name) for name in schema}
            pending.append(Table(table.rows, columns).frame().cast(schema))
            rows += table.rows
            if len(pending) > _MOST_PENDING:  # A replay yields a few rows at a time.
                pending[1:] = [polars.concat(pending, rechunk=True)]
            if rows >= _PART_ROWS * (len(parts) + 1):
                set_aside()
        set_aside()
        about = {"somasound_format_version": str(FORMAT_VERSION)}
        polars.scan_parquet(parts, glob=False).sink_parquet(stream, metadata=about)


def _schema() -> "polars.Schema":
    import polars

    types: dict[str, Any] = dict.fromkeys(EVENT_COLUMNS, polars.String)
    types |= dict.fromkeys(("onset_s", "offset_s", "score"), polars.Float64)
    types |= dict.fromkeys(
        ("channel", "level_dbfs", "peak_hz", "rate_bpm", "prominence_db"), polars.Int32
    )
    types |= dict.fromkeys(("time", "not_before", "not_after"), polars.Datetime("ms", "UTC"))
    return polars.Schema(types | {"also_heard_on": polars.List(polars.Int32)})


def _tables(each: RunRecords) -> Iterator[Table]:
    clock, models = each.clock, each.run.models
    of_run = {
        "file": each.run.recording,
        "wearer": each.run.wearer or None,
        "run": each.name or None,
        "not_before": each.earliest,
        "not_after": each.latest,
    }
    for record in each.columns():
        if isinstance(record, EventColumns):
            fields, model = event_fields(each, record), record.model.map(models.__getitem__)
            fields |= {
                "also_heard_on": fields["also_heard_on"].map(channels_in),
                "model": model.map(lambda summary: summary.name),
                "model_id": record.model,
                "trained_on": model.map(lambda summary: summary.trained_on),
                "model_limits": model.map(lambda summary: " ".join(summary.limits)),
                "time": clock and clock.utc_ms(record.start_sample),
            }
            yield Table(len(record.channel), of_run | fields)
        elif isinstance(record, Mark):
            at_s, time = seconds(record.sample), clock and int(clock.utc_ms(record.sample))
            fields = {"kind": record.kind, "onset_s": at_s, "offset_s": at_s, "time": time}
            yield Table(1, of_run | fields)
