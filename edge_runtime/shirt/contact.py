"""Whether each microphone is on the skin, judged from what only a body gives.

Between 12 and 65 Hz a wave in air is five metres long or more, so microphones in air all hear the
same one. On the skin each hears the tissue under it. So we take from each channel what another
shares, and look at its own low sound: a rumble that stands over its higher sounds, or a pulse.
"""

from collections.abc import Sequence
from functools import cache
from statistics import median, median_high
from typing import NamedTuple

import numpy as np

from edge_runtime.i2s import Floats
from edge_runtime.shirt import bands
from edge_runtime.shirt.levels import floor_dbfs, level_dbfs, mean_square_dbfs
from edge_runtime.signal.sliding import SlidingProduct

_LOW_RATE_HZ, _LOW_PASS_HZ, _FILTER_S = 160, 65, 0.08
_FRAME_SAMPLES = 8  # of the low sound: 50 ms, about one heart sound
_FRAMES_AVERAGED = 4  # for its steady level
_SETTLING_FRAMES = 3  # These reach back into the last block that was judged.
_BEAT_FRAMES = 25  # 1.25 s, in which a heart beats at least once
_FIRST_HIGH_BAND = 2  # from about 500 Hz
_MAX_GAIN_IN_AIR = 2.0  # between two microphones
_MIN_BAND_FRAMES = 50
# Contact seldom changes without a change of level. While there is none, most blocks are skipped.
_STEADY_BLOCKS, _STEADY_DB, _GLIMPSE_STRIDE = 3, 10, 31
# Signs of skin.
_RUMBLE_OVER_FLOOR_DB = 8  # Pink noise gives 3.
_BEAT_OVER_RUMBLE_DB = 8
# Less is what the distance between two microphones leaves of a rumble in air, or of footsteps.
_MIN_OWN_RUMBLE_DB, _MIN_OWN_BEAT_DB = -10, -4
_STEEPER_THAN_ANY_ROOM_DB = 42  # A whole body that shakes moves all its microphones alike.
# A loud room can hide those signs, but not the level that went with them.
_REMEMBERED_BLOCKS, _CONFIRMING_DB, _AS_BEFORE_DB, _LIKE_OTHERS_DB = 15, 20, 10, 6
# A microphone alone in the air has nothing to share its low sound with, but is quieter.
_LONE_UNDER_TYPICAL_DB, _LONE_RUMBLE_OVER_FLOOR_DB = 12, 24  # A room's own rumble gives up to 20.
_LOOSE_UNDER_LOUDEST_DB, _LOOSE_ABOVE_LIMIT_DB = 25, 18


class _Signs(NamedTuple):
    level_dbfs: float  # of the low sound, most of the time
    own_dbfs: float  # of the part that no other channel shares
    of_skin: bool


class _Memory(NamedTuple):
    """A channel's last sign of skin."""

    block: int
    own_dbfs: float
    confirmed: bool  # by an earlier sign at much the same level; one alone may be chance


class SkinContact:
    """Judges blocks of a few seconds. A low sound under `least_dbfs` is never skin."""

    def __init__(self, channels: int, least_dbfs: float = -np.inf) -> None:
        matrix, hop = _band_pass()
        self._low_sound = SlidingProduct(matrix, hop, channels, lead=len(matrix) - hop)
        self._least_dbfs = least_dbfs
        self._blocks = self._judged_block = 0
        self._judged_levels: dict[int, float] = {}  # by working row
        self._last_signs: dict[int, _Memory] = {}  # by row
        self.on_skin: list[bool | None] = [None] * channels

    def judge(self, block: Sequence[Floats], power: Floats, working: list[int]) -> None:
        """Settle `on_skin` for some ticks of `bands.AUDIO`, with their `Bands`.

        `working` rows had no fault. The others go with the rest of the shirt, and if there is
        nothing to go by, the verdicts stay.
        """
        self._blocks += 1
        if not working or power.shape[1] < _MIN_BAND_FRAMES:
            return
        glimpse = level_dbfs(block[-1][:, ::_GLIMPSE_STRIDE])
        levels = {row: glimpse[row] for row in working}
        if self._blocks - self._judged_block < _STEADY_BLOCKS and self._is_steady(levels):
            return
        self._judged_block, self._judged_levels = self._blocks, levels
        floors = floor_dbfs(power[..., _FIRST_HIGH_BAND:])
        for audio in block:
            self._low_sound.hold(audio)
        low = self._low_sound.take()[working, _SETTLING_FRAMES:]
        measured = _measure(low, [floors[row] for row in working])
        loudest_dbfs = max(each.level_dbfs for each in measured)
        loose_dbfs = min(
            loudest_dbfs - _LOOSE_UNDER_LOUDEST_DB, self._least_dbfs + _LOOSE_ABOVE_LIMIT_DB
        )
        audible = {
            row: signs
            for row, signs in zip(working, measured, strict=True)
            if signs.level_dbfs >= max(loose_dbfs, self._least_dbfs)
        }
        known_dbfs = self._remember(audible)
        verdicts = dict.fromkeys(working, False)
        for row, signs in audible.items() if known_dbfs else ():
            like_the_others = signs.own_dbfs >= median(known_dbfs.values()) - _LIKE_OTHERS_DB
            as_before = signs.own_dbfs >= known_dbfs.get(row, np.inf) - _AS_BEFORE_DB
            verdicts[row] = as_before or like_the_others
        shirt_is_on = any(verdicts.values())
        self.on_skin = [verdicts.get(row, shirt_is_on) for row in range(len(power))]

    def _is_steady(self, levels: dict[int, float]) -> bool:
        """No sign is unconfirmed, no microphone on the skin is quieter, and none off it louder."""
        latest = (sign for sign in self._last_signs.values() if sign.block == self._judged_block)
        before = self._judged_levels
        if levels.keys() != before.keys() or not all(sign.confirmed for sign in latest):
            return False
        return all(
            (before[row] - level if self.on_skin[row] else level - before[row]) < _STEADY_DB
            for row, level in levels.items()
        )

    def _remember(self, audible: dict[int, _Signs]) -> dict[int, float]:
        """For each row that has shown signs of skin lately, its own level at the time."""
        now = self._blocks
        last = self._last_signs = {
            row: sign
            for row, sign in self._last_signs.items()
            if now - sign.block < _REMEMBERED_BLOCKS
        }
        for row, signs in audible.items():
            if signs.of_skin:
                change_db = abs(signs.own_dbfs - last[row].own_dbfs) if row in last else np.inf
                last[row] = _Memory(now, signs.own_dbfs, confirmed=change_db < _CONFIRMING_DB)
        return {
            row: sign.own_dbfs for row, sign in last.items() if sign.confirmed or sign.block == now
        }


