import keras
import numpy as np
import pytest
from safetensors.numpy import save_file

from edge_runtime.errors import SomasoundError
from toolchain.networks import effunet, window_cnn
from toolchain.networks.pretrained import load_encoder
from toolchain.spotter.batches import Batches, Sampling
from toolchain.spotter.recipes import RECIPES, paper_adam
from toolchain.tracks import Track


@pytest.fixture(scope="module")
def b2():
    return effunet.build()


def weights_in(model):
    return sum(np.prod(weight.shape) for weight in model.trainable_weights)


def test_b2_has_the_papers_size(b2):
    assert round(weights_in(b2) / 1e6, 1) == 18.1
    assert (b2.input_shape, b2.output_shape) == ((None, 128, 1056), (None, 1056, 2))


def test_the_rate_falls_from_the_sixth_epoch():
    schedule = keras.optimizers.schedules.deserialize(
        paper_adam(250, 1e-4).get_config()["learning_rate"]
    )
    rates = [float(schedule(step)) for step in (0, 49, 50, 59, 60, 249)]
    assert rates == pytest.approx(1e-4 * 0.85 ** np.array([0, 0, 1, 1, 2, 20]))


def test_audioset_style_weights_reach_every_encoder_layer(b2, tmp_path):
    """Named as efficientnet_pytorch does, and numbered in the order that the network runs."""
    names = ["_conv_stem", "_bn0"]
    for block in range(23):
        parts = "_expand_conv _bn0 _depthwise_conv _bn1 _se_reduce _se_expand _project_conv _bn2"
        names += [f"_blocks.{block}.{part}" for part in parts.split()[2 * (block < 2) :]]
    names += ["_conv_head", "_bn1"]
    encoder = [layer for layer in b2.layers if layer.weights][: len(names)]
    tensors = {}
    for number, (name, layer) in enumerate(zip(names, encoder, strict=True)):
        keys = ("weight", "bias", "running_mean", "running_var")
        axes = (2, 3, 0, 1) if "depthwise" in name else (3, 2, 0, 1)
        for key, weight in zip(keys, layer.weights, strict=False):
            shape = [weight.shape[axis] for axis in axes] if weight.ndim == 4 else weight.shape
            tensors[f"module.effnet.{name}.{key}"] = np.full(shape, number, np.float32)
    save_file(tensors, tmp_path / "b2.safetensors")
    load_encoder(b2, tmp_path / "b2.safetensors")
    assert [layer.get_weights()[0].mean() for layer in encoder] == list(range(len(names)))

    del tensors["module.effnet._blocks.22._bn2.bias"]
    save_file(tensors, tmp_path / "b2.safetensors")
    with pytest.raises(SomasoundError, match="blocks_6_1_bn3"):
        load_encoder(b2, tmp_path / "b2.safetensors")


def test_the_window_cnn_hears_nothing_outside_its_60_ms():
    model = window_cnn.build(36)
    features = np.random.default_rng(0).standard_normal((2, 36, 64), np.float32)
    features[1, 12:24] = features[0, 12:24]
    first, second = model(features).numpy()[..., 0]
    assert len({*first[12:24], *second[12:24]}) == 1 and first[0] != second[0]
    assert 60_000 < weights_in(model) < 65_000


@pytest.mark.parametrize("size", RECIPES)
@pytest.mark.parametrize("frames", [150, 3000])
def test_augmented_targets_stay_on_their_sounds(size, frames):
    spec, augmentation = RECIPES[size].spec, RECIPES[size].sampling.augmentation
    hop_s = spec.spectrum.hop_s
    power = np.full((frames, spec.spectrum.bands), 1e-4, np.float32)
    power[60:80] = power[120:130] = 1
    track = Track(power, hop_s, "a", np.array([[60, 80]]) * hop_s, np.array([[120, 130]]) * hop_s)
    batches = Batches([track], spec, Sampling(16, 192, 1.0, augmentation))
    features, targets = batches(np.random.default_rng(0))
    loud = features.max(axis=1 if spec.input_order == "bands_frames" else 2) > 1.5
    events, background = targets[..., 0] > 0.5, targets[..., 0] == 0
    assert loud[events].mean() > 0.8 and not loud[background].any()
