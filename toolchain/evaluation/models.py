"""Evaluates a bundle by what the runtime emits for each recording."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.heart.finding import UNCLEAR
from edge_runtime.progress import progress
from edge_runtime.replay import Player, anchored
from toolchain.datasets.manifest import Entry, by_file
from toolchain.evaluation import heart
from toolchain.evaluation.curves import snr_segments
from toolchain.evaluation.heart_clips import require_labels
from toolchain.evaluation.judging import Judge, Judged
from toolchain.evaluation.measures import measure
from toolchain.evaluation.notes import data_notes, model_notes, span_notes
from toolchain.evaluation.own_output import (
    Likeness,
    likeness,
    own_output_notes,
    refuse_own_output,
)
from toolchain.evaluation.replays import Replayed, Section, replay_file, replay_shirt
from toolchain.evaluation.result import SPAN_GUARDS, Evaluation, Result, labels_id
from toolchain.jobs import Workers

_BATCH_S = 300  # of sound: enough to repay sending it to a worker


class ScoredFile(NamedTuple):
    """One file, replayed and judged."""

    replays: list[Replayed]
    judged: list[Judged]
    snr_segments: np.ndarray
    likeness: Likeness = Likeness(labels=0, events=0, same=0)  # to the model's own output


def evaluate_bundle(
    player: Player,
    bundle: Bundle,
    entries: Sequence[Entry],
    data: str,
    judge: Judge,
    workers: Workers,
) -> Evaluation:
    """`bundle` is the one of the player's models that is scored."""
    grades_clips = _grades_clips(bundle)
    if grades_clips:
        require_labels(entries, data, beats_count=True)
    files = by_file(entries)
    score = partial(_score_batch, player.for_workers(), bundle.description.task, judge)
    heard: list[ScoredFile] = []
    with progress("Replaying", len(files)) as advance:
        for batch in workers.map(score, _batches(files)):
            heard += batch
            advance(len(heard))
    likenesses = {str(file.replays[0].entry.audio): file.likeness for file in heard}
    refuse_own_output(likenesses, clips=grades_clips)
    section = _task_section(bundle, [replay for file in heard for replay in file.replays])
    fields = {"overall": {}} if grades_clips else span_fields(heard)
    fields["overall"] |= section.figures
    notes = data_notes(entries)
    if player.config:
        notes.append(f"Played as a whole shirt, with the rules of {player.config}.")
    if not grades_clips:
        notes += span_notes(entries, judge, fields["overall"])
        notes += own_output_notes(likenesses.values())
    result = Result(
        subject=f"{bundle.description.name} ({bundle.model_id})",
        data=data,
        model=anchored(player.model),
        kinds=sorted(judge.kinds),
        labels_id=labels_id(entries, judge),
        notes=[*notes, *model_notes(bundle)],
        guarded=({} if grades_clips else SPAN_GUARDS) | section.guarded,
        **fields,
    )
    return Evaluation(result, section.blocks)


def judge_file(replays: list[Replayed], judge: Judge) -> ScoredFile:
    replays = [replay.prominent(judge.min_prominence_db) for replay in replays]
    judged = [
        judge(replay.entry, replay.spans, replay.unusable_s)._replace(scores=replay.scores)
        for replay in replays
    ]
    return ScoredFile(replays, judged, snr_segments(judged if judge.with_snr else []))


def span_fields(heard: Sequence[ScoredFile]) -> dict:
    judged = [one for file in heard for one in file.judged]
    return measure(judged, np.vstack([file.snr_segments for file in heard]))


def _score_batch(
    player: Player, task: str, judge: Judge, files: list[list[Entry]]
) -> list[ScoredFile]:
    player = replace(player)  # A worker may keep the original between commands.
    bundle = player.bundle_for(task)
    assert bundle
    replay = partial(replay_shirt, player) if player.config else replay_file
    batch = []
    for replays in (replay(bundle, same_file) for same_file in files):
        if _grades_clips(bundle):
            heard = ScoredFile(replays, [], snr_segments([]))
        else:
            heard = judge_file(replays, judge)
        # The labels may come from a replay with the same least prominence, or with none.
        alike = likeness(heard.replays, bundle.description.kinds)
        if not alike.identical:
            alike = likeness(replays, bundle.description.kinds)
        batch.append(heard._replace(likeness=alike))
    return batch


def _batches(files: Iterable[list[Entry]]) -> Iterator[list[list[Entry]]]:
    batch, seconds = [], 0.0
    for same_file in files:
        batch.append(same_file)
        seconds += same_file[0].duration_s * len(same_file)
        if seconds >= _BATCH_S:
            yield batch
            batch, seconds = [], 0.0
    if batch:
        yield batch


def _grades_clips(bundle: Bundle) -> bool:
    """The heart model's events are verdicts on 10 s, not sounds with an onset."""
    return UNCLEAR in bundle.description.kinds


def _task_section(bundle: Bundle, replays: Sequence[Replayed]) -> Section:
    if _grades_clips(bundle):
        return heart.task_section(bundle, replays)
    if bundle.description.task == "swallow":
        from toolchain.evaluation.swallow import tables  # It brings the simulator and SciPy.

        return tables.task_section(bundle, replays)
    return Section({}, [], {})
