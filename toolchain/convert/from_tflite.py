"""Reads a ready .tflite: in float, with quantized weights only, or wholly in integers."""

from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edge_runtime.errors import SomasoundError
from edge_runtime.network import Network
from toolchain.convert.gate import FloatModel
from toolchain.convert.graph import Graph
from toolchain.convert.refusals import LayerError, check_built_in

_GIVE_FLOAT = "give the model in float, or as .keras or .onnx"


class IntegerModel(FloatModel):
    """A network that its author has quantized, which stays as it is."""

    def __init__(self, tflite: bytes) -> None:
        self.tflite, self.layers = tflite, {}
        self.network = self.original = Network(tflite)

    @property
    def activation_bits(self) -> int:
        return 8 * self.network.quantize(np.zeros(self.network.input_shape, np.float32)).itemsize


def load_tflite(path: Path, frames: int) -> FloatModel:
    """An open first axis is taken as the batch, and another open axis as `frames` long."""
    content = path.read_bytes()
    if content[4:8] != b"TFL3":
        raise SomasoundError("corrupt, or not a .tflite model")
    try:
        graph = Graph(content)
    except Exception as error:  # The flatbuffer's reader checks nothing, so any error may come.
        raise SomasoundError("corrupt: the .tflite model is damaged; export it again") from error
    check_built_in(graph)
    first = graph.tensors[graph.input]
    if first.shapeSignature is not None and len(first.shapeSignature):
        batch, *sizes = first.shapeSignature
        first.shape = [max(1, batch), *(size if size > 0 else frames for size in sizes)]
    if any(map(_is_quantized, (graph.tensors[tensor] for tensor in graph.activations))):
        return IntegerModel(_without_float_ends(graph))
    for part in graph.parts():
        _unpack_weights(part)
    return FloatModel(graph.to_bytes())


def _is_quantized(tensor: schema.TensorT) -> bool:
    grid = tensor.quantization
    return grid is not None and grid.scale is not None and len(grid.scale) > 0


def _unpack_weights(graph: Graph) -> None:
    """Dynamic-range quantization keeps int8 weights under operators that compute in float."""
    read_in_float = {
        tensor
        for operator in graph.operators
        if operator.kind != "DEQUANTIZE"
        for tensor in operator.inputs
    }
    for index in filter(graph.is_constant, read_in_float):
        tensor = graph.tensors[index]
        if tensor.type == schema.TensorType.INT8 and _is_quantized(tensor):
            steps, grid = graph.constant(index, np.int8), tensor.quantization
            scales = np.moveaxis(
                np.array(grid.scale, ndmin=steps.ndim), -1, grid.quantizedDimension
            )
            graph.set_constant(index, (steps * scales).astype(np.float32))
            tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None


def _without_float_ends(graph: Graph) -> bytes:
    """The runtime does the rounding at either end itself."""
    for operator in graph.operators:
        if operator.kind == "QUANTIZE" and operator.source == graph.input:
            if graph.is_float(graph.input) and len(graph.readers[graph.input]) == 1:
                graph.raw.inputs = list(operator.outputs)
                graph.replace(operator, [])
        elif operator.kind == "DEQUANTIZE" and operator.output == graph.output:
            graph.raw.outputs = [operator.source]
            graph.replace(operator, [])
        elif any(graph.tensors[tensor].isVariable for tensor in operator.inputs if tensor >= 0):
            problem = f"keeps its state from one window to the next; {_GIVE_FLOAT}"
            raise LayerError(graph.name(operator.output), problem)
    graph.index()
    if in_float := graph.in_float():
        kind, name = in_float[0]
        raise LayerError(name, f"has its {kind} in float, amid layers in integers; {_GIVE_FLOAT}")
    return graph.to_bytes()
