"""Folds that train as `somasound train bowel` does."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from edge_runtime.bundle import find_bundle
from edge_runtime.replay import anchored
from toolchain.datasets.kinds import target_kinds
from toolchain.datasets.manifest import Entry
from toolchain.datasets.matching import Warn
from toolchain.evaluation.folds import cross_validate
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
) -> Evaluation:
    entries, name, _ = load(request, None, warn)
    kinds = target_kinds(entries, {task_of(entries)}, request.judge.kinds)
    training = replace(training, labels=tuple(sorted(kinds)))
    start = "scratch"
    if training.fine_tune is not None:
        start = f"model {find_bundle(training.fine_tune).model_id}"
        training = replace(training, fine_tune=anchored(training.fine_tune))
    recipe = (
        f"size {training.size}, on {'+'.join(training.labels)}, from {start},"
        f" {training.steps or 'default'} steps, seed {training.seed}"
    )
    judge = replace(request.judge, kinds=kinds)
    return cross_validate(
        partial(_train, training),
        *(recipe, entries, name, judge, workers),
        count=count,
        seed=training.seed,
        keep=keep,
    )


def _train(options: Options, entries: list[Entry], out: Path) -> None:
    # Only a fold that trains needs TensorFlow.
    from toolchain.spotter.labelled import train_spotter

    train_spotter(entries, out, options)
