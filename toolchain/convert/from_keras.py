"""Translates a Keras model to a float .tflite, or exports it to ONNX."""

import contextlib
import io
import re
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


def keras_to_float(
    model: keras.Model, frames: int | None = None
) -> tuple[bytes, Callable[[Floats], Floats]]:
    """The model as a float .tflite, and a function that runs it. An open axis is `frames` long."""
    run, signature = _as_function(model, frames)
    try:
        traced = run.get_concrete_function()
    except (ValueError, TypeError) as error:
        problem = (
            f"does not run on an input of shape {signature.shape.as_list()}; set input_frames to"
            " a length that the model's pooling divides, or mend the layer"
        )
        where = str(error).partition("{{node ")[2].partition("}}")[0] or str(error)
        raise LayerError(where, problem).naming(layers_of(model)) from error
    try:
        with without_native_messages(), contextlib.redirect_stdout(io.StringIO()):
            frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
            plain = _with_plain_sums(frozen, traced.graph)
            converter = tf.lite.TFLiteConverter.from_concrete_functions([plain])
            # A recurrent layer then writes each step in place, which is three times as fast.
            converter._experimental_enable_dynamic_update_slice = True
            tflite = converter.convert()
    except ConverterError as error:
        raise _untranslatable(frozen, error, layers_of(model)) from error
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
    import onnx
    import tf2onnx

    run, signature = _as_function(model, None)
    with without_native_messages():
        exported, _ = tf2onnx.convert.from_function(run, [signature], opset=_ONNX_OPSET)
    for node in exported.graph.node:
        if not onnx.defs.has(node.op_type, node.domain):  # tf2onnx only logs these.
            problem = "has no form in ONNX; give `convert` the .keras file itself"
            raise LayerError(node.name, problem).naming(layers_of(model))
    with replacing(path, ONNX) as draft:
        draft.write_bytes(exported.SerializeToString())


def _described(layer: keras.Layer) -> str:
    return f"{layer.name!r} ({type(layer).__name__})"


def _with_plain_sums(frozen: Any, with_shapes: tf.Graph) -> Any:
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
        rank = with_shapes.get_operation_by_name(node.name).outputs[0].shape.rank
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


def _untranslatable(frozen: Any, error: ConverterError, layers: Layers) -> SomasoundError:
    named = set(re.findall(r"'tf\.(\w+)' op", str(error)))
    for operation in frozen.graph.get_operations():
        if operation.type in named:
            return unsupported(operation.type, operation.name).naming(layers)
    if named:  # It lies inside a recurrent layer.
        return unsupported(min(named), str(error)).naming(layers)
    return SomasoundError(f"TensorFlow cannot translate it ({brief(error)}); export it as .onnx")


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
        # Either may be in a list or a dict.
        inputs = keras.tree.map_structure(lambda _: features, getattr(model, "input", features))
        (output,) = keras.tree.flatten(model(inputs, training=False))
        return output

    return tf.function(run, [signature], autograph=False), signature
