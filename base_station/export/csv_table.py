"""CSV: a row for each event, or for each stretch of listening time."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import chain
from typing import TextIO

from base_station.export.cells import channels_cell, path_cell, quoted, seconds, text_cell
from base_station.export.run_records import RunRecords, iso
from base_station.wording import trained_on
from edge_runtime.log.records import Coverage, Event, Mark, channels_in

_EVENT_COLUMNS = (
    *("file", "channel", "kind", "onset_s", "offset_s", "score"),
    *("site", "level_dbfs", "peak_hz", "rate_bpm", "also_heard_on"),
    *("model", "model_id", "trained_on", "model_limits", "prominence_db"),
)
_COVERAGE_COLUMNS = ("file", "channel", "state", "onset_s", "offset_s", "site")
_BELT_COLUMNS = ("wearer", "run", "time", "not_before", "not_after")

_Ending = Callable[[int], str]  # of the row that starts at a sample


def write_events(runs: Iterable[RunRecords], stream: TextIO) -> None:
    _write(runs, stream, _EVENT_COLUMNS, partial(_event_rows, explained=set()))


def write_coverage(runs: Iterable[RunRecords], stream: TextIO) -> None:
    _write(runs, stream, _COVERAGE_COLUMNS, _coverage_rows)


def _write(
    runs: Iterable[RunRecords],
    stream: TextIO,
    columns: tuple[str, ...],
    rows: Callable[[RunRecords, _Ending], Iterator[str]],
) -> None:
    runs = iter(runs)
    first = next(runs, None)
    from_belt = first is not None and bool(first.name)
    stream.write(",".join(columns + _BELT_COLUMNS if from_belt else columns) + "\n")
    for each in chain([first] if first else [], runs):
        stream.writelines(rows(each, _belt_ending(each) if from_belt else lambda _: "\n"))


def _belt_ending(each: RunRecords) -> _Ending:
    origin = f",{_cell(each.run.wearer)},{each.name},"
    if clock := each.clock:
        return lambda sample: f"{origin}{clock.iso(sample)},,\n"
    undated = f"{origin},{iso(each.earliest) or ''},{iso(each.latest) or ''}\n"
    return lambda _: undated


def _event_rows(each: RunRecords, ending: _Ending, explained: set[str]) -> Iterator[str]:
    file, cell = quoted(path_cell(each.run.recording or "")), cache(_cell)
    sites = [cell(site) for site in each.run.sites]
    models = {
        model_id: f"{cell(model.name)},{cell(model_id)},{trained_on(model)}"
        for model_id, model in each.run.models.items()
    }
    for record in each.records():
        if isinstance(record, Event):
            channel, kind, start, end, score, level, peak, model, also_on, rate, prominence = record
            limits = ""
            if model not in explained:  # On every row they would be most of the file.
                explained.add(model)
                limits = cell(" ".join(each.run.models[model].limits))
            yield (
                f"{file},{channel},{cell(kind)},{seconds(start)},{seconds(end)},{score},"
                f"{sites[channel - 1]},{level},{peak},{rate or ''},{channels_cell(also_on)},"
                f"{models[model]},{limits},"
                f"{'' if prominence is None else prominence}{ending(start)}"
            )
        elif isinstance(record, Mark):
            at_s, empty = seconds(record.sample), "," * (len(_EVENT_COLUMNS) - 5)
            yield f"{file},,{cell(record.kind)},{at_s},{at_s}{empty}{ending(record.sample)}"


def _coverage_rows(each: RunRecords, ending: _Ending) -> Iterator[str]:
    file = quoted(path_cell(each.run.recording or ""))
    for record in each.records_with_joined_coverage():
        if isinstance(record, Coverage):
            mask, state, start, end = record
            span, last = f"{_cell(state)},{seconds(start)},{seconds(end)}", ending(start)
            for channel in channels_in(mask):
                if each.run.tasks[channel - 1]:
                    yield f"{file},{channel},{span},{_cell(each.run.sites[channel - 1])}{last}"


def _cell(text: str) -> str:
    return quoted(text_cell(text))
