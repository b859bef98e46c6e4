"""Both shipped swallow models, from I2S words to events."""

import csv
import sqlite3
import tracemalloc
from contextlib import closing
from functools import cache

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_runtime.bundle import SHIPPED_FOLDER, shipped_bundle
from edge_runtime.detectors.lfcc_gmm.segments import OtherSounds
from edge_runtime.detectors.methods import start_detector
from edge_runtime.log.records import Event
from edge_runtime.pipeline import Assignment, listen
from edge_runtime.sources.emulator import EmulatedSource, Emulation
from edge_runtime.sources.faults import Fault
from edge_runtime.sources.recording import ArrayRecording
from toolchain.simulate.interference import Interference
from toolchain.simulate.shapes import butterworth, filtered
from toolchain.simulate.swallow import swallow
from toolchain.simulate.throat import yawn
from toolchain.tasks.swallow_gmm.scenes import as_recorded

RATE = 8000
bundle_named = cache(shipped_bundle)
both = pytest.mark.parametrize("model", ["swallow", "swallow-gmm"])


def scene(seconds, onsets_s, seed=1, texture="water"):
    rng = np.random.default_rng(seed)
    audio = rng.normal(0, 3e-4, int(seconds * RATE)).astype(np.float32)
    for onset_s in onsets_s:
        room = audio[int(onset_s * RATE) :]
        sound = 0.2 * swallow(rng, RATE, texture).sound[: len(room)]
        room[: len(sound)] += sound
    return audio


def events_in(model, audio, rate=RATE, **emulation):
    recording = ArrayRecording(audio, rate)
    job = Assignment(bundle_named(model), tuple(range(1, recording.channels + 1)))
    batches = listen(EmulatedSource(recording, Emulation(**emulation)), [job])
    return [record for batch in batches for record in batch if isinstance(record, Event)]


@both
def test_shipped_model_is_small_int8_and_says_that_it_is_simulated(model):
    bundle = bundle_named(model)
    assert (SHIPPED_FOLDER / f"{model}.soma").stat().st_size < 500_000
    assert bundle.reference_input.dtype == bundle.reference_output.dtype == np.int8
    assert bundle.description.card.simulated


@both
@pytest.mark.parametrize("texture", ["water", "food", "saliva"])
def test_a_swallow_in_a_two_second_clip_is_one_event(model, texture):
    counts = [len(events_in(model, scene(2, [0.4], seed, texture))) for seed in range(20)]
    assert counts.count(1) >= (19 if model == "swallow" else 12)


@both
@pytest.mark.parametrize("onset_s", [0, 0.2, 0.9, 3.6, 4.2, 4.8, 7.9, 9.7, 11])
def test_a_swallow_at_the_start_or_across_any_edge_is_one_event(model, onset_s):
    (event,) = events_in(model, scene(12, [onset_s]))
    assert event.kind == "swallow"
    assert onset_s - 0.2 < event.start_sample / 48_000 < onset_s + 0.6
    assert 100 < event.peak_hz < 1500


@both
@settings(max_examples=5)
@given(block_frames=st.integers(500, 200_000))
def test_block_size_changes_nothing(model, block_frames):
    audio = scene(13, [1, 4.7, 9.5])
    wanted = events_in(model, audio)
    assert wanted
    assert events_in(model, audio, block_frames=block_frames) == wanted


@both
def test_channels_are_heard_apart(model):
    audio = np.column_stack([scene(8, [1]), scene(8, []), scene(8, [5])])
    assert [event.channel for event in events_in(model, audio)] == [1, 3]


@both
@pytest.mark.parametrize("gain", [0.1, 4, 15])
def test_a_quiet_or_clipped_swallow_is_still_one_event(model, gain):
    assert len(events_in(model, np.clip(gain * scene(4, [1.5]), -1, 1))) == 1


