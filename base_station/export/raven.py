"""A Raven selection table. Runs follow each other, as files do in a Raven file sequence."""

from collections.abc import Iterable
from typing import Any, TextIO

import numpy as np

from base_station.export.cells import one_line, path_cell, quoted, seconds, text_cell
from base_station.export.run_records import RunRecords
from base_station.export.tables import (
    Table,
    event_fields,
    once_for_each_model,
    times,
    write_delimited,
    write_rows,
)
from base_station.store.columns import EventColumns
from base_station.wording import model_caveat
from edge_runtime.log.records import Coverage

_COLUMNS = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)"),
    *("Low Freq (Hz)", "High Freq (Hz)", "Begin Path", "File Offset (s)"),
    *("Annotation", "Score", "Site", "Peak (Hz)", "Time", "Model", "Model Limits"),
    "Prominence (dB)",
)
# Detectors find no band edges, so a box spans the band of body sounds.
_TOP_HZ = 2000.0
_SPLITTERS = frozenset('"')  # Tabs and line ends have become spaces.


def write(runs: Iterable[RunRecords], stream: TextIO) -> None:
    write_rows([_COLUMNS], "\t", stream)
    explained: set[str] = set()
    written = run_start = 0
    for each in runs:
        run_length = 0
        for record in each.columns():
            if isinstance(record, EventColumns):
                rows = len(record.channel)
                cells = _event_cells(each, record, explained) | {
                    "Selection": np.arange(rows) + written + 1,
                    "Begin Time (s)": seconds(run_start + record.start_sample),
                    "End Time (s)": seconds(run_start + record.end_sample),
                }
                write_delimited(Table(rows, {name: cells[name] for name in _COLUMNS}), "\t", stream)
                written += rows
                run_length = max(run_length, int(record.end_sample.max()))
            elif isinstance(record, Coverage):
                run_length = max(run_length, record.end_sample)
        run_start += run_length


def _event_cells(each: RunRecords, events: EventColumns, explained: set[str]) -> dict[str, Any]:
    fields, models = event_fields(each, events), each.run.models
    return {
        "View": "Spectrogram 1",
        "Channel": events.channel,
        "Low Freq (Hz)": "0.0",
        "High Freq (Hz)": np.maximum(_TOP_HZ, events.peak_hz),
        "Begin Path": quoted(path_cell(one_line(each.title)), _SPLITTERS),
        "File Offset (s)": fields["onset_s"],
        "Annotation": events.kind.map(_cell),
        "Score": events.score,
        "Site": fields["site"].map(_cell),
        "Peak (Hz)": events.peak_hz,
        "Time": times(each, events.start_sample),
        "Model": events.model.map(lambda model: _cell(models[model].name)),
        "Model Limits": once_for_each_model(
            events.model, lambda model: _cell(model_caveat(models[model])), explained
        ),
        "Prominence (dB)": fields["prominence_db"],
    }


def _cell(text: str) -> str:
    return quoted(text_cell(text), _SPLITTERS)
