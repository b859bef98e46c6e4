"""Each 10 s of a chest recording, with its label and what was said of it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from edge_runtime import i2s
from edge_runtime.detectors.heart.finding import CLEAR_KINDS, CLIP_S, MURMUR, NO_MURMUR, UNCLEAR
from edge_runtime.errors import SomasoundError
from edge_runtime.spans import EPSILON_S, Spans, as_spans, overlap_s
from toolchain.datasets.kinds import BACKGROUND_KINDS, TASK_KINDS
from toolchain.datasets.manifest import Entry
from toolchain.evaluation.replays import Replayed

CLIP_KINDS = (*CLEAR_KINDS, UNCLEAR)
# Each label that a study may give a clip, and the kind that it is scored and trained as.
KIND_OF_LABEL = {
    **{kind: kind for kind in CLIP_KINDS},
    "normal": NO_MURMUR,
    "no_murmur": NO_MURMUR,
    "abnormal": MURMUR,
}
_MAX_CLIPS = 100 * 86_400 // CLIP_S


class Clip(NamedTuple):
    person: str
    truth: str | None
    kind: str = UNCLEAR  # A clip that the runtime dropped is as good as unclear.
    rate_bpm: int | None = None
    marked_bpm: float | None = None  # only where at least half of the clip is annotated
    score: float = 0.5
    site: str = ""


def replayed_clips(replay: Replayed) -> Iterable[Clip]:
    entry, clips = replay.entry, _clip_spans(replay.entry)
    events = {event.start_sample / i2s.RATE_HZ: event for event in replay.events}
    labels = zip(clips[:, 0], _truths(entry, clips), marked_rates_bpm(entry, clips), strict=True)
    for start_s, truth, marked_bpm in labels:
        clip = Clip(
            entry.person, truth, marked_bpm=marked_bpm, site=f"{entry.audio} {entry.channel}"
        )
        event = events.get(start_s)
        if event:
            clip = clip._replace(kind=event.kind, rate_bpm=event.rate_bpm, score=event.score)
        yield clip


def labelled_clips(entry: Entry, other: Entry) -> Iterable[Clip]:
    """The verdicts are those of a second set of labels."""
    clips = _clip_spans(entry)
    for truth, kind in zip(_truths(entry, clips), _kinds_over(other, clips), strict=True):
        yield Clip(entry.person, truth, kind or UNCLEAR)


def clip_labels(entry: Entry) -> Sequence[str | None]:
    """The labelled kind of each clip that a replay gives."""
    return _truths(entry, _clip_spans(entry))


def require_labels(entries: Sequence[Entry], data: str, *, beats_count: bool) -> None:
    """Refuse data with no label for a heart, or with one that would drop out of the scores."""
    if unknown := sorted({name for entry in entries for name in _unknown_labels(entry)}):
        first = next(entry for entry in entries if unknown[0] in _unknown_labels(entry))
        raise SomasoundError(
            f"{data} has the clip label(s) {', '.join(unknown):.200} (as in {first.audio.name}),"
            f" which a heart model cannot use; change each to one of {', '.join(KIND_OF_LABEL)}"
        )
    names = [*KIND_OF_LABEL, "s1"] if beats_count else [*KIND_OF_LABEL]
    labelled = [entry for entry in entries if entry.clip_label or len(entry.spans(names))]
    if not labelled:
        raise SomasoundError(
            f"{data} has nothing to score heart sounds by; label each {CLIP_S} s"
            f" ({', '.join(CLEAR_KINDS)}), give each recording a clip_label in people.csv,"
            " or label its beats s1"
        )
    if not any(len(_clip_spans(entry)) for entry in labelled):
        raise SomasoundError(
            f"a heart model needs {CLIP_S} s, but {data} has only shorter recordings"
        )


def unused_label_notes(entries: Sequence[Entry]) -> list[str]:
    """Names the heart labels that decide no clip's truth."""
    unused = []
    for entry in entries:
        clips = _clip_spans(entry)
        truths = np.array(_truths(entry, clips), object)
        for kind in CLIP_KINDS:
            spans = entry.spans(_labels_for(kind))
            for onset_s, _ in spans[overlap_s(spans, clips[truths == kind]) < EPSILON_S]:
                unused.append(f"{kind} at {onset_s:g} s in {entry.audio.name}")
    if not unused:
        return []
    return [
        f"Left out {len(unused)} label(s) that cover at most half of a whole {CLIP_S} s clip, or"
        f" differ from their recording's clip_label: {'; '.join(unused):.300}"
    ]


def marked_rates_bpm(entry: Entry, clips: Spans) -> list[float | None]:
    """From the median time between a clip's S1 marks, if at least half of it is annotated."""
    holes, onsets_s = entry.unannotated_spans, entry.spans(["s1"])[:, 0]
    beats = np.column_stack([onsets_s[:-1], onsets_s[1:]])
    beats = beats[overlap_s(beats, holes) < EPSILON_S]
    firsts, ends = (np.searchsorted(beats[:, edge], clips[:, edge]) for edge in (0, 1))
    return [
        float(60 / np.median(np.diff(beats[first:end])))
        if first < end and hole_s <= CLIP_S / 2
        else None
        for first, end, hole_s in zip(firsts, ends, overlap_s(clips, holes), strict=True)
    ]


def _clip_spans(entry: Entry) -> Spans:
    """A shorter recording is one clip if it is labelled as one, as a replay labels it."""
    count = int(entry.duration_s + EPSILON_S) // CLIP_S
    if count > _MAX_CLIPS:
        raise SomasoundError(
            f"{entry.audio.name} would last {entry.duration_s / 86400:.0f} days;"
            " check that its labels' times are in seconds"
        )
    if not count and (entry.clip_label or len(entry.spans(KIND_OF_LABEL))):
        return as_spans([0, entry.duration_s])
    return as_spans(CLIP_S * (np.arange(count)[:, None] + [0, 1]))


def _truths(entry: Entry, clips: Spans) -> Sequence[str | None]:
    if entry.clip_label:
        return [KIND_OF_LABEL[entry.clip_label]] * len(clips)
    return _kinds_over(entry, clips)


def _labels_for(kind: str) -> list[str]:
    return [label for label, meant in KIND_OF_LABEL.items() if meant == kind]


def _unknown_labels(entry: Entry) -> set[str]:
    """An event that lasts over half a clip is meant as a clip's label."""
    long = {label.kind for label in entry.events if label.offset_s - label.onset_s > CLIP_S / 2}
    named = {entry.clip_label} if entry.clip_label else set()
    return (named | (long - BACKGROUND_KINDS - TASK_KINDS)) - KIND_OF_LABEL.keys()


def _kinds_over(entry: Entry, clips: Spans) -> list[str | None]:
    """For each clip, the kind whose firm labels cover more than half of it."""
    covered_s = np.array([overlap_s(clips, entry.spans(_labels_for(kind))) for kind in CLIP_KINDS])
    covers = covered_s > np.diff(clips)[:, 0] / 2
    if (has_two := covers.sum(axis=0) > 1).any():
        start_s, _ = clips[has_two.argmax()]
        raise SomasoundError(
            f"{entry.audio.name}: the clip at {start_s:g} s has two heart labels; delete one"
        )
    return [CLIP_KINDS[own.argmax()] if own.any() else None for own in covers.T]
