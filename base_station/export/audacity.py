"""Audacity labels for one recording, which `dataset import` reads again."""

from collections.abc import Iterable
from typing import TextIO

from base_station.export.cells import text_cell
from base_station.export.run_records import RunRecords, on_one_timeline
from base_station.export.tables import Concatenated
from base_station.store.columns import Coded, EventColumns
from edge_runtime.log.records import Mark


def write(runs: Iterable[RunRecords], stream: TextIO) -> None:
    for each, place in on_one_timeline(runs):
        # Audacity saves all its label tracks as one list, so the text keeps the channel.
        several = len(each.run.sites) > 1
        suffixes = [f" ch{n + 1}" if several else "" for n in range(len(each.run.sites))]
        for record in each.columns():
            if isinstance(record, EventColumns):
                texts = Concatenated(
                    (record.kind.map(text_cell), Coded(suffixes, record.channel - 1))
                )
                columns = place(record.start_sample), place(record.end_sample), texts
                stream.writelines(map(_line, *(column.tolist() for column in columns)))
            elif isinstance(record, Mark):
                at_s = place(record.sample)
                stream.write(_line(at_s, at_s, text_cell(record.kind)))


def _line(start_s: float, end_s: float, text: str) -> str:
    return f"{start_s:.6f}\t{end_s:.6f}\t{text}\n"
