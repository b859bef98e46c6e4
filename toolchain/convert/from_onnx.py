"""Reads an ONNX model and translates it to a float .tflite, through onnx2tf."""

import contextlib
import io
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx2tf
import onnxruntime
from google.protobuf.message import DecodeError

from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.network import Runner, brief, without_native_messages
from toolchain.convert.graph import Graph
from toolchain.convert.onnx_rewrites import grus_as_lstms, in_plain_nodes
from toolchain.convert.recurrent import as_loops
from toolchain.convert.refusals import LayerError, Layers, check_built_in, unsupported


def onnx_to_float(path: Path, frames: int) -> tuple[bytes, Runner, Layers]:
    """The model as a float .tflite, a function that runs the original, and its nodes' names.

    An open first axis is taken as the batch, and another open axis as `frames` long.
    """
    try:
        model = onnx.load(path)
        onnx.checker.check_model(model)
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise SomasoundError(f"corrupt, or not an ONNX model ({brief(error)})") from error
    name, shape = _fix_input(model, frames)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    with tempfile.TemporaryDirectory() as folder:
        # The runtime folds constants and batch norms, which onnx2tf would otherwise keep.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = f"{folder}/folded.onnx"
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), options)
            folded = onnx.load(options.optimized_model_filepath)
            in_plain_nodes(folded)
            gru_cells = grus_as_lstms(folded)
            tflite = _translate(folded, name, folder)
        except (ModuleNotFoundError, MemoryError):
            raise
        except ImportError as error:
            raise SomasoundError(
                f"onnx2tf cannot start ({brief(error)}); run: apt install libgl1 libglib2.0-0"
            ) from error
        except (Exception, SystemExit) as error:  # Neither library has an error type of its own.
            raise _failure(model, error) from error
    graph = Graph(tflite)
    try:
        check_built_in(graph)
    except LayerError as error:
        raise error.naming(_layers_of(model)) from error
    if gru_cells:
        as_loops(graph, gru_cells)
        tflite = graph.to_bytes()

    def run(features: Floats) -> Floats:
        return np.asarray(session.run(None, {name: features.reshape(shape)})[0])

    return tflite, run, _layers_of(model)


def _fix_input(model: onnx.ModelProto, frames: int) -> tuple[str, Sequence[int]]:
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    if len(inputs) != 1 or len(model.graph.output) != 1:
        raise SomasoundError(
            f"the model has {len(inputs)} input(s) and {len(model.graph.output)} output(s), and"
            " needs one of each; export it with the events' output alone, or cut that out with"
            " onnx.utils.extract_model"
        )
    if inputs[0].type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        raise SomasoundError("the model's input is not float32; export it in float32")
    axes = inputs[0].type.tensor_type.shape.dim
    for position, axis in enumerate(axes):
        if axis.dim_value < 1:
            axis.dim_value = frames if position else 1
    return inputs[0].name, [axis.dim_value for axis in axes]


def _translate(model: onnx.ModelProto, input_name: str, folder: str) -> bytes:
    with without_native_messages(), contextlib.redirect_stdout(io.StringIO()):
        onnx2tf.convert(
            onnx_graph=onnx.shape_inference.infer_shapes(model),
            output_folder_path=folder,
            keep_shape_absolutely_input_names=[input_name],  # It would reorder the axes.
            not_use_onnxsim=True,
            non_verbose=True,
        )
    return next(Path(folder).glob("*_float32.tflite")).read_bytes()


def _layers_of(model: onnx.ModelProto) -> Layers:
    return {
        name: f"{node.name or node.output[0]!r} ({node.op_type})"
        for node in model.graph.node
        for name in filter(None, (node.name, *node.output))
    }


def _failure(model: onnx.ModelProto, error: BaseException) -> SomasoundError:
    words = set(re.findall(r"\w+", str(error)))
    for node in model.graph.node:
        if node.op_type in words:
            return unsupported(node.op_type, node.name or node.output[0]).naming(_layers_of(model))
    return SomasoundError(f"onnx2tf cannot translate the model ({brief(error)})")
