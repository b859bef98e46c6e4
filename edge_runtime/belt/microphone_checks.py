"""What a few seconds of readings say about each microphone's wiring."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import mean
from typing import NamedTuple

from edge_runtime import i2s
from edge_runtime.belt.readings import Microphone

Second = Sequence[Microphone]

_OFFSET_RANGE_PERCENT = (-9, -1)
_TAP_CREST_DB = 20
_TAP_OVER_OTHERS_DB = 3.5
_REACH_S, _TAPPING_S = 2, 3  # for the hand to move to the next microphone, and to tap it
_FAULT_MENDS = {
    "dead": "check its 3.3 V, ground, clock and data wires, and its SEL pin",
    "stuck": "check its data wire, and that the line has a 100 kΩ pull-down",
    "clipped": "take any pressure off it; if that does not help, shorten or shield its wires",
    "repeating": "restart the belt; if that does not help, check the clock wires and the overlay",
}


class Finding(NamedTuple):
    subject: str
    detail: str
    mend: str = ""  # empty if all is well


def check_microphones(seconds: Sequence[Second], check_bits: bool = True) -> Iterator[Finding]:
    for readings in zip(*seconds, strict=True):
        last = readings[-1]
        subject = f"microphone {last.channel} ({last.site})"
        if fault := next((each.state for each in readings if each.state in _FAULT_MENDS), None):
            yield Finding(subject, fault, _FAULT_MENDS[fault])
            continue
        offset_percent = mean(each.offset_percent for each in readings)
        lowest_bit = min(each.lowest_bit for each in readings)
        mend = ""
        if check_bits and lowest_bit != i2s.UNUSED_BITS:
            mend = (
                f"its samples should end at bit {i2s.UNUSED_BITS}; check the clock and word-select"
                " wires and the pull-down, shorten the wires, and make sure it is an SPH0645"
            )
        elif not _OFFSET_RANGE_PERCENT[0] < offset_percent < _OFFSET_RANGE_PERCENT[1]:
            mend = "an SPH0645's offset is near -5%; check its supply, or replace it"
        elif last.state == "too_noisy":
            mend = "it is too noisy; try a quiet room, then check its ground wire"
        contact = {True: "on the skin, ", False: "off the skin, ", None: ""}[last.on_skin]
        detail = (
            f"{contact}level {last.level_dbfs:.0f} dBFS, floor {last.floor_dbfs:.0f} dBFS,"
            f" offset {offset_percent:.1f}%, lowest bit {lowest_bit}"
        )
        yield Finding(subject, detail, mend)


def tapped_channels(microphones: Iterable[Microphone]) -> list[int]:
    """The channel with the loudest tap, and a second one if that heard it about as well."""
    peaks_dbfs: dict[int, float] = {}
    for each in sorted(microphones, key=lambda each: each.peak_dbfs, reverse=True):
        if each.crest_db > _TAP_CREST_DB:
            peaks_dbfs.setdefault(each.channel, each.peak_dbfs)
    rival_dbfs = max(peaks_dbfs.values(), default=0) - _TAP_OVER_OTHERS_DB
    return [channel for channel, peak in peaks_dbfs.items() if peak > rival_dbfs][:2]


class TapTest:
    """Asks for taps on each microphone in turn. Feed it a second at a time until it is done."""

    def __init__(self, prompt: Callable[[str], None]) -> None:
        self._prompt = prompt
        self._turn = 0
        self._seconds: list[Second] = []
        self.done = False

    def feed(self, second: Second) -> Finding | None:
        wanted = second[self._turn]
        if not self._seconds:
            self._prompt(f"Tap microphone {wanted.channel} ({wanted.site}) a few times.")
        self._seconds.append(second)
        if len(self._seconds) < _REACH_S + _TAPPING_S:
            return None
        heard_on = tapped_channels(each for own in self._seconds[_REACH_S:] for each in own)
        self._turn, self._seconds = self._turn + 1, []
        self.done = self._turn == len(second)
        return _judge_tap(wanted.channel, heard_on)


def _judge_tap(tapped: int, heard_on: Sequence[int]) -> Finding:
    subject = f"tap on microphone {tapped}"
    if not heard_on:
        return Finding(subject, "not heard", "tap right on it, and check its wires")
    if len(heard_on) > 1:
        detail = f"heard alike on channels {' and '.join(map(str, heard_on))}"
        return Finding(subject, detail, "lay them apart on something soft, and tap more gently")
    (channel,) = heard_on
    mend = f"swap its wires or SEL pin with channel {channel}'s, or the two sites in the config"
    return Finding(subject, f"heard on channel {channel}", "" if channel == tapped else mend)
