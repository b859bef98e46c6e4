"""What a few seconds of words say about each microphone's wiring."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edge_runtime import i2s
from edge_runtime.config import Config
from edge_runtime.log.records import USABLE
from edge_runtime.shirt import bands
from edge_runtime.shirt.levels import floor_dbfs, level_dbfs
from edge_runtime.signal.decimate import Decimator
from edge_runtime.signal.quality import channel_states

_OFFSET_RANGE_PERCENT = (-9, -1)
_TAP_OVER_BACKGROUND = 10  # in amplitude
_TAP_OVER_OTHERS = 1.5
_WIRING_MENDS = {
    "dead": "check its 3.3 V, ground, clock and data wires, and its SEL pin",
    "stuck": "check its data wire, and that the line has a 100 kΩ pull-down",
    "clipped": "take any pressure off it; if that does not help, shorten or shield its wires",
}


class Finding(NamedTuple):
    subject: str
    detail: str
    mend: str = ""  # empty if all is well


def check_microphones(
    words: i2s.Words, config: Config, check_bits: bool = True
) -> Iterator[Finding]:
    audio = Decimator(bands.AUDIO, words.shape[1]).feed(words)
    levels, floors = level_dbfs(audio), floor_dbfs(bands.Bands(len(audio)).feed(audio))
    states = channel_states(words)
    for number, channel in sorted(config.channels.items()):
        row, subject = number - 1, f"microphone {number} ({channel.site})"
        if states[row] != USABLE:
            fault = states[row] if states[row] in _WIRING_MENDS else "dead"
            yield Finding(subject, fault, _WIRING_MENDS[fault])
            continue
        offset_percent = 100 * words[:, row].mean() / 2**31
        bits = int(np.bitwise_or.reduce(words[:, row] ^ words[0, row]))
        lowest_bit = (bits & -bits).bit_length() - 1
        mend = ""
        if check_bits and lowest_bit != i2s.UNUSED_BITS:
            mend = (
                f"its samples should end at bit {i2s.UNUSED_BITS}; check the clock and word-select"
                " wires and the pull-down, shorten the wires, and make sure it is an SPH0645"
            )
        elif not _OFFSET_RANGE_PERCENT[0] < offset_percent < _OFFSET_RANGE_PERCENT[1]:
            mend = "an SPH0645's offset is near -5%; check its supply, or replace it"
        elif floors[row] > config.rules.too_noisy_above_dbfs:
            mend = "it is too noisy; try a quiet room, then check its ground wire"
        worn = "" if levels[row] >= config.rules.off_skin_below_dbfs else " (as if not worn)"
        detail = (
            f"level {levels[row]:.0f} dBFS{worn}, floor {floors[row]:.0f} dBFS,"
            f" offset {offset_percent:.1f}%, lowest bit {lowest_bit}"
        )
        yield Finding(subject, detail, mend)


def check_tap(words: i2s.Words, tapped: int, channels: Sequence[int]) -> Finding:
    """Whether the microphone that was tapped is the one on channel `tapped`."""
    subject = f"tap on microphone {tapped}"
    swings = {}
    for channel in channels:
        swing = np.abs(words[:, channel - 1] - np.median(words[:, channel - 1]))
        if swing.max() > _TAP_OVER_BACKGROUND * np.median(swing):
            swings[channel] = swing.max()
    if not swings:
        return Finding(subject, "not heard", "tap right on it, and check its wires")
    loudest, *others = sorted(swings, key=swings.__getitem__, reverse=True)
    if others and swings[loudest] < _TAP_OVER_OTHERS * swings[others[0]]:
        detail = f"heard alike on channels {loudest} and {others[0]}"
        return Finding(subject, detail, "lay them apart on something soft, and tap more gently")
    mend = f"swap its wires or SEL pin with channel {loudest}'s, or the two sites in the config"
    return Finding(subject, f"heard on channel {loudest}", "" if loudest == tapped else mend)
