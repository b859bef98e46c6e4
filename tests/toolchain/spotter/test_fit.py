import keras
import numpy as np
import pytest

from edge_runtime.errors import SomasoundError
from toolchain.spotter import IGNORED, TWIN_ROLL_FRAMES
from toolchain.spotter import fit as loop
from toolchain.spotter.fit import fit
from toolchain.spotter.losses import balanced_loss, event_loss, frame_loss


def trained(folder, stop_after=None, scale=1.0, start=0, **options):
    keras.utils.set_random_seed(start)
    model = keras.Sequential([keras.Input((4, 2)), keras.layers.Dense(1, activation="sigmoid")])
    drawn = []

    def batch(rng):
        if len(drawn) == stop_after:
            raise KeyboardInterrupt
        drawn.append(scale * rng.standard_normal((3, 4, 2), np.float32))
        return drawn[-1], (drawn[-1][..., :1] > 0).astype(np.float32)

    fit(model, batch, 12, folder, **options)
    return model.get_weights()[0], len(drawn)


def test_a_stopped_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    straight, all_batches = trained(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path, stop_after=8)
    assert trained(tmp_path, scale=2.0)[1] == all_batches  # Other data starts afresh.
    assert trained(tmp_path, start=1)[1] == all_batches  # So do other weights.
    resumed, batches = trained(tmp_path)
    assert np.array_equal(resumed, straight) and batches == all_batches - 6
    assert not any(tmp_path.iterdir())


def test_divergence_stops_the_run(tmp_path):
    with pytest.raises(SomasoundError, match="diverged"):
        trained(tmp_path, scale=np.nan)


def test_the_losses_follow_their_definitions_and_skip_ignored_frames():
    target = np.array([[[1], [0], [0], [IGNORED]]], np.float32)
    event = np.array([[[0.8], [0.4], [0.1], [0.99]]], np.float32)
    wanted = -np.log([0.8, 0.6, 0.9]).mean() + 1 - (2 * 0.8 + 1) / (1 + 1.3 + 1)
    assert float(frame_loss(target, event)) == pytest.approx(wanted, rel=1e-5)
    assert float(frame_loss(target, np.dstack([1 - event, event]))) == pytest.approx(wanted, 1e-5)
    balanced = -(np.log(0.8) / 2 + np.log([0.6, 0.9]).sum() / 3) / 2
    assert float(balanced_loss(target, event)) == pytest.approx(balanced, rel=1e-5)


def test_a_crop_and_its_twin_must_agree_even_where_no_label_speaks():
    target = np.full((2, 256, 1), IGNORED, np.float32)
    crop = np.zeros((256, 1), np.float32)
    crop[40] = 0.9
    agreeing = np.stack([crop, np.roll(crop, TWIN_ROLL_FRAMES, axis=0)])
    assert float(event_loss(target, agreeing)) == pytest.approx(0, abs=1e-5)
    assert float(event_loss(target, np.stack([crop, 0 * crop]))) > 0.1
