"""The queues, and the figures that rest on the random ones."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest

from toolchain.review import queues
from toolchain.review.candidates import CANDIDATE, Verdict, draws
from toolchain.review.estimates import EventSample, StretchSample
from toolchain.review.queues import Stretch
from toolchain.review.target import Limits

LIMITS = Limits(0.5, 0)


def events(name="a.wav", count=3000):
    """Evenly spaced, with scores from 0 to 1 that are each one's chance of being true."""
    rng, rows = np.random.default_rng(0), np.zeros(count, CANDIDATE)
    rows["onset_s"], rows["score"] = np.arange(count), rng.random(count)
    rows["offset_s"], rows["loggable"], rows["channel"] = rows["onset_s"] + 0.1, True, 1
    rows["draw"] = draws(SimpleNamespace(path=Path(name)), rows["channel"], rows["onset_s"])
    return rows, np.where(rng.random(count) < rows["score"], Verdict.TRUE, Verdict.FALSE)


def review(rows, truth, queued):
    chosen = queued["onset_s"].astype(int)
    rows["verdict"][chosen] = truth[chosen]


def test_300_random_decisions_cover_the_true_precision_95_times_in_100():
    covered = 0
    for trial in range(200):
        rows, truth = events(f"{trial}.wav")
        review(rows, truth, queues.least_sure(rows, LIMITS, 300))  # which must not count
        review(rows, truth, queues.at_random(rows, LIMITS, 300))
        found = EventSample(rows).precision(LIMITS)
        covered += found.low <= (truth[rows["score"] >= 0.5] == Verdict.TRUE).mean() <= found.high
    assert 184 <= covered < 200
    expected = binomtest(found.hits, found.total).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-4)


def test_other_queues_and_lower_scores_give_no_figure():
    rows, truth = events()
    review(rows, truth, queues.least_sure(rows, LIMITS, 300))
    assert abs(rows["score"][rows["verdict"] != Verdict.OPEN] - 0.5).max() < 0.2
    assert EventSample(rows).precision(LIMITS).share is None
    review(rows, truth, queues.at_random(rows, Limits(0.8, 0), 100))
    assert EventSample(rows).precision(Limits(0.9, 0)).share > 0.85
    assert EventSample(rows).precision(Limits(0.1, 0)).share is None


def test_recalls_interval_allows_for_sounds_that_are_missed_together():
    rng, covered = np.random.default_rng(1), 0
    rows, _ = events(count=5000)
    rows["verdict"], labels = Verdict.TRUE, np.column_stack([rows["onset_s"], rows["offset_s"]])
    rows["score"] = np.repeat(rng.random(1000), 5)  # All five of a stretch share their fate.
    for _ in range(100):
        chosen = [Stretch(0, 1, 5 * each, 5 * each + 5) for each in rng.choice(1000, 40, False)]
        found = StretchSample(chosen, lambda *_: labels, rows).recall(LIMITS)
        covered += found.low <= (rows["score"] >= 0.5).mean() <= found.high
    assert found.total == 200 and 90 <= covered < 100


def test_sounds_like_this_one_come_nearest_first():
    rows, _ = events(count=50)
    rows["fingerprint"] = np.arange(50)[:, None]
    rows["verdict"][20] = Verdict.TRUE
    assert set(queues.most_like(rows, rows["fingerprint"][20], 2)["onset_s"]) == {19, 21}
