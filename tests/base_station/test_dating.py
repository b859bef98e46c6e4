"""Days of a belt whose battery goes flat, and of stations whose clocks are wrong."""

import shutil
from itertools import pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from base_station.fleet import sync as sync_module
from base_station.store import intake
from base_station.store import runs as runs_module
from base_station.store.anchors import anchors_missing_on
from base_station.store.dating import Boot, date_boots
from base_station.store.reading import reading
from base_station.store.store import STORE_NAME, Store
from edge_runtime import clock
from edge_runtime.belt.log_writer import LogWriter
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import (
    BATTERY,
    STATION,
    SYNCHRONISED,
    USABLE,
    Anchor,
    ClockPoint,
    Coverage,
)
from tests.firmware_bridge.rig import Rig, make_run

HOUR, DAY, RATE, MONDAY = 3600, 86_400, 48_000, 1_772_409_600


class Home:
    """The real belt and station code, under clocks that the test sets."""

    def __init__(self, folder, patch):
        self.rig, self.now_s, self.booted_s, self.station_error_s = Rig(folder), 0, 0, 0
        self.starts_s = []
        times = SimpleNamespace(
            time=lambda: MONDAY + self.now_s + self.station_error_s,
            time_ns=lambda: times.time() * 10**9,
            monotonic_ns=lambda: 0,
        )
        patch.setattr(sync_module, "time", times)
        patch.setattr(intake, "time", times)
        patch.setattr(runs_module, "time", SimpleNamespace(time=lambda: MONDAY + 30 * DAY))
        patch.setattr(sync_module, "is_synchronised", lambda: False)
        patch.setattr(clock, "boot_id", lambda: f"boot at {self.booted_s}")
        patch.setattr(clock, "monotonic_ns", lambda: (self.now_s - self.booted_s) * 10**9)
        # It was never set, and runs 20 ppm fast.
        patch.setattr(clock, "battery_clock_s", lambda: int(946_684_800 + self.now_s * 1.00002))

    def switch_on(self, at_s, listen_h=0):
        self.now_s = self.booted_s = at_s
        if listen_h:
            self.starts_s.append(MONDAY + at_s)
            writer = LogWriter(self.rig.belt, 10**8)
            writer.run = make_run(boot_id=clock.boot_id())
            writer.write([])
            for hour in range(listen_h):
                self.now_s += HOUR
                start, end = hour * HOUR * RATE, (hour + 1) * HOUR * RATE
                writer.write([Coverage(1, USABLE, start, end), ClockPoint(end, end)])
            writer.close()


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = Home(tmp_path, monkeypatch)
    yield home
    home.rig.store.db.close()


def starts_s(store):
    return [run.timing.start_utc_s for run in store.runs()]


@pytest.mark.parametrize("synced_on", [range(7), [6]], ids=["every evening", "only on Sunday"])
def test_a_week_in_which_the_battery_goes_flat_before_each_sync_is_fully_dated(home, synced_on):
    for day in range(7):
        home.switch_on(day * DAY + 8 * HOUR, listen_h=12)
        if day in synced_on:
            home.switch_on(day * DAY + 22 * HOUR)
            home.rig.sync()
    assert starts_s(home.rig.store) == pytest.approx(home.starts_s, abs=15)
    for run, start_s in zip(home.rig.store.runs(), home.starts_s, strict=True):
        assert run.timing.earliest_utc_s <= start_s <= run.timing.latest_utc_s


def test_a_backup_a_new_station_and_the_card_itself_know_every_date(home, monkeypatch):
    monkeypatch.setattr(clock, "battery_clock_s", lambda: None)
    rig, path = home.rig, home.rig.station / STORE_NAME
    for day in range(7):
        home.switch_on(day * DAY + 8 * HOUR, listen_h=14)
        rig.sync()
        if day == 1:
            rig.store.db.execute("VACUUM INTO ?", (str(path.with_name("backup")),))
    with EventLog(rig.belt.log) as log:
        log.prune(20)
    home.switch_on(8 * DAY)
    for restored in True, False:
        rig.store.db.close()
        path.unlink()
        if restored:
            shutil.copy(path.with_name("backup"), path)
        rig.store = Store(path)
        rig.sync()
        assert starts_s(rig.store) == home.starts_s
    with reading(rig.belt.path) as card:
        assert starts_s(card) == home.starts_s


