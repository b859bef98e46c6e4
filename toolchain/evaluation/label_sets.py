"""Evaluates one set of labels against another: a second rater's, or an earlier replay's."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import MAX_CHANNELS
from edge_runtime.sources.recording import FileRecording
from edge_runtime.spans import merged
from toolchain.datasets.importing import rows_by_channel
from toolchain.datasets.kinds import (
    BACKGROUND_KINDS,
    TASK_KINDS,
    label_kinds,
    target_kinds,
    task_of,
)
from toolchain.datasets.label_rows import LabelRows
from toolchain.datasets.manifest import Entry, by_file
from toolchain.datasets.matching import RecordingIndex, Warn, find_labels
from toolchain.datasets.rules import LabelRules
from toolchain.evaluation.channels import without_other_tasks
from toolchain.evaluation.curves import snr_segments
from toolchain.evaluation.heart import clips_section
from toolchain.evaluation.heart_clips import (
    KIND_OF_LABEL,
    labelled_clips,
    require_labels,
    unused_label_notes,
)
from toolchain.evaluation.judging import Judge, Judged
from toolchain.evaluation.measures import measure
from toolchain.evaluation.notes import data_notes, span_notes
from toolchain.evaluation.result import SPAN_GUARDS, Evaluation, Result, labels_id

_NEED_A_LENGTH = ("kappa", "false_per_hour", "hours", "event_ratio")
_TASKS_OF_A_SHIRT = ("bowel", "swallow")  # The first that has labels is scored.


def evaluate_labels(
    source: Path,
    entries: Sequence[Entry],
    data: str,
    judge: Judge,
    warn: Warn,
    *,
    lengths_known: bool = True,
) -> Evaluation:
    """`judge.kinds` may be empty, which leaves the choice to the kinds in both sets."""
    detections = _detections(source, entries, warn)
    spotted = {label.kind for own in detections for label in own.events}
    kinds = _kinds_to_score(entries, spotted, judge.kinds)
    has_clip_labels = not spotted.isdisjoint(KIND_OF_LABEL)
    by_clip = has_clip_labels and not judge.kinds and kinds.isdisjoint(_TASKS_OF_A_SHIRT)
    judge = replace(judge, kinds=kinds)
    others = {(other.audio, other.channel): other for other in detections}
    entries = without_other_tasks(entries, kinds)
    pairs = [(entry, others[entry.audio, entry.channel]) for entry in entries]
    common: dict[str, Any] = {
        "subject": str(source),
        "data": data,
        "kinds": sorted(kinds),
        "labels_id": labels_id(entries, judge),
    }
    notes = data_notes(entries) if lengths_known else []
    if by_clip:
        require_labels(entries, data, beats_count=False)
        section = clips_section([clip for pair in pairs for clip in labelled_clips(*pair)], {})
        notes += unused_label_notes(entries)
        result = Result(**common, notes=notes, guarded=section.guarded, overall=section.figures)
        return Evaluation(result, section.blocks)
    # The two sets may name one sound differently, so only what is known to be another is dropped.
    foreign = BACKGROUND_KINDS | label_kinds(entries)
    if kinds & TASK_KINDS:
        foreign |= TASK_KINDS
    counted = spotted - (foreign - kinds)
    judged = {
        (entry.audio, entry.channel): _judged(judge, entry, other, counted)
        for entry, other in pairs
    }
    segments = [
        snr_segments([judged[entry.audio, entry.channel] for entry in same_file])
        for same_file in by_file(entries)
        if judge.with_snr and same_file[0].audio.is_file()
    ]
    fields = measure(list(judged.values()), np.vstack([np.empty((0, 4)), *segments]))
    notes += span_notes(entries, judge, fields["overall"])
    if fields["overall"]["f1"] == 1:
        notes.append("The two sets are the same. If one is a copy, that proves nothing.")
    if not lengths_known:
        fields = _without_lengths(fields)
        notes.append("Kappa and rates need the recording's length: give --duration.")
    return Evaluation(Result(**common, notes=notes, guarded=SPAN_GUARDS, **fields))


def _kinds_to_score(
    entries: Sequence[Entry], spotted: Collection[str], asked: Collection[str]
) -> frozenset[str]:
    labelled = label_kinds(entries) - BACKGROUND_KINDS
    likely = (labelled & {*spotted}) or labelled or spotted or {"bowel"}
    if task_of(entries) == "cough" and {*spotted} <= BACKGROUND_KINDS:
        likely = {"cough"}
    kinds = target_kinds(entries, likely, asked)
    # A shirt's tasks are not one class: heart clips would swamp the rest.
    task = next((task for task in _TASKS_OF_A_SHIRT if task in kinds), None)
    return kinds - (TASK_KINDS - {task}) if task and not asked else kinds


def _judged(judge: Judge, entry: Entry, other: Entry, counted: Collection[str]) -> Judged:
    """The second set's tentative labels and unannotated time are treated like the first's."""
    detected, unscored = replace(judge, kinds=frozenset(counted)).truth(other)
    either = merged(np.vstack([entry.unannotated_spans, unscored])).tolist()
    return judge(entry.model_copy(update={"unannotated": tuple(map(tuple, either))}), detected)


def _detections(source: Path, entries: Sequence[Entry], warn: Warn) -> list[Entry]:
    """Each entry again, with the labels from `source`."""
    strays: list[str] = []
    found = find_labels(RecordingIndex(entry.audio for entry in entries), source, strays.append)
    if not found and (strays or source.is_dir()):
        raise SomasoundError(
            f"{source}: none of its labels is for these recordings, such as {entries[0].audio.name}"
        )
    rows: dict[tuple[Path, int], LabelRows] = {}
    files = by_file(entries)
    for same_file in files:
        audio, only = same_file[0].audio, same_file[0].channel if len(same_file) == 1 else None
        count = MAX_CHANNELS if only or not audio.is_file() else FileRecording(audio).channels
        for channel, own in rows_by_channel(found.get(audio, ()), audio, count, only).items():
            rows[audio, channel] = own
    if silent := len(files) - len(found):
        warn(f"{source} has nothing for {silent} recording(s), so all their events count as missed")
    detections = []
    for entry in entries:
        own = rows.get((entry.audio, entry.channel), LabelRows.of([]))
        events, unannotated = LabelRules(merge_gap_s=0).apply(own, entry.duration_s, warn)
        detections.append(entry.model_copy(update={"events": events, "unannotated": unannotated}))
    return detections


def _without_lengths(fields: dict) -> dict:
    for figures in (fields["overall"], *fields["people"].values(), *fields["channels"]):
        figures |= dict.fromkeys(_NEED_A_LENGTH)
    for name in _NEED_A_LENGTH:
        fields["over_people"].pop(name, None)
    fields["curves"]["event_ratio"] = []
    return fields
