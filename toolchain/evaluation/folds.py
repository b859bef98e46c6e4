"""Cross-validation: each person is scored by a model that was trained without them."""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from edge_runtime.bundle import SUFFIX, Bundle, find_bundle, load_bundle
from edge_runtime.errors import SomasoundError
from edge_runtime.log.records import ModelSummary
from edge_runtime.progress import say
from edge_runtime.replay import anchored
from edge_runtime.tasks import HEART
from toolchain.datasets.kinds import target_kinds, task_of
from toolchain.datasets.manifest import Entry, by_file
from toolchain.datasets.matching import Warn
from toolchain.datasets.splits import folds_by_person
from toolchain.evaluation.channels import without_other_tasks
from toolchain.evaluation.heart import models_section
from toolchain.evaluation.heart_clips import CLIP_KINDS, require_labels
from toolchain.evaluation.judging import Judge
from toolchain.evaluation.models import ScoredFile, judge_file, span_fields
from toolchain.evaluation.notes import data_notes, span_notes
from toolchain.evaluation.replays import Replayed, replay_file
from toolchain.evaluation.request import Request, load
from toolchain.evaluation.result import SPAN_GUARDS, Evaluation, Result, labels_id
from toolchain.jobs import Workers
from toolchain.scoring.events import total
from toolchain.spotter.options import Options


class Fold(NamedTuple):
    training: list[Entry]
    held_out: list[Entry]

    @property
    def people(self) -> list[str]:
        return sorted({entry.person for entry in self.held_out})


@dataclass(frozen=True)
class FoldPlan:
    train: Callable[[list[Entry], Path], object]  # It writes a bundle to the path, and must pickle.
    recipe: str  # how it trains, in words
    count: int | None  # None leaves one person out at a time.
    seed: int = 0
    keep: Path | None = None  # A model in this folder is not trained again.

    def folds(self, entries: Sequence[Entry]) -> list[Fold]:
        unsplit = [entry.model_copy(update={"split": None}) for entry in entries]
        return [Fold(*pair) for pair in folds_by_person(unsplit, self.count, self.seed)]

    def model_for(self, fold: Fold) -> Bundle:
        digest = hashlib.sha256(self.recipe.encode())
        for entry in fold.training:
            digest.update(entry.model_dump_json().encode())
        with tempfile.TemporaryDirectory() as scratch:
            path = (self.keep or Path(scratch)) / f"fold-{digest.hexdigest()[:12]}{SUFFIX}"
            if not path.is_file():
                try:
                    self.train(fold.training, path)
                except SomasoundError as error:
                    raise SomasoundError(f"the fold without {fold.people[0]}: {error}") from error
            return load_bundle(path)

    @property
    def note(self) -> str:
        return f"Each fold's int8 model was trained without the people it scored: {self.recipe}."


def evaluate_folds(
    request: Request,
    count: int | None,
    training: Options,
    keep: Path | None,
    workers: Workers,
    warn: Warn,
    *,
    train_heart: Callable[[Options, list[Entry], Path], object],
) -> Evaluation:
    """With folds that train as `somasound train` does."""
    entries, name, _ = load(request, None, warn)
    task, start = task_of(entries), "scratch"
    if training.fine_tune is not None:
        base = find_bundle(training.fine_tune)
        if HEART.name in (task, base.description.task):
            task = base.description.task
        start = f"model {base.model_id}"
        training = replace(training, fine_tune=anchored(training.fine_tune))
    recipe = f"from {start}, {training.steps or 'default'} steps, seed {training.seed}"
    if task == HEART.name and not request.judge.kinds:
        require_labels(entries, name, beats_count=False)
        kinds = target_kinds(entries, {*CLIP_KINDS, task})
        entries = without_other_tasks(entries, kinds)
        train, validate = train_heart, _cross_validate_clips
    else:
        kinds = target_kinds(entries, {task}, request.judge.kinds)
        training = replace(training, labels=tuple(sorted(kinds)))
        recipe = f"size {training.size}, on {'+'.join(training.labels)}, {recipe}"
        train, validate = _train_spotter, cross_validate
    plan = FoldPlan(partial(train, training), recipe, count, training.seed, keep and keep.resolve())
    return validate(plan, entries, name, replace(request.judge, kinds=kinds), workers)


def cross_validate(
    plan: FoldPlan, entries: Sequence[Entry], data: str, judge: Judge, workers: Workers
) -> Evaluation:
    folds = plan.folds(entries)
    scored, summaries = [], []
    for fold, files in zip(folds, workers.map(partial(_score, plan, judge), folds), strict=True):
        scored += files
        tally = total(one.tally for file in files for one in file.judged)
        summaries.append({"people": fold.people, **tally.figures()})
        say(f"Fold {len(summaries)} of {len(folds)} is scored")
    fields = span_fields(scored)
    entries = without_other_tasks(entries, judge.kinds)
    notes = [*data_notes(entries), *span_notes(entries, judge, fields["overall"]), plan.note]
    common = _common_fields(summaries, entries, data, judge)
    return Evaluation(Result(**common, notes=notes, guarded=SPAN_GUARDS, **fields))


def _cross_validate_clips(
    plan: FoldPlan, entries: Sequence[Entry], data: str, judge: Judge, workers: Workers
) -> Evaluation:
    folds = plan.folds(entries)
    graded, summaries = [], []
    for fold, clips in zip(folds, workers.map(partial(_grade, plan), folds), strict=True):
        graded.append(clips)
        summaries.append({"people": fold.people, **models_section([clips]).figures})
        say(f"Fold {len(summaries)} of {len(folds)} is scored")
    section = models_section(graded)
    result = Result(
        **_common_fields(summaries, entries, data, judge),
        notes=[*data_notes(entries), plan.note],
        guarded=section.guarded,
        overall=section.figures,
    )
    return Evaluation(result, section.blocks)


def _common_fields(
    summaries: list[dict[str, Any]], entries: Sequence[Entry], data: str, judge: Judge
) -> dict[str, Any]:
    return {
        "subject": f"{len(summaries)} folds by person",
        "data": data,
        "kinds": sorted(judge.kinds),
        "labels_id": labels_id(entries, judge),
        "folds": summaries,
    }


def _score(plan: FoldPlan, judge: Judge, fold: Fold) -> list[ScoredFile]:
    bundle = plan.model_for(fold)
    files = by_file(without_other_tasks(fold.held_out, judge.kinds))
    return [judge_file(replay_file(bundle, same_file), judge) for same_file in files]


def _grade(plan: FoldPlan, fold: Fold) -> tuple[ModelSummary, list[Replayed]]:
    bundle = plan.model_for(fold)
    files = by_file(fold.held_out)
    return bundle.summary, [each for same_file in files for each in replay_file(bundle, same_file)]


def _train_spotter(options: Options, entries: list[Entry], out: Path) -> None:
    from toolchain.spotter.labelled import train_spotter  # Only training needs TensorFlow.

    train_spotter(entries, out, options)
