"""Meals, and the hours around them."""

from datetime import UTC, datetime

import numpy as np
import pytest
from pytest import approx

from benchmarks.diary import (
    COUGH_MODEL,
    MEAL_GAP_S,
    MEAL_SWALLOWS,
    MODELS,
    describe,
)
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import Coverage, Event
from tests.base_station.report.truth import (
    HOUR,
    RATE,
    figures_of,
    run,
    stored,
    time_of,
)


def test_meals_come_from_the_button_the_swallows_or_both(day):
    truth, folder = day
    figures = figures_of(folder)
    eating_s = (MEAL_SWALLOWS - 1) * MEAL_GAP_S + 0.7
    expected = [
        (HOUR + 570, HOUR + 600 + eating_s, True, MEAL_SWALLOWS),
        (6 * HOUR, 6 * HOUR + eating_s, False, MEAL_SWALLOWS),
        (10 * HOUR, 10 * HOUR, True, None),
    ]

    def rate(start_s):
        edges = np.arange(len(truth.states) + 1).clip(start_s, start_s + HOUR)
        whole = (truth.states[:, 2:] == 0).all(axis=1)
        heard = sum(
            start_s <= event.start_sample / RATE < start_s + HOUR
            for event in truth.events
            if event.kind == "bowel" and whole[event.start_sample // RATE]
        )
        return heard * HOUR / (np.diff(edges) @ whole)

    for meal, (start_s, end_s, by_button, swallows) in zip(figures.meals, expected, strict=True):
        assert meal.start.time == time_of(truth, start_s)
        assert (meal.by_button, meal.swallows) == (by_button, swallows)
        assert meal.duration_s == approx(end_s - start_s)
        assert meal.before.per_hour == approx(rate(start_s - HOUR))
        assert meal.after.per_hour == approx(rate(end_s))
    after = [rate(end_s) for _, end_s, *_ in expected]
    assert figures.around_meals.after_per_hour == approx(np.mean(after))


@pytest.mark.parametrize(
    ("wanted", "cut", "swallows", "outside_s"),
    [
        ({"since": "2026-05-04T12:30"}, False, 60, (HOUR / 2, 0)),
        ({"since": "2026-05-04T13:12"}, True, 12, (HOUR, 0)),
        ({"since": "2026-05-04T12:00", "until": "2026-05-04T13:02"}, True, 8, (0, HOUR)),
    ],
)
def test_a_range_that_cuts_a_meal_or_its_hours_says_so(day, wanted, cut, swallows, outside_s):
    meal = figures_of(day[1], **wanted).meals[0]
    assert (meal.cut, meal.swallows) == (cut, swallows)
    assert (meal.before.outside_range_s, meal.after.outside_range_s) == approx(outside_s)


def test_a_meal_gives_its_pace_and_the_coughs_that_follow_swallows(tmp_path):
    models = MODELS | {"c": COUGH_MODEL}
    neck = {"sites": ("neck",), "tasks": (("swallow", "cough"),), "models": models}

    def sound(kind, at_s, model):
        return Event(1, kind, round(at_s * RATE), round((at_s + 1) * RATE), 1, -30, 300, model)

    swallows = [sound("swallow", at_s, "swallow-id") for at_s in range(100, 600, 20)]
    coughs = [sound("cough", at_s, "c") for at_s in (50, 102, 125.9, 146.1, 159, 584, 590)]
    with EventLog(tmp_path / "log.db") as log:
        run_id = log.start_run(describe("boot", "w").model_copy(update=neck))
        log.append(run_id, [*swallows, *coughs, Coverage(1, "usable", 0, 900 * RATE)])
    (meal,) = figures_of(tmp_path / "log.db").meals
    assert (meal.swallows, meal.swallows_per_minute) == (25, approx(3))
    assert (meal.coughs, meal.coughs_after_swallow) == (5, 3)


def test_meals_within_an_hour_of_each_other_are_not_compared(tmp_path):
    truth = run(datetime(2026, 5, 4, tzinfo=UTC), 3, presses_s=[HOUR, HOUR + 2400])
    figures = figures_of(stored(tmp_path, truth))
    assert [meal.near_another for meal in figures.meals] == [True, True]
    assert figures.around_meals is None
