"""Unbroken sound, with its own filters, detectors and checks."""

from collections import deque
from collections.abc import Sequence
from itertools import groupby, islice

import numpy as np

from edge_runtime import i2s
from edge_runtime.detectors.methods import Assignment, start_detectors
from edge_runtime.i2s import Words
from edge_runtime.log.records import USABLE, Coverage, Event, mask_of
from edge_runtime.shirt import ShirtRules, bands
from edge_runtime.shirt.checks import ShirtChecks
from edge_runtime.shirt.compare import Comparer
from edge_runtime.shirt.levels import ChannelReading
from edge_runtime.shirt.static import StaticFinder
from edge_runtime.signal.formats import Audio, Formats, concatenated
from edge_runtime.signal.quality import (
    SILENT,
    STATIC,
    TAIL_FRAMES,
    Tick,
    channel_states,
    logged_state,
    repeating_rows,
)
from edge_runtime.tasks import TASKS, task_named

# Ticks are judged and reported in blocks, since a few large steps cost less than many small ones.
# Detectors trail by at most 11 s. With one block more, a crash loses under 15 s.
_BLOCK_TICKS = 4
_REPEAT_SEARCH_TICKS = 2 * _BLOCK_TICKS
_REMEMBERED_TICKS = 120
_FAULT_EDGE_FRAMES = i2s.RATE_HZ // 20  # A fault's edge is a click, which frames smear.
_UNWIRED = ""

Batch = list[Event | Coverage]


