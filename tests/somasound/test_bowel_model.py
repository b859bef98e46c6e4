"""The shipped bowel model, through the public API."""

import csv
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import somasound
from edge_runtime.bundle import shipped_bundle
from toolchain.evaluation.real_sound import Clip, agreement, detector, events_per_hour
from toolchain.scoring.events import score_spans
from toolchain.simulate.interference import Interference
from toolchain.simulate.shapes import coloured_noise
from toolchain.simulate.shirt import shirt_scene

RATE_HZ = 16_000


@pytest.fixture(scope="module")
def scene():
    rng = np.random.default_rng(7)
    shirt = shirt_scene(rng, ["abdomen"], 45, RATE_HZ, Interference(), per_minute=70, room_share=0)
    return shirt.audio[:, 0] * (0.08 / np.abs(shirt.audio).max()), shirt.labels[0]


def spans(result):
    return [(event.onset_s, event.offset_s) for event in result.events]


def test_it_finds_simulated_sounds_on_the_10_ms_grid(scene):
    audio, labels = scene
    found = spans(somasound.replay(audio, RATE_HZ))
    tally = score_spans([label[:2] for label in labels if not label.tentative], found, 45)
    assert tally.found >= 0.85 * tally.labelled > 20 and tally.f1 > 0.75
    np.testing.assert_allclose(found, np.round(found, 2))


def test_a_least_prominence_leaves_out_faint_events_but_the_log_keeps_them(scene, tmp_path):
    soundfile.write(tmp_path / "a.wav", scene[0], RATE_HZ, "FLOAT")
    everything = somasound.replay(tmp_path / "a.wav").events
    loud = somasound.replay(tmp_path / "a.wav", min_prominence=30).events
    assert loud == [event for event in everything if event.prominence_db >= 30]
    assert 0 < len(loud) < len(everything)

    def prominences(*arguments):
        command = [sys.executable, "-m", "somasound", *arguments]
        table = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        return [int(row["prominence_db"]) for row in csv.DictReader(table.stdout.splitlines())]

    shown = prominences("replay", "a.wav", "--min-prominence", "30", "--log", "log.db")
    assert shown == [event.prominence_db for event in loud]
    assert prominences("export", "log.db") == [event.prominence_db for event in everything]


def test_it_finds_the_labelled_bursts_in_the_real_clip(shared):
    clip = shared / "data/bowel/nowak/0_a.wav"
    with clip.with_suffix(".csv").open() as table:
        labels = [(float(row["start"]), float(row["end"])) for row in csv.DictReader(table)]
    result = somasound.replay(clip)
    tally = score_spans(labels[:3], spans(result), 2)
    assert tally.found == 3 and tally.false_events <= 1
    assert sum(event.peak_hz > 1000 for event in result.events) >= 3


def test_real_abdomens_are_heard_alike_through_any_filter(shared):
    paths = sorted((shared / "checks/bowel-listened").glob("*.flac"))[:4]
    clips, detect = list(map(Clip.read, paths)), detector(shipped_bundle("bowel"))
    assert all(len(detect(clip)) > 15 for clip in clips)
    *filtered, later = agreement(detect, clips)
    assert min(figure.value for figure in filtered) > 0.9 and later.value > 0.8


@pytest.mark.parametrize(("kind", "most"), [("speech", 10), ("noise", 60), ("heart", 300)])
def test_false_events_an_hour_on_held_out_sound(shared, kind, most):
    files = Interference([shared / "data" / kind], "test").files[kind][:50]
    detect = detector(shipped_bundle("bowel"))
    assert events_per_hour(kind, detect, map(Clip.read, files)).value <= most


def test_false_events_an_hour_on_all_held_out_noise(shared):
    """The published figure: 6 events in 5 minutes. One more fails."""
    files = Interference([shared / "data"], "test").files["noise"]
    detect = detector(shipped_bundle("bowel"))
    assert events_per_hour("noise", detect, map(Clip.read, files)).value <= 80


@pytest.mark.parametrize("slope_db", [0, -3, -6])
@pytest.mark.parametrize("level", [1e-4, 0.1])
def test_steady_noise_gives_no_events(slope_db, level):
    noise = level * coloured_noise(np.random.default_rng(0), 120 * 8000, 8000, slope_db)
    result = somasound.replay(noise, 8000)
    assert (result.events, result.unusable) == ([], [])


def test_digital_silence_gives_no_events_and_is_not_counted_as_listening():
    result = somasound.replay(np.zeros(30 * 8000), 8000)
    assert (result.events, result.unusable) == ([], [(1, "dead", 0, 30)])


@pytest.mark.parametrize("silent_s", [2, 4, 6])
def test_digital_silence_does_not_hide_the_sounds_beside_it(scene, silent_s):
    audio = scene[0].copy()
    audio[np.arange(len(audio)) / RATE_HZ % 10 < silent_s] = 0
    plain = spans(somasound.replay(scene[0], RATE_HZ))
    beside = [span for span in plain if silent_s + 0.2 < span[0] % 10 < 9.8]
    tally = score_spans(beside, spans(somasound.replay(audio, RATE_HZ)), 45)
    assert tally.found >= 0.8 * tally.labelled > 5


@settings(max_examples=6)
@given(block_frames=st.integers(100, 60_000))
def test_block_size_changes_nothing(scene, block_frames):
    emulation = somasound.Emulation(block_frames=block_frames)
    audio = scene[0][: 25 * RATE_HZ]
    assert somasound.replay(audio, RATE_HZ, emulation=emulation) == somasound.replay(audio, RATE_HZ)


@pytest.mark.parametrize(
    ("name", "subtype", "rate_hz", "gain"),
    [
        ("a.wav", "PCM_16", 44_100, 10),
        ("a.wav", "PCM_24", 48_000, 0.1),
        ("a.wav", "FLOAT", 192_000, 1),
        ("a.flac", "PCM_16", 4000, 1),
        ("a.ogg", "VORBIS", 22_050, 1),
    ],
)
def test_format_rate_and_gain_change_little(scene, tmp_path, name, subtype, rate_hz, gain):
    audio = scene[0]
    with soundfile.SoundFile(tmp_path / name, "w", rate_hz, 1, subtype) as file:
        for piece in np.array_split(gain * soxr.resample(audio, RATE_HZ, rate_hz), 45):
            file.write(piece)
    original, saved = somasound.replay(audio, RATE_HZ), somasound.replay(tmp_path / name)
    assert score_spans(spans(original), spans(saved), 45).figures()["event_f1"] >= 0.92


def test_faults_are_unusable_time_with_no_events_and_no_shift(scene):
    audio = np.stack([scene[0]] * 2, axis=1)
    faults = tuple(map(somasound.Fault.parse, ["overrun@10-12.5", "clipping:2@20.5-30.5"]))
    result = somasound.replay(audio, RATE_HZ, emulation=somasound.Emulation(faults=faults))
    assert result.duration_s == 45
    assert result.unusable == [
        (1, "overrun", 10, 12.5),
        (2, "overrun", 10, 12.5),
        (2, "clipped", 20.5, 30.5),
    ]
    for lost in result.unusable:
        assert not any(
            event.channel == lost.channel and lost.onset_s <= event.onset_s < lost.offset_s
            for event in result.events
        )
    late = {event.onset_s for event in result.events if event.channel == 1 and event.onset_s > 13}
    unharmed = {onset_s for onset_s, _ in spans(somasound.replay(scene[0], RATE_HZ))}
    assert len(late & unharmed) > 0.85 * len(late) > 10