def test_anchors_from_before_a_belt_was_upgraded_reach_its_log_once(home, monkeypatch):
    monkeypatch.setattr(clock, "battery_clock_s", lambda: None)
    home.switch_on(8 * HOUR, listen_h=1)
    with monkeypatch.context() as released:
        released.setattr(home.rig.handler, "_keep_anchor", lambda _: None)
        home.rig.sync()
    home.switch_on(DAY)
    for _ in range(2):
        home.rig.sync()
    assert anchors_missing_on(home.rig.store.db, home.rig.belt_id) == []
    with reading(home.rig.belt.path) as card:
        assert starts_s(card) == home.starts_s


@pytest.mark.parametrize("has_battery_clock", [False, True])
def test_a_sync_with_a_clock_a_day_slow_merges_no_days(home, monkeypatch, has_battery_clock):
    if not has_battery_clock:
        monkeypatch.setattr(clock, "battery_clock_s", lambda: None)
    for day in range(7):
        home.switch_on(day * DAY + 8 * HOUR, listen_h=14)
        home.station_error_s = -DAY * (day == 3)
        assert ("clock disagrees" in home.rig.sync().describe()) == (day == 3)
        for run, start_s in zip(home.rig.store.runs(), home.starts_s, strict=True):
            assert run.timing.start_utc_s in (None, pytest.approx(start_s, abs=5))
            assert run.timing.start_utc_s or (run.timing.earliest_utc_s or 0) <= start_s
            assert run.timing.start_utc_s or start_s <= run.timing.latest_utc_s
    undated = [day for day, start_s in enumerate(starts_s(home.rig.store)) if start_s is None]
    assert undated == ([] if has_battery_clock else [3])


def test_a_station_that_has_lost_its_time_neither_dates_nor_bounds_a_boot(home, monkeypatch):
    monkeypatch.setattr(clock, "battery_clock_s", lambda: None)
    home.switch_on(8 * HOUR, listen_h=1)
    home.switch_on(DAY, listen_h=1)
    home.station_error_s = -MONDAY
    assert "clock disagrees" in home.rig.sync().describe()
    assert starts_s(home.rig.store) == [None, None]
    assert home.rig.store.runs()[0].timing.latest_utc_s > MONDAY
    home.station_error_s = 0
    assert "clock disagrees" not in home.rig.sync().describe()
    assert starts_s(home.rig.store) == [None, MONDAY + DAY]
    assert home.rig.store.runs()[0].timing.latest_utc_s == MONDAY + DAY - HOUR


def day(number, *syncs, battery=None):
    """A boot of 14 hours. A sync is its clock's error in seconds, or that and its source.

    `battery` is the error of the battery-backed clock, at the boot's start and at its end.
    """
    start_s, anchors = MONDAY + number * DAY, []

    def read(up_s, error_s, source=STATION):
        utc_ns = round(start_s + up_s + error_s) * 10**9
        anchors.append(Anchor("", up_s * 10**9, utc_ns, 10**6, source))

    for hour, sync in enumerate(syncs, 1):
        read(hour * HOUR, *(sync if isinstance(sync, tuple) else (sync,)))
    for up_s, error_s in zip((0, 14 * HOUR), battery or (), strict=False):
        read(up_s, error_s, BATTERY)
    return Boot(str(number), 14 * HOUR, sorted(anchors, key=lambda each: each.monotonic_ns))


def errors_s(*boots):
    """By how much each boot is misdated, or None if it is undated."""
    clocks = date_boots(boots).clocks
    return [
        round(clocks[name].utc_s(0) - MONDAY - int(name) * DAY) if name in clocks else None
        for name, *_ in boots
    ]


