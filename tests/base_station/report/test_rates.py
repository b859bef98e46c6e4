"""A report's totals and rates against a simulated diary."""

from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from statistics import median

import numpy as np
import pytest
from pytest import approx

from benchmarks.diary import (
    STATES,
    Fault,
    describe,
)
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import Coverage, Event, mask_of
from tests.base_station.report.truth import (
    BERLIN,
    HOUR,
    RATE,
    assert_equal_to_truth,
    figures_of,
    run,
    stored,
)


def test_a_days_totals_equal_the_truth(day):
    truth, folder = day
    figures = figures_of(folder)
    assert_equal_to_truth(figures.total, [truth])
    assert (figures.start, figures.end) == (truth.start, truth.start + timedelta(hours=12))
    assert figures.quality["ch5 upper right"] == {
        state: np.sum(truth.states[:, 4] == code) for code, state in enumerate(STATES)
    }
    assert figures.total.heart.findings["heart-id"]["headline"] == "No murmur heard"


def test_each_site_is_measured_against_its_own_listening_time(day):
    truth, folder = day
    sites = figures_of(folder).sites
    assert [site.channel for site in sites] == [3, 4, 5, 6, 7, 8]
    for site in sites:
        own = [event for event in truth.events if event.channel == site.channel]
        usable = truth.states[:, site.channel - 1] == 0
        onsets = [event.start_sample / RATE for event in own]
        unbroken = [
            later - earlier
            for earlier, later in pairwise(onsets)
            if usable[int(earlier) : int(later) + 1].all()
        ]
        assert len(unbroken) < len(onsets) - 1
        assert site.rate.per_hour == approx(len(own) / usable.sum() * HOUR)
        assert site.median_interval_s == approx(median(unbroken), abs=1e-4)
        assert site.median_peak_hz == median(event.peak_hz for event in own)
        lengths = [(event.end_sample - event.start_sample) / RATE for event in own]
        assert site.median_duration_s == approx(median(lengths))


def test_loose_microphones_lower_no_rate_and_mix_into_no_average(tmp_path):
    loose = Fault("off_skin", 3 * HOUR, 7 * HOUR, [4, 5, 6, 7, 8])
    start = datetime(2026, 5, 4, tzinfo=UTC)
    truth = run(start, 7, presses_s=[HOUR, 5 * HOUR], faults=[loose], bowel_per_hour=1000)
    figures = figures_of(stored(tmp_path, truth))
    assert figures.total.tasks["bowel"].per_hour == approx(1000, rel=0.05)
    assert figures.total.bowel_microphones == approx((3 * 6 + 4) / 7)
    snug, while_loose = figures.meals
    assert (while_loose.before.per_hour, while_loose.before.too_few_sites_s) == (None, HOUR)
    assert figures.around_meals.meals == 1
    assert figures.around_meals.before_per_hour == snug.before.per_hour


def test_a_microphone_that_hardly_works_is_left_out_of_every_hours_rate(tmp_path):
    loose = Fault("off_skin", 600, 2 * HOUR, [4])
    truth = run(datetime(2026, 5, 4, tzinfo=UTC), 2, presses_s=[HOUR], faults=[loose])
    others = [e for e in truth.events if e.kind == "bowel" and e.channel != 4]
    for heard_on in ([3], []):  # A neighbour would have logged the first, had ch4 been loose.
        truth.events.append(
            Event(4, "bowel", RATE, 2 * RATE, 1, -30, 300, "bowel-id", mask_of(heard_on))
        )
    figures = figures_of(stored(tmp_path, truth))
    (meal,) = figures.meals
    assert [site.channel for site in figures.sites if not site.in_overall_rate] == [4]
    assert meal.microphones == 5
    assert meal.before.per_hour == approx(1 + sum(e.start_sample < HOUR * RATE for e in others))
    assert figures.total.tasks["bowel"].per_hour == approx((1 + len(others)) / 2)


def test_a_day_of_noise_claims_neither_usable_sites_nor_a_fast(tmp_path):
    truth = run(datetime(2026, 5, 4, tzinfo=UTC), 10, faults=[Fault("too_noisy", 600, 10 * HOUR)])
    (day,) = figures_of(stored(tmp_path, truth)).days.values()
    assert (day.wear_s, day.usable_s, day.meals) == (10 * HOUR, 600, None)
    assert day.bowel_microphones == approx(0.1)


def test_a_least_prominence_leaves_out_only_sounds_known_to_be_fainter(tmp_path):
    sounds = [
        Event(3, "bowel", at * RATE, at * RATE + 480, 1, -30, 200, "bowel-id", prominence_db=db)
        for at, db in enumerate([12, 19, 20, 35, None])
    ]
    with EventLog(tmp_path / "log.db") as log:
        log.append(
            log.start_run(describe("b", "w")), [*sounds, Coverage(255, "usable", 0, 9 * RATE)]
        )
    for least_db, count in [(None, 5), (20, 3), (99, 1)]:
        figures = figures_of(tmp_path / "log.db", min_prominence_db=least_db)
        assert (figures.min_prominence_db, figures.total.tasks["bowel"].events) == (least_db, count)


@pytest.mark.parametrize(
    ("changing_day", "hours"), [(date(2026, 3, 29), 23), (date(2026, 10, 25), 25)]
)
def test_days_end_at_local_midnight_when_the_clocks_change(tmp_path, changing_day, hours):
    evening = datetime(2026, changing_day.month, changing_day.day - 1, 22, 30, tzinfo=BERLIN)
    truth = run(evening, 28, bowel_per_hour=60, faults=[Fault("off_skin", HOUR, 4 * HOUR, [5])])
    figures = figures_of(stored(tmp_path, truth))
    assert len(figures.days) == 3
    for each, period in figures.days.items():
        assert_equal_to_truth(period, [truth], lambda moment, each=each: moment.date() == each)
    assert figures.days[changing_day].wear_s == approx(hours * HOUR)

    alone = figures_of(tmp_path, since=str(changing_day), until=str(changing_day))
    assert list(alone.days) == [changing_day]
    assert vars(alone.total).items() <= vars(figures.days[changing_day]).items()


def test_a_swallow_on_two_microphones_counts_once_whatever_its_kind(tmp_path):
    neck = {"sites": ("neck", "oesophagus"), "tasks": (("swallow",), ("swallow",))}
    swallows = [
        Event(channel, "water", at * RATE + channel, (at + 1) * RATE, 1, -30, 300, "swallow-id")
        for at in (1, 5, 9)
        for channel in (1, 2)
    ]
    with EventLog(tmp_path / "log.db") as log:
        run_id = log.start_run(describe("boot", "w").model_copy(update=neck))
        log.append(run_id, [*swallows, Coverage(3, "usable", 0, 60 * RATE)])
    assert figures_of(tmp_path / "log.db").total.tasks["swallow"].per_hour == approx(180)
