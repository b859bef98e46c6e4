"""JSON Lines: everything that a log holds, with each run ahead of its records."""

from collections.abc import Iterable
from typing import Any, TextIO

from base_station.export.cells import seconds
from base_station.export.run_records import RunRecords, iso
from base_station.export.tables import Table, encode_json, event_fields, times, write_json_lines
from base_station.store.columns import EventColumns
from edge_runtime.log.records import Coverage, Mark, channels_in

FORMAT_VERSION = 1


def write(runs: Iterable[RunRecords], stream: TextIO) -> None:
    for each in runs:
        stream.write(encode_json(_run(each)) + "\n")
        for record in each.columns():
            if isinstance(record, EventColumns):
                write_json_lines(_events(each, record), stream)
            elif isinstance(record, Coverage):
                line = _timed("coverage", each, record.start_sample, record.end_sample)
                line |= {"channels": channels_in(record.channel_mask), "state": record.state}
                stream.write(encode_json(line) + "\n")
            elif isinstance(record, Mark):
                line = _timed("mark", each, record.sample, record.sample) | {"kind": record.kind}
                stream.write(encode_json(line) + "\n")


def _run(each: RunRecords) -> dict[str, Any]:
    return {
        "type": "run",
        "format_version": FORMAT_VERSION,
        "run": each.title,
        "file": each.run.recording,
        "time": each.clock and each.clock.iso(0),
        "not_before": iso(each.earliest),
        "not_after": iso(each.latest),
        **each.run.model_dump(include={"wearer", "sites", "tasks", "models"}),
    }


def _timed(kind: str, each: RunRecords, start: int, end: int) -> dict[str, Any]:
    return {
        "type": kind,
        "run": each.title,
        "time": each.clock and each.clock.iso(start),
        "onset_s": seconds(start),
        "offset_s": seconds(end),
    }


def _events(each: RunRecords, events: EventColumns) -> Table:
    fields = event_fields(each, events)
    columns = {"type": "event", "run": each.title, "time": times(each, events.start_sample)}
    columns |= fields | {"also_heard_on": fields["also_heard_on"].map(channels_in)}
    return Table(len(events.channel), columns | {"model_id": events.model})
