"""The study's results as tables, plots and JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from edge_runtime.detectors.heart.finding import CAVEAT, KIND_WORDS, NO_MURMUR
from toolchain.page import Block, Heading, Plot, Table, new_axes
from toolchain.tasks.heart_study.clips import SPLITS, Clips, Task
from toolchain.tasks.heart_study.comparison import BELT, Result, best_of_each, measures, z_test

FORMAT_VERSION = 1
Results = Mapping[str, Sequence[Result]]  # by task
Budgets = Mapping[str, Mapping[str, Any]]  # by method
_COLUMNS = ["Method", "Variant", "Development", "Test", "95% from", "to"]
_MEASURE_TITLES = {"f1": "F1", "g_mean": "G-mean"}


def figures(clips: Clips, results: Results, budgets: Budgets) -> dict[str, Any]:
    tasks = {}
    for task in clips.tasks:
        chosen = best_of_each(results[task.name])
        rows = [
            {
                "method": result.method,
                "variant": result.trial.variant,
                "chosen": any(result is each for each in chosen),
                "development_uar": result.development_uar,
                "test_uar": result.test_uar,
                "interval": result.interval,
                **measures(result.matrix),
                "confusion": result.matrix[:, :-1].tolist(),
                "shap": dict(result.trial.shap),
            }
            for result in results[task.name]
        ]
        tasks[task.name] = {"classes": task.classes, "results": rows}
    return {"format_version": FORMAT_VERSION, "methods": budgets, "tasks": tasks}


def summary(clips: Clips, results: Results, budgets: Budgets) -> list[Block]:
    every = clips.tasks[-1]
    sizes = [
        [split, len(set(clips.people[which])), *np.bincount(every.truth[which]).tolist()]
        for split, which in zip(SPLITS, (clips.train, clips.validation, clips.test), strict=True)
    ]
    caption = "Clips by label. The validation split is the development set"
    if clips.too_short:
        caption += f"; {clips.too_short} recording(s) are shorter than a clip and left out"
    blocks: list[Block] = [Table(caption, ["Split", "People", *_words(every)], sizes)]
    for task in clips.tasks:
        caption = f"{task.name}: UAR of each method's best on the development set"
        blocks.append(Table(caption, _COLUMNS, list(map(_row, best_of_each(results[task.name])))))
    costs = [[name, each["budget"], round(each["cpu_s"])] for name, each in budgets.items()]
    blocks.append(Table("What each method had", ["Method", "Budget", "CPU s"], costs))
    blocks.append("Intervals resample people.")
    if any(result.method == BELT for own in results.values() for result in own):
        blocks.append(
            f"{BELT} is not trained here. People whom it learnt from flatter its figures."
        )
    if NO_MURMUR in every.classes:
        blocks.append(f"{CAVEAT}. The paper's figures come from other data and do not compare.")
    return blocks


def details(clips: Clips, results: Results) -> list[Block]:
    blocks: list[Block] = []
    for task in clips.tasks:
        every = results[task.name]
        if not (best := best_of_each(every)):
            continue
        titles = [_MEASURE_TITLES.get(n, n.capitalize()) for n in measures(best[0].matrix)]
        blocks += [
            Heading(task.name),
            _uar_plot(task, best),
            Table("UAR of every variant", _COLUMNS, list(map(_row, every))),
            Table(
                "Other measures, on the test set",
                ["Method", *titles],
                [[result.method, *measures(result.matrix).values()] for result in best],
            ),
            Table(
                "P values of a row's lead over a column (one-tailed z-test; significant"
                " under 0.05). It takes clips as independent, so it overstates the evidence",
                ["Method", *(result.method for result in best)],
                [[row.method, *(_lead(row, other) for other in best)] for row in best],
            ),
            *(_confusion_table(task, result) for result in best),
        ]
        if shallow := next((result for result in best if result.trial.shap), None):
            blocks.append(_shap_plot(shallow))
    return blocks


def _words(task: Task) -> list[str]:
    return [" or ".join(KIND_WORDS.get(p, p) for p in name.split(" or ")) for name in task.classes]


def _row(result: Result) -> list[object]:
    scores = (result.development_uar, result.test_uar, *result.interval)
    return [result.method, result.trial.variant, *scores]


def _lead(result: Result, other: Result) -> float | None:
    ahead = result.test_uar > other.test_uar
    return z_test(result.test_uar, other.test_uar, int(result.matrix.sum())) if ahead else None


def _confusion_table(task: Task, result: Result) -> Table:
    rows = [
        [word, *(f"{count} ({count / sum(counts):.0%})" for count in counts[:-1])]
        for word, counts in zip(_words(task), result.matrix.tolist(), strict=True)
    ]
    caption = f"{result.method} ({result.trial.variant}): test clips by label (rows) and answer"
    return Table(caption, ["", *_words(task)], rows)


def _uar_plot(task: Task, best: Sequence[Result]) -> Plot:
    axes = new_axes("Unweighted average recall")
    names = [result.method for result in best]
    axes.hlines(names, *np.transpose([result.interval for result in best]), color="C0")
    axes.plot([result.test_uar for result in best], names, "o", label="test")
    axes.plot([result.development_uar for result in best], names, "x", label="development")
    axes.axvline(1 / len(task.classes), color="0.5", linestyle=":", label="chance")
    axes.invert_yaxis()
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return Plot("Each method's best, with the test set's 95% interval", axes)


def _shap_plot(result: Result) -> Plot:
    axes = new_axes("Mean absolute SHAP value", height_in=4.2)
    axes.barh(*zip(*reversed(result.trial.shap), strict=True))
    axes.tick_params(axis="y", labelsize=7)
    axes.locator_params(axis="x", nbins=4)
    return Plot(f"What moves the best shallow model, {result.method}, on the test set", axes)
