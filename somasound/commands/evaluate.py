"""`evaluate`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from edge_runtime.errors import SomasoundError
from edge_runtime.progress import say
from somasound.commands import NEEDS_ATTENTION, app
from somasound.commands.options import (
    JobsOption,
    JsonFlag,
    SchedulerOption,
    TrainingSeed,
    say_warnings,
)

if TYPE_CHECKING:
    from toolchain.datasets.manifest import Entry
    from toolchain.spotter.options import Options


class Tentative(StrEnum):
    BACKGROUND = "background"
    IGNORE = "ignore"
    EVENT = "event"


@app.command()
def evaluate(
    labels: Annotated[
        Path, Argument(help="A manifest, a folder of labelled recordings, or a label file.")
    ],
    detections: Annotated[
        str | None,
        Argument(help="A second label file or folder to score, in place of a model."),
    ] = None,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            metavar="BUNDLE",
            help="A bundle or a shipped model's name. With folds, the model to fine-tune."
            " [default: the shipped model that suits the labels]",
        ),
    ] = None,
    config: Annotated[
        str | None,
        Option(metavar="FILE", help="Play whole shirts with this config or preset."),
    ] = None,
    split: Annotated[
        str | None,
        Option(
            metavar="NAME", help="train, validation, test or all. [default: test, if there is one]"
        ),
    ] = None,
    kinds: Annotated[
        str, Option(metavar="A,B", help="The kinds of label that are events, such as s1,s2.")
    ] = "",
    tentative: Annotated[
        Tentative, Option(case_sensitive=False, help="What tentative labels count as.")
    ] = Tentative.BACKGROUND,
    min_prominence: Annotated[
        float | None,
        Option(
            min=0, max=200, metavar="DB", help="Count only events that stand so far over the floor."
        ),
    ] = None,
    collar: Annotated[
        float,
        Option(min=0, metavar="S", help="Seconds that an onset may be off, for the onset F1."),
    ] = 0.05,
    duration: Annotated[
        float | None,
        Option(min=0.001, max=1e8, metavar="S", help="The length, where there is no audio."),
    ] = None,
    out: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Write a .json result or an .html page. Repeatable."),
    ] = None,
    baseline: Annotated[
        Path | None,
        Option(help="Another model, or a saved .json result. Exit with status 3 if worse."),
    ] = None,
    tolerance: Annotated[
        float,
        Option(
            min=0, max=1, metavar="SHARE", help="How far a figure may fall behind the baseline."
        ),
    ] = 0.005,
    folds: Annotated[
        int | None,
        Option(min=2, metavar="N", help="Train and score this many folds, grouped by person."),
    ] = None,
    leave_one_out: Annotated[
        bool, Option("--leave-one-out", help="Train and score a fold for each person.")
    ] = False,
    size: Annotated[
        str | None, Option(metavar="NAME", help="The network that folds train.")
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, metavar="N", help="Training steps in each fold.")
    ] = None,
    keep: Annotated[
        Path | None, Option(help="Keep the folds' models here, so that a rerun resumes.")
    ] = None,
    seed: TrainingSeed = 0,
    jobs: JobsOption = 1,
    scheduler: SchedulerOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a model, or a second set of labels, against labels."""
    from toolchain.evaluation import outputs, report, request
    from toolchain.evaluation.comparison import compare, side_by_side
    from toolchain.evaluation.judging import Judge
    from toolchain.jobs import Workers
    from toolchain.page import as_text

    model = models[0] if models else None
    trains = folds is not None or leave_one_out
    if models and len(models) > 1:
        raise SomasoundError("give --model once; to compare two, give the older as --baseline")
    if config and trains:
        raise SomasoundError("folds score each channel alone; leave out --config")
    if detections and (model or trains):
        raise SomasoundError(f"give one thing to score: {detections}, or else --model or folds")
    if folds and leave_one_out:
        raise SomasoundError("give --folds or --leave-one-out, not both")
    if not trains and (size or steps or keep):
        raise SomasoundError("--size, --steps and --keep need --folds or --leave-one-out")
    workers = Workers(jobs, scheduler)
    outputs.check_outputs(out or [], baseline)
    judge = Judge(
        frozenset(kinds.replace(",", " ").split()),
        tentative.value,
        collar,
        with_snr=bool(out) or as_json,
        min_prominence_db=min_prominence,
    )
    if trains and not split:
        split = "all"
    asked = request.Request(labels, judge, split.lower() if split else None, duration, config)
    score_baseline = request.baseline_scorer(asked, baseline, workers) if baseline else None
    warnings: list[str] = []
    try:
        if trains:
            from toolchain.evaluation.folds import evaluate_folds
            from toolchain.spotter.options import Options

            training = Options(
                size=(size or "belt").lower(), steps=steps, fine_tune=model, seed=seed
            )
            evaluation = evaluate_folds(
                asked, folds, training, keep, workers, warnings.append, train_heart=_train_heart
            )
        else:
            evaluation = request.evaluate(asked, model or detections, workers, warnings.append)
    finally:
        say_warnings(warnings)
    evaluation.result.warnings, evaluation.result.source = warnings, str(labels.absolute())
    changes = []
    try:
        if score_baseline:
            saved = score_baseline()
            changes = compare(evaluation.result, saved, tolerance)
            evaluation = side_by_side(evaluation, saved, changes)
    finally:  # A baseline that does not fit must not cost the work.
        outputs.write_outputs(evaluation, out or [])
    result = evaluation.result
    if as_json:
        print(result.model_dump_json(indent=1))
    else:
        heading = "\n".join([report.title(result), *result.notes])
        print(as_text([heading, *report.summary_blocks(evaluation)]))
    if worse := [change.describe() for change in changes if change.worse]:
        say(f"Worse than {baseline}: {'; '.join(worse)}")
        raise typer.Exit(NEEDS_ATTENTION)


def _train_heart(asked: "Options", entries: list["Entry"], out: Path) -> None:
    from toolchain.tasks.heart import options, recipe

    base = str(asked.fine_tune) if asked.fine_tune else None
    recipe.train_heart(entries, out, options.Options(base, steps=asked.steps, seed=asked.seed))
