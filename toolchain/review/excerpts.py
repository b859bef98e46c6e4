"""The reviewed sound as two small data sets: one to learn from, and one that is held out."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from edge_runtime.sources.recording import FileRecording
from edge_runtime.spans import Spans, as_spans, complement, contains, joined, merged, without
from toolchain.datasets.manifest import Entry, Label
from toolchain.review.sounds import Sound
from toolchain.review.workbench import Workbench
from toolchain.spectrogram import read_excerpt

_HELD_OUT_ONE_IN = 3
_CONTEXT_S = 5.0  # on each side, since a model judges a sound by the floor and rhythm around it
_LONGEST_S = 120
_MARGIN_S, _GUARD_S = 0.35, 0.05
_TIME_BLOCKS, _LONGEST_BLOCK_S = 9, 600
_HIGHEST_RATE_HZ = 16_000


class Piece(NamedTuple):
    """Reviewed time of one channel, with the sound around it. Spans count from `start_s`."""

    path: Path
    channel: int
    start_s: float
    end_s: float
    group: str
    events: Spans
    scored: Spans  # reviewed, and not in doubt
    stretches: Spans  # those of the random sample

    def written(self, audio: Path, kind: str) -> Entry:
        recording = FileRecording(self.path)
        rate_hz = min(recording.rate_hz, _HIGHEST_RATE_HZ)
        excerpt = read_excerpt(recording, [self.channel], self.start_s, self.end_s, rate_hz)
        sound = excerpt.audio[0, excerpt.sample_at(self.start_s) : excerpt.sample_at(self.end_s)]
        soundfile.write(audio, sound, rate_hz, "FLOAT")
        duration_s = len(sound) / rate_hz
        events = merged(self.events.clip(0, duration_s)).tolist()
        return Entry(
            audio=audio,
            duration_s=duration_s,
            person=self.group,
            events=tuple(Label(onset_s, offset_s, kind) for onset_s, offset_s in events),
            unannotated=tuple(map(tuple, complement(self.scored, duration_s).tolist())),
        )


class Division(NamedTuple):
    learning: list[Piece]
    held_out: list[Piece]
    unit: str  # what was held out, in the plural


class _Block(NamedTuple):
    group: str
    sound: int
    start_s: float
    end_s: float


def divide(workbench: Workbench) -> Division:
    """Which third is held out depends on names alone, so it stays the same as reviewing goes on."""
    unit, blocks = _blocks(workbench.sounds)
    groups = {block.group for block in blocks}
    order = sorted(groups, key=lambda group: hashlib.sha256(group.encode()).digest())
    held = set(order[::_HELD_OUT_ONE_IN])
    # A data set's test people must not be trained on, or `evaluate` would flatter the new model.
    entries = (
        (block, entry) for block in blocks for entry in workbench.sounds[block.sound].entries
    )
    held |= {block.group for block, entry in entries if entry.split == "test"}
    sampled: dict[tuple[int, int], list[tuple[float, float]]] = {}
    for sound, channel, onset_s, offset_s in workbench.sampled_stretches():
        sampled.setdefault((sound, channel), []).append((onset_s, offset_s))
    division = Division([], [], unit)
    for block in blocks:
        for channel in workbench.sounds[block.sound].channels:
            stretches = as_spans(sorted(sampled.get((block.sound, channel), [])))
            known = workbench.reviewed(block.sound, channel)
            if block.group in held:
                division.held_out.extend(_pieces(workbench, block, channel, known, stretches))
            elif len(known):
                known = _with_margins(workbench, block.sound, channel, known)
                division.learning.extend(_pieces(workbench, block, channel, known, stretches))
    return division


def _blocks(sounds: Sequence[Sound]) -> tuple[str, list[_Block]]:
    """By person if possible, since a model does best on the people that it was trained on."""
    groupings: dict[str, Callable[[Sound], str | None]] = {
        "people": lambda sound: sound.person,
        "folders": lambda sound: sound.name.partition("/")[0] if "/" in sound.name else None,
        "recordings": lambda sound: sound.name,
    }
    for unit, group_of in groupings.items():
        groups = [group for group in map(group_of, sounds) if group]
        if len(groups) == len(sounds) and len(set(groups)) >= _HELD_OUT_ONE_IN:
            return unit, [
                _Block(group, index, 0, sounds[index].duration_s)
                for index, group in enumerate(groups)
            ]
    blocks = []
    for index, sound in enumerate(sounds):
        # A multiple of both lengths of stretch, so that no stretch is cut.
        length_s = min(20 * np.ceil(sound.duration_s / _TIME_BLOCKS / 20), _LONGEST_BLOCK_S)
        blocks += [
            _Block(f"{sound.name} {start_s:g}", index, start_s, start_s + length_s)
            for start_s in np.arange(0, sound.duration_s, length_s).tolist()
        ]
    return "parts of the recordings", blocks


def _with_margins(workbench: Workbench, sound: int, channel: int, reviewed: Spans) -> Spans:
    """Beside a decided event, time in which the model heard nothing at all is background.

    The event's own few frames would show no edge, and would hardly ever be drawn for training.
    """
    decided = reviewed[reviewed[:, 1] - reviewed[:, 0] < workbench.target.stretch_s / 2]
    undecided = workbench.undecided(sound, channel) + np.array([-_GUARD_S, _GUARD_S])
    margins = decided + np.array([-_MARGIN_S, _MARGIN_S])
    return joined([*reviewed, *without(margins, undecided, workbench.sounds[sound].duration_s)])


def _pieces(
    workbench: Workbench, block: _Block, channel: int, known: Spans, stretches: Spans
) -> Iterator[Piece]:
    sound = workbench.sounds[block.sound]
    reviewed = merged(known.clip(block.start_s, block.end_s))
    if not len(reviewed):
        return
    events = workbench.truth(block.sound, channel)
    doubtful = workbench.truth(block.sound, channel, tentative=True)
    scored = without(reviewed, without(doubtful, events, sound.duration_s), sound.duration_s)
    for first_s, last_s in merged(scored, 2 * _CONTEXT_S).tolist():
        for onset_s in np.arange(first_s, last_s, _LONGEST_S).tolist():
            offset_s = min(onset_s + _LONGEST_S, last_s)
            has_its_middle = contains(as_spans([onset_s, offset_s]), stretches.mean(axis=1))
            start_s = max(0.0, round(onset_s - _CONTEXT_S, 2))
            end_s = min(offset_s + _CONTEXT_S, sound.duration_s)
            yield Piece(
                path=sound.path,
                channel=channel,
                start_s=start_s,
                end_s=end_s,
                group=block.group,
                events=merged(events.clip(onset_s, offset_s)) - start_s,
                scored=merged(scored.clip(onset_s, offset_s)) - start_s,
                stretches=stretches[has_its_middle] - start_s,
            )
