"""Loads a Keras file, without the settings that only training or an older Keras needs."""

import json
import shutil
import tempfile
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np

from edge_runtime.errors import SomasoundError
from edge_runtime.network import brief

_MAX_CONFIG_BYTES = 2**24
_OTHER_PRECISIONS = ("mixed_float16", "mixed_bfloat16", "float16", "bfloat16", "float64")
_KERNEL_OPTIONS = ("kernel_initializer", "kernel_regularizer", "kernel_constraint")
_EXPORT_IT = "export the model as .tflite with a batch of 1, or as .onnx"


class TimeDistributed(keras.layers.TimeDistributed):
    """Takes the steps as a batch. Keras copies the layer for each, and that converts slowly."""

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        steps = inputs.shape[1]
        outputs = self.layer(keras.ops.reshape(inputs, (-1, *inputs.shape[2:])), training=training)
        return keras.ops.reshape(outputs, (-1, steps, *outputs.shape[1:]))


def load_keras(path: Path) -> keras.Model:
    """Safe mode stays on: a model file never brings code."""
    path.stat()
    architecture = "{}"
    try:
        with warnings.catch_warnings(action="ignore"):  # of options that Keras has renamed
            if h5py.is_hdf5(path):
                with h5py.File(path) as file:
                    architecture = file.attrs.get("model_config", "")
                return _for_inference(_load_h5(path, architecture))
            with zipfile.ZipFile(path) as archive, archive.open("config.json") as config:
                architecture = config.read(_MAX_CONFIG_BYTES).decode()
            return _for_inference(keras.saving.load_model(path, compile=False))
    except SomasoundError:
        raise
    except Exception as error:  # Keras passes on whatever its zip, JSON and HDF5 readers raise.
        with suppress(ValueError, RecursionError):
            json.loads(architecture, object_hook=_refuse_code)
        raise SomasoundError(
            f"corrupt, or not a model that Keras 3 can load ({brief(error):.120}); in the Keras"
            f" that made it, {_EXPORT_IT}"
        ) from error


def _load_h5(path: Path, architecture: str) -> keras.Model:
    if not architecture:
        raise SomasoundError("it holds weights alone; save the whole model, with model.save")
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copyfile(path, Path(folder, "model.h5"))
        with h5py.File(copy, "r+") as file:
            if np.str_(file.attrs.get("keras_version")).startswith("2"):
                edited = json.loads(architecture, object_hook=_from_keras_2)
                file.attrs["model_config"] = json.dumps(edited)
        return keras.saving.load_model(copy, compile=False)


def _refuse_code(entry: dict[str, Any]) -> dict[str, Any]:
    kind, config = str(entry.get("class_name")), entry.get("config")
    is_built_in = str(entry.get("module")).startswith("keras") or hasattr(keras.layers, kind)
    is_layer = isinstance(config, dict) and "trainable" in config and "layers" not in config
    if is_layer and (kind == "Lambda" or not is_built_in):
        raise SomasoundError(
            f"layer {entry['config'].get('name')!r} ({kind}) is the model's own code, and a Keras"
            f" file may hold built-in layers only; where that code is at hand, {_EXPORT_IT}"
        )
    return entry


def _from_keras_2(entry: dict[str, Any]) -> dict[str, Any]:
    """Keras 3 refuses some options that Keras 2 saved and never used."""
    kind, config = str(entry.get("class_name")), entry.get("config")
    if not isinstance(config, dict):
        return entry
    if "hard_sigmoid" in config.values():
        raise SomasoundError(
            f"layer {config.get('name')!r} ({kind}) has the hard_sigmoid of Keras 2, which Keras 3"
            f" computes otherwise; in Keras 2, {_EXPORT_IT}"
        )
    unused = [] if config.get("time_major") else ["time_major"]
    if kind.startswith(("Depthwise", "Separable")):
        unused += ["groups", *_KERNEL_OPTIONS]
    elif kind.endswith("Transpose"):
        unused.append("groups")
    elif kind.startswith("SpatialDropout"):
        unused += ["noise_shape", "trainable"]
    return entry | {"config": {key: value for key, value in config.items() if key not in unused}}


def _for_inference(model: keras.Model) -> keras.Model:
    """The same model in a form that TensorFlow can translate.

    Mixed precision goes, and so does dropout in a recurrent layer, which draws random numbers even
    when it is not training.
    """

    def plain(config: dict[str, Any]) -> dict[str, Any]:
        if config.get("stateful"):
            raise SomasoundError(
                f"layer {config.get('name')!r} keeps its state from one window to the next;"
                " build the model with stateful=False, and load the same weights"
            )
        is_1d_convolution = np.shape(config.get("kernel_size", 0)) == (1,)
        if is_1d_convolution and config.get("data_format") == "channels_first":
            raise SomasoundError(
                f"layer {config.get('name')!r} is a 1-D convolution with its channels first; build"
                " it with channels last, between two Permute layers, and load the same weights"
            )
        if config.get("class_name") == "TimeDistributed":
            return config | {"registered_name": "AsABatch"}
        if "recurrent_dropout" in config:
            return config | {"dropout": 0.0, "recurrent_dropout": 0.0}
        if config.get("name") in _OTHER_PRECISIONS and len(config) == 1:  # a dtype policy
            return {"name": "float32"}
        return config

    saved = model.to_json()
    architecture = json.loads(saved, object_hook=plain)
    if architecture == json.loads(saved):
        return model
    rebuilt = keras.models.model_from_json(json.dumps(architecture), {"AsABatch": TimeDistributed})
    rebuilt.set_weights(model.get_weights())
    return rebuilt
