import numpy as np
import pytest
import soundfile
from gpiozero import Device
from gpiozero.pins.mock import MockFactory

from edge_runtime.belt import panel
from edge_runtime.belt.health import read_status
from edge_runtime.belt.panel import Light
from edge_runtime.belt.service import LOW_BATTERY_EXIT, Service
from edge_runtime.belt.takes import age_takes, request_take, stop_takes
from edge_runtime.config import Pins
from edge_runtime.errors import SomasoundError
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import ClockPoint, Event, Mark, Run
from edge_runtime.sources.live import Captured, emulated_capture
from tests.edge_runtime.belt.rig import (
    RATE,
    TWO_BOWEL_MICS,
    bowel_words,
    logged,
    new_belt,
    press,
    run_belt,
    timeline,
)


@pytest.fixture(autouse=True)
def pins(monkeypatch):
    monkeypatch.setattr(Device, "pin_factory", MockFactory())
    return {name: Device.pin_factory.pin(number) for name, number in Pins()}


@pytest.fixture
def lights(monkeypatch):
    shown, show = [], panel.Panel.show
    monkeypatch.setattr(panel.Panel, "show", lambda *given: (shown.append(given[1]), show(*given)))
    return shown


@pytest.fixture
def folder(tmp_path):
    return new_belt(tmp_path)


@pytest.fixture
def hold(pins, monkeypatch):
    monkeypatch.setattr(panel, "HOLD_S", 0.01)
    return lambda: press(pins["button"], hold=True)


def test_a_press_marks_a_meal_when_it_was_made(folder, pins, monkeypatch):
    monkeypatch.setattr(panel.clock, "monotonic_ns", lambda: 2_250_000_000)
    lit = []
    run_belt(
        folder, 5, {3: lambda: press(pins["button"]), 4: lambda: lit.append(pins["led"].state)}
    )
    assert logged(folder, Mark) == [Mark("meal", round(2.25 * RATE))]
    assert lit == [True]


def test_a_hold_pauses_until_the_next_even_through_a_restart(folder, hold, lights):
    run_belt(folder, 8, {2: hold})
    assert timeline(logged(folder)) == [("usable", 0, 3), ("paused", 3, 8)]
    assert max(event.end_sample for event in logged(folder, Event)) <= 3 * RATE
    assert (lights[0], lights[-1]) == (Light.LISTENING, Light.PAUSED)
    run_belt(folder, 5, {1: hold})
    assert timeline(logged(folder))[2:] == [("paused", 0, 2), ("usable", 2, 5)]
    assert logged(folder, Mark) == []


def test_a_low_battery_ends_the_run_cleanly_but_a_dip_does_not(
    folder, pins, monkeypatch, somasound
):
    now_s = [0]
    monkeypatch.setattr(panel.clock, "monotonic_ns", lambda: now_s[0] * 10**9)

    def at(second):
        now_s[0] = second
        low = second in (2, 3) or second >= 6
        pins["low_battery"].drive_low() if low else pins["low_battery"].drive_high()

    actions = {second: lambda second=second: at(second) for second in range(30)}
    assert run_belt(folder, 30, actions) == LOW_BATTERY_EXIT
    assert timeline(logged(folder)) == [("usable", 0, 12)]
    assert "battery is low" in somasound("belt", "status", "--state", folder.path).stdout


def test_a_lasting_fault_shows_on_the_light_and_in_plain_words(folder, lights, somasound):
    said = []

    def half_dead():
        for _ in range(32):
            yield bowel_words()[:RATE] * np.array([1, 0], np.int32)
        said.append(somasound("belt", "status", "--state", folder.path).stdout)

    Service(folder, lambda _: emulated_capture(half_dead())).run()
    assert lights[-1] == Light.ATTENTION
    assert "The belt is listening." in said[0]
    assert "Microphone 2 gives no signal" in said[0]


def test_clock_points_follow_a_microphone_clock_that_runs_fast(folder):
    words = bowel_words()[:RATE]
    Service(folder, lambda _: (Captured(words, n * 999_900_000) for n in range(21))).run()
    assert logged(folder, ClockPoint) == [ClockPoint(21 * RATE, 21 * RATE - 96)]


def test_a_belt_that_is_passed_on_starts_a_new_run(folder):
    first = folder.assign_wearer()
    run_belt(folder, 9, {4: lambda: folder.assign_wearer("P07")})
    assert [run.wearer for run in logged(folder, Run)] == [first, "P07"]


