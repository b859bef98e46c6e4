"""Choosing a bowel model's two thresholds, and the figures they lead to."""

from collections.abc import Mapping, Sequence

import numpy as np

from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.network import Runner
from toolchain.scoring.events import Tally, total
from toolchain.tasks.bowel.trials import Trial, remembering

# A third of what the product allows: most of that sound was trained on, and other rooms differ.
FALSE_PER_HOUR_BUDGET = {"speech": 20, "noise": 40}
_THRESHOLDS = (0.4, 0.5, 0.6, 0.7)
_ONSET_THRESHOLD = 0.03  # Without it, a quarter of the events start after their burst's peak.
_MIN_SCORES = tuple(np.arange(0.5, 0.96, 0.05).round(2).tolist())
# A well-trained model knows the noise it learnt from, so the budget alone leaves it too lax.
# What it finds beyond this share is given up for fewer false events.
_AMPLE_FOUND_SHARE = 0.9

Trials = Mapping[str, Sequence[Trial]]


def choose_thresholds(spec: SpotterSpec, run: Runner, validation: Trials) -> SpotterSpec:
    """The best sample-wise F1 and share of bursts found, within the budget for false events."""
    run, ranked, found = remembering(run), {}, {}
    spec = spec.model_copy(update={"onset_threshold": _ONSET_THRESHOLD})
    for threshold in _THRESHOLDS:
        trying = spec.model_copy(update={"threshold": threshold, "min_score": 0.0})
        spotted = {
            name: [(trial, trial.spot(trying, run)) for trial in trials]
            for name, trials in validation.items()
        }
        for min_score in _MIN_SCORES:
            tallies = {
                name: total(
                    trial.score(event for event in events if event.score >= min_score)
                    for trial, events in pairs
                )
                for name, pairs in spotted.items()
            }
            excess = sum(
                max(0, (tallies[name].false_per_hour or 0) - budget)
                for name, budget in FALSE_PER_HOUR_BUDGET.items()
            )
            found[threshold, min_score] = _found_share(tallies["dense"])
            merit = (tallies["sparse"].f1 or 0) + found[threshold, min_score]
            ranked[threshold, min_score] = (-excess, merit)
    threshold, min_score = max(ranked, key=ranked.__getitem__)
    ample = [each for each in _MIN_SCORES if found[threshold, each] >= _AMPLE_FOUND_SHARE]
    min_score = max([min_score, *ample])
    return spec.model_copy(update={"threshold": threshold, "min_score": min_score})


def figures(tallies: Mapping[str, Tally]) -> dict[str, float]:
    sparse = tallies["sparse"]
    named = {
        "Sample-wise F1, simulated scenes": sparse.f1,
        "Event time in those scenes": sparse.figures()["event_ratio"],
        "Share of events found, busy simulated scenes": _found_share(tallies["dense"]),
        "False events an hour, real speech": tallies["speech"].false_per_hour,
        "False events an hour, real noise": tallies["noise"].false_per_hour,
    }
    return {name: round(value, 4) for name, value in named.items() if value is not None}


def _found_share(tally: Tally) -> float:
    return tally.found / max(1, tally.labelled)
