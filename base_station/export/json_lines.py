"""JSON Lines: everything that a log holds, with each run ahead of its records."""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, TextIO

from base_station.export.cells import seconds
from base_station.export.run_records import RunRecords, iso
from edge_runtime.log.records import Coverage, Event, Mark, channels_in

FORMAT_VERSION = 1

encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def write(runs: Iterable[RunRecords], stream: TextIO) -> None:
    for each in runs:
        stream.write(encode(_run(each)) + "\n")
        stream.writelines(_lines(each))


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


def _lines(each: RunRecords) -> Iterator[str]:
    text, channels = cache(encode), cache(lambda mask: encode(channels_in(mask)))
    run, sites, clock = text(each.title), [text(site) for site in each.run.sites], each.clock

    def timed(start: int, end: int) -> str:
        time = f'"{clock.iso(start)}"' if clock else "null"
        return f'"run":{run},"time":{time},"onset_s":{seconds(start)},"offset_s":{seconds(end)}'

    for record in each.records_with_joined_coverage():
        if isinstance(record, Event):
            channel, kind, start, end, score, level, peak, model, also_on, rate, prominence = record
            yield (
                f'{{"type":"event",{timed(start, end)},"channel":{channel},'
                f'"site":{sites[channel - 1]},"kind":{text(kind)},"score":{score},'
                f'"level_dbfs":{level},"peak_hz":{peak},"rate_bpm":{rate or "null"},'
                f'"prominence_db":{"null" if prominence is None else prominence},'
                f'"also_heard_on":{channels(also_on)},"model_id":{text(model)}}}\n'
            )
        elif isinstance(record, Coverage):
            mask, state, start, end = record
            yield (
                f'{{"type":"coverage",{timed(start, end)},'
                f'"channels":{channels(mask)},"state":{text(state)}}}\n'
            )
        elif isinstance(record, Mark):
            kind, sample = record
            yield f'{{"type":"mark",{timed(sample, sample)},"kind":{text(kind)}}}\n'
