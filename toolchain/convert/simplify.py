"""Exact rewrites of a float network. Each layer less is one rounding and one pass less."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from toolchain.convert.graph import LAYOUT_KINDS, Graph, Operator, Probe
from toolchain.convert.recurrent import as_loops

_MAX_NAME = 120
_FUSED = {"RELU": schema.ActivationFunctionType.RELU, "RELU6": schema.ActivationFunctionType.RELU6}


def simplify(float_tflite: bytes) -> bytes:
    graph = Graph(with_fixed_shapes(float_tflite))
    as_loops(graph)
    for number, part in enumerate(graph.parts()):
        _in_basic_arithmetic(part)
        while any(_absorb_follower(part, operator) for operator in part.operators):
            pass
        for index, tensor in enumerate(part.tensors):  # The quantizer needs unique names.
            name = part.name(index).split(";")[0][-_MAX_NAME:]
            tensor.name = (f"{number}.{index} {name}" if number else f"{index} {name}").encode()
    return graph.to_bytes()


def with_fixed_shapes(tflite: bytes) -> bytes:
    """Work out once what does not depend on the sound: open shapes, and unpacked weights."""
    graph = Graph(tflite)
    known = {-1, *filter(graph.is_constant, range(len(graph.tensors)))}
    folded = []
    for operator in graph.operators:
        if operator.kind == "SHAPE" or known.issuperset(operator.inputs):
            folded.append(operator)
            known.update(operator.outputs)
    signatures = [graph.tensors[tensor].shapeSignature for tensor in graph.activations]
    if not folded and not any(each is not None and -1 in each for each in signatures):
        return tflite
    probe = Probe(tflite, plain_kernels=True).run_on_zeros()
    for tensor in graph.computed:
        values = probe[tensor]
        graph.tensors[tensor].shape, graph.tensors[tensor].shapeSignature = values.shape, None
        if tensor in known:
            graph.set_constant(tensor, np.ascontiguousarray(values))
    needed = set(graph.outputs)
    for operator in reversed(graph.operators):
        if operator in folded or needed.isdisjoint(operator.outputs):
            graph.replace(operator, [])
        else:
            needed.update(operator.inputs)
    return graph.to_bytes()


def _in_basic_arithmetic(graph: Graph) -> None:
    """These operators have no integer form of their own, or a worse one."""
    for operator in graph.operators:
        if not graph.is_float(operator.output):
            continue
        first, *others = operator.inputs
        if operator.kind in ("SQUARE", "NEG"):
            factor = first if operator.kind == "SQUARE" else graph.add_constant("minus", [-1.0])
            product = graph.new_operator(
                "MUL", [first, factor], operator.outputs, schema.MulOptionsT()
            )
            graph.replace(operator, [product])
        elif operator.kind == "DIV" and graph.is_float_constant(others[0]):
            factor = graph.add_constant("reciprocal", 1 / graph.constant(others[0]))
            options = schema.MulOptionsT()
            options.fusedActivationFunction = operator.raw.builtinOptions.fusedActivationFunction
            graph.replace(
                operator, [graph.new_operator("MUL", [first, factor], operator.outputs, options)]
            )
        elif operator.kind == "BATCH_MATMUL" and _is_dense_layer(graph, operator):
            weights, dense = graph.constant(others[0]), schema.FullyConnectedOptionsT()
            weights = weights if operator.raw.builtinOptions.adjY else weights.T
            inputs = [first, graph.add_constant("weights", weights), -1]
            dense.keepNumDims = True
            graph.replace(
                operator, [graph.new_operator("FULLY_CONNECTED", inputs, operator.outputs, dense)]
            )
        elif operator.kind == "ADD_N":
            name, shape = graph.name(operator.output), graph.shape(operator.output)
            totals = [*(graph.add_tensor(name, shape) for _ in others[1:]), operator.output]
            sums = [
                graph.new_operator("ADD", [so_far, addend], [total], schema.AddOptionsT())
                for so_far, addend, total in zip([first, *totals], others, totals, strict=False)
            ]
            graph.replace(operator, sums)
    graph.index()


def _is_dense_layer(graph: Graph, product: Operator) -> bool:
    is_matrix = graph.is_float_constant(product.weights) and len(graph.shape(product.weights)) == 2
    return is_matrix and not product.raw.builtinOptions.adjX


def _absorb_follower(graph: Graph, operator: Operator) -> bool:
    """Take a following activation or per-channel constant into the operator."""
    options = operator.raw.builtinOptions
    linear = getattr(options, "fusedActivationFunction", None) == schema.ActivationFunctionType.NONE
    if not (linear and (graph.has_weights(operator) or operator.kind == "ADD")):
        return False
    last, follower = operator, _only_reader(graph, operator)
    while follower and follower.kind in LAYOUT_KINDS:
        last, follower = follower, _only_reader(graph, follower)
    if follower is None:
        return False
    if follower.kind in _FUSED:
        options.fusedActivationFunction = _FUSED[follower.kind]
    elif follower.kind == "ADD" and last is operator and graph.has_weights(operator):
        left, right = follower.inputs
        other = right if left == operator.output else left
        per_channel = graph.is_float_constant(other) and {*graph.shape(other)[:-1]} <= {1}
        if not per_channel or graph.shape(follower.output) != graph.shape(operator.output):
            return False
        graph.add_bias(operator, graph.constant(other).ravel())
        options.fusedActivationFunction = follower.raw.builtinOptions.fusedActivationFunction
    else:
        return False
    graph.absorb(last, follower)
    return True


def _only_reader(graph: Graph, operator: Operator) -> Operator | None:
    readers = graph.readers[operator.output]
    return readers[0] if len(readers) == 1 and operator.output not in graph.outputs else None
