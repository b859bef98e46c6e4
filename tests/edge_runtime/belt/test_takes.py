import numpy as np
import pytest
import soundfile

from edge_runtime import clock
from edge_runtime.belt.health import read_status
from edge_runtime.belt.panel import Light
from edge_runtime.belt.recent_errors import keeping_errors, read_errors
from edge_runtime.belt.takes import age_takes, all_takes, request_take, stop_takes, take_state
from edge_runtime.errors import SomasoundError
from edge_runtime.log.records import Mark
from tests.edge_runtime.belt.rig import (
    RATE,
    TWO_BOWEL_MICS,
    ScriptedPanel,
    bowel_words,
    logged,
    new_belt,
    run_belt,
)


@pytest.fixture
def folder(tmp_path):
    return new_belt(tmp_path)


@pytest.fixture
def panel():
    return ScriptedPanel()


@pytest.fixture
def run(folder, panel, monkeypatch):
    """The clock follows the sound: a second's action comes as that second ends, or `late_s` on."""

    def run(duration_s, actions, late_s=0):
        def at(second):
            monkeypatch.setattr(clock, "monotonic_ns", lambda: round((second + 1 + late_s) * 1e9))
            actions.get(second, lambda: None)()

        monkeypatch.setattr(clock, "monotonic_ns", lambda: 0)
        steps = {second: lambda second=second: at(second) for second in range(duration_s)}
        run_belt(folder, duration_s, steps, panel=panel)

    return run


def saved(folder):
    parts = sorted(folder.path.rglob("*.flac"))
    return [soundfile.read(part, dtype="int32")[0] for part in parts]


def test_audio_is_saved_only_on_request_shows_on_the_light_and_expires(folder, panel, run):
    run(9, {2: lambda: request_take(folder, 300, 3600), 5: lambda: stop_takes(folder)})
    (words,) = saved(folder)
    assert np.array_equal(words, bowel_words()[3 * RATE : 6 * RATE])
    assert panel.lights == [Light.LISTENING, Light.SAVING_AUDIO, Light.LISTENING]
    assert folder.audio.stat().st_mode & 0o077 == 0
    age_takes(folder, 3600)
    assert saved(folder)
    age_takes(folder, 300)
    assert not all_takes(folder)


def test_sound_from_before_the_light_is_left_out_when_the_belt_is_behind(folder, run):
    run(9, {2: lambda: request_take(folder, 300, 3600)}, late_s=2.5)
    (words,) = saved(folder)
    assert np.array_equal(words, bowel_words()[round(5.5 * RATE) : 9 * RATE])


def test_a_take_ends_at_its_time_and_leaves_out_a_pause(folder, panel, run):
    run(12, {1: lambda: request_take(folder, 8, 3600), 4: panel.hold, 6: panel.hold})
    assert [len(words) / RATE for words in saved(folder)] == [2, 3]


def test_a_take_that_asks_starts_with_the_wearers_press_which_marks_no_meal(folder, panel, run):
    run(12, {1: lambda: request_take(folder, 3, 3600, ask_wearer=True), 5: panel.tap})
    (words,) = saved(folder)
    assert np.array_equal(words, bowel_words()[6 * RATE : 9 * RATE])
    assert panel.lights == [Light.LISTENING, Light.ASKING, Light.SAVING_AUDIO, Light.LISTENING]
    assert logged(folder, Mark) == []


@pytest.mark.parametrize("answer", ["none", "too early", "too late", "hold"])
def test_without_consent_nothing_is_saved(folder, panel, run, answer):
    actions = {1: lambda: request_take(folder, 30, 3600, ask_wearer=True)}
    actions |= {
        "none": {},
        "too early": {3: lambda: panel.tap(at_ns=10**9)},
        "too late": {62: panel.tap},
        "hold": {3: panel.hold, 5: panel.hold, 7: panel.tap},
    }[answer]
    run(65, actions)
    assert saved(folder) == []
    assert all_takes(folder) == []
    assert len(logged(folder, Mark)) == (answer != "none")


def test_no_light_no_recording(folder, panel, run):
    takes = []

    def ask_again():
        assert read_status(folder).panel_problem == "the light is dead"
        assert take_state(takes[0]) == "finished"
        with pytest.raises(SomasoundError, match="without the light"):
            request_take(folder, 60, 60)

    actions = {
        1: lambda: takes.append(request_take(folder, 60, 60)),
        4: lambda: setattr(panel, "problem", "the light is dead"),
        6: ask_again,
    }
    with keeping_errors(folder, "service"):
        run(9, actions)
    assert [len(words) / RATE for words in saved(folder)] == [2]
    assert "the light is dead" in [error.message for error in read_errors(folder)]


def test_audio_stays_within_its_share_of_the_quota(folder, run):
    folder.config.write_text("quota_mb = 11" + TWO_BOWEL_MICS)
    run(60, {1: lambda: request_take(folder, 600, 600)})
    (words,) = saved(folder)
    assert 0 < len(words) / RATE < 50


def test_a_stopped_belt_refuses_to_record(folder):
    with pytest.raises(SomasoundError, match="not listening"):
        request_take(folder, 60, 60)
