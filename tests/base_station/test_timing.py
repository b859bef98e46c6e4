import pytest
from hypothesis import given
from hypothesis import strategies as st

from base_station.store.timing import Anchor, BootClock, RunClock, time_runs

HOUR, NOON = 3600, 1_800_000_000


def anchor(monotonic_s, utc_s, error_s=0.01):
    return Anchor("", round(monotonic_s * 1e9), round(utc_s * 1e9), round(error_s * 1e9))


def span(boot, start_s, length_s, received_s=NOON + 1000 * HOUR):
    return RunClock(boot, start_s, length_s * 48_000, received_s)


@given(st.floats(-100e-6, 100e-6), st.integers(0, 72))
def test_drift_is_corrected_between_and_beyond_the_anchors(drift, hours):
    clock = BootClock([anchor(t, NOON + t * (1 + drift)) for t in (24 * HOUR, 48 * HOUR)])
    timing = clock.timing(span("a", 10, 72 * HOUR))
    found = timing.utc_s(hours * HOUR * 48_000)
    assert found == pytest.approx(NOON + (10 + hours * HOUR) * (1 + drift), abs=1e-3)


def test_close_noisy_anchors_do_not_invent_drift():
    clock = BootClock([anchor(100 * HOUR, NOON, 0.1), anchor(100 * HOUR + 600, NOON + 600.1, 0.1)])
    assert clock.utc_s(0) == pytest.approx(NOON - 100 * HOUR, abs=0.2)


def test_a_reading_that_is_seconds_out_does_not_bend_the_others():
    anchors = [anchor(i * HOUR, NOON + i * HOUR + (i == 0) * 20) for i in range(3)]
    assert BootClock(anchors).utc_s(0) == pytest.approx(NOON, abs=0.01)


def test_unanchored_boots_get_their_neighbours_bounds_and_no_time():
    clocks = {"a": BootClock([anchor(0, NOON)]), "d": BootClock([anchor(0, NOON + 10 * HOUR)])}
    spans = [span("a", 0, HOUR), span("b", 0, 2 * HOUR), span("c", 60, HOUR), span("d", 0, HOUR)]
    _, second, third, last = time_runs(spans, clocks)
    assert (second.start_utc_s, third.start_utc_s) == (None, None)
    assert (second.earliest_utc_s, second.latest_utc_s) == (NOON + HOUR, NOON + 7 * HOUR - 60)
    assert (third.earliest_utc_s, third.latest_utc_s) == (NOON + 3 * HOUR + 60, NOON + 9 * HOUR)
    assert last.start_utc_s == NOON + 10 * HOUR


def test_a_lone_unanchored_boot_is_bounded_only_by_its_arrival():
    (timing,) = time_runs([span("a", 5, HOUR, received_s=NOON)], {})
    assert (timing.start_utc_s, timing.earliest_utc_s, timing.latest_utc_s) == (None, None, NOON)


def test_clock_points_correct_the_microphones_own_drift():
    points = [(48_000 * 600, 48_000 * 601), (48_000 * 1200, 48_000 * 1201)]
    timing = BootClock([anchor(0, NOON)]).timing(RunClock("a", 0, 48_000 * 1800, NOON, points))
    samples = [48_000 * seconds for seconds in (0, 300, 900, 1800)]
    assert timing.utc_s(samples) - NOON == pytest.approx([0, 300.5, 901, 1801], abs=1e-3)
    assert timing.sample_at(timing.utc_s(samples)) == pytest.approx(samples, abs=1)
