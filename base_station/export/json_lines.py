"""JSON Lines: everything that a log holds, with each run ahead of its records."""

from collections.abc import Iterable, Iterator
from typing import Any, TextIO

import numpy as np

from base_station.export.cells import seconds
from base_station.export.run_records import RunRecords, iso
from base_station.export.tables import (
    Table,
    encode_json,
    event_fields,
    times,
    write_json_lines,
)
from base_station.store.columns import Coded, EventColumns, Integers
from edge_runtime.log.records import Coverage, Mark, channels_in

FORMAT_VERSION = 1
_SPANS_A_TABLE = 1000


def write(runs: Iterable[RunRecords], stream: TextIO) -> None:
    for each in runs:
        stream.write(encode_json(_run(each)) + "\n")
        for table in _tables(each):
            write_json_lines(table, stream)


def _tables(each: RunRecords) -> Iterator[Table]:
    spans: list[Coverage] = []
    for record in each.columns():
        if spans and (len(spans) == _SPANS_A_TABLE or not isinstance(record, Coverage)):
            yield _coverage(each, spans)
            spans = []
        if isinstance(record, Coverage):
            spans.append(record)
        elif isinstance(record, EventColumns):
            yield _events(each, record)
        elif isinstance(record, Mark):
            at = np.array([record.sample])
            yield Table(1, _timed("mark", each, at, at) | {"kind": record.kind})
    if spans:
        yield _coverage(each, spans)


def _run(each: RunRecords) -> dict[str, Any]:
    return {
        "type": "run",
        "format_version": FORMAT_VERSION,
        "run": each.title,
        "file": each.run.recording,
        "time": each.clock and each.clock.iso(0),
        "not_before": iso(each.earliest),
        "not_after": iso(each.latest),
        **each.run.model_dump(include={"wearer", "sites", "tasks", "models", "emulated"}),
    }


def _timed(kind: str, each: RunRecords, starts: Integers, ends: Integers) -> dict[str, Any]:
    return {
        "type": kind,
        "run": each.title,
        "time": times(each, starts),
        "onset_s": seconds(starts),
        "offset_s": seconds(ends),
    }


def _coverage(each: RunRecords, spans: list[Coverage]) -> Table:
    masks, states, starts, ends = zip(*spans, strict=True)
    columns = _timed("coverage", each, np.array(starts), np.array(ends))
    columns |= {"channels": Coded.of(masks).map(channels_in), "state": Coded.of(states)}
    return Table(len(spans), columns)


def _events(each: RunRecords, events: EventColumns) -> Table:
    fields = event_fields(each, events)
    columns = {"type": "event", "run": each.title, "time": times(each, events.start_sample)}
    columns |= fields | {"also_heard_on": fields["also_heard_on"].map(channels_in)}
    return Table(len(events.channel), columns | {"model_id": events.model})
