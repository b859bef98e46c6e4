"""Compares each event with what the other microphones heard in the same instants and bands."""

from collections import deque
from collections.abc import Mapping, Sequence
from statistics import median_low
from typing import NamedTuple

import numpy as np

from edge_runtime.i2s import Floats
from edge_runtime.log.records import USABLE, Event, mask_of
from edge_runtime.shirt import ShirtRules
from edge_runtime.shirt.bands import FRAME_SAMPLES
from edge_runtime.tasks import Task

_HISTORY_TICKS = 16  # longer than any detector takes to decide
_FLOOR_STRIDE = 16
# Power ratios.
_ALIKE = 8.0  # An outside sound is at most this much stronger here than on the typical channel.
_STANDS_OUT = 12.0  # A part that exceeds the typical channel by this much came from the body.
_OWN_SOUND = 3.0  # A part that exceeds every other channel by this much is no echo of them,
_AUDIBLE = 12.0  # if it exceeds the floor by this much.
# The wearer's cough has this much more energy at the throat than on the typical channel,
_NEAR = 3.0
_TOO_LOUD_FOR_A_ROOM_DBFS = -15  # or it is louder than anyone else's can be: 105 dB SPL.


class _Evidence(NamedTuple):
    from_outside: bool
    has_own_sound: bool
    peak_sample: int
    peak_powers: list[float]  # every channel's, where this event is clearest


class Comparer:
    """Works on one stretch. `start` is its first sample in the run."""

    def __init__(self, rules: ShirtRules, start: int) -> None:
        self._rules, self._history_start = rules, start
        self._rows = [channel - 1 for channel in rules.channels]
        self._history: deque[tuple[Floats, list[str]]] = deque()
        self._recent: list[Event] = []  # bowel sounds that were passed on last time

    def hear(self, power: Floats, states: list[str]) -> None:
        self._history.append((power, states))
        if len(self._history) > _HISTORY_TICKS:
            self._history_start += self._history.popleft()[0].shape[1] * FRAME_SAMPLES

    def sift(self, events: Sequence[Event], tasks: Mapping[str, Task]) -> list[Event]:
        """Drop what came from outside, and keep each bowel sound on its strongest channel only.

        `tasks` are by model id.
        """
        if not events or len(self._rows) < 2 or not any(p.shape[1] for p, _ in self._history):
            return list(events)
        kept, bowel = [], []
        for event, evidence in zip(events, self._weigh(events, tasks), strict=True):
            task = tasks[event.model]
            if (
                self._rules.reject_room_sounds
                and task.rejects_room_sounds
                and evidence.from_outside
            ):
                continue
            if self._rules.group_bowel_sounds and task.repeats == "strongest":
                bowel.append((event, evidence))
            else:
                kept.append(event)
        return kept + self._group(bowel)

    def _group(self, candidates: list[tuple[Event, _Evidence]]) -> list[Event]:
        sounds = [event for event, evidence in candidates if evidence.has_own_sound]
        doubtful = [pair for pair in candidates if not pair[1].has_own_sound]
        doubtful.sort(key=lambda pair: -pair[1].peak_powers[pair[0].channel - 1])
        for event, (_, _, peak, powers) in doubtful:
            # A sound at the edge of a window can reach us earlier on one channel than on another.
            origins = [
                (powers[other.channel - 1], index)
                for index, other in enumerate([*self._recent, *sounds], -len(self._recent))
                if other.start_sample - 2 * FRAME_SAMPLES
                <= peak
                < other.end_sample + 2 * FRAME_SAMPLES
                and other.channel != event.channel
            ]
            power, index = max(origins, default=(0, 0))
            if not origins or power * _OWN_SOUND < powers[event.channel - 1]:
                sounds.append(event)
            elif index >= 0:
                heard_on = sounds[index].also_heard_on | mask_of([event.channel])
                sounds[index] = sounds[index]._replace(also_heard_on=heard_on)
        if sounds:
            self._recent = list({sound.channel: sound for sound in sorted(sounds)}.values())
        return sounds

    def _weigh(self, events: Sequence[Event], tasks: Mapping[str, Task]) -> list[_Evidence]:
        """Look at all events at once: the frames of each, and one to either side, end to end."""
        power = np.concatenate([power for power, _ in self._history], axis=1)
        tick_ends = np.cumsum([power.shape[1] for power, _ in self._history])
        usable = np.array([[state == USABLE for state in states] for _, states in self._history]).T
        ranked = power[:, ::_FLOOR_STRIDE].mT.copy()
        ranked.sort()
        floors = ranked[..., ranked.shape[-1] // 2] + np.float32(1e-12)

        spans = np.array([(event.start_sample, event.end_sample) for event in events])
        spans = ((spans - self._history_start) // FRAME_SAMPLES + [-1, 0]).clip(
            0, power.shape[1] - 1
        )
        lengths = spans[:, 1] - spans[:, 0] + 1
        firsts = np.cumsum(lengths) - lengths
        cells = np.arange(lengths.sum())
        frames = cells + np.repeat(spans[:, 0] - firsts, lengths)
        event_rows = np.array([event.channel - 1 for event in events])
        rows = np.repeat(event_rows, lengths)

        # Power over each channel's floor, as [channels, cells, bands].
        excess = power.take(frames, axis=1)
        excess -= floors[:, None]
        np.maximum(excess, 0, out=excess)
        own, floor = excess[rows, cells], floors.take(rows, axis=0)
        witnesses = usable.take(tick_ends.searchsorted(frames, "right"), axis=1)
        witnesses[rows, cells] = False
        others = excess.copy()
        others[~witnesses] = 0
        half = witnesses.sum(axis=0)[:, None] // 2

        def highest(values: np.ndarray) -> np.ndarray:
            return np.maximum.reduceat(values.ravel(), firsts * values.shape[1])

        def under_typical(limit: Floats) -> np.ndarray:
            """Whether most witnesses exceed `limit`. Counting costs far less than a median."""
            return (others > limit).sum(axis=0, dtype=np.uint8) > half

        clarity = own / floor
        at_peak = clarity.ravel() == np.repeat(highest(clarity), lengths * own.shape[1])
        positions = (np.arange(clarity.size) * at_peak).reshape(own.shape)
        peak = np.unravel_index(highest(positions), own.shape)
        stands_out = highest(~under_typical(own / _STANDS_OUT - floor))
        from_outside = under_typical(own / _ALIKE)[peak] & ~stands_out
        for index, event in enumerate(events):
            if tasks[event.model].carries_far:
                part = slice(firsts[index], firsts[index] + lengths[index])
                from_outside[index] = _is_someone_elses(event, excess[:, part], witnesses[:, part])
        has_own_sound = highest(own > _OWN_SOUND * others.max(axis=0) + _AUDIBLE * floor)
        return list(
            map(
                _Evidence,
                from_outside.tolist(),
                has_own_sound.tolist(),
                (self._history_start + frames[peak[0]] * FRAME_SAMPLES).tolist(),
                excess[:, peak[0], peak[1]].T.tolist(),
            )
        )


def _is_someone_elses(event: Event, excess: Floats, witnesses: np.ndarray) -> bool:
    """Judged on the whole sound, since echoes make its single moments differ between channels."""
    energies = excess.sum(axis=(1, 2))
    heard = energies[witnesses.all(axis=1)].tolist()
    if not heard or event.level_dbfs >= _TOO_LOUD_FOR_A_ROOM_DBFS:
        return False
    return bool(energies[event.channel - 1] < _NEAR * median_low(heard))