class Stretch:
    def __init__(
        self, start: int, channels: int, assignments: Sequence[Assignment], rules: ShirtRules | None
    ) -> None:
        self._start = self._end = self._reported = start
        self._rules = rules
        self._detectors = start_detectors(assignments)
        self._tasks = {
            job.bundle.model_id: task_named(job.bundle.description.task) for job in assignments
        }
        listeners = [(detector.audio, own) for detector, own in self._detectors]
        if rules:
            listeners.append((bands.AUDIO, (1, channels)))
            self._checks, self._comparer = ShirtChecks(rules, channels), Comparer(rules, start)
        self._static = StaticFinder()
        # A heart may rightly keep time, and so may a sound of the user's own.
        self._unrhythmic = set(rules.channels if rules else ())
        for job in assignments:
            task = self._tasks[job.bundle.model_id]
            if task.judges_clips or task.name not in TASKS:
                self._unrhythmic.difference_update(job.channels)
        self._formats = Formats(listeners)
        self._unwired = [row for row in range(channels) if rules and row + 1 not in rules.channels]
        self._ticks: deque[Tick] = deque(maxlen=_REMEMBERED_TICKS)
        self._block: list[Tick] = []  # the latest ticks, not yet judged
        self._block_audio: list[Audio] = []
        self._tail: Words | None = None  # of the last tick, if the next is to be searched for it
        self._fresh: list[Event] = []  # not yet compared with the other channels
        self._checked: list[Event] = []

    def feed(self, words: Words) -> Batch:
        """Take one tick."""
        states = channel_states(words, judge_levels=bool(self._rules and self._rules.judge_levels))
        for row in self._unwired:
            states[row] = _UNWIRED
        tick = Tick(self._end, self._end + len(words), states)
        self._ticks.append(tick)
        self._block.append(tick)
        self._end = tick.end
        self._mark_repeats(words)
        if "clipped" in states:  # It must not reach the shirt's checks.
            words = np.where([state == "clipped" for state in states], np.int32(0), words)
        audio = self._formats.feed(words)
        if self._rules:
            self._checks.hold(audio[bands.AUDIO])
        self._block_audio.append(audio)
        if len(self._block) < _BLOCK_TICKS:
            return []
        self._judge_block()
        analysed = min(
            (detector.analysed_samples for detector, _ in self._detectors),
            default=self._end - self._start,
        )
        until = self._start + analysed
        return self._report(until) if until > self._reported else []

    def finish(self) -> Batch:
        self._judge_block()
        self._detect(self._formats.flush())
        for detector, _ in self._detectors:
            self._keep(detector.finish())
        return self._report(self._end)

    def readings(self) -> dict[int, ChannelReading]:
        """By channel of a shirt. They are worked out only when asked for."""
        if not (self._rules and self._ticks):
            return {}
        has_judged = len(self._ticks) > len(self._block)
        judged = self._ticks[-len(self._block) - 1] if has_judged else None
        return self._checks.readings(self._ticks[-1], judged)

    def _mark_repeats(self, words: Words) -> None:
        """Search for a frozen buffer now and then, and in every tick while it lasts."""
        rows = set() if self._tail is None else repeating_rows(self._tail, words)
        for row in rows:
            for tick in islice(reversed(self._ticks), _REPEAT_SEARCH_TICKS):
                tick.mark(row, "repeating")
        next_tick = (self._end - self._start) // i2s.RATE_HZ + 1
        search_next = bool(rows) or next_tick % _REPEAT_SEARCH_TICKS == 0
        whole = len(words) >= TAIL_FRAMES
        self._tail = words[-TAIL_FRAMES:].copy() if search_next and whole else None

    def _judge_block(self) -> None:
        block, self._block = self._block, []
        if self._rules and block:
            powers = self._checks.judge(block)
            for tick, power in zip(block, powers, strict=True):
                self._comparer.hear(power, tick.states)
            if len(block) == _BLOCK_TICKS:
                self._static.hear(np.hstack(powers), block[0].start, self._unrhythmic)
        pieces, self._block_audio = self._block_audio, []
        if block:
            self._detect(concatenated(list(map(self._without_faults, block, pieces))))

    def _without_faults(self, tick: Tick, audio: Audio) -> Audio:
        """A faulty second would set the floor, or pass for noise, in the usable sound around it."""
        harmless = (USABLE, SILENT, _UNWIRED)
        faulty = [channel for channel, state in enumerate(tick.states, 1) if state not in harmless]
        return self._formats.muted(audio, faulty)

    def _detect(self, audio: Audio) -> None:
        for detector, channels in self._detectors:
            self._keep(detector.feed(self._formats.pick(audio, detector.audio, channels)))

    def _keep(self, events: list[Event]) -> None:
        start, end = self._start, self._end
        for event in events:
            if start or event.end_sample > end:
                event = event._replace(
                    start_sample=start + event.start_sample,
                    end_sample=min(start + event.end_sample, end),
                )
            if event.start_sample < event.end_sample:
                self._fresh.append(event)

    def _unspoiled(self, events: list[Event]) -> list[Event]:
        # Digital silence in a plain recording has no edge, and must not cost it events.
        # Static is known only after a row of clicks, so its events are dropped later.
        harmless = (USABLE, STATIC, _UNWIRED) if self._rules else (USABLE, SILENT)
        since = min((event.start_sample for event in events), default=self._end) - i2s.RATE_HZ
        for tick in self._ticks:
            if tick.end > since and any(state not in harmless for state in tick.states):
                events = [
                    event
                    for event in events
                    if tick.states[event.channel - 1] in harmless or not self._touches(event, tick)
                ]
        return events

    def _sifted(self, events: list[Event]) -> list[Event]:
        if not self._rules:
            return events
        clips = [event for event in events if self._tasks[event.model].judges_clips]
        sounds = [event for event in events if not self._tasks[event.model].judges_clips]
        return clips + self._comparer.sift(sounds, self._tasks)

    def _without_static(self, events: list[Event], ticks: list[Tick]) -> list[Event]:
        for channel, (start, end) in self._static.spans.items():
            if spoiled := [tick for tick in ticks if start < tick.end and tick.start < end]:
                for tick in spoiled:
                    tick.mark(channel - 1, STATIC)
                events = [
                    event
                    for event in events
                    if event.channel != channel
                    or not spoiled[0].start <= event.start_sample < spoiled[-1].end
                ]
        return events

    def _touches(self, event: Event, tick: Tick) -> bool:
        edge = 0 if self._tasks[event.model].judges_clips else _FAULT_EDGE_FRAMES
        return tick.start - edge < event.end_sample and event.start_sample < tick.end + edge

    def _report(self, until: int) -> Batch:
        events = self._unspoiled(self._checked) + self._sifted(self._unspoiled(self._fresh))
        self._fresh = []
        self._checked = [event for event in events if event.start_sample >= until]
        ticks = [tick for tick in self._ticks if tick.end > self._reported and tick.start < until]
        due = self._without_static([e for e in events if e.start_sample < until], ticks)
        batch: Batch = [*sorted(due, key=lambda event: (event.start_sample, event.channel))]
        for states, alike in groupby(ticks, key=lambda tick: tick.states):
            end = min(list(alike)[-1].end, until)
            logged = [logged_state(state) for state in states]
            for state in dict.fromkeys(filter(None, logged)):
                mask = mask_of(i for i, own in enumerate(logged, 1) if own == state)
                batch.append(Coverage(mask, state, self._reported, end))
            self._reported = end
        return batch
