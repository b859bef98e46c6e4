import numpy as np
import pytest

from edge_runtime import clock
from edge_runtime.belt.health import Status, read_health, read_status
from edge_runtime.belt.panel import Light
from edge_runtime.belt.recent_errors import keeping_errors, read_errors
from edge_runtime.belt.service import LOW_BATTERY_EXIT, Service
from edge_runtime.belt.takes import request_take
from edge_runtime.belt.wording import describe_health
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Gap
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import ClockPoint, Event, Mark, Run
from edge_runtime.sources.live import Captured, emulated_capture
from tests.edge_runtime.belt.rig import (
    RATE,
    TWO_BOWEL_MICS,
    ScriptedPanel,
    bowel_words,
    logged,
    new_belt,
    run_belt,
    timeline,
)


@pytest.fixture
def panel():
    return ScriptedPanel()


@pytest.fixture
def folder(tmp_path):
    return new_belt(tmp_path)


def test_a_press_marks_a_meal_when_it_was_made(folder, panel):
    run_belt(folder, 5, {3: lambda: panel.tap(at_ns=2_250_000_000)}, panel=panel)
    assert logged(folder, Mark) == [Mark("meal", round(2.25 * RATE))]


def test_a_hold_pauses_until_the_next_even_through_a_restart(folder, panel):
    run_belt(folder, 8, {3: panel.hold}, panel=panel)
    assert timeline(logged(folder)) == [("usable", 0, 3), ("paused", 3, 8)]
    assert max(event.end_sample for event in logged(folder, Event)) <= 3 * RATE
    assert panel.lights == [Light.LISTENING, Light.PAUSED]
    run_belt(folder, 5, {2: panel.hold}, panel=panel)
    assert timeline(logged(folder))[2:] == [("paused", 0, 2), ("usable", 2, 5)]
    assert logged(folder, Mark) == []


def test_a_low_battery_ends_the_run_cleanly(folder, panel, somasound):
    actions = {11: lambda: setattr(panel, "battery_low", True)}
    assert run_belt(folder, 30, actions, panel=panel) == LOW_BATTERY_EXIT
    assert timeline(logged(folder)) == [("usable", 0, 12)]
    assert "battery is low" in somasound("belt", "status", "--state", folder.path).stdout


def test_a_lasting_fault_shows_on_the_light_and_in_plain_words(folder, panel, somasound):
    said = []

    def half_dead():
        for _ in range(32):
            yield bowel_words()[:RATE] * np.array([1, 0], np.int32)
        said.append(somasound("belt", "status", "--state", folder.path).stdout)

    Service(folder, lambda _: emulated_capture(half_dead()), open_panel=lambda _: panel).run()
    assert panel.lights[-1] == Light.ATTENTION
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


def test_dead_pins_are_a_fault_and_are_tried_again(folder, monkeypatch):
    dead, said = ScriptedPanel(), []
    dead.problem, panels = "the light and the button are dead", [ScriptedPanel(), dead]

    def capture(_):
        for minute in range(3):
            monkeypatch.setattr(clock, "monotonic_ns", lambda minute=minute: minute * 60 * 10**9)
            yield Captured(bowel_words()[:RATE], 0)
            with EventLog(folder.log) as log:
                said.append(" ".join(describe_health(read_health(folder, log))))

    monkeypatch.setattr(clock, "monotonic_ns", lambda: 0)
    Service(folder, capture, open_panel=lambda _: panels.pop()).run()
    assert ["button are dead" in text for text in said] == [True, False, False]


def test_errors_outlast_the_service_are_counted_and_name_no_wearer(folder):
    def capture(_):
        yield Captured(Gap(RATE, "no_device"), 0, "no sound card")
        raise KeyError(f"{folder.audio}/wren-4/take")

    folder.status.write_text(Status(state="listening", boot_id="earlier").model_dump_json())
    for _ in range(2):
        with pytest.raises(KeyError), keeping_errors(folder, "service"):
            Service(folder, capture, open_panel=lambda _: ScriptedPanel()).run()
    power, card, crash = read_errors(folder)
    assert (power.message, power.times) == ("the power went off while it ran", 1)
    assert (card.message, card.times) == ("no_device: no sound card", 2)
    assert "in capture" in crash.traceback
    assert "wren-4/take'" not in crash.model_dump_json()
