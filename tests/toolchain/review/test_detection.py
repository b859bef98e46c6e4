"""What the workbench shows is what the belt would log."""

import base64
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import somasound
from edge_runtime.bundle import load_bundle
from tests.toolchain.review.rig import detected, unlabelled
from toolchain.review.bundles import save_with_limits
from toolchain.review.estimates import Estimate
from toolchain.review.overview import Pyramid, Scratch
from toolchain.review.playback import RATE_HZ
from toolchain.review.queues import Stretch
from toolchain.review.target import Limits
from toolchain.review.views import View
from toolchain.spotting import frame_scores
from toolchain.tracks import read_tracks, unlabelled_entries

SCENES = sorted((Path(__file__).parents[3] / "calibration_data/bowel").glob("*.flac"))


@pytest.fixture(scope="module")
def shirt(tmp_path_factory):
    """Two channels, long enough for several reports, that end in the middle of a window."""
    path = tmp_path_factory.mktemp("shirt") / "shirt.wav"
    scenes, rates_hz = zip(*map(soundfile.read, SCENES[:8]), strict=True)
    audio = np.column_stack([np.concatenate(scenes), np.concatenate(scenes[::-1])])
    soundfile.write(path, audio[: round(73.456 * rates_hz[0])], rates_hz[0], "PCM_24")
    with detected(path, model="bowel") as workbench:
        yield workbench


def events_of(workbench, limits):
    queued = workbench.next("order", limits, 10_000, Stretch(0, 1, 0, 1))
    return sorted((each["channel"], round(each["onset_s"], 4)) for each in queued)


def replayed(path, model):
    return sorted(
        (each.channel, round(each.onset_s, 4))
        for each in somasound.replay(path, model=model).events
    )


def test_the_events_are_those_of_a_replay_with_any_saved_limits(shirt):
    path, own = shirt.sounds[0].path, events_of(shirt, shirt.target.own_limits)
    assert own == replayed(path, "bowel") and len(own) > 10
    limits, unknown = Limits(shirt.target.lowest_score + 0.05, 25), Estimate(0, 0)
    saved = save_with_limits(shirt.target, limits, unknown, unknown, shirt.folder)
    assert own != events_of(shirt, limits) == replayed(path, saved) != []
    assert load_bundle(saved).description.card.figures == {}


def test_the_score_curve_is_the_networks_own_to_the_last_frame(shirt):
    spec, network = shirt.target.spec, shirt.target.bundle.network
    track = read_tracks(unlabelled_entries([shirt.sounds[0].path]), spec.spectrum)[1]
    expected = frame_scores(spec, network, track.power)
    view = View(0, len(expected) * spec.spectrum.hop_s, len(expected))
    shown = base64.b64decode(shirt.marks(0, view, shirt.target.own_limits)[1]["scores"])
    scores = np.frombuffer(shown, np.uint8) / 255
    # Rounding moves an int8 network's scores a little, but far less than a frame's shift does.
    for part in (slice(0, 3000), slice(3000, None), slice(-700, None)):
        errors = [np.abs(np.roll(scores, shift) - expected)[part].mean() for shift in (0, 1, -1)]
        assert errors[0] < 0.01 and errors[0] < min(errors[1:])


def test_bursts_are_in_the_same_place_near_and_far_and_can_be_heard(tmp_path, keen):
    with detected(unlabelled(tmp_path / "a.wav", channels=8), model=keen) as workbench:
        for end_s in (10, 20):  # decoded, and from the overview
            picture = workbench.picture(0, View(0, end_s, 20 * end_s))
            levels = np.frombuffer(base64.b64decode(picture["spectrograms"][7]), np.uint8)
            band = np.searchsorted(picture["bands_hz"], 430)
            bright = np.flatnonzero(levels.reshape(20 * end_s, -1)[:200, band] > 200) / 20
            assert [*bright[[0, -1]]] == pytest.approx([2, 5.2], abs=0.06)
        audio = workbench.audio(Stretch(0, 8, 15.5, 17.5), shift_hz=300)
    assert len(audio) == 2 * RATE_HZ and 0.03 < np.abs(audio).max() <= 0.8
    assert np.abs(np.fft.rfft(audio)).argmax() / 2 == pytest.approx(430 + 300, abs=2)


@given(st.lists(st.integers(0, 9000), max_size=6), st.integers(0, 39_999), st.integers(1, 900))
def test_no_burst_drops_out_of_a_coarse_view(cuts, burst, columns):
    cells, scratch = np.zeros((40_000, 1), np.uint8), Scratch()
    cells[burst] = 255
    pyramid = Pyramid(scratch, 400, 0.01, (1,))
    for part in np.split(cells, np.cumsum(cuts, dtype=int)):
        pyramid.append(part)
    (seen,) = pyramid.columns(0, 400, columns)[:, 0].nonzero()
    scratch.close()
    assert len(seen) == 1 and abs(seen[0] - burst * columns // 40_000) <= 1
