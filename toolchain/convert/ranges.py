"""Chooses the range of values that each tensor's 256 steps will cover."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from edge_runtime.i2s import Floats
from toolchain.convert.graph import AS_GOOD_AS_INFINITE, LAYOUT_KINDS, Graph, Loop, Probe
from toolchain.convert.refusals import LayerError

Ranges = dict[str, tuple[float, float]]  # by the tensor's name
_SAMPLES_PER_TENSOR = 50_000
# Past these, a sigmoid is within half a step of its limit, and a swish within 0.01 of zero.
_SIGMOID_LIMIT, _SWISH_LOW = 6.5, -6.5


@dataclass(frozen=True)
class Seen:
    """What one tensor held during calibration."""

    lows: np.ndarray  # for each input
    highs: np.ndarray
    sample: np.ndarray


def observe(float_tflite: bytes, graph: Graph, calibration: Sequence[Floats]) -> dict[str, Seen]:
    """By the tensor's name. One in a loop counts with its values from all the steps."""
    probe, random = Probe(float_tflite), np.random.default_rng(0)
    wanted = list(filter(graph.is_float, graph.computed))
    loops = [(loop, Probe(loop.body.alone())) for loop in graph.loops()]
    notes: dict[str, list] = defaultdict(list)
    for features in calibration:
        places = random.random(_SAMPLES_PER_TENSOR // len(calibration) + 1)
        probe.run(np.asarray(features, np.float32))
        outside = ((graph.name(tensor), probe[tensor]) for tensor in wanted)
        inside = (_step_through(loop, body, probe) for loop, body in loops)
        for name, values in chain(outside, *inside):
            low, high = values.min(), values.max()
            if not -AS_GOOD_AS_INFINITE < low <= high < AS_GOOD_AS_INFINITE:
                raise LayerError(
                    name,
                    "gives NaN or infinity on the calibration data;"
                    " take out any mask, and check the model's weights and its front end",
                )
            sample = values.ravel()[(places * values.size).astype(int)]
            notes[name].append((low, high, sample))
    return {name: Seen(*map(np.array, zip(*rows, strict=True))) for name, rows in notes.items()}


def _step_through(loop: Loop, body: Probe, outside: Probe) -> Iterator[tuple[str, Floats]]:
    graph, state = loop.body, [outside[tensor] for tensor in loop.operator.inputs]
    tensors = list(filter(graph.is_float, graph.activations))
    # A whole sequence is complete after the last step, and a slice of it has no fixed length.
    slices = {operator.output for operator in graph.operators if operator.kind == "SLICE"}
    open_ended = {tensor for tensor in slices if graph.tensors[tensor].shapeSignature is not None}
    of_one_step = [
        tensor
        for tensor in tensors
        if graph.shape(tensor)[:1] in ((), (1,)) and tensor not in open_ended
    ]
    held: dict[int, list[np.ndarray]] = {tensor: [] for tensor in of_one_step}
    for _ in range(loop.steps):
        body.run(*state)
        state = [body[tensor] for tensor in graph.outputs]
        for tensor, steps in held.items():
            steps.append(body[tensor])
    for tensor in tensors:
        if tensor in open_ended:  # It takes the range of the sequence that it is joined into.
            yield graph.name(tensor), np.zeros(1, np.float32)
        else:
            yield graph.name(tensor), np.array(held[tensor]) if tensor in held else body[tensor]


def candidates(graph: Graph, seen: dict[str, Seen]) -> dict[str, Ranges]:
    """Several ways to trade clipping against coarseness. No one way suits every network."""
    found: dict[str, Ranges] = {"extremes": {}, "usual extremes": {}, "least squared error": {}}
    for part in graph.parts():
        for tensor in part.activations:
            if (values := seen.get(name := part.name(tensor))) is None:
                continue
            useful = useful_range(part, tensor)
            lows, highs = values.lows.clip(*useful), values.highs.clip(*useful)
            widest = float(lows.min()), float(highs.max())
            usual, closest = widest, widest
            if name != graph.name(graph.output):
                usual = lows.mean(), highs.mean()
                closest = _least_squares(values.sample.ravel().clip(*useful), *widest)
            found["extremes"][name] = widest
            found["usual extremes"][name] = usual
            found["least squared error"][name] = closest
    return found


def useful_range(graph: Graph, tensor: int) -> tuple[float, float]:
    """Steps spent where the next layer is flat would be wasted."""
    readers = graph.readers[tensor]
    kinds = sorted(reader.kind for reader in readers)
    if tensor in graph.outputs:
        return -np.inf, np.inf
    if len(kinds) == 1 and kinds[0] in (*LAYOUT_KINDS, "SPLIT"):
        lows, highs = zip(*(useful_range(graph, each) for each in readers[0].outputs), strict=True)
        return min(lows), max(highs)
    if kinds == ["LOGISTIC"]:
        return -_SIGMOID_LIMIT, _SIGMOID_LIMIT
    if kinds == ["TANH"]:
        return -_SIGMOID_LIMIT / 2, _SIGMOID_LIMIT / 2
    if kinds == ["LOGISTIC", "MUL"] and readers[0].output in readers[1].inputs:
        return _SWISH_LOW, np.inf
    return -np.inf, np.inf


def _least_squares(sample: np.ndarray, low: float, high: float) -> tuple[float, float]:
    shares = np.geomspace(0.1, 1, 24)
    lows, highs = min(low, 0) * shares, max(high, 0) * shares
    under, over = sample[sample < lows[0]], sample[sample > highs[0]]
    lost_under = np.square(np.maximum(lows[:, None] - under, 0)).sum(axis=1)
    lost_over = np.square(np.maximum(over - highs[:, None], 0)).sum(axis=1)
    rounding = np.count_nonzero(sample) * np.square((highs - lows[:, None]) / 255) / 12
    error = lost_under[:, None] + lost_over + rounding
    best_low, best_high = np.unravel_index(error.argmin(), error.shape)
    return float(lows[best_low]), float(highs[best_high])
