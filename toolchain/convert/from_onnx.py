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
from onnx import numpy_helper

from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.network import Runner, brief, without_native_messages
from toolchain.convert.graph import Graph
from toolchain.convert.recurrent import Cell, as_loops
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
            _prelus_as_arithmetic(folded)
            gru_cells = _grus_as_lstms(folded)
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
            f"the model has {len(inputs)} inputs and {len(model.graph.output)} outputs;"
            " it needs one of each"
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


def _prelus_as_arithmetic(model: onnx.ModelProto) -> None:
    """onnx2tf cannot give each channel of a 1-D network a slope of its own."""
    new_node = onnx.helper.make_node
    slopes_1d = {tensor.name for tensor in model.graph.initializer if len(tensor.dims) == 2}
    nodes = []
    for node in model.graph.node:
        if node.op_type != "PRelu" or node.input[1] not in slopes_1d:
            nodes.append(node)
            continue
        (source, slope), (output,) = node.input, node.output
        above, below, scaled = (f"{output}/{part}" for part in ("above", "below", "scaled"))
        nodes += [
            new_node("Relu", [source], [above]),
            new_node("Sub", [source, above], [below]),
            new_node("Mul", [below, slope], [scaled]),
            new_node("Add", [above, scaled], [output]),
        ]
    del model.graph.node[:]
    model.graph.node.extend(nodes)


def _grus_as_lstms(model: onnx.ModelProto) -> dict[bytes, Cell]:
    """Pack each GRU's weights into an LSTM node, for `as_loops` to unpack.

    onnx2tf writes out every step of a GRU, which takes minutes, but keeps an LSTM as one operator.
    """
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    cells: dict[bytes, Cell] = {}
    for node in model.graph.node:
        if node.op_type != "GRU" or not all(name in weights for name in node.input[1:4] if name):
            continue
        given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        if not {*given.get("activations", ())} <= {b"Sigmoid", b"Tanh"}:
            continue
        inputs = [*node.input, "", "", ""]
        forward, recurrent = (numpy_helper.to_array(weights[name]) for name in inputs[1:3])
        zeros = np.zeros((len(forward), 2 * forward.shape[1]), np.float32)
        bias = numpy_helper.to_array(weights[inputs[3]]) if inputs[3] else zeros
        forward_bias, recurrent_bias = np.split(bias, 2, axis=1)
        packed = {
            "W": _as_four_gates(forward, recurrent=False),
            "R": _as_four_gates(recurrent, recurrent=True),
            "B": np.hstack(
                [
                    _as_four_gates(forward_bias, recurrent=False),
                    _as_four_gates(recurrent_bias, recurrent=True),
                ]
            ),
        }
        names = {role: f"{next(filter(None, node.output))}_{role}" for role in packed}
        for role, values in packed.items():
            model.graph.initializer.append(numpy_helper.from_array(values, names[role]))
        # LiteRT starts from zeros. If the model does not, the check against it will tell.
        node.op_type, node.input[:] = "LSTM", [inputs[0], *names.values()]
        kept = [each for each in node.attribute if each.name in ("direction", "hidden_size")]
        del node.attribute[:]
        node.attribute.extend(kept)
        for update_gate in np.split(recurrent, 3, axis=1)[0]:
            cells[update_gate.tobytes()] = (
                "gru" if given.get("linear_before_reset") else "gru_reset_first"
            )
    return cells


def _as_four_gates(gates: np.ndarray, *, recurrent: bool) -> np.ndarray:
    """In ONNX's order for an LSTM: input, output, forget, cell."""
    update, reset, new = np.split(gates, 3, axis=1)
    nothing = np.zeros_like(new)
    parts = (update, new, reset, nothing) if recurrent else (update, nothing, reset, new)
    return np.concatenate(parts, axis=1)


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
