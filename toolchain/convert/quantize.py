"""Float .tflite and ranges in, full-integer .tflite out: the one use of ai-edge-quantizer."""

import warnings
from collections.abc import Iterator

import numpy as np
from ai_edge_quantizer import model_modifier, params_generator, recipe, recipe_manager
from ai_edge_quantizer.utils.tfl_flatbuffer_utils import read_model
from numpy.typing import ArrayLike

from edge_runtime.errors import SomasoundError
from edge_runtime.network import brief, without_native_messages
from toolchain.convert.graph import LAYOUT_KINDS, WEIGHT_AXES, Graph
from toolchain.convert.loop_scales import match_loop_scales, with_loops_tied
from toolchain.convert.ranges import Ranges
from toolchain.convert.refusals import check_operators, unsupported

_SILENT_WIDTH = 1e-6
_MIN_ADDEND_SHARE = 1 / 500  # XNNPACK refuses an addend with steps 1024 times finer than its sum's.
_MAX_BIAS_STEPS = 2**30
# LiteRT runs these in integers, but the quantizer does not know them. Each passes through it under
# the name of an operator with the same rule for scales.
_ANY_SCALES = (
    *("LEAKY_RELU", "PRELU", "ELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "ABS", "EXP", "LOG"),
    *("GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "WHILE"),
)
_SCALE_OF_THE_INPUT = (
    *("TILE", "REVERSE_V2", "SQUEEZE", "EXPAND_DIMS", "SPLIT_V", "REDUCE_MAX"),
    *("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND", "DEPTH_TO_SPACE"),
)
_QUANTIZED_LIKE = {
    **dict.fromkeys(_ANY_SCALES, "ADD"),
    **dict.fromkeys(_SCALE_OF_THE_INPUT, "UNPACK"),
    "MINIMUM": "MAXIMUM",
    "L2_NORMALIZATION": "TANH",
}

Limits = tuple[int, ArrayLike, ArrayLike]  # a tensor, its lowest and its highest values


def quantize(float_tflite: bytes, ranges: Ranges, activation_bits: int = 8) -> bytes:
    graph = Graph(float_tflite)
    check_operators(graph)
    if activation_bits == 16:
        # Where all its steps are powers of two, LiteRT's ADD takes a path that rejects most.
        ranges = {name: (1.02 * low, 1.02 * high) for name, (low, high) in ranges.items()}
    ranges = with_loops_tied(graph, ranges)
    statistics = {}
    for part in graph.parts():
        activations = _activation_limits(part, ranges)
        limits: list[Limits] = [(tensor, *ends) for tensor, ends in activations.items()]
        for tensor, low, high in (*limits, *_weight_limits(part, activations, activation_bits)):
            statistics[part.name(tensor)] = {
                key: np.array(value, np.float32, ndmin=len(part.shape(tensor)))
                for key, value in (("min", low), ("max", high))
            }
    true_kinds = {
        operator.raw.opcodeIndex: operator.kind
        for part in graph.parts()
        for operator in part.operators
        if operator.kind in _QUANTIZED_LIKE
    }
    for opcode, kind in true_kinds.items():
        graph.rename_opcode(opcode, _QUANTIZED_LIKE[kind])
    tflite = _run_quantizer(
        graph.to_bytes() if true_kinds else float_tflite, statistics, activation_bits
    )
    integer = Graph(tflite)
    for opcode, kind in true_kinds.items():
        integer.rename_opcode(opcode, kind)
    integer.index()
    for loop in integer.loops():
        match_loop_scales(integer, loop)
    integer.index()
    if in_float := integer.in_float():
        raise unsupported(*in_float[0])
    return integer.to_bytes() if true_kinds else tflite


def _run_quantizer(float_tflite: bytes, statistics: dict, activation_bits: int) -> bytes:
    """Its `Quantizer` class would load the network first, which fails with renamed operators."""
    recipes = recipe_manager.RecipeManager()
    recipes.load_quantization_recipe(
        recipe.static_wi8_ai8() if activation_bits == 8 else recipe.static_wi8_ai16()
    )
    model = read_model(memoryview(float_tflite))
    try:
        with without_native_messages(), warnings.catch_warnings(action="ignore"):
            generator = params_generator.ParamsGenerator(model)
            parameters = generator.generate_quantization_parameters(recipes, statistics)
            return bytes(model_modifier.ModelModifier(model).modify_model(parameters))
    except (ValueError, RuntimeError) as error:
        raise SomasoundError(f"the quantizer cannot take this network: {brief(error)}") from error


def _activation_limits(graph: Graph, ranges: Ranges) -> dict[int, tuple[float, float]]:
    """Widen the ranges of nearly silent layers, which integer kernels cannot rescale."""
    limits: dict[int, tuple[float, float]] = {}
    for tensor in filter(graph.is_float, reversed(graph.activations)):
        readers = graph.readers[tensor]
        if [reader.kind for reader in readers] == ["CONCATENATION"] and tensor not in graph.outputs:
            limits[tensor] = limits[readers[0].output]  # This spares a second rounding.
            continue
        low, high = ranges[graph.name(tensor)]
        low, high = min(low, 0), max(high, 0)
        width = high - low if high - low > _SILENT_WIDTH else 1.0
        for reader in readers:
            if reader.kind in ("ADD", "SUB", *LAYOUT_KINDS):
                share = 1 if reader.kind in LAYOUT_KINDS else _MIN_ADDEND_SHARE
                width = max(width, share * float(np.ptp(limits[reader.output])))
        limits[tensor] = low, low + width
    return limits


def _weight_limits(
    graph: Graph, activations: dict[int, tuple[float, float]], bits: int
) -> Iterator[Limits]:
    """A bias is held in steps of input times weight, and overflows where weights are near zero."""
    for operator in filter(graph.has_weights, graph.operators):
        if operator.bias is not None and operator.source in activations:
            weights = np.abs(graph.constant(operator.weights))
            others = tuple(set(range(weights.ndim)) - {WEIGHT_AXES[operator.kind]})
            largest = weights.max(axis=others, keepdims=True)
            input_step = np.ptp(activations[operator.source]) / 2**bits
            needed = 127 * np.abs(graph.constant(operator.bias)) / (input_step * _MAX_BIAS_STEPS)
            if (needed > largest.ravel()).any():
                largest = np.maximum(largest, needed.reshape(largest.shape))
                yield operator.weights, -largest, largest
