"""What the page draws for some time of a recording."""

import base64
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from edge_runtime.spans import Spans, merged
from toolchain.review.candidates import Verdict, passing
from toolchain.review.labels import ChannelLabels
from toolchain.review.overview import Pyramid, as_db
from toolchain.review.playback import without_rumble
from toolchain.review.sounds import Sound
from toolchain.review.target import Limits
from toolchain.spectrogram import (
    band_centres_hz,
    brightness,
    floor_db,
    read_excerpt,
    shown_rate_hz,
    spectrogram_db,
)

# More sound than this takes too long to decode, and is drawn from the overview.
_MOST_DECODED_SAMPLES, _MOST_CHANNEL_S = 3_000_000, 100
_ALWAYS_DECODED_S = 7.5
_MOST_MARKS = 400  # on a channel; more could not be told apart
_MOST_FRAMES = 600


class View(NamedTuple):
    start_s: float
    end_s: float
    columns: int


def picture(sound: Sound, levels: Pyramid, view: View) -> dict[str, Any]:
    """Each channel's spectrogram and waveform. Columns that are not known yet are left off."""
    recording, length_s = sound.recording, view.end_s - view.start_s
    samples = length_s * recording.rate_hz * recording.channels
    quick = samples <= _MOST_DECODED_SAMPLES and length_s * len(sound.channels) <= _MOST_CHANNEL_S
    if quick or length_s <= _ALWAYS_DECODED_S:
        over_floor_db, waves = _decoded(sound, view)
        known = 1.0
    else:
        over_floor_db, waves = _from_overview(levels, view)
        known = over_floor_db.shape[1] / view.columns
    peaks = np.abs(waves).max(axis=(1, 2), keepdims=True, initial=1e-12)
    return {
        "known": known,
        "bands_hz": band_centres_hz(shown_rate_hz(recording)).round().tolist(),
        "spectrograms": [_encoded(each) for each in brightness(over_floor_db)],
        "waves": [_encoded((128 + 127 * each).astype(np.uint8)) for each in waves / peaks],
    }


def marks(
    rows: np.ndarray,
    labels: dict[int, ChannelLabels],
    scores: Pyramid | None,
    view: View,
    limits: Limits,
    kinds: Sequence[str],
) -> list[dict[str, Any]]:
    """For each channel: scores, events, labels and reviewed time."""
    rows = rows[(rows["offset_s"] > view.start_s) & (rows["onset_s"] < view.end_s)]
    curves = scores.columns(*view) if scores else np.empty((0, len(labels)), np.uint8)
    logged, channels = passing(rows, limits), []
    for column, (channel, own_labels) in enumerate(labels.items()):
        own = rows["channel"] == channel
        shown: dict[str, Any] = {
            "scores": _encoded(curves[:, column]),
            "reviewed": _coarse(own_labels.reviewed, view),
        }
        if np.count_nonzero(own) <= _MOST_MARKS:
            shown["events"] = described(np.sort(rows[own], order="onset_s"), limits, kinds)
        else:
            span = (view.start_s, view.end_s)
            counts = np.histogram(rows["onset_s"][own & logged], max(1, view.columns // 4), span)[0]
            shown["event_counts"] = counts.tolist()
        seen = [
            label
            for label in own_labels.sounds
            if label.offset_s > view.start_s and label.onset_s < view.end_s
        ]
        if len(seen) <= _MOST_MARKS:
            shown["labels"] = [label._asdict() for label in seen]
        else:
            shown["labelled"] = _coarse(merged([label.span for label in seen]), view)
        channels.append(shown)
    return channels


def described(rows: np.ndarray, limits: Limits, kinds: Sequence[str]) -> list[dict[str, Any]]:
    return [
        {
            "sound": int(row["sound"]),
            "channel": int(row["channel"]),
            "onset_s": round(float(row["onset_s"]), 6),
            "offset_s": round(float(row["offset_s"]), 6),
            "score": round(float(row["score"]), 3),
            "prominence_db": None if math.isnan(db := float(row["prominence_db"])) else db,
            "kind": kinds[row["kind"]],
            "verdict": Verdict(row["verdict"]).name.lower(),
            "near_miss": not logged,
        }
        for row, logged in zip(rows, passing(rows, limits).tolist(), strict=True)
    ]


def _decoded(sound: Sound, view: View) -> tuple[np.ndarray, np.ndarray]:
    excerpt = read_excerpt(sound.recording, sound.channels, view.start_s, view.end_s)
    audio = without_rumble(excerpt)
    first, end = excerpt.sample_at(view.start_s), excerpt.sample_at(view.end_s)
    edges = np.linspace(first, end, view.columns + 1, dtype=int).clip(max=audio.shape[1] - 1)
    extremes = [each.reduceat(audio, edges, axis=1)[:, :-1] for each in (np.minimum, np.maximum)]
    # Frames last so long that more of them would show nothing more.
    frames = min(view.columns, _MOST_FRAMES) if len(audio) > 2 else view.columns
    return spectrogram_db(excerpt, view.start_s, view.end_s, frames), np.stack(extremes, axis=-1)


def _from_overview(levels: Pyramid, view: View) -> tuple[np.ndarray, np.ndarray]:
    levels_db = as_db(levels.columns(*view).swapaxes(0, 1))
    heights = np.sqrt(np.exp(levels_db[..., 2:] * np.float32(np.log(10) / 10)).sum(axis=-1))
    over_floor_db = levels_db - floor_db(levels_db) if levels_db.size else levels_db
    return over_floor_db, np.stack([-heights, heights], axis=-1)


def _coarse(spans: Spans, view: View) -> list[list[float]]:
    seen = spans[(spans[:, 1] > view.start_s) & (spans[:, 0] < view.end_s)]
    return merged(seen, (view.end_s - view.start_s) / view.columns).tolist()


def _encoded(values: np.ndarray) -> str:
    return base64.b64encode(values.tobytes()).decode()
