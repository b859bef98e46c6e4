"""One scale for each value that a loop hands from step to step, since it only copies bytes."""

from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from toolchain.convert.graph import Graph, Loop
from toolchain.convert.ranges import Ranges

_INTEGERS: dict[int, Any] = {schema.TensorType.INT8: np.int8, schema.TensorType.INT16: np.int16}


class _Scale(NamedTuple):
    dtype: type[np.signedinteger]
    step: float
    zero: int


def with_loops_tied(graph: Graph, ranges: Ranges) -> Ranges:
    """Before quantizing: the same range in the loop and after it."""
    tied = dict(ranges)
    for operator, condition, body in graph.loops():
        for place, before in enumerate(operator.inputs):
            if not graph.is_float(before):
                continue
            inside = body.name(body.inputs[place]), body.name(body.outputs[place])
            lows, highs = zip(*(ranges[name] for name in inside), strict=True)
            names = (
                *inside,
                condition.name(condition.inputs[place]),
                graph.name(operator.outputs[place]),
            )
            tied |= dict.fromkeys(names, (min(lows), max(highs)))
    return tied


def match_loop_scales(graph: Graph, loop: Loop) -> None:
    """After quantizing: rescale wherever the quantizer chose another scale all the same."""
    operator, condition, body = loop
    inputs, outputs, results = list(operator.inputs), list(operator.outputs), list(body.outputs)
    before, after = [], []
    for place, tensor in enumerate(body.inputs):
        # The quantizer leaves what nothing reads in float.
        state = body.tensors[results[place] if body.is_float(tensor) else tensor]
        if _scale(state) is None:  # a counter
            continue
        unread = [body.tensors[tensor], condition.tensors[condition.inputs[place]]]
        if graph.is_float(outputs[place]):
            unread.append(graph.tensors[outputs[place]])
        for each in unread:
            each.type, each.quantization = state.type, state.quantization
        if _scale(graph.tensors[given := inputs[place]]) != _scale(state):
            inputs[place] = _add_tensor_like(graph, given, state)
            if graph.is_constant(given):
                graph.set_constant(inputs[place], _rescaled(graph, given, state))
            else:
                before.append(graph.new_operator("QUANTIZE", [given], [inputs[place]]))
        if _scale(body.tensors[given := results[place]]) != _scale(state):
            results[place] = _add_tensor_like(body, given, state)
            body.raw.operators.append(body.new_operator("QUANTIZE", [given], [results[place]]))
        if _scale(graph.tensors[wanted := outputs[place]]) != _scale(state):
            outputs[place] = _add_tensor_like(graph, wanted, state)
            after.append(graph.new_operator("QUANTIZE", [outputs[place]], [wanted]))
    operator.raw.inputs, operator.raw.outputs, body.raw.outputs = inputs, outputs, results
    graph.replace(operator, [*before, operator.raw, *after])


def _scale(tensor: Any) -> _Scale | None:
    grid = tensor.quantization
    if tensor.type not in _INTEGERS or grid is None or grid.scale is None:
        return None
    return _Scale(_INTEGERS[tensor.type], float(grid.scale[0]), int(grid.zeroPoint[0]))


def _rescaled(graph: Graph, constant: int, scaled: Any) -> np.ndarray:
    old, new = _scale(graph.tensors[constant]), _scale(scaled)
    assert old and new
    values = (graph.constant(constant, old.dtype).astype(float) - old.zero) * old.step
    limits = np.iinfo(new.dtype)
    return np.rint(values / new.step + new.zero).clip(limits.min, limits.max).astype(new.dtype)


def _add_tensor_like(graph: Graph, shaped: int, scaled: Any) -> int:
    tensor = graph.add_tensor(f"{graph.name(shaped)} in the loop", graph.shape(shaped), scaled.type)
    graph.tensors[tensor].quantization = scaled.quantization
    return tensor