def on_skin(audio: Floats) -> list[bool]:
    """For 4 s or more of `bands.AUDIO` from working microphones, as [channels, samples]."""
    contact = SkinContact(len(audio))
    contact.judge([audio], bands.Bands(len(audio)).feed(audio), list(range(len(audio))))
    return [bool(verdict) for verdict in contact.on_skin]


def _measure(low: Floats, floors_dbfs: Sequence[float]) -> list[_Signs]:
    """`low` is [channels, frames, samples]."""
    channels, frames, _ = low.shape
    both = np.concatenate([low, _unshared(low.reshape(channels, -1)).reshape(low.shape)])
    energy = np.square(both, out=both) @ np.full(_FRAME_SAMPLES, 1 / _FRAME_SAMPLES, np.float32)
    steady = _in_groups(energy, _FRAMES_AVERAGED).mean(axis=2)
    steady.sort(axis=1)
    weakest_beat = _in_groups(energy, min(_BEAT_FRAMES, frames)).max(axis=2).min(axis=1)
    decibels = mean_square_dbfs(np.array([steady[:, steady.shape[1] // 2], weakest_beat]))
    levels, owns, beats, own_beats = decibels.reshape(4, channels).tolist()
    several_beats = frames >= 2 * _BEAT_FRAMES
    typical, signs = median_high(levels), []
    for level, own, beat, own_beat, floor in zip(
        levels, owns, beats, own_beats, floors_dbfs, strict=True
    ):
        may_be_lone = level < typical - _LONE_UNDER_TYPICAL_DB
        needed_db = _LONE_RUMBLE_OVER_FLOOR_DB if may_be_lone else _RUMBLE_OVER_FLOOR_DB
        rumbles = own - floor >= needed_db and own - level >= _MIN_OWN_RUMBLE_DB
        pulses = own_beat - own >= _BEAT_OVER_RUMBLE_DB and own_beat - beat >= _MIN_OWN_BEAT_DB
        shakes = level - floor >= _STEEPER_THAN_ANY_ROOM_DB
        signs.append(_Signs(level, own, rumbles or (pulses and several_beats) or shakes))
    return signs


def _unshared(low: Floats) -> Floats:
    """Each of [channels, samples], less what the channel most like it explains."""
    products = low @ low.T
    powers = products.diagonal() + np.float32(1e-20)
    gains = (products / powers).clip(
        0, _MAX_GAIN_IN_AIR
    )  # from each column's channel to each row's
    np.fill_diagonal(gains, 0)
    partners = (gains * (2 * products - gains * powers)).argmax(axis=1)
    return low - gains[np.arange(len(low)), partners, None] * low[partners]


def _in_groups(energy: Floats, frames: int) -> Floats:
    return energy[:, : energy.shape[1] // frames * frames].reshape(len(energy), -1, frames)


@cache
def _band_pass() -> tuple[np.ndarray, int]:
    """The matrix from a stretch of audio to one frame of the low sound, and its hop.

    The filter is a low-pass less its own window, which passes only the offset and slow sway.
    """
    rate_hz = bands.AUDIO.rate_hz
    window, step = np.hanning(round(_FILTER_S * rate_hz)), rate_hz // _LOW_RATE_HZ
    time_s = (np.arange(len(window)) - (len(window) - 1) / 2) / rate_hz
    low_pass = window * np.sinc(2 * _LOW_PASS_HZ * time_s)
    taps = low_pass / low_pass.sum() - window / window.sum()
    last = (_FRAME_SAMPLES - 1) * step
    columns = [np.pad(taps, (delay, last - delay)) for delay in range(0, last + 1, step)]
    return np.column_stack(columns), _FRAME_SAMPLES * step
