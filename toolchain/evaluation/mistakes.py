"""The worst misses and false events, each with what lies around it."""

import heapq
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, FiniteFloat

from edge_runtime.errors import SomasoundError
from edge_runtime.sources.recording import FileRecording
from edge_runtime.spans import Spans
from toolchain.evaluation.judging import Judged
from toolchain.page import Block, Heading, Strip
from toolchain.scoring.events import missed_and_false
from toolchain.spectrogram import brightness, read_excerpt, spectrogram_db

_LISTED, _SHOWN = 100, 8  # of each type: in the JSON, and on the page
_AROUND_S, _LONGEST_PICTURE_S = 1.0, 20.0
_COLUMNS = 400
_HEADINGS = {"missed": "Longest missed labels", "false": "Surest false events"}

MistakeType = Literal["missed", "false"]
Pairs = list[tuple[FiniteFloat, FiniteFloat]]


class Picture(BaseModel):
    """Label against detection, around a mistake."""

    start_s: FiniteFloat
    end_s: FiniteFloat
    labelled: Pairs
    detected: Pairs


class Mistake(BaseModel):
    type: MistakeType
    file: str
    channel: int
    onset_s: FiniteFloat
    offset_s: FiniteFloat
    score: float | None = None  # of a model's false event
    picture: Picture


class _Ranked(NamedTuple):
    score: float
    length_s: float
    onset_s: float
    owner: int  # the index of its channel among those judged


def worst_mistakes(judged: Sequence[Judged]) -> list[Mistake]:
    """Misses by length, then false events by score and length."""
    ranked: dict[MistakeType, list[_Ranked]] = {"missed": [], "false": []}
    for owner, one in enumerate(judged):
        missed, false = missed_and_false(
            one.labelled, one.detected, one.entry.duration_s, one.unscored
        )
        ranked["missed"] += _worst(missed, np.zeros(len(missed)), owner)
        ranked["false"] += _worst(false, one.scores_of(false), owner)
    return [
        _mistake(type, judged[each.owner], each)
        for type, found in ranked.items()
        for each in heapq.nlargest(_LISTED, found)
    ]


def mistake_blocks(mistakes: Sequence[Mistake], top: str) -> Iterator[Block]:
    """Files are named from the folder `top`."""
    for type, heading in _HEADINGS.items():
        if shown := [mistake for mistake in mistakes if mistake.type == type][:_SHOWN]:
            yield Heading(heading)
            yield from (_strip(mistake, top) for mistake in shown)


def _worst(spans: Spans, scores: np.ndarray, owner: int) -> list[_Ranked]:
    lengths_s = spans[:, 1] - spans[:, 0]
    order = np.lexsort((lengths_s, scores))[-_LISTED:]
    rows = np.column_stack([scores, lengths_s, spans[:, 0]])[order]
    return [_Ranked(score, length_s, onset_s, owner) for score, length_s, onset_s in rows.tolist()]


def _mistake(type: MistakeType, judged: Judged, ranked: _Ranked) -> Mistake:
    onset_s, offset_s = ranked.onset_s, ranked.onset_s + ranked.length_s
    start_s = max(0, onset_s - _AROUND_S)
    end_s = min(offset_s + _AROUND_S, start_s + _LONGEST_PICTURE_S, judged.entry.duration_s)

    def seen(spans: Spans) -> Pairs:
        return spans[(spans[:, 1] > start_s) & (spans[:, 0] < end_s)].round(4).tolist()

    return Mistake(
        type=type,
        file=str(judged.entry.audio),
        channel=judged.entry.channel,
        onset_s=round(onset_s, 4),
        offset_s=round(offset_s, 4),
        score=ranked.score or None,
        picture=Picture(
            start_s=round(start_s, 4),
            end_s=round(end_s, 4),
            labelled=seen(judged.labelled),
            detected=seen(judged.detected),
        ),
    )


def _strip(mistake: Mistake, top: str) -> Strip:
    picture = mistake.picture
    caption = (
        f"{os.path.relpath(mistake.file, top)}, channel {mistake.channel},"
        f" {mistake.onset_s:.2f} to {mistake.offset_s:.2f} s"
    )
    if mistake.score is not None:
        caption += f", score {mistake.score:.2f}"
    rows = {"labelled": picture.labelled, "detected": picture.detected}
    return Strip(caption, picture.start_s, picture.end_s, rows, _spectrogram(mistake))


def _spectrogram(mistake: Mistake) -> np.ndarray | None:
    start_s, end_s = mistake.picture.start_s, mistake.picture.end_s
    try:
        excerpt = read_excerpt(FileRecording(Path(mistake.file)), [mistake.channel], start_s, end_s)
    except SomasoundError:
        return None  # Two label files can be scored without their sound.
    return brightness(spectrogram_db(excerpt, start_s, end_s, _COLUMNS)[0]).T[::-1]
