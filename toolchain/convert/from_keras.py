"""Reads a Keras model and translates it to a float .tflite, or exports it to ONNX."""

import contextlib
import io
import json
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from tensorflow.lite.python.convert_phase import ConverterError
from tensorflow.python.eager.wrap_function import function_from_graph_def
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from edge_runtime.errors import SomasoundError
from edge_runtime.files import FileKind, replacing
from edge_runtime.i2s import Floats
from edge_runtime.network import brief, without_native_messages
from toolchain.convert.refusals import LayerError, Layers, unsupported

ONNX = FileKind("an ONNX model", (".onnx",), rb"\x08")
_ONNX_OPSET = 17
_MAX_CONFIG_BYTES = 2**24
_OTHER_PRECISIONS = ("mixed_float16", "mixed_bfloat16", "float16", "bfloat16", "float64")


def load_keras(path: Path) -> keras.Model:
    """Safe mode stays on: a model file never brings code."""
    path.stat()
    try:
        model = keras.saving.load_model(path, compile=False)
    except Exception as error:  # Keras passes on whatever its zip, JSON and HDF5 readers raise.
        if layers := _layers_with_code(path):
            raise SomasoundError(
                f"layer {layers[0]} is the model's own code, and a Keras file may hold built-in"
                " layers only; where that code is at hand, export the model as .tflite or .onnx"
            ) from error
        raise SomasoundError(
            f"corrupt, or not a Keras 3 model of built-in layers ({brief(error)})"
        ) from error
    return _for_inference(model)


def keras_to_float(
    model: keras.Model, frames: int | None = None
) -> tuple[bytes, Callable[[Floats], Floats]]:
    """The model as a float .tflite, and a function that runs it. An open axis is `frames` long."""
    run, signature = _as_function(model, frames)
    traced = run.get_concrete_function()
    try:
        with without_native_messages(), contextlib.redirect_stdout(io.StringIO()):
            frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
            converter = tf.lite.TFLiteConverter.from_concrete_functions([_with_plain_sums(frozen)])
            # A recurrent layer then writes each step in place, which is three times as fast.
            converter._experimental_enable_dynamic_update_slice = True
            tflite = converter.convert()
    except ConverterError as error:
        raise _untranslatable(frozen, error).naming(layers_of(model)) from error
    except ValueError as error:  # A layer changes a variable as it runs.
        problem = f"cannot be translated ({brief(error)}); take it out of the model"
        raise LayerError(str(error), problem).naming(layers_of(model)) from error
    return tflite, lambda features: traced(tf.constant(features.reshape(signature.shape))).numpy()


def layers_of(model: keras.Model) -> Layers:
    layers = {"Identity": _described(model.layers[-1])}  # TensorFlow's name for the output
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            layers = {**layers_of(layer), **layers}
        else:
            layers[layer.name] = _described(layer)
    return layers


def export_onnx(model: keras.Model, path: Path) -> None:
    import tf2onnx

    run, signature = _as_function(model, None)
    with without_native_messages():
        exported, _ = tf2onnx.convert.from_function(run, [signature], opset=_ONNX_OPSET)
    with replacing(path, ONNX) as draft:
        draft.write_bytes(exported.SerializeToString())


def _described(layer: keras.Layer) -> str:
    return f"{layer.name!r} ({type(layer).__name__})"


def _for_inference(model: keras.Model) -> keras.Model:
    """The same model without the settings for training that TensorFlow cannot translate.

    These are mixed precision, and dropout in a recurrent layer, which draws random numbers even
    when it is not training.
    """

    def plain(config: dict[str, Any]) -> dict[str, Any]:
        if config.get("stateful"):
            raise SomasoundError(
                f"layer {config.get('name')!r} keeps its state from one window to the next;"
                " build the model with stateful=False, and load the same weights"
            )
        if "recurrent_dropout" in config:
            return config | {"dropout": 0.0, "recurrent_dropout": 0.0}
        if config.get("name") in _OTHER_PRECISIONS and len(config) == 1:  # a dtype policy
            return {"name": "float32"}
        return config

    saved = model.to_json()
    architecture = json.loads(saved, object_hook=plain)
    if architecture == json.loads(saved):
        return model
    rebuilt = keras.models.model_from_json(json.dumps(architecture))
    rebuilt.set_weights(model.get_weights())
    return rebuilt


def _layers_with_code(path: Path) -> list[str]:
    found = []

    def note(entry: dict[str, Any]) -> dict[str, Any]:
        is_built_in = str(entry.get("module")).startswith("keras")
        if "inbound_nodes" in entry or "build_config" in entry:
            kind, config = entry.get("class_name"), entry.get("config")
            if (kind == "Lambda" or not is_built_in) and isinstance(config, dict):
                found.append(f"{config.get('name')!r} ({kind})")
        return entry

    with (
        contextlib.suppress(zipfile.BadZipFile, KeyError, ValueError, RecursionError),
        zipfile.ZipFile(path) as archive,
        archive.open("config.json") as config,
    ):
        json.loads(config.read(_MAX_CONFIG_BYTES), object_hook=note)
    return found


def _with_plain_sums(frozen: Any) -> Any:
    """Keras adds two columns as a channels-first bias, which the converter mistranslates."""
    graph = frozen.graph.as_graph_def()
    biases = [
        node
        for node in graph.node
        if node.op == "BiasAdd" and node.attr["data_format"].s == b"NCHW"
    ]
    if not biases:
        return frozen
    for node in biases:
        rank = frozen.graph.get_operation_by_name(node.name).outputs[0].shape.rank
        shape = graph.node.add(name=f"{node.name}/shape", op="Const")
        shape.attr["dtype"].type = tf.int32.as_datatype_enum
        shape.attr["value"].tensor.CopyFrom(tf.make_tensor_proto([-1] + [1] * (rank - 2), tf.int32))
        column = graph.node.add(name=f"{node.name}/column", op="Reshape")
        column.input.extend([node.input[1], shape.name])
        column.attr["T"].CopyFrom(node.attr["T"])
        node.op, node.input[1] = "AddV2", column.name
        del node.attr["data_format"]
    inputs, outputs = ([each.name for each in ends] for ends in (frozen.inputs, frozen.outputs))
    return function_from_graph_def(graph, inputs, outputs)


def _untranslatable(frozen: Any, error: ConverterError) -> LayerError:
    named = set(re.findall(r"'tf\.(\w+)' op", str(error)))
    for operation in frozen.graph.get_operations():
        if operation.type in named:
            return unsupported(operation.type, operation.name)
    if named:  # It lies inside a recurrent layer.
        return unsupported(min(named), str(error))
    return LayerError(str(error), f"cannot be translated ({brief(error)}); export it as .onnx")


def _as_function(model: keras.Model, frames: int | None) -> tuple[Any, tf.TensorSpec]:
    if len(getattr(model, "inputs", ())) != 1 or len(model.outputs) != 1:
        raise SomasoundError(
            "the model needs exactly one input and one output;"
            " save keras.Model(model.input, THE_OUTPUT) with the events' output alone"
        )
    shape = [1, *(size or frames for size in model.inputs[0].shape[1:])]
    if None in shape:
        raise SomasoundError(f"the model's input shape is {shape}; give every axis a size")
    signature = tf.TensorSpec(shape, tf.float32, name="features")

    def run(features: tf.Tensor) -> tf.Tensor:
        (output,) = keras.tree.flatten(model(features, training=False))  # It may be in a dict.
        return output

    return tf.function(run, [signature], autograph=False), signature
