"""Scores what the runtime logged, clip by clip and person by person."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.heart.finding import (
    CAVEAT,
    CLEAR_KINDS,
    CLIP_S,
    GRADES,
    KIND_WORDS,
    MURMUR,
    NO_MURMUR,
    UNCLEAR,
    SiteClips,
    judge_person,
)
from edge_runtime.log.records import ModelSummary
from toolchain.evaluation.heart_clips import CLIP_KINDS, Clip, replayed_clips, unused_label_notes
from toolchain.evaluation.replays import HIGHER_IS_BETTER, LOWER_IS_BETTER, Replayed, Section
from toolchain.page import Block, Table
from toolchain.scoring.classes import confusion, interval_over_people, uar

RATE_TOLERANCE_BPM = 5
TITLES = {
    "two_class_uar": "Mean recall (UAR), murmur or none",
    "three_class_uar": "Mean recall (UAR), none, soft or loud",
    "clips_right": "Clips given their label",
    "clip_sensitivity": "Murmur clips that are found",
    "clip_specificity": "Clips without a murmur that are cleared",
    "rate_within_5_bpm": "Heart rate within 5 a minute",
    "annotated_unclear": "Annotated clips called unclear",
    "person_specificity": "People without a murmur who are cleared",
    "person_sensitivity": "People with a murmur who are flagged",
}
_TWO_CLASSES = {**dict.fromkeys(CLEAR_KINDS, MURMUR), NO_MURMUR: NO_MURMUR}


def task_section(bundle: Bundle, replays: Sequence[Replayed]) -> Section:
    return models_section([(bundle.summary, replays)])


def models_section(heard: Sequence[tuple[ModelSummary, Sequence[Replayed]]]) -> Section:
    """Each person's recordings must have been heard by one model, whose rule judges them."""
    clips: list[Clip] = []
    flagged: list[bool] = []  # for each person with a murmur
    cleared: list[bool] = []  # for each person without
    unjudged = 0
    for model, replays in heard:
        own = [clip for replay in replays for clip in replayed_clips(replay)]
        clips += own
        for has_murmur, sites in sites_by_person(own):
            raised = judge_person(sites, model).raised
            (flagged if has_murmur else cleared).append(raised == has_murmur)
            if raised is None:
                unjudged += 1
    marked = [clip for clip in clips if clip.marked_bpm]
    shares = {
        "rate_within_5_bpm": ("clips", [_rate_is_right(clip) for clip in marked]),
        "annotated_unclear": ("clips", [clip.kind == UNCLEAR for clip in marked]),
        "person_specificity": ("people", cleared),
        "person_sensitivity": ("people", flagged),
    }
    section = clips_section(clips, shares)
    notes = unused_label_notes([replay.entry for _, replays in heard for replay in replays])
    if unjudged:
        notes.append(f"{unjudged} person(s) got no finding, which counts as a wrong one.")
    return section._replace(blocks=[*section.blocks, *notes, f"{CAVEAT}."])


def clips_section(clips: Sequence[Clip], shares: Mapping[str, tuple[str, list[bool]]]) -> Section:
    """`shares` are further figures, each with what it counts and the outcomes."""
    labelled = [clip for clip in clips if clip.truth]
    figures: dict[str, float | None] = {}
    rows: list[Sequence[object]] = []
    for name, task in class_tasks(labelled).items():
        interval: Sequence[float | None] = None, None
        figures[f"{name}_uar"] = value = task.uar()
        if value is not None and len(set(task.people)) > 1:
            interval = interval_over_people(task.truth, task.predicted, task.people, task.classes)
        rows.append([TITLES[f"{name}_uar"], value, *interval, f"{len(task.truth)} clips"])
    either = [(_TWO_CLASSES.get(str(clip.truth)), _TWO_CLASSES.get(clip.kind)) for clip in labelled]
    outcomes_of = {
        "clips_right": ("clips", [_has_its_label(clip) for clip in labelled]),
        "clip_sensitivity": ("clips", [said == MURMUR for true, said in either if true == MURMUR]),
        "clip_specificity": ("clips", [said == true for true, said in either if true == NO_MURMUR]),
        **shares,
    }
    for name, (unit, outcomes) in outcomes_of.items():
        figures[name] = float(np.mean(outcomes)) if outcomes else None
        rows.append([TITLES[name], figures[name], None, None, f"{len(outcomes)} {unit}"])

    truths, verdicts = [clip.truth for clip in labelled], [clip.kind for clip in labelled]
    kinds = [kind for kind in CLIP_KINDS if kind != MURMUR or kind in truths + verdicts]
    words, matrix = [KIND_WORDS[kind] for kind in kinds], confusion(truths, verdicts, kinds)[:, :-1]
    blocks: list[Block] = [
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
    if ungraded := truths.count(MURMUR):
        blocks.append(
            f"{ungraded} clip(s) are labelled murmur or abnormal with no grade,"
            " so they count for two classes and not for three."
        )
    guarded = {
        name: LOWER_IS_BETTER if name == "annotated_unclear" else HIGHER_IS_BETTER
        for name in figures
    }
    # One of these two may rightly fall when the other rises, and the UAR holds both.
    del guarded["clip_sensitivity"], guarded["clip_specificity"]
    return Section(figures, blocks, guarded)


class ClassTask(NamedTuple):
    truth: list[str]
    predicted: list[str]
    people: list[str]
    classes: Sequence[str]

    def uar(self) -> float | None:
        """Without one of the classes it would be another, easier task, so it has no figure."""
        if set(self.truth) != set(self.classes):
            return None
        return uar(confusion(self.truth, self.predicted, self.classes))


def class_tasks(clips: Sequence[Clip]) -> dict[str, ClassTask]:
    either = [clip for clip in clips if clip.truth in CLEAR_KINDS]
    gives_grades = not any(clip.kind == MURMUR for clip in clips)
    graded = [clip for clip in either if clip.truth in GRADES and gives_grades]
    return {
        "two_class": ClassTask(
            [_TWO_CLASSES[str(clip.truth)] for clip in either],
            [_TWO_CLASSES.get(clip.kind, clip.kind) for clip in either],
            [clip.person for clip in either],
            (NO_MURMUR, MURMUR),
        ),
        "three_class": ClassTask(
            [str(clip.truth) for clip in graded],
            [clip.kind for clip in graded],
            [clip.person for clip in graded],
            GRADES,
        ),
    }


def sites_by_person(clips: Iterable[Clip]) -> list[tuple[bool, Mapping[str, SiteClips]]]:
    """Whether each labelled person has a murmur, and their clips at all sites, labelled or not."""
    sites: dict[str, dict[str, Counter]] = defaultdict(lambda: defaultdict(Counter))
    has_murmur: dict[str, bool] = {}
    for clip in clips:
        sites[clip.person][clip.site][clip.kind, clip.score] += 1
        if clip.truth in CLEAR_KINDS:
            has_murmur[clip.person] = has_murmur.get(clip.person) or clip.truth != NO_MURMUR
    return [(murmur, sites[person]) for person, murmur in has_murmur.items()]


def _has_its_label(clip: Clip) -> bool:
    """Where the label or the verdict gives no grade, any murmur agrees."""
    if MURMUR in (clip.truth, clip.kind):
        return _TWO_CLASSES.get(str(clip.truth)) == _TWO_CLASSES.get(clip.kind)
    return clip.kind == clip.truth


def _rate_is_right(clip: Clip) -> bool:
    if clip.rate_bpm is None or clip.marked_bpm is None:
        return False
    return abs(clip.rate_bpm - clip.marked_bpm) <= RATE_TOLERANCE_BPM
