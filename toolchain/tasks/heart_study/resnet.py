"""A timm ResNet as a Keras model, laid out from the names and shapes of its weights."""

import json
import re
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers
from safetensors import SafetensorError
from safetensors.numpy import load_file

from edge_runtime.errors import SomasoundError

Tensor = Any
Weights = dict[str, np.ndarray]
_PLAIN_RESNET = re.compile(r"resnet\d+|wide_resnet\d+_2")
_HELP = "give --image-network a plain timm ResNet on Hugging Face, or a folder that holds one"


def load_resnet(name: str) -> keras.Model:
    """Map RGB pictures from 0 to 1 to the activations after the last pooling."""
    try:
        config = json.loads(_file(name, "config.json").read_bytes())
        if not _PLAIN_RESNET.fullmatch(architecture := config.get("architecture", "not timm's")):
            raise SomasoundError(f"the image network {name} is {architecture}; {_HELP}")
        colours = config["pretrained_cfg"]
        return _resnet(load_file(_file(name, "model.safetensors")), colours["mean"], colours["std"])
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise SomasoundError(f"cannot load the image network {name} ({cause}); {_HELP}") from error


def _file(name: str, file: str) -> Path:
    if Path(name).is_dir():
        return Path(name, file)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(name, file))


def _resnet(weights: Weights, mean: list[float], spread: list[float]) -> keras.Model:
    pictures = keras.Input((None, None, 3))
    x = layers.Normalization(mean=mean, variance=np.square(spread))(pictures)
    x = layers.ReLU()(_convolve(x, weights, "conv1", "bn1", stride=2))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage in range(1, 5):
        names = (f"layer{stage}.{index}" for index in count())
        for index, block in enumerate(takewhile(lambda n: f"{n}.conv1.weight" in weights, names)):
            x = _block(x, weights, block, stride=2 if stage > 1 and not index else 1)
    return keras.Model(pictures, layers.GlobalAveragePooling2D()(x))


def _block(x: Tensor, weights: Weights, name: str, stride: int) -> Tensor:
    shortcut = x
    if f"{name}.downsample.0.weight" in weights:
        shortcut = _convolve(x, weights, f"{name}.downsample.0", f"{name}.downsample.1", stride)
    # The stride is on the first 3 x 3 convolution, in a bottleneck and in a basic block.
    strides = (1, stride, 1) if f"{name}.conv3.weight" in weights else (stride, 1)
    for number, own in enumerate(strides, 1):
        x = layers.ReLU()(x) if number > 1 else x
        x = _convolve(x, weights, f"{name}.conv{number}", f"{name}.bn{number}", own)
    return layers.ReLU()(layers.Add()([x, shortcut]))


def _convolve(x: Tensor, weights: Weights, conv: str, norm: str, stride: int) -> Tensor:
    """A convolution padded as in PyTorch, with its batch normalisation folded in."""
    gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
    kernel = weights[f"{conv}.weight"].transpose(2, 3, 1, 0) * gain
    layer = layers.Conv2D(len(gain), len(kernel), stride, kernel_initializer="zeros")
    x = layer(layers.ZeroPadding2D(len(kernel) // 2)(x) if len(kernel) > 1 else x)
    layer.set_weights([kernel, weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]])
    return x
