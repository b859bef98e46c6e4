"""Audacity labels for one recording, which `dataset import` reads again."""

from collections.abc import Iterable
from functools import cache
from typing import TextIO

from base_station.export.cells import text_cell
from base_station.export.run_records import RunRecords, on_one_timeline
from edge_runtime.log.records import Event, Mark


def write(runs: Iterable[RunRecords], stream: TextIO) -> None:
    cell = cache(text_cell)
    for each, place in on_one_timeline(runs):
        # Audacity saves all its label tracks as one list, so the text keeps the channel.
        several = len(each.run.sites) > 1
        channels = [f" ch{n + 1}" if several else "" for n in range(len(each.run.sites))]
        for record in each.records():
            if isinstance(record, Event):
                start, end = record.start_sample, record.end_sample
                text = cell(record.kind) + channels[record.channel - 1]
            elif isinstance(record, Mark):
                start, end, text = record.sample, record.sample, cell(record.kind)
            else:
                continue
            stream.write(f"{place(start):.6f}\t{place(end):.6f}\t{text}\n")
