"""Folds that train as `somasound train` does."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from edge_runtime.bundle import find_bundle
from edge_runtime.replay import anchored
from edge_runtime.tasks import HEART
from toolchain.datasets.kinds import target_kinds
from toolchain.datasets.manifest import Entry
from toolchain.datasets.matching import Warn
from toolchain.evaluation.channels import without_other_tasks
from toolchain.evaluation.folds import cross_validate, grade_folds
from toolchain.evaluation.heart_clips import CLIP_KINDS, require_labels
from toolchain.evaluation.request import Request, load, task_of
from toolchain.evaluation.result import Evaluation
from toolchain.jobs import Workers
from toolchain.spotter.options import Options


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
        entries, train, validate = without_other_tasks(entries, kinds), train_heart, grade_folds
    else:
        kinds = target_kinds(entries, {task}, request.judge.kinds)
        training = replace(training, labels=tuple(sorted(kinds)))
        recipe = f"size {training.size}, on {'+'.join(training.labels)}, {recipe}"
        train, validate = _train, cross_validate
    judge = replace(request.judge, kinds=kinds)
    return validate(
        partial(train, training),
        recipe,
        entries,
        name,
        judge,
        workers,
        count=count,
        seed=training.seed,
        keep=keep,
    )


def _train(options: Options, entries: list[Entry], out: Path) -> None:
    # Only a fold that trains needs TensorFlow.
    from toolchain.spotter.labelled import train_spotter

    train_spotter(entries, out, options)
