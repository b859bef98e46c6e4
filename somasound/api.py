"""The public Python API."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_runtime import i2s
from edge_runtime.errors import SomasoundError
from edge_runtime.log.records import (
    USABLE,
    Coverage,
    Event,
    ModelSummary,
    channels_in,
    is_prominent,
)
from edge_runtime.replay import Player
from edge_runtime.sources.emulator import Emulation
from edge_runtime.sources.faults import Fault
from edge_runtime.sources.recording import ArrayRecording, FileRecording, RawFormat, Recording
from edge_runtime.spans import joined

__all__ = ["Emulation", "Fault", "RawFormat", "Replay", "SomasoundError", "replay"]


class Sound(NamedTuple):
    channel: int  # from 1
    kind: str
    onset_s: float
    offset_s: float
    score: float
    level_dbfs: int
    peak_hz: int
    model: str  # a key of `Replay.models`
    also_heard_on: tuple[int, ...]
    rate_bpm: int | None
    prominence_db: int | None  # its peak over the channel's floor


class Unusable(NamedTuple):
    channel: int
    reason: str
    onset_s: float
    offset_s: float


@dataclass(frozen=True)
class Replay:
    events: list[Sound]
    unusable: list[Unusable]
    duration_s: float
    models: dict[str, ModelSummary]


def replay(
    audio: str | Path | np.ndarray,
    rate_hz: int | None = None,
    *,
    task: str | None = None,
    config: str | Path | None = None,
    model: str | Path | None = None,
    raw: RawFormat | None = None,
    emulation: Emulation | None = None,
    min_prominence: float | None = None,
) -> Replay:
    """Play a file, or [frames] or [frames, channels] at `rate_hz`, through the belt's path.

    The options are those of `somasound replay`. Bad input raises `SomasoundError`.
    """
    player = Player(task, config, model, emulation or Emulation())
    player.check()
    recording: Recording
    if isinstance(audio, str | os.PathLike):
        recording, name = FileRecording(audio, raw), os.fspath(audio)
    elif rate_hz is None:
        raise SomasoundError("give one file's path, or an array and its rate_hz")
    else:
        recording, name = ArrayRecording(np.asarray(audio), rate_hz), "audio"
    run, batches = player.start(recording, name)
    records = [record for batch in batches for record in batch]
    events = [record for record in records if isinstance(record, Event)]
    coverage = [record for record in records if isinstance(record, Coverage)]
    return Replay(
        [_sound(event) for event in events if is_prominent(event, min_prominence)],
        _unusable(coverage),
        max((span.end_sample for span in coverage), default=0) / i2s.RATE_HZ,
        run.models,
    )


def _sound(event: Event) -> Sound:
    fields = event._asdict()
    return Sound(
        onset_s=fields.pop("start_sample") / i2s.RATE_HZ,
        offset_s=fields.pop("end_sample") / i2s.RATE_HZ,
        also_heard_on=tuple(channels_in(fields.pop("also_heard_on"))),
        **fields,
    )


def _unusable(coverage: list[Coverage]) -> list[Unusable]:
    """By channel, with spans that touch joined."""
    spans = defaultdict(list)
    for mask, state, start, end in coverage:
        if state != USABLE:
            for channel in channels_in(mask):
                spans[channel, state].append((start, end))
    found = (
        Unusable(channel, state, *span)
        for (channel, state), own in spans.items()
        for span in (joined(own) / i2s.RATE_HZ).tolist()
    )
    return sorted(found, key=lambda each: (each.channel, each.onset_s))
