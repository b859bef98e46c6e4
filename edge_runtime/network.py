"""Runs a one-input, one-output .tflite network on LiteRT, taking and giving floats."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats

Runner = Callable[[Floats], Floats]  # a `Network`, or a float model in its place
_SWAPPING_STDERR = threading.RLock()  # Two threads at once could leave it silenced for good.


class Network:
    """Single-threaded: a thread pool's spinning costs more battery than it saves time."""

    def __init__(self, tflite: bytes) -> None:
        from ai_edge_litert.interpreter import Interpreter  # A station works without it.

        try:
            with without_native_messages():
                self._interpreter = Interpreter(model_content=tflite, num_threads=1)
                self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise SomasoundError(f"LiteRT cannot load the network: {brief(error)}") from error
        inputs = self._interpreter.get_input_details()
        outputs = self._interpreter.get_output_details()
        if len(inputs) != 1 or len(outputs) != 1:
            raise SomasoundError(
                f"the network has {len(inputs)} inputs and {len(outputs)} outputs;"
                " it needs one of each"
            )
        self._input: dict[str, Any] = inputs[0]
        self._output: dict[str, Any] = outputs[0]
        self.input_shape: tuple[int, ...] = tuple(self._input["shape"].tolist())
        self.output_shape: tuple[int, ...] = tuple(self._output["shape"].tolist())

    def __call__(self, features: Floats) -> Floats:
        """Run on features with as many values as the input, in its order."""
        values = self.run_raw(self.quantize(features)).astype(np.float32)
        step, zero = self._output["quantization"]
        return (values - zero) * np.float32(step) if step else values

    def quantize(self, features: Floats) -> np.ndarray:
        step, zero = self._input["quantization"]
        if step:
            features = features * np.float32(1 / step)
            features += zero
            np.rint(features, out=features).clip(*self._input_limits, out=features)
        return features.astype(self._input["dtype"], order="C").reshape(self.input_shape)

    def run_raw(self, tensor: np.ndarray) -> np.ndarray:
        self._interpreter.set_tensor(self._input["index"], tensor)
        self._interpreter.invoke()
        return self._interpreter.get_tensor(self._output["index"])

    @cached_property
    def _input_limits(self) -> tuple[float, float]:
        limits = np.iinfo(self._input["dtype"])
        return float(limits.min), float(limits.max)


def brief(error: BaseException) -> str:
    """A library's message, cut to fit in one of ours."""
    return " ".join(str(error).split())[:240]


@contextmanager
def without_native_messages() -> Iterator[None]:
    """LiteRT and TensorFlow chatter on file descriptor 2, and have no setting to stop that."""
    with _SWAPPING_STDERR:
        saved = os.dup(2)
        with open(os.devnull, "wb") as sink:  # noqa: PTH123
            os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
