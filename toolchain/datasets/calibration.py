"""Picks the clips from which quantization learns each tensor's range."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from edge_runtime.errors import SomasoundError
from edge_runtime.spans import Spans, merged, overlap_s
from toolchain.datasets.labels import Labels, SpanArray
from toolchain.datasets.manifest import Entry, write_manifest

CLIP_S = 10
_BACKGROUND_SHARE = 0.2


class _Clip(NamedTuple):
    entry: int
    start_s: int


_Ranked = dict[str, list[tuple[float, _Clip]]]  # by person; the lowest key is drawn first


def write_calibration_set(
    entries: Sequence[Entry], folder: Path, count: int, seed: int = 0
) -> list[Entry]:
    """Write clips and their manifest into a new folder. Held-out people are never used."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SomasoundError(f"{folder} already holds something; give a new folder")
    entries = [entry for entry in entries if entry.split in ("train", None)]
    if not entries:
        raise SomasoundError(
            "the data set has no train split, and calibration must not use held-out people"
        )
    chosen = sorted(_choose(entries, count, np.random.default_rng(seed)))
    folder.parent.mkdir(parents=True, exist_ok=True)
    clips: list[Entry] = []
    with tempfile.TemporaryDirectory(prefix=".calibration", dir=folder.parent) as scratch:
        draft = Path(scratch, "clips")
        draft.mkdir()
        for index, start_s in chosen:
            recording, path = entries[index].recording(), draft / f"{len(clips):03}.flac"
            audio = np.concatenate(list(islice(recording.blocks(start_s), CLIP_S)))
            soundfile.write(path, audio / max(1, np.abs(audio).max()), recording.rate_hz, "PCM_24")
            clips.append(_clip_entry(entries[index], path, start_s, len(audio) / recording.rate_hz))
        write_manifest(clips, draft)
        draft.replace(folder)
    return [clip.model_copy(update={"audio": folder / clip.audio.name}) for clip in clips]


def _choose(entries: Sequence[Entry], count: int, rng: np.random.Generator) -> list[_Clip]:
    """Clips with events come first, the fuller ones more often."""
    with_events: _Ranked = defaultdict(list)
    without_events: _Ranked = defaultdict(list)
    for index, entry in enumerate(entries):
        starts_s = np.arange(max(1, int(entry.duration_s // CLIP_S))) * CLIP_S
        event_s = overlap_s(starts_s[:, None] + [0.0, CLIP_S], entry.spans())
        # Sorting by these keys draws without replacement, in proportion to the weights.
        keys = rng.exponential(size=len(starts_s)) / np.where(event_s > 0, event_s, 1)
        for start_s, seconds, key in zip(starts_s.tolist(), event_s.tolist(), keys, strict=True):
            ranked = with_events if seconds > 0 else without_events
            ranked[entry.person].append((key, _Clip(index, start_s)))
    eventful, background = _in_turns(with_events, rng), _in_turns(without_events, rng)
    background = background[: max(int(count * _BACKGROUND_SHARE), count - len(eventful))]
    return eventful[: count - len(background)] + background


def _in_turns(ranked: _Ranked, rng: np.random.Generator) -> list[_Clip]:
    """Each person's first clip, then each one's second, and so on."""
    people = [[clip for _, clip in sorted(clips)] for clips in ranked.values()]
    turns = zip_longest(*(people[index] for index in rng.permutation(len(people))))
    return [clip for turn in turns for clip in turn if clip is not None]


def _clip_entry(entry: Entry, path: Path, start_s: int, duration_s: float) -> Entry:
    def moved(spans: Spans) -> Spans:
        return (spans - start_s).clip(0, duration_s).round(6)

    events = Labels.of(entry.events)
    events = replace(events, spans=moved(events.spans))
    return entry.model_copy(
        update={
            "audio": path,
            "channel": 1,
            "duration_s": duration_s,
            "events": tuple(events.take(events.lengths_s > 0)),
            "unannotated": tuple(SpanArray(merged(moved(entry.unannotated_spans)))),
        }
    )
