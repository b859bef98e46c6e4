"""An EDF+ file of annotations alone.

The EDF libraries hold every annotation in memory, so the records are written here as they fill.
"""

import textwrap
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache
from itertools import chain
from typing import BinaryIO

from base_station.export.cells import channels_cell, one_line
from base_station.export.run_records import RunRecords, on_one_timeline, timeline_start
from base_station.store.columns import EventColumns, Nullable
from base_station.wording import RESEARCH_ONLY, in_words, model_caveat
from edge_runtime.log.records import USABLE, Coverage, Mark

_RECORD_BYTES = 2048
_RECORD_START = b"+0\x14\x14\x00"  # With no signal, every record has no length and starts at 0.
_MAX_TEXT_CHARACTERS = 120  # EDFlib, and so EDFbrowser, cuts a text at 512 bytes.
_UNKNOWN_START = datetime(1985, 1, 1)
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")

_Annotation = tuple[float, float, str]  # start and end in seconds, and text


def write(runs: Iterable[RunRecords], stream: BinaryIO) -> None:
    runs = iter(runs)
    first = next(runs, None)
    wearer, start = (first.run.wearer, timeline_start(first)) if first else ("", None)
    stream.write(_header(wearer, start, records=-1))
    records, record = 1, bytearray(_RECORD_START)
    for onset, end, text in _annotations(chain([first], runs)) if first else ():
        duration = f"\x15{end - onset:.4f}" if end > onset else ""
        listed = f"{onset:+.4f}{duration}\x14{text}\x14\x00".encode()
        if len(record) + len(listed) > _RECORD_BYTES:
            stream.write(record.ljust(_RECORD_BYTES, b"\x00"))
            records, record = records + 1, bytearray(_RECORD_START)
        record += listed
    stream.write(record.ljust(_RECORD_BYTES, b"\x00"))
    stream.seek(0)
    stream.write(_header(wearer, start, records))


def _annotations(runs: Iterable[RunRecords]) -> Iterator[_Annotation]:
    said: set[str] = set()
    for each, place in on_one_timeline(runs):
        # The header's start has no zone, so each run's start is given again with one.
        for note in (RESEARCH_ONLY, each.origin, *map(model_caveat, each.run.models.values())):
            if note not in said:
                said.add(note)
                for line in textwrap.wrap(note, _MAX_TEXT_CHARACTERS):
                    yield place(0), place(0), one_line(line)
        for record in each.columns():
            if isinstance(record, EventColumns):
                about = record.kind, record.channel, Nullable(record.rate_bpm)
                texts = map(_event_text, *(column.tolist() for column in about))
                starts_s, ends_s = place(record.start_sample), place(record.end_sample)
                yield from zip(starts_s.tolist(), ends_s.tolist(), texts, strict=True)
            elif isinstance(record, Coverage):
                yield place(record.start_sample), place(record.end_sample), _coverage_text(record)
            elif isinstance(record, Mark):
                yield place(record.sample), place(record.sample), _fitted(record.kind)


@cache
def _event_text(kind: str, channel: int, rate_bpm: int | None) -> str:
    return _fitted(f"{in_words(kind)} ch{channel}" + (f" {rate_bpm} bpm" if rate_bpm else ""))


def _coverage_text(coverage: Coverage) -> str:
    is_usable = coverage.state == USABLE
    state = "listening" if is_usable else f"not listening ({in_words(coverage.state)})"
    return _fitted(f"{state} ch{channels_cell(coverage.channel_mask)}")


def _fitted(text: str) -> str:
    return one_line(text[:_MAX_TEXT_CHARACTERS])


def _header(wearer: str, start: datetime | None, records: int) -> bytes:
    code = "".join(c if "!" <= c <= "~" else "_" for c in wearer[:64]) or "X"
    day = f"{start:%d}-{_MONTHS[start.month - 1]}-{start.year}" if start else "X"
    fields = {  # the value and the width of each
        "version": (0, 8),
        "patient": (f"{code} X X X", 80),
        "recording": (f"Startdate {day} X X somasound", 80),
        "start date and time": (f"{start or _UNKNOWN_START:%d.%m.%y%H.%M.%S}", 16),
        "bytes of the header": (512, 8),
        "kind of file": ("EDF+C", 44),
        "data records": (records, 8),
        "seconds a record": (0, 8),
        "signals": (1, 4),
        "label": ("EDF Annotations", 16),
        "transducer and unit": ("", 88),
        "physical minimum": (-1, 8),
        "physical maximum": (1, 8),
        "digital minimum": (-32768, 8),
        "digital maximum": (32767, 8),
        "prefiltering": ("", 80),
        "samples a record": (_RECORD_BYTES // 2, 8),
        "reserved": ("", 32),
    }
    return "".join(str(value).ljust(width) for value, width in fields.values()).encode("ascii")
