"""Converts a network to full integer, and refuses unless the result is shown to be right."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.network import Network, Runner, brief
from toolchain.convert.graph import Graph
from toolchain.convert.quantize import quantize
from toolchain.convert.ranges import candidates, observe
from toolchain.convert.refusals import Layers, unsupported
from toolchain.convert.simplify import simplify

Item = TypeVar("Item")
MAX_SOURCE_ERROR = 1e-3  # between the original and its float .tflite, of the output's size
_SOURCE_CHECKS = 3
# Calibration stops at this much arithmetic, so a large network sees fewer inputs.
_CALIBRATION_MACS, _MIN_CALIBRATION_INPUTS = 10**11, 16


class FloatModel:
    """A float .tflite, and the model that it was translated from."""

    def __init__(
        self, tflite: bytes, original: Runner | None = None, layers: Layers | None = None
    ) -> None:
        Network(tflite)  # Says what is wrong with a file that cannot be edited.
        try:
            self.tflite = simplify(tflite)
        except (ValueError, RuntimeError) as error:
            raise SomasoundError(f"LiteRT cannot run the network ({brief(error)})") from error
        self.network = Network(self.tflite)
        # A fresh one for each run, since LiteRT's own recurrent layers remember the last.
        self.original = original or (lambda features: Network(tflite)(features))
        self.layers = layers or {}


@dataclass(frozen=True)
class Conversion:
    tflite: bytes
    float_tflite: bytes | None  # None if the network came in integers
    example: Floats  # a held-out input
    figures: dict[str, float]  # for the card
    provenance: dict[str, Any]


class RefusedError(SomasoundError):
    """The integer network lost too much."""

    best: Conversion  # for finding out where

    def advised(self, labelled: bool) -> str:
        """With the remedies that only someone who brought their own network has."""
        labels = "" if labelled else ", judge it against labels with --validation"
        return f"{self}{labels}, or retrain it with bounded activations such as ReLU6"


def convert(
    model: Any,
    calibration: Sequence[Floats],
    held_out: Sequence[Floats],
    score: Callable[[Runner], float],
    measure: str = "F1",
    max_loss: float = 0.01,
    *,
    allow_16_bit: bool = True,
    mend: str = "give more audio like the real use",
) -> Conversion:
    """Convert a Keras model, a float .tflite or a `FloatModel`.

    `score` judges a network on data that is not in `calibration`; higher is better.
    """
    exact = as_float(model)
    source_error = _check_source(exact, held_out)
    float_score = score(exact.network)
    tried: dict[str, float] = {}
    best = None
    for ranges, bits, tflite in _attempts(exact, calibration, allow_16_bit):
        tried[f"int{bits}, {ranges}"] = reached = score(Network(tflite))
        conversion = Conversion(
            tflite=tflite,
            float_tflite=exact.tflite,
            example=np.asarray(held_out[0], np.float32),
            figures={f"{measure}, float": float_score, f"{measure}, int{bits}": reached},
            provenance={
                "activation_bits": bits,
                "ranges": ranges,
                "tried": tried,
                "source_error": source_error,
            },
        )
        if reached >= float_score - max_loss:
            return conversion
        if best is None or reached >= max(tried.values()):
            best = conversion
    assert best is not None
    refusal = RefusedError(
        f"refused: {measure} falls from {float_score:.3f} to {max(tried.values()):.3f} in integers,"
        f" and may fall by {max_loss:g} at most; {mend}"
    )
    refusal.best = best
    raise refusal


def check_convertible(model: Any) -> None:
    """Convert and run on noise, to learn early whether a network can be converted at all."""
    float_tflite = as_float(model).tflite
    graph = Graph(float_tflite)
    names = (part.name(tensor) for part in graph.parts() for tensor in part.activations)
    tflite = quantize(float_tflite, dict.fromkeys(names, (-4.0, 4.0)))
    noise = np.random.default_rng(0).standard_normal(graph.shape(graph.input), np.float32)
    try:
        Network(tflite)(noise)
    except (SomasoundError, RuntimeError) as error:  # LiteRT names the kind of operator alone.
        for part in graph.parts():
            for operator in part.operators:
                if operator.kind != "WHILE" and f"({operator.kind})" in str(error):
                    raise unsupported(operator.kind, part.name(operator.output)) from error
        raise SomasoundError(f"LiteRT cannot run it in integers ({brief(error)})") from error


def as_float(model: Any) -> FloatModel:
    if isinstance(model, FloatModel):
        return model
    if isinstance(model, bytes):
        return FloatModel(model)
    from toolchain.convert.from_keras import keras_to_float

    return FloatModel(*keras_to_float(model))


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` items, evenly spaced."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def _attempts(
    exact: FloatModel, calibration: Sequence[Floats], allow_16_bit: bool
) -> Iterator[tuple[str, int, bytes]]:
    """The most promising first, judged on the calibration data alone."""
    graph = Graph(exact.tflite)
    affordable = _CALIBRATION_MACS // (1 + sum(map(graph.macs, graph.operators)))
    calibration = spread(calibration, max(_MIN_CALIBRATION_INPUTS, affordable))
    choices = candidates(graph, observe(exact.tflite, graph, calibration))
    files = {name: quantize(exact.tflite, ranges) for name, ranges in choices.items()}
    trials = calibration[::2]
    wanted = np.array([exact.network(features) for features in trials])

    def error(name: str) -> float:
        network = Network(files[name])
        return float(np.square([network(features) for features in trials] - wanted).mean())

    yield from ((name, 8, files[name]) for name in sorted(files, key=error))
    if allow_16_bit:
        try:
            wide = quantize(exact.tflite, choices["extremes"], 16)
            Network(wide)(trials[0])
        except (SomasoundError, RuntimeError):  # Some operators have no 16-bit kernel.
            return
        yield "extremes", 16, wide


def _check_source(exact: FloatModel, held_out: Sequence[Floats]) -> float:
    errors = []
    for features in spread(held_out, _SOURCE_CHECKS):
        wanted = exact.original(np.asarray(features, np.float32)).ravel()
        if not np.isfinite(wanted).all():
            raise SomasoundError("the model gives NaN or infinity; check its weights and front end")
        gap = np.abs(exact.network(features).ravel() - wanted).max()
        errors.append(gap / max(1, np.abs(wanted).max()))
    if not np.max(errors) <= MAX_SOURCE_ERROR:  # NaN fails too.
        raise SomasoundError(
            f"refused: the float .tflite differs from the original by {np.max(errors):.2g}, so a"
            " layer was mistranslated; simplify the model, or export it another way"
        )
    return float(np.max(errors))