@both
@pytest.mark.parametrize("samples", [1, 100, 2 * RATE, 12 * RATE])
def test_silence_noise_and_a_clipped_tone_hold_no_swallow(model, samples):
    square = 4 * np.sign(np.sin(np.arange(samples) * 0.2))
    for audio in np.zeros(samples), np.random.default_rng(0).normal(0, 0.05, samples), square:
        assert events_in(model, audio) == []


@both
def test_ten_minutes_of_unbroken_sound_do_not_grow_memory_or_delay(model):
    rng = np.random.default_rng(0)
    detector, held = start_detector(bundle_named(model), [1]), []
    rate = detector.audio.rate_hz
    second = rng.normal(0, 0.1, (1, rate)) * (np.arange(rate) / rate % 0.25 < 0.1) + 1e-4
    second = second.astype(np.float32)
    for at_s in range(1, 601):
        if at_s in (60, 540):
            tracemalloc.start()
        detector.feed(second)
        assert at_s - detector.analysed_samples / 48_000 <= 11
        if at_s in (120, 600):
            held.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert held[1] < 1.2 * held[0] < 4e6


def with_other_sounds(seconds, onsets_s):
    audio = scene(seconds, [1])
    for onset_s in onsets_s:
        sound = yawn(np.random.default_rng(3), RATE)
        audio[int(onset_s * RATE) :][: len(sound)] += 0.1 * sound / np.abs(sound).max()
    return audio


def test_other_segments_keep_their_time_across_an_overrun():
    audio = with_other_sounds(20, [5, 14])
    overrun = Fault("overrun", start_s=10, end_s=11)
    source = EmulatedSource(ArrayRecording(audio, RATE), Emulation(faults=(overrun,)))
    others = OtherSounds(bundle_named("swallow-gmm"), [1])
    for block in source:
        others.feed(block)
    found = others.finish(events_in("swallow", audio))
    assert [int(each.start_sample / 48_000) for each in found][-2:] == [5, 14]
    assert all(each.start_sample > 1.5 * 48_000 for each in found)  # not the swallow
    assert {each.kind for each in found} <= {"speech", "other"}


@both
def test_other_sounds_reach_replays_table_on_request_but_never_its_log(model, somasound, tmp_path):
    clip, table, log = tmp_path / "neck.wav", tmp_path / "events.csv", tmp_path / "log.db"
    soundfile.write(clip, with_other_sounds(9, [5]), RATE)
    somasound("replay", clip, "--model", model, "--segments", "--out", table, "--log", log)
    kinds = [row["kind"] for row in csv.DictReader(table.read_text().splitlines())]
    assert kinds[0] == "swallow"
    assert set(kinds[1:]) in ({"speech"}, {"other"}, {"speech", "other"})
    with closing(sqlite3.connect(log)) as database:
        logged = database.execute("SELECT kind FROM records WHERE type = 'event'").fetchall()
    assert logged == [("swallow",)]


@both
def test_prominence_follows_the_sound_and_not_the_sensor(model):
    audio = scene(6, [2])
    floor = scene(6, [])
    dull = filtered(audio, butterworth("lowpass", 200, RATE, order=1))
    (plain,), (faint,), (coloured,) = (
        events_in(model, each) for each in (audio, floor + 0.1 * (audio - floor), dull)
    )
    assert plain.prominence_db - faint.prominence_db == pytest.approx(20, abs=3)
    assert coloured.prominence_db == pytest.approx(plain.prominence_db, abs=3)


# The noise is 5 minutes, in which the shipped model has 5 events. One more fails.
@pytest.mark.parametrize(("kind", "most_an_hour"), [("speech", 5), ("noise", 65)])
def test_held_out_real_sound_gives_few_false_swallows(shared, kind, most_an_hour):
    scenes = list(as_recorded(Interference([shared / "data" / kind], "test"), kind))
    hours = sum(len(each.audio) / each.rate_hz for each in scenes) / 3600
    false = sum(len(events_in("swallow", each.audio, each.rate_hz)) for each in scenes)
    assert false / hours <= most_an_hour
