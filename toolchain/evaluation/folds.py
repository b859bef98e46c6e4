"""Cross-validation: each person is scored by a model that was trained without them."""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from edge_runtime.bundle import SUFFIX, Bundle, load_bundle
from edge_runtime.errors import SomasoundError
from edge_runtime.log.records import ModelSummary
from edge_runtime.progress import say
from toolchain.datasets.manifest import Entry, by_file
from toolchain.datasets.splits import folds_by_person
from toolchain.evaluation.channels import without_other_tasks
from toolchain.evaluation.heart import models_section
from toolchain.evaluation.judging import Judge
from toolchain.evaluation.models import Heard, judge_file, span_fields
from toolchain.evaluation.notes import data_notes, span_notes
from toolchain.evaluation.replays import Replayed, replay_file
from toolchain.evaluation.result import SPAN_GUARDS, Evaluation, Result, labels_id
from toolchain.jobs import Workers
from toolchain.scoring.events import total

# Writes a bundle to the path. It must pickle.
Train = Callable[[list[Entry], Path], object]
Fold = tuple[list[Entry], list[Entry]]  # to train on, and held out
_HOW = "Each fold's int8 model was trained without the people it scored: {}."


def cross_validate(
    train: Train,
    recipe: str,
    entries: Sequence[Entry],
    data: str,
    judge: Judge,
    workers: Workers,
    *,
    count: int | None,
    seed: int = 0,
    keep: Path | None = None,
) -> Evaluation:
    """No `count` leaves one person out at a time. Models in `keep` are not trained again."""
    folds = _folds(entries, count, seed)
    run = partial(_run_fold, train, recipe, judge, keep and keep.resolve())
    heard, summaries = [], []
    for files in workers.map(run, folds):
        heard += files
        judged = [one for file in files for one in file.judged]
        people = sorted({one.entry.person for one in judged})
        summaries.append({"people": people, **total(one.tally for one in judged).figures()})
        say(f"Fold {len(summaries)} of {len(folds)} is scored")
    fields = span_fields(heard)
    entries = without_other_tasks(entries, judge.kinds)
    result = Result(
        subject=f"{len(folds)} folds by person",
        data=data,
        labels_id=labels_id(entries, judge),
        notes=[
            *data_notes(entries),
            *span_notes(entries, judge, fields["overall"]),
            _HOW.format(recipe),
        ],
        guarded=SPAN_GUARDS,
        folds=summaries,
        **fields,
    )
    return Evaluation(result)


def grade_folds(
    train: Train,
    recipe: str,
    entries: Sequence[Entry],
    data: str,
    judge: Judge,
    workers: Workers,
    *,
    count: int | None,
    seed: int = 0,
    keep: Path | None = None,
) -> Evaluation:
    """As `cross_validate`, for a model that grades heart clips."""
    folds = _folds(entries, count, seed)
    heard, summaries = [], []
    for fold in workers.map(partial(_grade_fold, train, recipe, keep and keep.resolve()), folds):
        heard.append(fold)
        _, replays = fold
        people = sorted({replay.entry.person for replay in replays})
        summaries.append({"people": people, **models_section([fold]).figures})
        say(f"Fold {len(summaries)} of {len(folds)} is scored")
    section = models_section(heard)
    result = Result(
        subject=f"{len(folds)} folds by person",
        data=data,
        labels_id=labels_id(entries, judge),
        notes=[*data_notes(entries), _HOW.format(recipe)],
        guarded=section.guarded,
        folds=summaries,
        overall=section.figures,
    )
    return Evaluation(result, section.blocks)


def _folds(entries: Sequence[Entry], count: int | None, seed: int) -> list[Fold]:
    unsplit = [entry.model_copy(update={"split": None}) for entry in entries]
    return folds_by_person(unsplit, count, seed)


def _grade_fold(
    train: Train, recipe: str, keep: Path | None, fold: Fold
) -> tuple[ModelSummary, list[Replayed]]:
    bundle, (_, held_out) = _trained(train, recipe, keep, fold), fold
    return bundle.summary, [
        each for file in by_file(held_out) for each in replay_file(bundle, file)
    ]


def _run_fold(
    train: Train, recipe: str, judge: Judge, keep: Path | None, fold: Fold
) -> list[Heard]:
    bundle, (_, held_out) = _trained(train, recipe, keep, fold), fold
    files = by_file(without_other_tasks(held_out, judge.kinds))
    return [judge_file(replay_file(bundle, same_file), judge) for same_file in files]


def _trained(train: Train, recipe: str, keep: Path | None, fold: Fold) -> Bundle:
    training, held_out = fold
    name = hashlib.sha256(f"{recipe} {training!r}".encode()).hexdigest()[:12]
    with tempfile.TemporaryDirectory() as scratch:
        path = (keep or Path(scratch)) / f"fold-{name}{SUFFIX}"
        if not path.is_file():
            try:
                train(training, path)
            except SomasoundError as error:
                raise SomasoundError(f"the fold without {held_out[0].person}: {error}") from error
        return load_bundle(path)
