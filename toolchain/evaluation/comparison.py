"""Compares a result with a baseline on the same labels."""

from typing import NamedTuple

from edge_runtime.errors import SomasoundError
from toolchain.evaluation.heart import TITLES
from toolchain.evaluation.replays import HIGHER_IS_BETTER
from toolchain.evaluation.report import FIGURE_NAMES
from toolchain.evaluation.result import Evaluation, Result
from toolchain.page import Table, cell

_ALSO_SHOWN = {"precision": HIGHER_IS_BETTER, "recall": HIGHER_IS_BETTER}


class Change(NamedTuple):
    figure: str
    saved: float
    now: float | None
    worse: bool

    def describe(self) -> str:
        return f"{self.figure} went from {cell(self.saved)} to {cell(self.now)}"


def compare(result: Result, baseline: Result, tolerance: float) -> list[Change]:
    """A share may slip by `tolerance`; a rate above 1 by that part of itself."""
    if result.labels_id != baseline.labels_id:
        raise SomasoundError(
            "the baseline was scored on other recordings or labels, so the two cannot be compared;"
            " give the old model itself as --baseline, and --kinds if it has other names for events"
        )
    changes = []
    for figure, sign in baseline.guarded.items():
        if (saved := baseline.overall.get(figure)) is not None:
            now = result.overall.get(figure)
            allowed = tolerance * max(1, abs(saved)) + 1e-9
            holds = now is not None and sign * (saved - now) <= allowed  # NaN does not hold.
            changes.append(Change(figure, saved, now, worse=not holds))
    if not changes:
        raise SomasoundError("the baseline holds no figure to compare; save one with labelled data")
    return changes


def side_by_side(evaluation: Evaluation, baseline: Result, changes: list[Change]) -> Evaluation:
    result = evaluation.result
    verdicts = {change.figure: "WORSE" if change.worse else "ok" for change in changes}
    by_person = len(result.people) > 1
    rows = [
        [
            (FIGURE_NAMES | TITLES).get(figure, figure.replace("_", " ")),
            baseline.overall[figure],
            result.overall.get(figure),
            *(_people_moved(result, baseline, figure, sign) if by_person else ()),
            verdicts.get(figure, ""),
        ]
        for figure, sign in (_ALSO_SHOWN | baseline.guarded).items()
        if baseline.overall.get(figure) is not None
    ]
    people_columns = ["people better", "people worse"] if by_person else []
    header = ["", "baseline", "now", *people_columns, ""]
    table = Table(f"Against the baseline, {baseline.subject}", header, rows)
    held_to = baseline.model_dump(include={"subject", "overall"})
    return Evaluation(result.model_copy(update={"baseline": held_to}), [*evaluation.blocks, table])


def _people_moved(result: Result, baseline: Result, figure: str, sign: int) -> list[int | None]:
    """How many did better, and how many worse. A pooled figure can move with one alone."""
    gains = [
        sign * (now - saved)
        for person, own in result.people.items()
        if (now := own.get(figure)) is not None
        and (saved := baseline.people.get(person, {}).get(figure)) is not None
    ]
    if not gains:
        return [None, None]
    return [sum(gain > 1e-9 for gain in gains), sum(gain < -1e-9 for gain in gains)]
