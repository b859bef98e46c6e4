"""Exact rewrites of a float network. Each layer less is one rounding and one pass less."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from toolchain.convert.graph import AS_GOOD_AS_INFINITE, LAYOUT_KINDS, Graph, Operator, Probe
from toolchain.convert.recurrent import as_loops

_MAX_NAME = 120
_NEVER_NEGATIVE = ("ABS", "EXP", "LOGISTIC", "RELU", "RELU6", "SOFTMAX", "SQRT", "SQUARE")
_KEEP_THE_SIGN = (*LAYOUT_KINDS, "ADD", "MEAN", "MUL", "SUM")
_FUSED = {"RELU": schema.ActivationFunctionType.RELU, "RELU6": schema.ActivationFunctionType.RELU6}


def simplify(float_tflite: bytes) -> bytes:
    graph = Graph(_with_fixed_shapes(float_tflite))
    as_loops(graph)
    for number, part in enumerate(graph.parts()):
        _in_basic_arithmetic(part)
        while any(_absorb_follower(part, operator) for operator in part.operators):
            pass
        for index, tensor in enumerate(part.tensors):  # The quantizer needs unique names.
            name = part.name(index).split(";")[0][-_MAX_NAME:]
            tensor.name = (f"{number}.{index} {name}" if number else f"{index} {name}").encode()
    return graph.to_bytes()


def _with_fixed_shapes(tflite: bytes) -> bytes:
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
    for operator in folded:
        graph.replace(operator, [])
    graph.index()
    _drop_unread(graph)
    return graph.to_bytes()


def _in_basic_arithmetic(graph: Graph) -> None:
    """Replace the operators that have no integer form of their own, or a worse one."""
    for operator in graph.operators:
        if graph.is_float(operator.output) and (others := _replacement(graph, operator)):
            graph.replace(operator, others)
    graph.index()
    _drop_unread(graph)


def _replacement(graph: Graph, operator: Operator) -> list[Any]:
    match operator.kind:
        case "SQUARE":
            return [_product(graph, operator.source, operator.source, operator.output)]
        case "NEG":
            minus_one = graph.add_constant("minus", [-1.0])
            return [_product(graph, operator.source, minus_one, operator.output)]
        case "DIV":
            return _times_reciprocal(graph, operator)
        case "ADD_N":
            return _sums_of_two(graph, operator)
        case "BATCH_MATMUL" if _is_dense_layer(graph, operator):
            return [_dense_layer(graph, operator)]
        case "PADV2" if graph.is_float_constant(operator.inputs[2]):
            return [_padding(graph, operator)]
    return []


def _product(graph: Graph, one: int, other: int, output: int) -> Any:
    return graph.new_operator("MUL", [one, other], [output], schema.MulOptionsT())


def _times_reciprocal(graph: Graph, division: Operator) -> list[Any]:
    """Empty if the divisor may be negative, as the only integer reciprocal is that of a root."""
    dividend, divisor = division.inputs
    writer = graph.writer_of(divisor)
    if graph.is_float_constant(divisor):
        reciprocal, steps = graph.add_constant("reciprocal", 1 / graph.constant(divisor)), []
    elif writer and writer.kind == "SQRT":  # a normalization
        reciprocal = graph.add_tensor_like(divisor)
        steps = [graph.new_operator("RSQRT", [writer.source], [reciprocal])]
    elif _is_never_negative(graph, divisor):  # a weighted mean, or softsign
        root, reciprocal = graph.add_tensor_like(divisor), graph.add_tensor_like(divisor)
        steps = [
            graph.new_operator("RSQRT", [divisor], [root]),
            _product(graph, root, root, reciprocal),
        ]
    else:
        return []
    product = _product(graph, dividend, reciprocal, division.output)
    activation = division.raw.builtinOptions.fusedActivationFunction
    product.builtinOptions.fusedActivationFunction = activation
    return [*steps, product]


def _is_never_negative(graph: Graph, tensor: int) -> bool:
    if graph.is_constant(tensor):
        return not graph.is_float_constant(tensor) or bool((graph.constant(tensor) >= 0).all())
    writer = graph.writer_of(tensor)
    if writer is None:
        return False
    activation = getattr(writer.raw.builtinOptions, "fusedActivationFunction", None)
    if writer.kind in _NEVER_NEGATIVE or activation in _FUSED.values():
        return True
    return writer.kind in _KEEP_THE_SIGN and all(
        _is_never_negative(graph, each) for each in writer.inputs
    )


def _sums_of_two(graph: Graph, total: Operator) -> list[Any]:
    so_far, *addends = total.inputs
    outputs = [*(graph.add_tensor_like(total.output) for _ in addends[1:]), total.output]
    sums = []
    for addend, output in zip(addends, outputs, strict=True):
        sums.append(graph.new_operator("ADD", [so_far, addend], [output], schema.AddOptionsT()))
        so_far = output
    return sums


def _dense_layer(graph: Graph, product: Operator) -> Any:
    weights = graph.constant(product.weights)
    if not product.raw.builtinOptions.adjY:
        weights = weights.T
    options = schema.FullyConnectedOptionsT()
    options.keepNumDims = True
    inputs = [product.source, graph.add_constant("weights", weights), -1]
    return graph.new_operator("FULLY_CONNECTED", inputs, product.outputs, options)


def _padding(graph: Graph, padding: Operator) -> Any:
    source, widths, value = padding.inputs
    if graph.constant(value).item() < -AS_GOOD_AS_INFINITE:
        # That is for max pooling, which finds the same maxima if the edge is mirrored.
        options = schema.MirrorPadOptionsT()
        options.mode = schema.MirrorPadMode.SYMMETRIC
        return graph.new_operator("MIRROR_PAD", [source, widths], padding.outputs, options)
    # The quantizer needs the value to have as many axes as what is padded.
    shaped = graph.constant(value).reshape([1] * len(graph.shape(source)))
    inputs = [source, widths, graph.add_constant("padding", shaped)]
    return graph.new_operator("PADV2", inputs, padding.outputs)


def _drop_unread(graph: Graph) -> None:
    needed = set(graph.outputs)
    for operator in reversed(graph.operators):
        if needed.isdisjoint(operator.outputs):
            graph.replace(operator, [])
        else:
            needed.update(operator.inputs)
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
