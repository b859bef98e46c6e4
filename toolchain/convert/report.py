"""What a conversion cost: the error of each layer, size, arithmetic and time."""

import re
import time
from typing import Any

import numpy as np

from edge_runtime.i2s import Floats
from edge_runtime.network import Network
from toolchain.convert.gate import Conversion
from toolchain.convert.graph import Graph, Probe
from toolchain.convert.ranges import useful_range
from toolchain.page import Block, Plot, Table, new_axes

_WORST_LAYERS = 5
_LAYER_COLUMNS = ("layer", "operator", "shape", "MACs", "error, %", "added, %")


def measure(conversion: Conversion) -> dict[str, Any]:
    """The report as JSON. Layers and times are measured on one held-out input."""
    graph = Graph(conversion.tflite)
    report = {
        "figures": conversion.figures,
        **conversion.provenance,
        "bytes": len(conversion.tflite),
        "macs": sum(map(graph.macs, graph.operators)),
        "latency_ms": _latency_ms(conversion.tflite, conversion.example),
    }
    if conversion.float_tflite is None:
        return report
    layers = _layers(conversion)
    return report | {
        "float_bytes": len(conversion.float_tflite),
        "float_latency_ms": _latency_ms(conversion.float_tflite, conversion.example),
        "worst_layers": sorted(layers, key=lambda layer: -layer["added_percent"])[:_WORST_LAYERS],
        "layers": layers,
    }


def summary(report: dict[str, Any]) -> list[Block]:
    if "layers" not in report:
        rows = [
            *report["figures"].items(),
            ["size, kB", report["bytes"] // 1000],
            ["million MACs a window", report["macs"] / 1e6],
            ["CPU ms a window, here", report["latency_ms"]],
        ]
        return [Table("Taken as it is, in integers", ["", "value"], rows)]
    costs = [
        ["size, kB", report["float_bytes"] // 1000, report["bytes"] // 1000],
        ["million MACs a window", *[report["macs"] / 1e6] * 2],
        ["CPU ms a window, here", report["float_latency_ms"], report["latency_ms"]],
    ]
    figures = [[name, f"{value:.4f}"] for name, value in report["figures"].items()]
    figures.append(["largest error, source to float", f"{report['source_error']:.1e}"])
    return [
        Table("On held-out data", ["", "value"], figures),
        Table("Tried, in order", ["precision, ranges", "score"], list(report["tried"].items())),
        Table("Cost", ["", "float", f"int{report['activation_bits']}"], costs),
        _layer_table("Layers that add the most error", report["worst_layers"]),
    ]


def details(report: dict[str, Any]) -> list[Block]:
    if "layers" not in report:
        return summary(report)
    axes = new_axes("layer, in running order", "error, %")
    axes.plot([layer["error_percent"] for layer in report["layers"]])
    return [
        *summary(report),
        "A layer's error is the RMS difference from float, as a share of the float output's RMS."
        " Added error is what it has beyond the worst of its inputs.",
        Plot("Error through the network", axes),
        _layer_table("All layers", report["layers"]),
    ]


def _layer_table(caption: str, layers: list[dict[str, Any]]) -> Table:
    return Table(caption, _LAYER_COLUMNS, [list(layer.values()) for layer in layers])


def _layers(conversion: Conversion) -> list[dict[str, Any]]:
    assert conversion.float_tflite is not None
    exact, integer = Graph(conversion.float_tflite), Graph(conversion.tflite)
    twins = {integer.name(tensor): tensor for tensor in integer.activations}
    tensors = list(filter(exact.is_float, exact.computed))
    wanted = Probe(conversion.float_tflite).run(conversion.example)
    reached = Probe(conversion.tflite).run(Network(conversion.tflite).quantize(conversion.example))
    errors: dict[int, float] = {}
    for tensor in tensors:
        # What is cut on purpose is no error.
        values, twin = wanted[tensor].clip(*useful_range(exact, tensor)), twins[exact.name(tensor)]
        steps = reached[twin]
        grid = integer.tensors[twin].quantization
        gap = (steps.astype(np.float32) - int(grid.zeroPoint[0])) * grid.scale[0] - values
        errors[tensor] = float(100 * np.linalg.norm(gap) / (np.linalg.norm(values) + 1e-12))
    layers = []
    for operator in exact.operators:
        if (output := next(filter(errors.__contains__, operator.outputs), None)) is None:
            continue
        inherited = max(errors.get(each, 0) for each in operator.inputs)
        layers.append(
            {
                "name": re.sub(r"(?<= )(.+)(.{40})$", r"...\2", exact.name(output)),
                "operator": operator.kind,
                "shape": "x".join(map(str, exact.shape(output))),
                "macs": exact.macs(operator),
                "error_percent": errors[output],
                "added_percent": errors[output] - inherited,
            }
        )
    return layers


def _latency_ms(tflite: bytes, example: Floats) -> float:
    network, times_s = Network(tflite), []
    for _ in range(3):
        started_s = time.thread_time()
        network(example)
        times_s.append(time.thread_time() - started_s)
    return 1000 * min(times_s)
