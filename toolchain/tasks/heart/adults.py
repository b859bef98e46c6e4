"""How a heart model fares on adults' real recordings, played through the runtime."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.heart.finding import NO_MURMUR, UNCLEAR
from edge_runtime.sources.recording import FileRecording
from toolchain.datasets.manifest import Entry
from toolchain.evaluation.heart import RATE_TOLERANCE_BPM, TITLES, task_section
from toolchain.evaluation.heart_clips import Clip, replayed_clips
from toolchain.evaluation.replays import replay_entry
from toolchain.tasks.heart.cinc import ecg_rates_bpm, read_cinc

_VALVE_FIGURES = (
    *("two_class_uar", "clip_sensitivity", "clip_specificity"),
    *("person_sensitivity", "person_specificity"),
)


def read_valves(folder: Path) -> list[Entry]:
    """Files named PERSON_valve_SITE.flac or PERSON_normal_SITE.flac."""
    entries = []
    for audio in sorted(folder.glob("*_*_*.flac")):
        person, diagnosis, site = audio.stem.split("_")
        entries.append(
            Entry(
                audio=audio,
                duration_s=FileRecording(audio).duration_s,
                person=person,
                site=site,
                clip_label=NO_MURMUR if diagnosis == "normal" else "abnormal",
            )
        )
    return entries


def valve_figures(bundle: Bundle, folder: Path) -> dict[str, float]:
    replays = [replay_entry(bundle, entry) for entry in read_valves(folder)]
    figures = task_section(bundle, replays).figures
    return {
        f"{TITLES[name]}, adults with or without valve disease": value
        for name in _VALVE_FIGURES
        if (value := figures[name]) is not None
    }


def cinc_figures(bundle: Bundle, folder: Path, unheard: Collection[str] = ()) -> dict[str, float]:
    """Clips are those of the test recordings, and all those of the `unheard` sets."""
    rates_bpm = ecg_rates_bpm(folder)
    by_set: dict[str, list[Clip]] = {}
    rate_is_right = []
    for entry in read_cinc(folder):
        held_out = entry.split == "test" or entry.group in unheard
        if held_out or entry.audio in rates_bpm:
            clips = list(replayed_clips(replay_entry(bundle, entry)))
            if held_out:
                by_set.setdefault(entry.group, []).extend(clips)
            if entry.audio in rates_bpm:
                error_bpm = abs((clips[0].rate_bpm or 0) - rates_bpm[entry.audio])
                rate_is_right.append(error_bpm <= RATE_TOLERANCE_BPM)
    figures = {
        f"Clips called unclear, CinC set {name}": np.mean([clip.kind == UNCLEAR for clip in clips])
        for name, clips in by_set.items()
    }
    normal = [clip for clips in by_set.values() for clip in clips if clip.truth == NO_MURMUR]
    figures[f"{TITLES['clip_specificity']}, CinC"] = np.mean([c.kind == NO_MURMUR for c in normal])
    figures[f"{TITLES['rate_within_5_bpm']} of an ECG, CinC"] = np.mean(rate_is_right)
    return {name: float(value) for name, value in figures.items()}
