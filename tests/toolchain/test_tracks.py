from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from edge_runtime.detectors.spotter.detector import Spotter
from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.signal.spectrum import band_powers
from toolchain.convert.spec_file import read_spec
from toolchain.datasets.manifest import Entry, Label
from toolchain.spotting import frame_scores, spotted
from toolchain.tracks import Track, hold_back, read_tracks

BEATS = read_spec(Path(__file__).parents[2] / "examples/beats.toml").spotter


def test_the_front_end_equals_one_written_from_its_definition(tmp_path):
    audio = np.random.default_rng(0).normal(0, 0.05, 160_000)
    soundfile.write(tmp_path / "a.wav", audio, 16000, "FLOAT")
    entry = Entry(audio=tmp_path / "a.wav", duration_s=10, person="a", events=(Label(1, 2, "x"),))
    (track,) = read_tracks([entry], BEATS.spectrum, ["x"])

    passed = signal.lfilter(*signal.butter(2, 60, "highpass", fs=16000), audio)
    frames = np.lib.stride_tricks.sliding_window_view(passed, 400)[::160]
    power = np.abs(np.fft.rfft(frames * signal.get_window("hann", 400), 1024)) ** 2
    edges = 700 * (10 ** np.linspace(0, np.log10(1 + 8000 / 700), 130) - 1)
    bank = np.array(
        [np.interp(np.arange(513) * 15.625, edges[b : b + 3], [0, 1, 0]) for b in range(128)]
    )
    wanted = (np.log(power @ bank.T + 1e-6) + 10) / 4

    features = BEATS.network_input(track.power)
    under_7_khz = edges[2:] < 7000  # Above, the way through 48 kHz rolls off.
    assert len(track.power) == 998 and not features[:, 998:].any()
    assert np.abs(features.T[5:998] - wanted[5:])[:, under_7_khz].max() < 0.01
    assert track.events == pytest.approx(np.array([[1, 2]]) - 0.0075)


def test_channels_read_together_equal_those_read_alone(tmp_path):
    audio = np.random.default_rng(0).normal(0, [0.1, 0.01, 0.03], (40_000, 3))
    soundfile.write(tmp_path / "a.wav", audio, 16000, "FLOAT")
    entries = [
        Entry(audio=tmp_path / "a.wav", channel=channel, duration_s=2.5, person=str(channel))
        for channel in (3, 1)
    ]
    for entry, track in zip(entries, read_tracks(entries, BEATS.spectrum), strict=True):
        (alone,) = read_tracks([entry], BEATS.spectrum)
        assert track.person == entry.person
        assert track.power[20:, 5:120] == pytest.approx(alone.power[20:, 5:120], rel=0.05)


@given(
    onset=st.sampled_from([0.3, 1]),
    frames=st.integers(1, 300),
    margin=st.integers(0, 10),
    gap=st.sampled_from([0, 0.02, 0.05]),
    min_score=st.sampled_from([0, 0.8]),
    min_duration=st.sampled_from([0, 0.02]),
)
def test_offline_events_are_the_runtimes(onset, frames, margin, gap, min_score, min_duration):
    spectrum = {"frame_samples": 40, "hop_samples": 40, "fft_samples": 40, "bands": 1}
    spec = SpotterSpec(
        spectrum={"audio": {"rate_hz": 4000}, "low_hz": 100, "high_hz": 900, **spectrum},
        scaling={"log_offset": 1e-9, "reference": "standard"},
        window_frames=40,
        input_frames=48,
        margin_frames=margin,
        threshold=0.6,
        onset_threshold=onset,
        merge_gap_s=gap,
        min_score=min_score,
        min_duration_s=min_duration,
    )
    audio = np.random.default_rng(frames).standard_normal((1, 40 * frames), np.float32)

    def run(features):
        return 1 / (1 + np.exp(-features))

    spotter = Spotter(spec, run, [1], "x", "")
    events = [[e.start_sample, e.end_sample] for e in spotter.feed(audio) + spotter.finish()]
    scores = frame_scores(spec, run, band_powers(spec.spectrum, audio)[0])
    assert np.rint(spotted(spec, scores) * 48000).tolist() == events


@given(st.lists(st.sampled_from("abcdef"), min_size=1, max_size=12))
def test_holding_back_loses_nothing_and_keeps_people_apart(people):
    tracks = [Track(np.zeros((100, 1)), 0.01, p, np.array([[0.5, 0.9]])) for p in people]
    kept, held = hold_back(tracks)
    assert kept and held
    assert sum(len(track.power) for track in kept + held) == 100 * len(people)
    assert sum(np.diff(track.events).sum() for track in kept + held) == pytest.approx(
        0.4 * len(people)
    )
    if len(set(people)) > 1:
        assert not {track.person for track in kept} & {track.person for track in held}