RIGHT = (0, SYNCHRONISED)
STEADY = (0, 0)


@pytest.mark.parametrize(
    ("syncs", "error_s"),
    [
        ((DAY, DAY, RIGHT), 0),
        ((RIGHT, DAY, DAY), 0),
        ((DAY, 0, 0), 0),
        ((0, DAY, DAY, DAY, 0), 0),
        ((-MONDAY, -MONDAY, 0), 0),
        ((DAY, DAY, 0), None),
        ((0, 0, DAY), None),
        ((0, DAY), None),
    ],
)
def test_syncs_of_one_boot_that_disagree_give_the_right_date_or_none(syncs, error_s):
    assert errors_s(day(0, *syncs)) == [error_s]


def test_the_boots_around_one_decide_between_its_syncs():
    assert errors_s(day(0, 0), day(1, DAY, DAY, 0), day(2, 0)) == [0, 0, 0]


def test_two_wrong_days_do_not_outvote_a_later_right_one():
    wrong = day(0, 3 * DAY), day(1, 3 * DAY)
    assert errors_s(*wrong, day(2, 0)) == [None, None, None]
    assert errors_s(*wrong, day(2, RIGHT)) == [None, None, 0]
    with_battery = (day(n, sync, battery=STEADY) for n, sync in enumerate([DAY, DAY, RIGHT]))
    assert errors_s(*with_battery) == [0, 0, 0]


def test_the_battery_clock_corrects_a_wrong_sync_that_breaks_no_order():
    assert errors_s(*(day(n, HOUR * (n == 1), battery=STEADY) for n in range(3))) == [0, 0, 0]


def test_a_battery_clock_that_stepped_between_two_syncs_dates_nothing_between_them():
    stepped = (HOUR, HOUR)
    boots = day(0, 0, battery=STEADY), day(1, battery=STEADY), day(2, 0, battery=stepped)
    assert errors_s(*boots, day(3, battery=stepped)) == [0, None, 0, 0]


def test_a_battery_clock_that_was_reset_dates_each_side_from_its_own_sync():
    reset = (-(10**8), -(10**8))
    boots = day(0, 0, battery=STEADY), day(1, battery=STEADY), day(2, battery=reset)
    assert errors_s(*boots, day(3, 0, battery=reset)) == [0, 0, 0, 0]


@pytest.mark.parametrize(
    "battery",
    [
        lambda n: (-n * DAY,) * 2,
        lambda n: (-n * (10 * HOUR - 30),) * 2,
        lambda n: (-n * DAY, -n * DAY - 14 * HOUR),
        lambda n: (n * HOUR, (n + 1) * HOUR),
    ],
    ids=["no cell", "stops with the power", "stands still", "steps while on"],
)
def test_a_battery_clock_that_does_not_count_on_dates_nothing(battery):
    boots = day(0, battery=battery(0)), day(1, battery=battery(1)), day(2, 0, battery=battery(2))
    assert errors_s(*boots) == [None, None, 0]


@given(
    st.lists(
        st.tuples(
            st.lists(st.sampled_from([0, 0, RIGHT, DAY, -DAY, 30 * DAY]), max_size=3),
            st.sampled_from([None, STEADY, STEADY, (DAY, DAY), (-HOUR, 0)]),
        ),
        max_size=8,
    )
)
def test_whatever_the_clocks_say_dated_boots_never_overlap_and_a_synchronised_one_is_right(days):
    errors = errors_s(*(day(n, *syncs, battery=its) for n, (syncs, its) in enumerate(days)))
    starts = [n * DAY + error for n, error in enumerate(errors) if error is not None]
    assert all(a + 14 * HOUR <= b + 60 for a, b in pairwise(starts))
    assert all(error == 0 for error, (syncs, _) in zip(errors, days, strict=True) if RIGHT in syncs)
