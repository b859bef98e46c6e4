"""Runs that no clock has dated."""

from datetime import date, datetime, timedelta

import pytest
from pytest import approx

from edge_runtime.errors import SomasoundError
from tests.base_station.report.truth import (
    BERLIN,
    HOUR,
    assert_equal_to_truth,
    figures_of,
    run,
    stored,
    time_of,
)


@pytest.fixture(scope="module")
def with_undated_boot(tmp_path_factory):
    truths = [
        run(datetime(2026, 5, day, 8, tzinfo=BERLIN), 2, seed=day, meals_s=[HOUR])
        for day in (4, 5, 7)
    ]
    return truths, stored(tmp_path_factory.mktemp("undated"), *truths, undated=[1])


def test_an_unanchored_boot_counts_in_the_totals_but_in_no_day(with_undated_boot):
    truths, folder = with_undated_boot
    figures = figures_of(folder)
    (undated,) = figures.undated
    assert_equal_to_truth(figures.total, truths)
    assert_equal_to_truth(undated.figures, [truths[1]])
    assert time_of(truths[0], 2 * HOUR) <= undated.not_before < truths[1].start
    assert truths[1].start < undated.not_after <= truths[2].start - timedelta(hours=2)
    assert [period.tasks["bowel"].per_hour is None for period in figures.days.values()] == [
        *(False, True, True, False)
    ]
    assert [meal.start.offset_s for meal in figures.meals] == [None, HOUR, None]
    (absence,) = figures.absences
    assert absence.figures == undated.figures
    assert absence.wear_s_a_day == approx(2 * HOUR * 24 / 70, rel=0.001)


def test_an_unanchored_boot_is_counted_only_in_a_range_that_must_hold_it(with_undated_boot):
    truths, folder = with_undated_boot
    maybe = figures_of(folder, since="2026-05-06")
    assert [run.figures for run in maybe.undated] == [None]
    assert_equal_to_truth(maybe.undated[0].uncounted, truths[1:2])
    assert maybe.days[date(2026, 5, 6)].most_wear_s == approx(2 * HOUR)
    with pytest.raises(SomasoundError, match="give --from 2026-05-04 --to 2026-05-07"):
        figures_of(folder, since="2026-05-05", until="2026-05-06")
    assert_equal_to_truth(maybe.total, truths[2:])
    assert figures_of(folder, until="2026-05-04T09:30").undated == []
    assert_equal_to_truth(figures_of(folder, since="2026-05-04", until="2026-05-07").total, truths)
