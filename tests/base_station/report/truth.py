"""Simulated days, and their figures counted again second by second."""

from collections import Counter
from datetime import UTC, timedelta
from statistics import median
from zoneinfo import ZoneInfo

import numpy as np
from pytest import approx

from base_station.report import write_report
from base_station.store.selection import Wanted
from base_station.store.store import Store
from benchmarks.diary import (
    STATES,
    Fault,
    simulate_run,
    sync,
)

BERLIN = ZoneInfo("Europe/Berlin")
HOUR, RATE = 3600, 48_000
FAULTS = [
    Fault("paused", 2 * HOUR, 2 * HOUR + 1234),
    Fault("off_skin", 3 * HOUR + 7, 5 * HOUR, [5]),
    Fault("too_noisy", 7 * HOUR, 7 * HOUR + 301),
    Fault("overrun", 100, 103),
]


def run(start, hours, seed=0, **options):
    rng = np.random.default_rng(seed)
    return simulate_run(rng, start, round(hours * HOUR), **{"bowel_per_hour": 200} | options)


def stored(folder, *truths, undated=()):
    with Store(folder / "store.db") as store:
        for number, truth in enumerate(truths):
            sync(store, truth, anchored=number not in undated)
    return folder


def figures_of(source, **wanted):
    return write_report(source, None, Wanted(zone="Europe/Berlin", **wanted))


def time_of(truth, second):
    return (truth.start.astimezone(UTC) + timedelta(seconds=second)).astimezone(BERLIN)


def assert_equal_to_truth(period, truths, counts=lambda moment: True, one_person=True):
    events, usable_s, worn_s, together, together_s = [], 0, 0, 0, 0
    for truth in truths:
        inside = np.array([counts(time_of(truth, second)) for second in range(len(truth.states))])
        events += [event for event in truth.events if inside[event.start_sample // RATE]]
        usable_s += (truth.states[inside, 2:] == 0).any(axis=1).sum()
        worn_s += np.isin(truth.states[inside], [0, STATES.index("too_noisy")]).any(axis=1).sum()
        whole = inside & (truth.states[:, 2:] == 0).all(axis=1)
        together += sum(e.kind == "bowel" and whole[e.start_sample // RATE] for e in truth.events)
        together_s += whole.sum()
    kinds = Counter(event.kind for event in events)
    assert period.tasks["bowel"].events == kinds["bowel"] > 0
    assert period.tasks["bowel"].usable_s == approx(usable_s, abs=0.01)
    assert period.tasks["bowel"].per_hour == approx(together / together_s * HOUR)
    assert period.tasks["swallow"].events == kinds["swallow"]
    assert period.wear_s == approx(worn_s, abs=0.01)
    if not one_person:
        assert (period.heart.murmur_share, period.heart.median_bpm) == (None, None)
        return
    murmurs = kinds["murmur_soft"] + kinds["murmur_loud"]
    assert period.heart.murmur_share == approx(murmurs / (murmurs + kinds["heart_normal"]))
    assert period.heart.median_bpm == median(e.rate_bpm for e in events if e.rate_bpm)