def test_a_deleted_wearer_leaves_no_trace_even_while_the_belt_runs(folder):
    folder.assign_wearer("stays")
    run_belt(folder, 3)
    kept = logged(folder)
    folder.assign_wearer("goes-away")
    actions = {
        2: lambda: request_take(folder, 60, 60),
        14: lambda: folder.delete_wearer("goes-away"),
    }
    run_belt(folder, 18, actions)
    assert logged(folder)[: len(kept)] == kept
    assert folder.wearers() == {"stays", folder.wearer()}
    with EventLog(folder.log) as log:
        assert {entry.run for entry in log.entries()} == set(log.runs())
    files = [path for path in folder.path.rglob("*") if path.is_file()]
    assert [path for path in files if b"goes-away" in path.read_bytes() + bytes(path)] == []


@pytest.mark.parametrize("pseudonym", ["", "Ann Smith", "../x", "x" * 33])
def test_a_pseudonym_is_a_short_code(folder, pseudonym):
    with pytest.raises(SomasoundError, match="cannot be a pseudonym"):
        folder.assign_wearer(pseudonym)


def test_a_new_setup_is_taken_up_and_a_broken_one_is_not(folder):
    statuses = []
    actions = {
        2: lambda: folder.config.write_text("board = 5"),
        4: lambda: statuses.append(read_status(folder)),
        5: lambda: folder.config.write_text(TWO_BOWEL_MICS.replace("stomach", "abdomen")),
        8: lambda: statuses.append(read_status(folder)),
    }
    run_belt(folder, 9, actions)
    assert [status.state for status in statuses] == ["bad_setup", "listening"]
    assert "board = 5" in statuses[0].problem
    assert [run.sites[0] for run in logged(folder, Run)] == ["stomach", "abdomen"]
    assert timeline(logged(folder)) == [("usable", 0, 6), ("usable", 0, 3)]


def test_a_given_config_overrules_the_belts_own_until_a_new_one_comes(folder, tmp_path):
    (given := tmp_path / "given.toml").write_text(TWO_BOWEL_MICS.replace("stomach", "abdomen"))
    actions = {
        2: (folder.setup / "other file").touch,
        5: lambda: folder.config.write_text(TWO_BOWEL_MICS.replace("stomach", "upper_left")),
    }
    run_belt(folder, 9, actions, given)
    assert [run.sites[0] for run in logged(folder, Run)] == ["abdomen", "abdomen", "upper_left"]


def test_audio_is_saved_only_on_request_shows_on_the_light_and_expires(folder, pins, somasound):
    lit = []
    actions = {
        2: lambda: somasound(
            "belt", "record", "--minutes", 5, "--keep-hours", 1, "--state", folder.path
        ),
        5: lambda: (lit.append(pins["led"].state), stop_takes(folder)),
    }
    run_belt(folder, 9, actions)
    (part,) = folder.path.rglob("*.flac")
    assert np.array_equal(
        soundfile.read(part, dtype="int32")[0], bowel_words()[3 * RATE : 6 * RATE]
    )
    assert lit == [True]
    assert folder.audio.stat().st_mode & 0o077 == 0
    age_takes(folder, 3600)
    assert part.exists()
    age_takes(folder, 300)
    assert not part.parent.exists()


def test_a_take_ends_at_its_time_and_leaves_out_a_pause(folder, hold, monkeypatch):
    now_ns = [0]
    monkeypatch.setattr(panel.clock, "monotonic_ns", lambda: now_ns[0])
    actions = {
        1: lambda: request_take(folder, 10, 3600),
        3: hold,
        5: hold,
        8: lambda: now_ns.insert(0, 11 * 10**9),
    }
    run_belt(folder, 12, actions)
    assert [soundfile.info(part).duration for part in sorted(folder.path.rglob("*.flac"))] == [2, 3]


def test_audio_stays_within_its_share_of_the_quota(tmp_path):
    folder = new_belt(tmp_path, "quota_mb = 11" + TWO_BOWEL_MICS)
    run_belt(folder, 60, {1: lambda: request_take(folder, 600, 600)})
    (part,) = folder.path.rglob("*.flac")
    assert 0 < soundfile.info(part).duration < 50


def test_a_stopped_belt_refuses_to_record(folder):
    with pytest.raises(SomasoundError, match="not listening"):
        request_take(folder, 60, 60)
