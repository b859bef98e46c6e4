"""A Raven selection table. Runs follow each other, as files do in a Raven file sequence."""

from collections.abc import Iterable
from functools import cache
from itertools import count
from typing import TextIO

from base_station.export.cells import one_line, path_cell, quoted, seconds, text_cell
from base_station.export.run_records import RunRecords
from base_station.wording import model_caveat
from edge_runtime.log.records import Coverage, Event

_COLUMNS = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)"),
    *("Low Freq (Hz)", "High Freq (Hz)", "Begin Path", "File Offset (s)"),
    *("Annotation", "Score", "Site", "Peak (Hz)", "Time", "Model", "Model Limits"),
)
# Detectors find no band edges, so a box spans the band of body sounds.
_TOP_HZ = 2000
_SPLITTERS = frozenset('"')  # Tabs and line ends have become spaces.


def write(runs: Iterable[RunRecords], stream: TextIO) -> None:
    stream.write("\t".join(_COLUMNS) + "\n")
    cell = cache(lambda text: quoted(text_cell(text), _SPLITTERS))
    numbers = count(1)
    explained: set[str] = set()
    run_start = 0
    for each in runs:
        path, run_length = quoted(path_cell(one_line(each.title)), _SPLITTERS), 0
        sites, clock = [cell(site) for site in each.run.sites], each.clock
        names = {model_id: cell(model.name) for model_id, model in each.run.models.items()}
        for record in each.records():
            if isinstance(record, Event):
                channel, kind, start, end, score, _, peak_hz, model, *_ = record
                run_length, limits = max(run_length, end), ""
                if model not in explained:
                    explained.add(model)
                    limits = cell(model_caveat(each.run.models[model]))
                stream.write(
                    f"{next(numbers)}\tSpectrogram 1\t{channel}\t{seconds(run_start + start)}"
                    f"\t{seconds(run_start + end)}\t0.0\t{max(_TOP_HZ, peak_hz)}.0\t{path}"
                    f"\t{seconds(start)}\t{cell(kind)}\t{score}\t{sites[channel - 1]}\t{peak_hz}"
                    f"\t{clock.iso(start) if clock else ''}\t{names[model]}\t{limits}\n"
                )
            elif isinstance(record, Coverage):
                run_length = max(run_length, record.end_sample)
        run_start += run_length
