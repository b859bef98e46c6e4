"""Scores the trials, picks each method's best on the development clips, and fuses those."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from toolchain.scoring.classes import accuracy, interval_over_people, recalls, uar
from toolchain.tasks.heart_study.clips import Clips, Task
from toolchain.tasks.heart_study.plan import Trial

FUSION = "Majority vote"
BELT = "The belt's model"  # It may have learnt from the development people, so it has no vote.


class Result(NamedTuple):
    method: str
    trial: Trial
    development_uar: float
    matrix: np.ndarray  # of the test clips
    interval: tuple[float, float]

    @property
    def test_uar(self) -> float:
        return uar(self.matrix)


def compare(clips: Clips, task: Task, trials: Mapping[str, Sequence[Trial]]) -> list[Result]:
    """A result for each of the task's trials, then for each vote of the best three or more."""
    results = [
        _result(clips, task, method, trial)
        for method, own in trials.items()
        for trial in own
        if trial.task == task.name
    ]
    ranked = [result.trial.predicted for result in best_of_each(results) if result.method != BELT]
    for count in range(3, len(ranked) + 1):
        vote = Trial(task.name, f"best {count}", majority(ranked[:count]))
        results.append(_result(clips, task, FUSION, vote))
    return results


def best_of_each(results: Sequence[Result]) -> list[Result]:
    """Each method's best on the development clips, best first. Test clips have no say."""
    best: dict[str, Result] = {}
    for result in sorted(results, key=lambda result: -result.development_uar):
        best.setdefault(result.method, result)
    return list(best.values())


def majority(ranked: Sequence[np.ndarray]) -> np.ndarray:
    """Each clip's commonest answer. In a tie the better-ranked model decides."""
    answers = np.array(ranked)
    support = (answers[:, None] == answers).sum(axis=1)
    return np.take_along_axis(answers, support.argmax(axis=0)[None], axis=0)[0]


def z_test(better: float, worse: float, clips: int) -> float:
    """The one-tailed P of two proportions. It takes clips as independent, as the paper does."""
    pooled = (better + worse) / 2
    error = math.sqrt(2 * pooled * (1 - pooled) / clips)
    return NormalDist().cdf((worse - better) / error) if error else 0.5


def measures(matrix: np.ndarray) -> dict[str, float | None]:
    """Accuracy and, for two classes with the negative first, the paper's other measures."""
    figures: dict[str, float | None] = {"accuracy": accuracy(matrix)}
    if len(matrix) == 2:
        specificity, sensitivity = recalls(matrix).tolist()
        hits, claimed, present = int(matrix[1, 1]), int(matrix[:, 1].sum()), int(matrix[1].sum())
        figures |= {
            "sensitivity": sensitivity,
            "specificity": specificity,
            "precision": hits / claimed if claimed else None,
            "f1": 2 * hits / (claimed + present),
            "g_mean": math.sqrt(sensitivity * specificity),
        }
    return figures


def _result(clips: Clips, task: Task, method: str, trial: Trial) -> Result:
    development, test = (
        task.confusion(which, trial.predicted[which]) for which in (clips.validation, clips.test)
    )
    interval = interval_over_people(
        task.truth[clips.test],
        trial.predicted[clips.test],
        clips.people[clips.test],
        classes=np.arange(len(task.classes)),
    )
    return Result(method, trial, uar(development), test, interval)
