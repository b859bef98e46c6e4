"""What the calendar says of boots that never met a station."""

from datetime import UTC, date, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from base_station.report import write_report
from base_station.store.selection import Wanted
from base_station.store.store import Store
from base_station.store.timing import Anchor
from benchmarks.diary import describe
from edge_runtime.log.records import Coverage, Event, to_row

HOUR, RATE = 3600, 48_000
MONDAY = datetime(2025, 3, 3, tzinfo=UTC)


def figures_of(folder, boots, **wanted):
    """Each boot: its start in hours from Monday, its hours worn, and whether it met a station."""
    with Store(folder / "store.db") as store:
        for number, (start_h, worn_h, anchored) in enumerate(boots):
            run = describe(f"boot-{number}", "w").model_copy(update={"monotonic_start_ns": 0})
            records = [run, Event(3, "bowel", 0, 480, 1, -30, 200, "bowel-id")]
            records += [
                Coverage(255, "usable", a * HOUR * RATE, b * HOUR * RATE) for a, b in worn_h
            ]
            seq = 100 * number + 1
            store.add("belt", "log", [(seq + i, seq, *to_row(r)) for i, r in enumerate(records)])
            if anchored:
                utc_ns = (round(MONDAY.timestamp()) + start_h * HOUR) * 10**9
                store.add_anchor("belt", Anchor(run.boot_id, 0, utc_ns, 10**6))
    return write_report(folder, folder / "report.html", Wanted(zone="UTC", **wanted))


def wear_h(figures):
    return {
        f"{day:%a}": (each.least_wear_s / HOUR, each.most_wear_s / HOUR)
        for day, each in figures.days.items()
    }


def test_a_day_away_from_the_station_has_the_wear_that_its_bounds_force(tmp_path):
    figures = figures_of(tmp_path, [(8, [(0, 14)], 1), (32, [(0, 14)], 0), (55, [(0, 2)], 1)])
    assert wear_h(figures) == {"Mon": (14, 16), "Tue": (7, 14), "Wed": (2, 9)}
    assert figures.days[date(2025, 3, 4)].tasks["bowel"].per_hour is None


def test_an_undated_boot_that_fits_only_one_day_counts_in_it(tmp_path):
    figures = figures_of(tmp_path, [(7, [(0, 1)], 1), (9, [(0, 5)], 0), (20, [(0, 1)], 1)])
    (day,) = figures.days.values()
    assert (day.wear_s, day.tasks["bowel"].events) == (7 * HOUR, 3)
    assert wear_h(figures) == {"Mon": (7, 7)}


def test_months_in_a_drawer_add_no_days(tmp_path):
    figures = figures_of(tmp_path, [(-500, [(0, 1)], 0), (8, [(0, 1)], 1), (32, [(0, 5)], 0)])
    assert wear_h(figures) == {"Mon": (1, 7)}
    assert [absence.after for absence in figures.absences] == [None, MONDAY + timedelta(hours=9)]


def test_a_station_clock_that_was_decades_off_adds_only_the_days_it_names(tmp_path):
    boots = [(-8000 * 24, [(0, 1)], 1), (-9, [(0, 2)], 0), (8, [(0, 3)], 1)]
    days = figures_of(tmp_path, boots).days
    assert [(day.year, each.wear_s / HOUR) for day, each in days.items()] == [(2003, 1), (2025, 3)]
    assert "2003" in (tmp_path / "report.html").read_text().partition('id="days"')[2][:2000]


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.integers(0, 20), *[st.integers(1, 9)] * 3, st.booleans()),
        min_size=1,
        max_size=5,
    )
)
def test_the_true_wear_of_every_day_lies_within_its_bounds(tmp_path_factory, plan):
    boots, worn_hours, now_h = [], [], 0
    for off_h, first_h, pause_h, second_h, anchored in [(0, 1, 1, 1, True), *plan]:
        now_h += off_h
        spans = [(0, first_h), (first_h + pause_h, first_h + pause_h + second_h)]
        boots.append((now_h, spans, anchored))
        worn_hours += [now_h + hour for span in spans for hour in range(*span)]
        now_h += spans[-1][1]
    figures = figures_of(tmp_path_factory.mktemp("days"), boots)
    assert figures.total.wear_s == approx(len(worn_hours) * HOUR)
    for day, each in figures.days.items():
        true_s = HOUR * sum(hour // 24 == (day - MONDAY.date()).days for hour in worn_hours)
        assert each.wear_s <= each.least_wear_s <= true_s <= each.most_wear_s <= 24 * HOUR
