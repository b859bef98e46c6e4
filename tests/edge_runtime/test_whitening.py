import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from edge_runtime.signal.decimate import BODY_AUDIO
from edge_runtime.signal.features import noise_floor, prominence_db
from edge_runtime.signal.high_pass import HighPass
from edge_runtime.signal.spectrum import SpectrumSpec, band_powers, start_spectrum

PLAIN = SpectrumSpec(
    audio=BODY_AUDIO,
    frame_samples=96,
    hop_samples=40,
    fft_samples=64,
    bands=16,
    low_hz=0,
    high_hz=1950,
)
WHITENED = SpectrumSpec(**dict(PLAIN) | {"whitening": {"fit_frames": 600, "step_frames": 500}})
SENSORS = {
    "rumble": signal.butter(3, 40, fs=4000, output="sos"),
    "resonance": signal.tf2sos([1, 0, 0], [1, -2 * 0.99 * np.cos(2 * np.pi * 300 / 4000), 0.99**2]),
}


def clicks_in_noise(seconds=12):
    audio = np.random.default_rng(0).normal(0, 1, 4000 * seconds)
    audio[2020::4000] += 300
    return audio


def heard(spec, audio):
    return band_powers(spec, (0.5 * audio / np.abs(audio).max()).astype(np.float32)[None])[0]


def over_floor_db(spec, audio):
    power = heard(spec, audio)
    return prominence_db(power / noise_floor(power, 1e-13, 140))


@pytest.mark.parametrize("sensor", SENSORS)
def test_a_sensors_colour_and_ringing_drop_out(sensor):
    audio = clicks_in_noise()
    coloured = signal.sosfilt(SENSORS[sensor], audio)

    def change(spec):
        """In each click's height, and in its length in frames."""
        before, after = (over_floor_db(spec, each).reshape(12, 100) for each in (audio, coloured))
        heights_db = after.max(axis=1) - before.max(axis=1)
        lengths = (after > 20).sum(axis=1) - (before > 20).sum(axis=1)
        return np.abs(heights_db).mean(), np.abs(lengths).mean()

    height_db, frames = change(WHITENED)
    assert height_db < 1 and frames < 1.5
    height_db, frames = change(PLAIN)
    assert height_db > 2 or frames > 2


def test_whitened_powers_are_true_levels():
    audio = signal.lfilter([1], [1, -0.7], clicks_in_noise())
    ratio = heard(WHITENED, audio).mean(axis=0) / heard(PLAIN, audio).mean(axis=0)
    assert np.abs(10 * np.log10(ratio)).max() < 1


def test_the_ends_of_a_rumble_are_no_clicks():
    rumble = signal.sosfilt(SENSORS["rumble"], np.random.default_rng(1).normal(size=40_000))
    assert over_floor_db(WHITENED, rumble[4000:]).max() < 15


@given(samples=st.integers(0, 70_000), cuts=st.lists(st.integers(0, 70_000), max_size=6))
def test_blocks_change_nothing_and_every_hop_gets_a_frame(samples, cuts):
    audio = np.random.default_rng(0).normal(0, 0.1, (2, samples)).astype(np.float32)
    spectrum = start_spectrum(WHITENED, 2)
    pieces = [spectrum.feed(piece) for piece in np.split(audio, sorted(cuts), axis=1)]
    streamed = np.concatenate([*pieces, spectrum.flush()], axis=1)
    assert streamed.shape == band_powers(PLAIN, audio).shape
    np.testing.assert_allclose(streamed, band_powers(WHITENED, audio), rtol=1e-4)


@pytest.mark.parametrize("seconds", [6.05, 6.5, 7.9, 8.1])
def test_the_rest_after_a_whole_window_is_whitened_too(seconds):
    audio = signal.sosfilt(SENSORS["rumble"], np.random.default_rng(2).normal(size=40_000))
    assert over_floor_db(WHITENED, audio[4000 : 4000 + round(4000 * seconds)])[600:].max() < 15


def test_digital_silence_stays_silent():
    assert band_powers(WHITENED, np.full((1, 30_000), -0.1, np.float32)).max() < 1e-11


@pytest.mark.parametrize("order", [1, 2, 4])
def test_the_high_pass_is_scipys_butterworth(order):
    audio = np.random.default_rng(0).normal(size=(2, 9000)).astype(np.float32)
    audio[:, 0] = 0
    high_pass = HighPass(60, 16_000, order)
    filtered = np.hstack([high_pass.feed(piece) for piece in np.split(audio, [100, 100], axis=1)])
    wanted = signal.sosfilt(signal.butter(order, 60, "highpass", fs=16_000, output="sos"), audio)
    np.testing.assert_allclose(filtered, wanted, atol=1e-5)
