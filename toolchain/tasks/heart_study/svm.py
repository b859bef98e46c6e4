"""The linear SVM behind four of the methods, and its SHAP values."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import combinations

import numpy as np
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from toolchain.scoring.classes import uar
from toolchain.tasks.heart_study.cache import fingerprint
from toolchain.tasks.heart_study.clips import Clips, Task
from toolchain.tasks.heart_study.plan import Plan, Trial

COMPLEXITIES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_SHOWN_FEATURES = 15


def svm_trials(
    plan: Plan, variant: str, features: np.ndarray, names: Sequence[str] = ()
) -> list[Trial]:
    """For each task, the SVM whose complexity does best on the development clips."""
    clips = plan.clips
    features = StandardScaler().fit(features[clips.train]).transform(features.astype(np.float32))
    training = features[clips.train]

    @cache
    def kernel() -> np.ndarray:
        return (features @ training.T).astype(np.float64)  # Once, for all tasks and complexities.

    def tune(task: Task) -> np.ndarray:
        """[pairs of classes, features + bias + complexity]"""
        machines = [
            _fitted(kernel()[clips.train], task.truth[clips.train], c) for c in COMPLEXITIES
        ]
        scores = [
            uar(task.confusion(clips.validation, machine.predict(kernel()[clips.validation])))
            for machine in machines
        ]
        best = int(np.argmax(scores))
        planes = hyperplanes(machines[best], training)
        return np.column_stack([planes, np.full(len(planes), COMPLEXITIES[best])])

    trials = []
    for task in clips.tasks:
        key = fingerprint(features, task.truth, clips.train, clips.validation)
        tuned = plan.cache.get("svm", key, partial(tune, task))
        planes, complexity = tuned[:, :-1], tuned[0, -1]
        name = ", ".join(filter(None, [variant, f"C = {complexity:g}"]))
        predicted = predict(planes, features, len(task.classes))
        trials.append(Trial(task.name, name, predicted, _foremost(planes, features, clips, names)))
    return trials


def _fitted(kernel: np.ndarray, truth: np.ndarray, complexity: float) -> SVC:
    # To an SVM, weighting a rare class is the same as repeating its clips.
    counts = np.bincount(truth)
    weights = dict(enumerate(counts.max() / counts))
    return SVC(C=complexity, kernel="precomputed", class_weight=weights).fit(kernel, truth)


def hyperplanes(machine: SVC, training: np.ndarray) -> np.ndarray:
    """Weights and a bias for each pair of classes. Above zero is a vote for the pair's first."""
    vectors = training[machine.support_]
    owner = np.repeat(np.arange(len(machine.classes_)), machine.n_support_)
    weights = [
        (
            machine.dual_coef_[second - 1] * (owner == first)
            + machine.dual_coef_[first] * (owner == second)
        )
        @ vectors
        for first, second in combinations(range(len(machine.classes_)), 2)
    ]
    planes = np.column_stack([weights, machine.intercept_])
    return -planes if len(planes) == 1 else planes  # scikit-learn flips a lone pair's sign.


def predict(planes: np.ndarray, features: np.ndarray, classes: int) -> np.ndarray:
    pairs = np.array(list(combinations(range(classes), 2)))
    winners = np.where(features @ planes[:, :-1].T + planes[:, -1] > 0, pairs[:, 0], pairs[:, 1])
    return (winners[..., None] == np.arange(classes)).sum(axis=1).argmax(axis=1)


def _foremost(
    planes: np.ndarray, features: np.ndarray, clips: Clips, names: Sequence[str]
) -> tuple[tuple[str, float], ...]:
    """A linear model's SHAP value is exactly its weight times the distance from the mean."""
    if not names:
        return ()
    sizes = np.abs(planes[:, :-1]).mean(axis=0) * np.abs(features[clips.test]).mean(axis=0)
    return tuple((names[i], float(sizes[i])) for i in np.argsort(-sizes)[:_SHOWN_FEATURES])
