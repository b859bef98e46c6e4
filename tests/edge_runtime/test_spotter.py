import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime.detectors.spotter.detector import Spotter
from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.errors import SomasoundError
from edge_runtime.signal.decimate import BELT_AUDIO

SPEC = SpotterSpec(
    spectrum={
        "audio": BELT_AUDIO,
        "frame_samples": 80,
        "hop_samples": 80,
        "fft_samples": 80,
        "bands": 8,
        "low_hz": 100,
        "high_hz": 2000,
    },
    scaling={"log_offset": 1e-9},
    window_frames=64,
    input_frames=64,
    margin_frames=8,
)


def loud_frames(features):
    return (features.max(axis=1) > 0).astype(np.float32)


def spot(active, spec=SPEC, network=loud_frames, cuts=()):
    """Events, in frames, for a tone that sounds in the `active` frames."""
    tone = np.repeat(active, 80) * np.sin(2 * np.pi * 700 / 8000 * np.arange(80 * len(active)))
    spotter = Spotter(spec, network, [3], "bowel", "model")
    pieces = np.split(tone[None].astype(np.float32), sorted(cuts), axis=1)
    events = [event for piece in pieces for event in spotter.feed(piece)] + spotter.finish()
    return [(event.start_sample / 480, event.end_sample / 480) for event in events]


@given(
    lengths=st.lists(st.integers(1, 90), min_size=1, max_size=14),
    cuts=st.lists(st.integers(0, 30_000), max_size=5),
)
def test_sounds_under_100_ms_apart_are_one_event_wherever_windows_and_blocks_end(lengths, cuts):
    active = np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)
    expected = []
    for frame in np.flatnonzero(active).tolist():
        joined = expected and frame - expected[-1][1] < 10
        expected.append((expected.pop()[0] if joined else frame, frame + 1))
    assert spot(active, cuts=cuts) == expected


def test_an_event_needs_one_frame_at_the_minimum_score():
    def hesitant(features):
        return 0.6 * loud_frames(features) + 0.3 * (np.arange(64) == 21)

    active = np.repeat([1, 0, 1, 0], [5, 15, 5, 15])
    assert spot(active, SPEC.model_copy(update={"min_score": 0.8}), hesitant) == [(20, 25)]


def test_only_the_frame_just_before_an_event_joins_it_at_the_onset_threshold():
    def rising(features):
        return np.maximum(loud_frames(features), 0.1)

    active = np.repeat([0, 1, 0], [20, 5, 15])
    assert spot(active, SPEC.model_copy(update={"onset_threshold": 0.05}), rising) == [(19, 25)]


@pytest.mark.parametrize(
    ("input_shape", "output_shape", "cause"),
    [((1, 8, 64), (1, 64, 1), "input shape"), ((1, 64, 8), (1, 32, 1), "output shape")],
)
def test_a_network_of_the_wrong_shape_is_refused(input_shape, output_shape, cause):
    with pytest.raises(SomasoundError, match=cause):
        SPEC.check_shapes(input_shape, output_shape)


@given(active=st.lists(st.booleans(), min_size=60, max_size=60))
def test_channels_are_spotted_together_as_they_are_alone(active):
    gates = np.repeat(np.reshape(active, (3, 20)), 9 * 80, axis=1) * [[1], [2], [4]]
    audio = (gates * np.sin(0.5 * np.arange(gates.shape[1]))).astype(np.float32)

    def events(rows):
        spotter = Spotter(SPEC, loud_frames, [row + 2 for row in rows], "bowel", "model")
        return sorted(spotter.feed(audio[rows]) + spotter.finish())

    assert events([0, 1, 2]) == events([0]) + events([1]) + events([2])


@given(active=st.lists(st.booleans(), min_size=20, max_size=20))
def test_spotters_that_share_a_spectrum_find_what_each_finds_alone(active):
    gate = np.repeat(active, 9 * 80)
    audio = (gate * np.sin(0.5 * np.arange(len(gate))))[None].astype(np.float32)
    patient = SPEC.model_copy(update={"merge_gap_s": 0.3})

    def spotters():
        loud = Spotter(SPEC, loud_frames, [1], "loud", "a")
        return loud, Spotter(patient, lambda features: 1 - loud_frames(features), [1], "quiet", "b")

    def events(*each):
        return sorted(event for one in each for event in one.feed(audio) + one.finish())

    first, second = spotters()
    assert first.take_over(second)
    assert events(first) == events(*spotters())


def test_spotters_on_different_channels_each_keep_their_own():
    sound = np.repeat([0, 1, 0], 60 * 80) * np.sin(0.5 * np.arange(180 * 80))
    audio = np.array([sound, sound[::-1], sound], np.float32)
    spotter = Spotter(SPEC, loud_frames, [5], "high", "a")
    assert spotter.take_over(Spotter(SPEC, loud_frames, [2, 3], "low", "b"))
    assert spotter.channels == (2, 3, 5)
    found = {(event.channel, event.kind) for event in spotter.feed(audio) + spotter.finish()}
    assert found == {(2, "low"), (3, "low"), (5, "high")}


def test_the_network_runs_only_for_channels_that_rise_and_only_those_frames_count():
    spec = SPEC.model_copy(update={"min_rise_db": (20.0,) * SPEC.spectrum.bands})
    power = np.ones((3, spec.window_frames, spec.spectrum.bands), np.float32)
    power[1, 10], power[2, 20] = 10**1.9, 10**2.1
    runs = []

    def sure(features):
        runs.append(features)
        return np.ones(spec.input_frames, np.float32)

    scores = spec.window_scores(sure, power, power[:, 0])
    assert np.argwhere(scores).tolist() == [[2, 19], [2, 20], [2, 21]] and len(runs) == 1


def test_spotters_with_other_windows_share_nothing():
    spotter = Spotter(SPEC, loud_frames, [1], "loud", "a")
    other_margin = SPEC.model_copy(update={"margin_frames": 4})
    assert not spotter.take_over(Spotter(other_margin, loud_frames, [1], "loud", "b"))
