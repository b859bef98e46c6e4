"""Shows a belt's readings: as a live table on a terminal, and otherwise as lines."""

import json
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from base_station.wording import in_words
from edge_runtime.belt.microphone_checks import tapped_channels
from edge_runtime.belt.readings import Microphone, Reading, Spotted

Show = Callable[[str, Reading], None]  # takes the belt's state too

_BAR_FROM_DBFS, _BAR_DB_PER_CELL, _BAR_CELLS = -100, 5, 20
_SHOWN_EVENTS = 8
_RATE_LASTS_S = 90
_CONTACT = {True: "on the skin", False: "OFF THE SKIN", None: "not judged"}


@contextmanager
def monitor_view(as_json: bool) -> Iterator[Show]:
    if as_json:
        yield _print_json
    elif sys.stdout.isatty():
        screen = Screen()
        with Live(Text("Waiting for the belt."), auto_refresh=False) as live:
            yield lambda state, reading: live.update(screen.draw(state, reading), refresh=True)
    else:
        yield _print_lines


class Screen:
    def __init__(self) -> None:
        self._events: deque[str] = deque(maxlen=_SHOWN_EVENTS)
        self._rate_bpm: int | None = None
        self._rate_age_s = 0.0

    def draw(self, state: str, reading: Reading) -> Group:
        self._note(reading.events)
        table = Table("Mic", "Site", "dBFS", "Level", "Contact", "Fault", box=None)
        tapped = tapped_channels(reading.microphones)
        for each in reading.microphones:
            cells = round((each.level_dbfs - _BAR_FROM_DBFS) / _BAR_DB_PER_CELL)
            bar = "#" * min(cells, _BAR_CELLS - 4) + (" tap" if tapped == [each.channel] else "")
            row = str(each.channel), each.site, f"{each.level_dbfs:.0f}", bar.ljust(_BAR_CELLS)
            table.add_row(
                *map(Text, (*row, _CONTACT[each.on_skin], _fault(each))),
                style=None if each.state == "usable" else "red",
            )
        has_rate = self._rate_bpm is not None and self._rate_age_s < _RATE_LASTS_S
        rate = f"{self._rate_bpm} a minute" if has_rate else "not heard"
        heading = f"The belt: {state}. Heart rate: {rate}. Ctrl-C ends this view.\n"
        return Group(Text(heading), table, Text("\n".join(["", *self._events])))

    def _note(self, events: list[Spotted]) -> None:
        self._rate_age_s += 1
        for event in events:
            self._events.append(_describe(event))
            if event.rate_bpm:
                self._rate_bpm, self._rate_age_s = event.rate_bpm, event.ago_s


def _print_json(state: str, reading: Reading) -> None:
    print(json.dumps({"state": state, **reading.model_dump()}), flush=True)


def _print_lines(state: str, reading: Reading) -> None:
    tapped, cells = tapped_channels(reading.microphones), []
    for each in reading.microphones:
        notes = [_fault(each), "off skin" if each.on_skin is False else ""]
        notes.append("tap" if tapped == [each.channel] else "")
        level = f"{each.channel}: {each.level_dbfs:.0f} dBFS"
        cells.append(" ".join([level, *filter(None, notes)]))
    print(f"{datetime.now():%H:%M:%S}  {' | '.join(cells) or state}", flush=True)
    for event in reading.events:
        print(_describe(event), flush=True)


def _fault(microphone: Microphone) -> str:
    return "" if microphone.state in ("usable", "off_skin") else microphone.state.replace("_", " ")


def _describe(event: Spotted) -> str:
    words = in_words(event.kind)
    rate = f", {event.rate_bpm} beats a minute" if event.rate_bpm else ""
    when = datetime.now() - timedelta(seconds=event.ago_s)
    return f"{when:%H:%M:%S}  microphone {event.channel}: {words} ({event.score:.2f}){rate}"
