"""Scores what the runtime logged, clip by clip and person by person."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.heart.finding import (
    CAVEAT,
    CLIP_S,
    GRADES,
    KIND_WORDS,
    NO_MURMUR,
    UNCLEAR,
    murmur_finding,
)
from toolchain.evaluation.heart_clips import CLIP_KINDS, Clip, replayed_clips
from toolchain.evaluation.replays import Replayed, Section
from toolchain.page import Table
from toolchain.scoring.classes import confusion, interval_over_people, uar

RATE_TOLERANCE_BPM = 5
TITLES = {
    "two_class_uar": "Mean recall (UAR), murmur or none",
    "three_class_uar": "Mean recall (UAR), none, soft or loud",
    "clips_right": "Clips given their label",
    "rate_within_5_bpm": "Heart rate within 5 a minute",
    "annotated_unclear": "Annotated clips called unclear",
    "person_specificity": "People without a murmur who are not flagged",
    "person_sensitivity": "People with a murmur who are flagged",
}
_EITHER = {**dict.fromkeys(GRADES, "murmur"), NO_MURMUR: NO_MURMUR}


def task_section(bundle: Bundle, replays: Sequence[Replayed]) -> Section:
    clips = [clip for replay in replays for clip in replayed_clips(replay)]
    marked = [clip for clip in clips if clip.marked_bpm]
    verdicts: dict[bool, list[bool]] = {False: [], True: []}
    for has_murmur, counts in counts_by_person(clips):
        if (raised := murmur_finding(counts, bundle.summary).raised) is not None:
            verdicts[has_murmur].append(raised == has_murmur)
    shares = {
        "rate_within_5_bpm": ("clips", [_rate_is_right(clip) for clip in marked]),
        "annotated_unclear": ("clips", [clip.kind == UNCLEAR for clip in marked]),
        "person_specificity": ("people", verdicts[False]),
        "person_sensitivity": ("people", verdicts[True]),
    }
    section = clips_section(clips, shares)
    note = f"People with too few clear clips get no finding and are not counted. {CAVEAT}."
    return section._replace(blocks=[*section.blocks, note])


def clips_section(clips: Sequence[Clip], shares: Mapping[str, tuple[str, list[bool]]]) -> Section:
    """`shares` are further figures, each with what it counts and the outcomes."""
    labelled = [clip for clip in clips if clip.truth in CLIP_KINDS]
    graded = [clip for clip in labelled if clip.truth in GRADES]
    figures: dict[str, float | None] = {}
    rows: list[Sequence[object]] = []
    people = [clip.person for clip in graded]
    for name, (truth, predicted, classes) in class_tasks(graded).items():
        whole = set(truth) == set(classes)  # Without a class it would be another, easier task.
        value = uar(confusion(truth, predicted, classes)) if whole else None
        interval: Sequence[float | None] = None, None
        if whole and len(set(people)) > 1:
            interval = interval_over_people(truth, predicted, people, classes)
        figures[f"{name}_uar"] = value
        rows.append([TITLES[f"{name}_uar"], value, *interval, f"{len(graded)} clips"])
    agreeing = [clip.kind == clip.truth for clip in labelled]
    for name, (unit, outcomes) in {"clips_right": ("clips", agreeing), **shares}.items():
        figures[name] = float(np.mean(outcomes)) if outcomes else None
        rows.append([TITLES[name], figures[name], None, None, f"{len(outcomes)} {unit}"])

    words = [KIND_WORDS[kind] for kind in CLIP_KINDS]
    matrix = confusion([c.truth for c in labelled], [c.kind for c in labelled], CLIP_KINDS)[:, :-1]
    blocks = [
        Table(
            f"Heart clips of {CLIP_S} s (unclear is a wrong grade; intervals resample people)",
            ["Measure", "Value", "95% from", "to", "Of"],
            rows,
        ),
        Table(
            "Clips by label (rows) and verdict",
            ["", *words],
            [[word, *row] for word, row in zip(words, matrix.tolist(), strict=True) if any(row)],
        ),
    ]
    guarded = {name: -1 if name == "annotated_unclear" else 1 for name in figures}
    return Section(figures, blocks, guarded)


def class_tasks(clips: Sequence[Clip]) -> dict[str, tuple[list[str], list[str], list[str]]]:
    """Truth, predictions and classes of the two tasks, for clips that have a grade."""
    truth, kinds = [str(clip.truth) for clip in clips], [clip.kind for clip in clips]
    either = ([_EITHER.get(kind, kind) for kind in each] for each in (truth, kinds))
    return {
        "two_class": (next(either), next(either), [NO_MURMUR, "murmur"]),
        "three_class": (truth, kinds, list(GRADES)),
    }


def counts_by_person(clips: Iterable[Clip]) -> list[tuple[bool, Mapping[str, int]]]:
    """Whether each labelled person has a murmur, and their clips at all sites by kind."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    has_murmur: dict[str, bool] = {}
    for clip in clips:
        counts[clip.person][clip.kind] += 1
        if clip.truth in GRADES:
            has_murmur[clip.person] = has_murmur.get(clip.person) or clip.truth != NO_MURMUR
    return [(murmur, counts[person]) for person, murmur in has_murmur.items()]


def _rate_is_right(clip: Clip) -> bool:
    if clip.rate_bpm is None or clip.marked_bpm is None:
        return False
    return abs(clip.rate_bpm - clip.marked_bpm) <= RATE_TOLERANCE_BPM
