import numpy as np
import pytest
import pywt

from edge_runtime.bundle import shipped_bundle
from edge_runtime.detectors.lfcc_gmm.cepstra import cepstral_features
from edge_runtime.detectors.lfcc_gmm.classifier import GmmSpec
from edge_runtime.detectors.lfcc_gmm.segmenter import Segmenter
from edge_runtime.detectors.lfcc_gmm.wavelet import find_sounds, window_energy

RATE = 8000


@pytest.fixture(scope="module")
def spec():
    return shipped_bundle("swallow-gmm").settings(GmmSpec).wavelet


def tone(hz, seconds=2):
    return np.sin(2 * np.pi * hz * np.arange(int(seconds * RATE)) / RATE).astype(np.float32)


@pytest.mark.parametrize("order", [4, 8])
@pytest.mark.parametrize("hz", [90, 140, 333, 710, 1100])
def test_energy_is_that_of_the_signal_pywavelets_rebuilds_from_the_details(spec, order, hz):
    wavelet = pywt.Wavelet(f"sym{order}")
    parts = pywt.wavedec(tone(hz), wavelet, level=5)
    kept = [part * (index in (1, 2, 3)) for index, part in enumerate(parts)]
    wanted = np.mean(pywt.waverec(kept, wavelet)[2000:-2000] ** 2)
    own = spec.model_copy(update={"scaling_filter": tuple(wavelet.rec_lo)})
    assert window_energy(own, tone(hz))[10:-10].mean() == pytest.approx(wanted, rel=0.03)


@pytest.mark.parametrize("hz", [0, 30, 2500])
def test_offset_movement_and_hiss_are_outside_the_bands(spec, hz):
    assert window_energy(spec, tone(hz) - 0.1)[10:-10].max() < 0.5e-2  # 20 dB down


def test_a_click_is_strongest_in_the_window_around_it(spec):
    audio = np.zeros(RATE, np.float32)
    audio[int(12.5 * spec.hop_samples)] = 1
    assert window_energy(spec, audio).argmax() == 12


def test_bursts_join_and_a_faint_late_click_is_no_sound_of_its_own(spec):
    energy, gap = np.ones(400, np.float32), spec.gap_windows
    energy[[50, 50 + gap]], energy[50 + gap + gap // 2], energy[300] = 1e5, 50, 50
    assert find_sounds(spec, energy) == [(50, 51 + gap, True), (300, 301, True)]


def test_a_slow_swell_never_crosses_the_threshold_that_follows_it(spec):
    energy = np.ones(1000, np.float32)
    energy[500:700] = 1.04 ** np.arange(200)
    wary = spec.model_copy(update={"epsilon": 2})
    assert [sudden for *_, sudden in find_sounds(wary, energy)] == [False]


@pytest.mark.parametrize("start_s", np.arange(1, 6, 0.5))
def test_no_piece_of_a_long_sound_could_be_a_swallow(spec, start_s):
    rng = np.random.default_rng(0)
    audio = rng.normal(0, 1e-4, 14 * RATE).astype(np.float32)
    for at_s in np.arange(start_s, start_s + 5, 0.3):
        audio[int(at_s * RATE) :][:400] += 0.1 * tone(400, 0.05)
    segmenter = Segmenter(spec)
    segments = segmenter.feed(audio) + segmenter.finish()
    assert segments
    assert all(segment.too_long for segment in segments)


def test_features_are_14_cepstra_with_deltas_whatever_the_gain():
    power = np.random.default_rng(0).uniform(0.5, 1, (20, 24)).astype(np.float32)
    features = cepstral_features(power)
    assert features.shape == (20, 42)
    np.testing.assert_allclose(cepstral_features(power * 1e-6), features, atol=1e-4)
    np.testing.assert_allclose(features[5, 14:28], (features[6] - features[4])[:14] / 2, atol=1e-5)
