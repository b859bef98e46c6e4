"""Rewrites LiteRT's own recurrent operators as loops of plain ones.

Its LSTM and RNN keep their state from one window to the next, and the quantizer cannot take them.
A loop starts each window afresh, and is what Keras's recurrent layers become anyway.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike

from toolchain.convert.graph import Graph, Operator
from toolchain.convert.refusals import LayerError

Cell = Literal["lstm", "gru", "gru_reset_first", "TANH", "RELU"]  # The last two are plain RNNs.

_OPTIONS = {
    "ADD": schema.AddOptionsT,
    "SUB": schema.SubOptionsT,
    "MUL": schema.MulOptionsT,
    "GATHER": schema.GatherOptionsT,
    "FULLY_CONNECTED": schema.FullyConnectedOptionsT,
}
_ACTIVATIONS: dict[int, Cell] = {
    schema.ActivationFunctionType.TANH: "TANH",
    schema.ActivationFunctionType.RELU: "RELU",
}
# Where the tensors of one direction lie among the inputs of LiteRT's LSTM.
_LSTM_TENSORS = 17
_FORWARD, _RECURRENT, _PEEPHOLES = slice(0, 4), slice(4, 8), slice(8, 11)
_BIAS, _PROJECTION = slice(11, 15), slice(15, 17)


class _Weights(NamedTuple):
    """One direction of a layer. Gates lie one below the other: input, forget, cell, output.

    A GRU's four are: update, reset, the new state's part from the input, and that from the state.
    """

    cell: Cell
    forward: np.ndarray  # [gates * units, features]
    recurrent: np.ndarray  # [gates * units, units]
    bias: np.ndarray
    cell_clip: float = 0.0


class _Writer:
    """Collects new operators for a graph. Each call gives the result's tensor."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name
        self.operators: list[Any] = []

    def __call__(
        self, kind: str, *inputs: int, shape: Sequence[int] | None = None, options: Any = None
    ) -> int:
        """The result is like the first input, unless `shape` says otherwise."""
        shape = self.graph.shape(inputs[0]) if shape is None else shape
        result_type = (
            schema.TensorType.BOOL if kind == "LESS" else self.graph.tensors[inputs[0]].type
        )
        result = self.graph.add_tensor(f"{self.name}/{kind.lower()}", shape, result_type)
        self.add(kind, inputs, [result], options)
        return result

    def add(self, kind: str, inputs: Sequence[int], outputs: Sequence[int], options: Any) -> None:
        options = _OPTIONS[kind]() if kind in _OPTIONS else options
        self.operators.append(self.graph.new_operator(kind, inputs, outputs, options))

    def constant(self, values: ArrayLike) -> int:
        return self.graph.add_constant(f"{self.name}/constant", values)

    def reshape(self, tensor: int, *shape: int) -> int:
        return self("RESHAPE", tensor, self.constant(shape), shape=shape)

    def dense(self, tensor: int, weights: np.ndarray, bias: np.ndarray | None = None) -> int:
        biases = self.constant(np.zeros(len(weights)) if bias is None else bias)
        shape = (self.graph.shape(tensor)[0], len(weights))
        return self("FULLY_CONNECTED", tensor, self.constant(weights), biases, shape=shape)

    def join(self, tensors: Sequence[int], axis: int, shape: Sequence[int]) -> int:
        options = schema.ConcatenationOptionsT()
        options.axis = axis
        return self("CONCATENATION", *tensors, shape=shape, options=options)

    def quarters(self, tensor: int) -> list[int]:
        options = schema.SplitOptionsT()
        options.numSplits = 4
        shape = (1, self.graph.shape(tensor)[1] // 4)
        gates = [self.graph.add_tensor(f"{self.name}/gate", shape) for _ in range(4)]
        self.add("SPLIT", [self.constant(1), tensor], gates, options)
        return gates


def as_loops(graph: Graph, cells: Mapping[bytes, Cell] | None = None) -> None:
    """`cells` tells which LSTMs are GRUs in truth, by their first gate's recurrent weights."""
    for operator in graph.operators:
        if "_SEQUENCE_" not in operator.kind:
            continue
        directions = _directions(graph, operator, cells or {})
        write = _Writer(graph, graph.name(operator.output))
        features = directions[0].forward.shape[1]
        steps = int(np.prod(graph.shape(operator.source))) // features
        sequence = write.reshape(operator.source, steps, features)
        results = [_loop(write, sequence, directions[0])]
        if len(directions) == 2:
            backwards = write("REVERSE_V2", sequence, write.constant([0]))
            result = _loop(write, backwards, directions[1])
            results.append(write("REVERSE_V2", result, write.constant([0])))
        if len(results) > len(operator.outputs):
            units = sum(each.recurrent.shape[1] for each in directions)
            results = [write.join(results, axis=1, shape=(steps, units))]
        for result, output in zip(results, operator.outputs, strict=True):
            write.add("RESHAPE", [result, write.constant(graph.shape(output))], [output], None)
        graph.replace(operator, write.operators)
    graph.index()


def _directions(graph: Graph, operator: Operator, cells: Mapping[bytes, Cell]) -> list[_Weights]:
    options, tensors = operator.raw.builtinOptions, operator.inputs[1:]
    activation = _ACTIVATIONS.get(options.fusedActivationFunction)
    batch = graph.shape(operator.source)[1 if options.timeMajor else 0]
    odd = LayerError(
        graph.name(operator.output),
        "is a recurrent layer with peepholes, a projection, a batch, or an unusual activation;"
        " use a plain LSTM or GRU over time, and train again",
    )
    if activation is None or batch != 1:
        raise odd
    if operator.kind == "UNIDIRECTIONAL_SEQUENCE_RNN":
        forward, recurrent, bias = map(graph.constant, tensors[:3])
        return [_Weights(activation, forward, recurrent, bias)]
    if not operator.kind.endswith("LSTM") or activation != "TANH":
        raise odd
    directions = []
    for start in (0, _LSTM_TENSORS) if operator.kind.startswith("BI") else (0,):
        own = tensors[start : start + _LSTM_TENSORS]
        has_extras = any(tensor >= 0 for tensor in (*own[_PEEPHOLES], *own[_PROJECTION]))
        lacks_a_gate = any(tensor < 0 for tensor in (*own[_FORWARD], *own[_RECURRENT], *own[_BIAS]))
        if has_extras or lacks_a_gate:
            raise odd
        forward, recurrent, bias = (
            np.concatenate([graph.constant(gate) for gate in own[gates]])
            for gates in (_FORWARD, _RECURRENT, _BIAS)
        )
        cell = cells.get(graph.constant(own[_RECURRENT.start]).tobytes(), "lstm")
        directions.append(_Weights(cell, forward, recurrent, bias, options.cellClip))
    return directions


def _loop(write: _Writer, sequence: int, weights: _Weights) -> int:
    """From [steps, features] to [steps, units]. All steps' inputs are weighted beforehand."""
    graph = write.graph
    steps, units = graph.shape(sequence)[0], weights.recurrent.shape[1]
    starts = [
        write.constant([0]),  # the step
        write.dense(sequence, weights.forward, weights.bias),
        write.constant(np.zeros((steps, units))),  # the results
        *(write.constant(np.zeros((1, units))) for _ in range(2 if weights.cell == "lstm" else 1)),
    ]
    options = schema.WhileOptionsT()

    options.condSubgraphIndex, test = _add_part(write, starts)
    going_on = test("LESS", test.graph.inputs[0], test.constant([steps]))
    test.graph.raw.outputs = [going_on]

    options.bodySubgraphIndex, body = _add_part(write, starts)
    step, inputs, results, *state = body.graph.inputs
    from_input = body("GATHER", inputs, step, shape=(1, len(weights.forward)))
    state = _next_state(body, weights, from_input, state)
    corner = body.join([step, body.constant([0])], axis=0, shape=(2,))
    results = body("DYNAMIC_UPDATE_SLICE", results, state[0], corner)
    body.graph.raw.outputs = [body("ADD", step, body.constant([1])), inputs, results, *state]

    ends = [_add_like(graph, graph, start, write.name) for start in starts]
    write.add("WHILE", starts, ends, options)
    _, _, sequence_of_results, *_ = ends
    return sequence_of_results


def _next_state(write: _Writer, weights: _Weights, from_input: int, state: list[int]) -> list[int]:
    """The layer's output comes first."""
    output, recurrent = state[0], weights.recurrent.copy()
    units = recurrent.shape[1]
    if weights.cell == "gru_reset_first":
        recurrent[-units:] = 0
    total = write("ADD", from_input, write.dense(output, recurrent))
    if weights.cell in ("TANH", "RELU"):
        return [write(weights.cell, total)]
    if weights.cell == "lstm":
        input_gate, forget_gate, new, output_gate = write.quarters(total)
        added = write("MUL", write("LOGISTIC", input_gate), write("TANH", new))
        memory = write("ADD", write("MUL", write("LOGISTIC", forget_gate), state[1]), added)
        if limit := weights.cell_clip:
            memory = write("MINIMUM", memory, write.constant([limit]))
            memory = write("MAXIMUM", memory, write.constant([-limit]))
        return [write("MUL", write("LOGISTIC", output_gate), write("TANH", memory)), memory]
    update, reset, new, from_state = write.quarters(total)
    reset = write("LOGISTIC", reset)
    if weights.cell == "gru":
        from_state = write("MUL", reset, from_state)
    else:  # `from_state` is only its bias so far.
        product = write.dense(write("MUL", reset, output), weights.recurrent[-units:])
        from_state = write("ADD", from_state, product)
    new = write("TANH", write("ADD", new, from_state))
    return [write("ADD", new, write("MUL", write("LOGISTIC", update), write("SUB", output, new)))]


def _add_part(outside: _Writer, starts: Sequence[int]) -> tuple[int, _Writer]:
    """A new subgraph whose inputs are like `starts`: its number, and a writer of its operators."""
    subgraphs, raw = outside.graph.model.subgraphs, schema.SubGraphT()
    raw.tensors, raw.inputs, raw.outputs, raw.operators = [], [], [], []
    subgraphs.append(raw)
    part = outside.graph.part(len(subgraphs) - 1)
    raw.inputs = [_add_like(part, outside.graph, start, outside.name) for start in starts]
    part.index()
    write = _Writer(part, outside.name)
    raw.operators = write.operators
    return len(subgraphs) - 1, write


def _add_like(graph: Graph, source: Graph, tensor: int, name: str) -> int:
    return graph.add_tensor(name, source.shape(tensor), source.tensors[tensor].type)
