"""CSV: a row for each event, or for each stretch of listening time."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, TextIO

from base_station.export.cells import channels_cell, csv_cell, path_cell, quoted, seconds
from base_station.export.run_records import RunRecords, iso
from base_station.export.tables import (
    Table,
    event_fields,
    once_for_each_model,
    times,
    write_delimited,
    write_rows,
)
from base_station.store.columns import EventColumns
from edge_runtime.log.records import Coverage, Mark, channels_in

_FIRST_COLUMNS = (
    *("file", "channel", "kind", "onset_s", "offset_s", "score"),
    *("site", "level_dbfs", "peak_hz", "rate_bpm", "also_heard_on"),
    *("model", "model_id", "trained_on", "model_limits"),
)
_BELT_COLUMNS = ("wearer", "run", "time", "not_before", "not_after")
_LAST_COLUMNS = ("prominence_db",)  # New ones go here, since programs may count columns.
_COVERAGE_COLUMNS = ("file", "channel", "state", "onset_s", "offset_s", "site")
EVENT_COLUMNS = (*_FIRST_COLUMNS, *_BELT_COLUMNS, *_LAST_COLUMNS)


def write_events(runs: Iterable[RunRecords], stream: TextIO) -> None:
    names, runs = _begin(runs, EVENT_COLUMNS, stream)
    explained: set[str] = set()
    for each in runs:
        of_run = _run_cells(each)
        for record in each.columns():
            if isinstance(record, EventColumns):
                cells = of_run | _event_cells(each, record, explained)
                table = Table(len(record.channel), {name: cells[name] for name in names})
                write_delimited(table, ",", stream)
            elif isinstance(record, Mark):
                cells = of_run | _time_cells(each, record.sample, record.sample)
                cells["kind"] = csv_cell(record.kind)
                write_rows([map(cells.get, names)], ",", stream)


def write_coverage(runs: Iterable[RunRecords], stream: TextIO) -> None:
    names, runs = _begin(runs, (*_COVERAGE_COLUMNS, *_BELT_COLUMNS), stream)
    for each in runs:
        write_rows((map(cells.get, names) for cells in _coverage_cells(each)), ",", stream)


def _begin(
    runs: Iterable[RunRecords], names: Iterable[str], stream: TextIO
) -> tuple[list[str], Iterator[RunRecords]]:
    """Write the header, which has a belt's columns only if the first run is a belt's."""
    runs = iter(runs)
    first = next(runs, None)
    from_belt = first is not None and bool(first.name)
    names = [name for name in names if from_belt or name not in _BELT_COLUMNS]
    write_rows([names], ",", stream)
    return names, chain([first] if first else [], runs)


def _run_cells(each: RunRecords) -> dict[str, Any]:
    return {
        "file": quoted(path_cell(each.run.recording or "")),
        "wearer": csv_cell(each.run.wearer),
        "run": csv_cell(each.name),
        "not_before": iso(each.earliest),
        "not_after": iso(each.latest),
    }


def _time_cells(each: RunRecords, start: int, end: int) -> dict[str, Any]:
    time = each.clock.iso(start) if each.clock else None
    return {"onset_s": seconds(start), "offset_s": seconds(end), "time": time}


def _event_cells(each: RunRecords, events: EventColumns, explained: set[str]) -> dict[str, Any]:
    fields, models = event_fields(each, events), each.run.models
    return fields | {
        "kind": events.kind.map(csv_cell),
        "site": fields["site"].map(csv_cell),
        "also_heard_on": fields["also_heard_on"].map(channels_cell),
        "model": events.model.map(lambda model: csv_cell(models[model].name)),
        "model_id": events.model.map(csv_cell),
        "trained_on": events.model.map(lambda model: models[model].trained_on),
        "model_limits": once_for_each_model(
            events.model, lambda model: csv_cell(" ".join(models[model].limits)), explained
        ),
        "time": times(each, events.start_sample),
    }


def _coverage_cells(each: RunRecords) -> Iterator[dict[str, Any]]:
    of_run, sites = _run_cells(each), [csv_cell(site) for site in each.run.sites]
    for record in each.columns():
        if isinstance(record, Coverage):
            cells = of_run | _time_cells(each, record.start_sample, record.end_sample)
            cells["state"] = csv_cell(record.state)
            for channel in channels_in(record.channel_mask):
                if each.run.tasks[channel - 1]:
                    yield cells | {"channel": channel, "site": sites[channel - 1]}
