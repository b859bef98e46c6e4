"""Unbroken sound, with its own filters, detectors and checks."""

from collections import deque
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from edge_runtime import i2s
from edge_runtime.bundle import Bundle
from edge_runtime.detectors.methods import start_detector
from edge_runtime.i2s import Floats, Words
from edge_runtime.log.records import USABLE, Coverage, Event, mask_of
from edge_runtime.shirt import ShirtRules, bands
from edge_runtime.shirt.compare import Comparer
from edge_runtime.shirt.levels import LASTING_TICKS, LevelJudge
from edge_runtime.signal.decimate import AudioFormat, Decimator
from edge_runtime.signal.quality import SILENT, channel_states
from edge_runtime.tasks import task_named

# Detectors trail by at most 11 s. With this and a partial tick, a crash loses under 15 s.
_MIN_BATCH_FRAMES = 2 * i2s.RATE_HZ
_REMEMBERED_TICKS = 120
_FAULT_EDGE_FRAMES = i2s.RATE_HZ // 20  # A fault's edge is a click, which frames smear.
_UNWIRED = ""

Batch = list[Event | Coverage]


class Assignment(NamedTuple):
    bundle: Bundle
    channels: tuple[int, ...]  # from 1


class _Tick(NamedTuple):
    start: int
    end: int
    states: list[str]


class Stretch:
    def __init__(
        self, start: int, channels: int, assignments: Sequence[Assignment], rules: ShirtRules | None
    ) -> None:
        self._start = self._end = self._reported = start
        self._rules = rules
        self._detectors = [
            (start_detector(job.bundle, job.channels), job.channels) for job in assignments
        ]
        self._tasks = {
            job.bundle.model_id: task_named(job.bundle.description.task) for job in assignments
        }
        listeners = [(detector.audio, own) for detector, own in self._detectors]
        if rules:
            listeners.append((bands.AUDIO, (1, channels)))
            self._bands, self._levels = bands.Bands(channels), LevelJudge(rules)
            self._comparer = Comparer(rules, start)
        # Each format is made once, for the range of channels that someone wants in it.
        self._decimators: dict[AudioFormat, tuple[Decimator, slice]] = {}
        for form in dict(listeners):
            wanted = [channel for other, own in listeners if other == form for channel in own]
            rows = slice(min(wanted) - 1, max(wanted))
            self._decimators[form] = Decimator(form, rows.stop - rows.start), rows
        self._unwired = [row for row in range(channels) if rules and row + 1 not in rules.channels]
        self._ticks: deque[_Tick] = deque(maxlen=_REMEMBERED_TICKS)
        self._fresh: list[Event] = []  # not yet compared with the other channels
        self._checked: list[Event] = []

    def feed(self, words: Words) -> Batch:
        """Take one tick."""
        states = channel_states(words, judge_levels=bool(self._rules and self._rules.judge_levels))
        for row in self._unwired:
            states[row] = _UNWIRED
        self._ticks.append(_Tick(self._end, self._end + len(words), states))
        self._end += len(words)
        if "clipped" in states:  # Left in, it would drown the usable sound in the same window.
            words = np.where([state == "clipped" for state in states], np.int32(0), words)
        audio = {form: each.feed(words[:, rows]) for form, (each, rows) in self._decimators.items()}
        if self._rules:
            self._hear_shirt(self._rules, audio[bands.AUDIO], states)
        self._detect(audio)
        analysed = min(
            (detector.analysed_samples for detector, _ in self._detectors),
            default=self._end - self._start,
        )
        until = self._start + analysed
        return self._report(until) if until - self._reported >= _MIN_BATCH_FRAMES else []

    def finish(self) -> Batch:
        self._detect({form: each.flush() for form, (each, _) in self._decimators.items()})
        for detector, _ in self._detectors:
            self._keep(detector.finish())
        return self._report(self._end)

    def _hear_shirt(self, rules: ShirtRules, audio: Floats, states: list[str]) -> None:
        power = self._bands.feed(audio)
        self._comparer.hear(power, states)
        faults = self._levels.feed(audio, power, states) if rules.judge_levels else {}
        for channel, fault in faults.items():
            for age in range(1, LASTING_TICKS + 1):
                if self._ticks[-age].states[channel - 1] == USABLE:
                    self._ticks[-age].states[channel - 1] = fault

    def _detect(self, audio: dict[AudioFormat, Floats]) -> None:
        for detector, channels in self._detectors:
            heard, first = audio[detector.audio], self._decimators[detector.audio][1].start + 1
            if channels != tuple(range(first, first + len(heard))):
                heard = heard[[channel - first for channel in channels]]
            self._keep(detector.feed(heard))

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
        harmless = (USABLE, _UNWIRED) if self._rules else (USABLE, SILENT)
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

    def _touches(self, event: Event, tick: _Tick) -> bool:
        edge = 0 if self._tasks[event.model].judges_clips else _FAULT_EDGE_FRAMES
        return tick.start - edge < event.end_sample and event.start_sample < tick.end + edge

    def _report(self, until: int) -> Batch:
        events = self._unspoiled(self._checked) + self._sifted(self._unspoiled(self._fresh))
        self._fresh = []
        self._checked = [event for event in events if event.start_sample >= until]
        due = [event for event in events if event.start_sample < until]
        batch: Batch = [*sorted(due, key=lambda event: (event.start_sample, event.channel))]
        ticks = [tick for tick in self._ticks if tick.end > self._reported and tick.start < until]
        for states, alike in groupby(ticks, key=lambda tick: tick.states):
            end = min(list(alike)[-1].end, until)
            logged = ["dead" if state == SILENT else state for state in states]
            for state in dict.fromkeys(filter(None, logged)):
                mask = mask_of(i for i, own in enumerate(logged, 1) if own == state)
                batch.append(Coverage(mask, state, self._reported, end))
            self._reported = end
        return batch
