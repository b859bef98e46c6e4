"""Finds microphones that are off the skin or drowned in noise, from their absolute levels."""

import math
from statistics import median

import numpy as np

from edge_runtime import i2s
from edge_runtime.i2s import Floats
from edge_runtime.log.records import USABLE
from edge_runtime.shirt import ShirtRules
from edge_runtime.shirt.bands import SPEC

LASTING_TICKS = 3  # A swallow or a gurgle is over sooner, and a heart has beaten by then.
_LEVEL_STRIDE, _FLOOR_STRIDE = 31, 4
_UNIT_POWER_DBFS = float(SPEC.level_dbfs(np.ones(1)))
# Skin carries the heartbeat and movement, which air does not. So a loose microphone is far
# quieter than the worn ones even while it hears the room.
_LOOSE_UNDER_OTHERS_DB, _LOOSE_ABOVE_LIMIT_DB = 18, 18
_FLOOR_QUANTILE = 0.2


def level_dbfs(audio: Floats) -> list[float]:
    """Each channel's level without its offset, against the microphone's full-scale sine."""
    samples = audio[:, ::_LEVEL_STRIDE] - audio[:, :1]  # Small numbers keep the sums exact enough.
    count, sums, squares = samples.shape[1], samples.sum(axis=1), np.vecdot(samples, samples)
    return [
        _decibels((square - total**2 / count) / count * 2 * i2s.HEADROOM**2)
        for total, square in zip(sums.tolist(), squares.tolist(), strict=True)
    ]


def floor_dbfs(power: Floats) -> list[float]:
    """The level above 100 Hz that each channel hardly ever falls under."""
    ranked = power[:, ::_FLOOR_STRIDE].sum(axis=2)
    ranked.sort(axis=1)
    floors = ranked[:, int(ranked.shape[1] * _FLOOR_QUANTILE)]
    return [_decibels(floor) + _UNIT_POWER_DBFS for floor in floors.tolist()]


def _decibels(power: float) -> float:
    return 10 * math.log10(max(power, 1e-15))


class LevelJudge:
    def __init__(self, rules: ShirtRules) -> None:
        self._rules = rules
        self._streaks = dict.fromkeys(rules.channels, (USABLE, 0))

    def feed(self, audio: Floats, power: Floats, states: list[str]) -> dict[int, str]:
        """Take one tick. Return the channels whose fault has lasted for `LASTING_TICKS`."""
        if not power.shape[1]:
            return {}
        rules, levels, floors = self._rules, level_dbfs(audio), floor_dbfs(power)
        working = [
            levels[channel - 1] for channel in rules.channels if states[channel - 1] == USABLE
        ]
        quiet_dbfs = rules.off_skin_below_dbfs
        if len(working) > 2:
            loose_dbfs = median(working) - _LOOSE_UNDER_OTHERS_DB
            quiet_dbfs = max(quiet_dbfs, min(loose_dbfs, quiet_dbfs + _LOOSE_ABOVE_LIMIT_DB))
        for channel, (before, ticks) in self._streaks.items():
            if floors[channel - 1] > rules.too_noisy_above_dbfs:
                state = "too_noisy"
            else:
                state = "off_skin" if levels[channel - 1] < quiet_dbfs else USABLE
            self._streaks[channel] = (state, ticks + 1 if state == before else 1)
        return {
            channel: state
            for channel, (state, ticks) in self._streaks.items()
            if state != USABLE and ticks >= LASTING_TICKS
        }
