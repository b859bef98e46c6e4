"""An evaluation as tables and plots."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from toolchain.evaluation.mistakes import mistake_blocks
from toolchain.evaluation.result import Evaluation, Result
from toolchain.page import Block, Heading, Plot, Table, Terms, cell, new_axes
from toolchain.scoring.events import TIMING_ERRORS

FIGURE_NAMES = {
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "kappa": "Cohen's kappa",
    "event_precision": "event precision",
    "event_recall": "event recall",
    "event_f1": "event F1",
    "onset_f1": "onset F1",
    "found_share": "labels found",
    "false_per_hour": "false events an hour",
    "labelled": "labelled events",
    "detected": "detected events",
    "hours": "hours scored",
    "event_ratio": "event ratio",
}
_COUNTS = ("labelled", "detected")
_BRIEF = ("precision", "recall", "f1", "event_f1", "false_per_hour")
_CURVES = {
    "snr": (
        "min_snr_db",
        "10 s segments with an SNR of at least (dB)",
        "Over signal-to-noise ratio",
    ),
    "duration": ("min_duration_s", "events that last at least (s)", "Over event duration"),
    "event_ratio": (
        "event_ratio",
        "share of time that is events",
        "Expected at other event ratios",
    ),
}
_MOST_ROWS = 20
_SPAN_TERMS = Terms(
    {
        "precision": "Of the seconds that were detected, the share that is labelled.",
        "recall": "Of the seconds that are labelled, the share that was detected.",
        "F1": "Precision and recall as one figure, their harmonic mean. 1 is perfect.",
        "Cohen's kappa": "Agreement over all scored time, where 0 is chance and 1 is perfect.",
        "sample-wise": "Counted in seconds, so a long event weighs more than a short one.",
        "event precision, recall, F1": "The same three, counted in events. A label and a"
        " detection that overlap are a pair, and each is in one pair at most.",
        "onset F1": "Event F1, where a pair must start within the collar (0.05 s by default).",
        "labels found": "The share of labels that any detection overlaps.",
        "false event": "A detection that overlaps no label: a false positive.",
        "event ratio": "The share of scored time that is labelled as an event.",
        "pooled": "Over all scored time together.",
        "median, IQR": "The middle person's figure, and the width of the range that holds the"
        " middle half of the people (the interquartile range).",
        "insertion, overfill, merge": "Seconds detected but not labelled: on their own, at a"
        " label's edge, or joining two labels.",
        "deletion, underfill, fragmentation": "Seconds labelled but not detected: a whole label,"
        " its edge, or its middle.",
        "SNR": "Signal-to-noise ratio: the events' power over their background's, above 60 Hz.",
        "-": "There was nothing to divide by.",
    }
)
_CLIP_TERMS = Terms(
    {
        "clip": "Ten seconds of sound, which get one verdict.",
        "recall": "Of the clips that have a label, the share that got it as their verdict.",
        "mean recall": "The mean of each grade's recall, so a rare grade weighs as much as a"
        " common one.",
        "sensitivity": "Of those with a murmur, the share in whom one was found.",
        "specificity": "Of those with no murmur, the share in whom none was found.",
        "-": "There was nothing to divide by.",
    }
)


def title(result: Result) -> str:
    return f"{result.subject} against {result.data}"


def summary_blocks(evaluation: Evaluation) -> list[Block]:
    """What fits a terminal."""
    result = evaluation.result
    return [*(_span_tables(result) if result.channels else ()), *evaluation.blocks]


def page_blocks(evaluation: Evaluation) -> Iterator[Block]:
    result = evaluation.result
    yield from result.notes
    yield from (f"Warning: {warning}" for warning in result.warnings[:_MOST_ROWS])
    yield from summary_blocks(evaluation)
    yield Heading("What the terms mean")
    if not result.channels:
        yield _CLIP_TERMS
        return
    yield _SPAN_TERMS
    # People's folders often hold files of the same name.
    top = os.path.commonpath([Path(one["file"]).parent for one in result.channels])
    yield from mistake_blocks(result.mistakes, top)
    if result.mistakes:
        yield (
            "To hear these and more, save the result with --out FILE.json, then run:"
            " somasound review FILE.json"
        )
    yield Heading("Plots")
    yield _timing_plot(result)
    if len(result.people) > 1:
        yield _people_plot(result)
    for name, points in result.curves.items():
        if points:
            yield _curve_plot(points, *_CURVES[name])
    yield Heading("Details")
    columns = (*_BRIEF, "labelled", "hours")
    header = [FIGURE_NAMES[name] for name in columns]
    people = [[person, *map(own.get, columns)] for person, own in result.people.items()]
    yield Table("By person", ["person", *header], people)
    worst = sorted(result.channels, key=_error_s, reverse=True)[:_MOST_ROWS]
    rows = [
        [os.path.relpath(one["file"], top), one["channel"], *map(one.get, columns)] for one in worst
    ]
    yield Table("Recordings with the most time in error", ["file", "channel", *header], rows)


def _span_tables(result: Result) -> Iterator[Table]:
    spread = ["median", "IQR"] if len(result.people) > 1 else []

    def row(words: str, figure: str) -> list[object]:
        over_people = result.over_people.get(figure, {})
        values = [result.overall[figure], *(over_people.get(name.lower()) for name in spread)]
        return [words, *(map(_count, values) if figure in _COUNTS else values)]

    over = f"; median and IQR over {len(result.people)} people" if spread else ""
    yield Table(
        f"Scores (sample-wise unless named otherwise{over})",
        ["", "pooled", *spread],
        [row(words, figure) for figure, words in FIGURE_NAMES.items()],
    )
    yield Table(
        "Timing errors (s)",
        ["", "total", *spread],
        [row(error, f"{error}_s") for error in TIMING_ERRORS],
    )
    header = [FIGURE_NAMES[name] for name in _BRIEF]
    for name, parts in (("group", result.groups), ("site", result.sites)):
        if len(parts) > 1:
            rows = [
                [key, part["people"], *(_spread(part["over_people"].get(each)) for each in _BRIEF)]
                for key, part in parts.items()
            ]
            yield Table(f"By {name}: median (IQR) over people", [name, "people", *header], rows)
    if result.folds:
        rows = [
            [number, len(fold["people"]), *map(fold.get, _BRIEF)]
            for number, fold in enumerate(result.folds, 1)
        ]
        yield Table("By fold", ["fold", "people", *header], rows)


def _count(value: float | None) -> str | None:
    """A median of counts is a float, and may end in a half."""
    return None if value is None else f"{value:.10g}"


def _spread(spread: Mapping[str, float] | None) -> str | None:
    return f"{cell(spread['median'])} ({cell(spread['iqr'])})" if spread else None


def _error_s(figures: Mapping[str, Any]) -> float:
    return sum(figures[f"{error}_s"] for error in TIMING_ERRORS)


def _timing_plot(result: Result) -> Plot:
    axes = new_axes("seconds", height_in=2.4)
    for words, errors in (
        ("detected, not labelled", ("merge", "overfill", "insertion")),
        ("labelled, not detected", ("fragmentation", "underfill", "deletion")),
    ):
        axes.barh(errors, [result.overall[f"{error}_s"] or 0 for error in errors], label=words)
    axes.set_xlim(left=0)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return Plot("Timing errors", axes)


def _people_plot(result: Result) -> Plot:
    axes = new_axes("the person's event ratio", "F1")
    scored = [(own["event_ratio"], own["f1"]) for own in result.people.values()]
    points = [point for point in scored if None not in point]
    axes.plot([x for x, _ in points], [y for _, y in points], "o", alpha=0.6, clip_on=False)  # type: ignore[arg-type]
    axes.set(ylim=(0, 1), xlim=(0, None))
    return Plot("F1 by person", axes)


def _curve_plot(points: Sequence[Mapping[str, Any]], x: str, x_label: str, caption: str) -> Plot:
    axes = new_axes(x_label)
    for figure, style in (("precision", "o--"), ("recall", "s:"), ("f1", "^-")):
        values = [point[figure] for point in points]
        axes.plot(
            [point[x] for point in points], values, style, label=FIGURE_NAMES[figure], clip_on=False
        )
    axes.set(ylim=(0, 1), xscale="log" if x == "event_ratio" else "linear")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return Plot(caption, axes)
