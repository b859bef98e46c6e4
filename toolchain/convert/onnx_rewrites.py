"""Exact rewrites of the ONNX nodes that onnx2tf refuses, mistranslates or takes minutes over."""

from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from toolchain.convert.recurrent import Cell

_SELU_DEFAULTS = {"alpha": 1.67326319, "gamma": 1.05070102}


class _Writer:
    """Collects a graph's nodes anew. Each call adds one, and gives its result's name."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._weights = {tensor.name: tensor for tensor in graph.initializer}
        self.nodes: list[onnx.NodeProto] = []

    def __call__(self, kind: str, *inputs: str | np.ndarray, to: str, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(onnx.helper.make_node(kind, names, [to], **attributes))
        return to

    def constant(self, values: np.ndarray) -> str:
        name = f"rewritten/{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(values, name))
        return name

    def weights(self, name: str) -> np.ndarray:
        """Empty if they are computed."""
        return numpy_helper.to_array(self._weights[name]) if name in self._weights else np.empty(0)


def in_plain_nodes(model: onnx.ModelProto) -> None:
    write = _Writer(model.graph)
    read = {name for node in model.graph.node for name in node.input if name}
    for node in model.graph.node:
        given = _attributes(node)
        match node.op_type:
            case "PRelu" if write.weights(node.input[1]).ndim == 2:  # that of a 1-D network
                _activation(write, node, slope=node.input[1])
            case "Elu" if given.get("alpha", 1) != 1:
                _activation(write, node, slope=np.array(given["alpha"], np.float32))
            case "Selu":
                given = _SELU_DEFAULTS | given
                _activation(write, node, np.array(given["alpha"], np.float32), given["gamma"])
            case "Conv" if given.get("group", 1) > 1 and write.weights(node.input[1]).ndim == 3:
                _ungrouped(write, node, given)
            case "GRU" | "LSTM" | "RNN" if read.intersection(node.output[1:2]):
                _last_state_from_sequence(write, node, given.get("direction", b"forward"))
            case _:
                write.nodes.append(node)
    del model.graph.node[:]
    model.graph.node.extend(write.nodes)


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def _activation(
    write: _Writer, node: onnx.NodeProto, slope: str | np.ndarray, gain: float = 1
) -> None:
    """As the sum of its parts above and below zero."""
    source, name = node.input[0], node.output[0]
    above = write("Relu", source, to=f"{name}/above")
    below = write("Sub", source, above, to=f"{name}/below")
    if node.op_type != "PRelu":
        below = write("Elu", below, to=f"{name}/curved")
    below = write("Mul", below, slope, to=f"{name}/scaled")
    if gain == 1:
        write("Add", above, below, to=name)
    else:
        total = write("Add", above, below, to=f"{name}/sum")
        write("Mul", total, np.array(gain, np.float32), to=name)


def _ungrouped(write: _Writer, node: onnx.NodeProto, given: dict[str, Any]) -> None:
    """Zeros stand between the groups of a 1-D convolution, unless it is depthwise."""
    weights, groups = write.weights(node.input[1]), given["group"]
    outputs, group_inputs, length = weights.shape
    if group_inputs > 1:
        own_group = np.eye(groups, dtype=np.float32).repeat(outputs // groups, axis=0)
        weights = (own_group[:, :, None, None] * weights[:, None]).reshape(outputs, -1, length)
        given = given | {"group": 1}
    write("Conv", node.input[0], weights, *node.input[2:], to=node.output[0], **given)


def _last_state_from_sequence(write: _Writer, node: onnx.NodeProto, direction: bytes) -> None:
    """The sequence is [steps, directions, batch, units]. A backward pass ends at step 0."""
    name = node.output[1]
    sequence = node.output[0] or f"{name}/sequence"
    node.output[:2] = [sequence, ""]
    write.nodes.append(node)
    if direction != b"bidirectional":
        write("Gather", sequence, np.array(-1 if direction == b"forward" else 0), to=name)
        return
    states = []
    for way, last_step in enumerate((-1, 0)):
        at_step = write("Gather", sequence, np.array(last_step), to=f"{name}/step{way}")
        states.append(write("Gather", at_step, np.array([way]), to=f"{name}/state{way}"))
    write("Concat", *states, to=name, axis=0)


def grus_as_lstms(model: onnx.ModelProto) -> dict[bytes, Cell]:
    """Pack each GRU's weights into an LSTM node, for `as_loops` to unpack.

    onnx2tf writes out every step of a GRU, which takes minutes, but keeps an LSTM as one operator.
    """
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    cells: dict[bytes, Cell] = {}
    for node in model.graph.node:
        if node.op_type != "GRU" or not all(name in weights for name in node.input[1:4] if name):
            continue
        given = _attributes(node)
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
