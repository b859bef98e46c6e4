"""Reads and edits the operators and tensors of a .tflite file."""

import copy
import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.tools import flatbuffer_utils
from numpy.typing import ArrayLike

from edge_runtime.i2s import Floats
from edge_runtime.network import without_native_messages

_FLOATS = (schema.TensorType.FLOAT16, schema.TensorType.FLOAT32, schema.TensorType.FLOAT64)
LAYOUT_KINDS = ("RESHAPE", "TRANSPOSE")  # They move values and change none.
# For each operator that has weights, their axis of output channels.
WEIGHT_AXES = {"CONV_2D": 0, "TRANSPOSE_CONV": 0, "FULLY_CONNECTED": 0, "DEPTHWISE_CONV_2D": 3}
AS_GOOD_AS_INFINITE = 1e30  # LiteRT crashes on integer steps of such a size.
_LAST_SHORT_OPCODE = 127  # Later ones do not fit the field that old readers use.
_NUMPY_TYPES = {"float32": schema.TensorType.FLOAT32, "int32": schema.TensorType.INT32}


@dataclass(frozen=True, eq=False)
class Operator:
    kind: str
    inputs: tuple[int, ...]  # indices of tensors; -1 where an optional one is absent
    outputs: tuple[int, ...]
    raw: Any  # the flatbuffer's own object, for editing

    @property
    def output(self) -> int:
        return self.outputs[0]

    @property
    def source(self) -> int:
        return self.inputs[2 if self.kind == "TRANSPOSE_CONV" else 0]

    @property
    def weights(self) -> int:
        return self.inputs[1]

    @property
    def bias_position(self) -> int:
        return 3 if self.kind == "TRANSPOSE_CONV" else 2

    @property
    def bias(self) -> int | None:
        has_bias = len(self.inputs) > self.bias_position and self.inputs[self.bias_position] >= 0
        return self.inputs[self.bias_position] if has_bias else None


class Graph:
    """The main graph of a file. `part` gives another, such as a loop's body, in the same file."""

    def __init__(self, tflite: bytes) -> None:
        self.model = flatbuffer_utils.read_model_from_bytearray(tflite)
        self.raw = self.model.subgraphs[0]
        self.index()

    def part(self, subgraph: int) -> Self:
        part = copy.copy(self)
        part.raw = self.model.subgraphs[subgraph]
        part.index()
        return part

    def parts(self) -> list[Self]:
        return [self, *map(self.part, range(1, len(self.model.subgraphs)))]

    def index(self) -> None:
        """Call it after editing the operators."""
        self.tensors: list[Any] = self.raw.tensors
        self.inputs = list(map(int, self.raw.inputs))
        self.outputs = list(map(int, self.raw.outputs))
        self.operators = [
            Operator(
                flatbuffer_utils.opcode_to_name(self.model, operator.opcodeIndex),
                _indices(operator.inputs),
                _indices(operator.outputs),
                operator,
            )
            for operator in self.raw.operators or ()
        ]
        self.readers: dict[int, list[Operator]] = defaultdict(list)
        for operator in self.operators:
            for tensor in operator.inputs:
                self.readers[tensor].append(operator)
        self.activations = [*self.inputs, *(each for op in self.operators for each in op.outputs)]
        # LiteRT gives no memory to those of a loop's results that nothing reads.
        unread = {
            tensor
            for operator in self.operators
            if operator.kind == "WHILE"
            for tensor in operator.outputs
            if not self.readers[tensor] and tensor not in self.outputs
        }
        self.computed = [tensor for tensor in self.activations if tensor not in unread]

    @property
    def input(self) -> int:
        return self.inputs[0]

    @property
    def output(self) -> int:
        return self.outputs[0]

    def loops(self) -> list["Loop"]:
        return [
            Loop(
                operator,
                condition=self.part(operator.raw.builtinOptions.condSubgraphIndex),
                body=self.part(operator.raw.builtinOptions.bodySubgraphIndex),
            )
            for operator in self.operators
            if operator.kind == "WHILE"
        ]

    def name(self, tensor: int) -> str:
        return (self.tensors[tensor].name or b"").decode(errors="replace")

    def shape(self, tensor: int) -> tuple[int, ...]:
        return _indices(self.tensors[tensor].shape)

    def writer_of(self, tensor: int) -> Operator | None:
        return next((operator for operator in self.operators if tensor in operator.outputs), None)

    def is_float(self, tensor: int) -> bool:
        return tensor >= 0 and self.tensors[tensor].type in _FLOATS

    def is_constant(self, tensor: int) -> bool:
        data = self.model.buffers[self.tensors[tensor].buffer].data
        return tensor >= 0 and data is not None and len(data) > 0

    def is_float_constant(self, tensor: int) -> bool:
        return self.tensors[tensor].type == schema.TensorType.FLOAT32 and self.is_constant(tensor)

    def constant(self, tensor: int, dtype: type = np.float32) -> np.ndarray:
        data = self.model.buffers[self.tensors[tensor].buffer].data
        return np.frombuffer(data, dtype).reshape(self.shape(tensor))

    def has_weights(self, operator: Operator) -> bool:
        return operator.kind in WEIGHT_AXES and self.is_float_constant(operator.weights)

    def set_constant(self, tensor: int, values: np.ndarray) -> None:
        """Give the tensor a buffer of its own, since equal constants share theirs."""
        buffer = schema.BufferT()
        buffer.data = np.frombuffer(values.tobytes(), np.uint8)
        self.tensors[tensor].buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)

    def add_tensor(
        self, name: str, shape: Sequence[int], kind: int = schema.TensorType.FLOAT32
    ) -> int:
        tensor = schema.TensorT()
        tensor.name, tensor.shape, tensor.type = name.encode(), list(shape), kind
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def add_tensor_like(self, tensor: int) -> int:
        return self.add_tensor(self.name(tensor), self.shape(tensor), self.tensors[tensor].type)

    def add_constant(self, name: str, values: ArrayLike) -> int:
        array = np.asarray(values)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int32)
        tensor = self.add_tensor(name, array.shape, _NUMPY_TYPES[array.dtype.name])
        self.set_constant(tensor, array)
        return tensor

    def new_operator(
        self, kind: str, inputs: Sequence[int], outputs: Sequence[int], options: Any = None
    ) -> Any:
        """The flatbuffer's own object, which the caller puts in its place."""
        operator = schema.OperatorT()
        operator.inputs, operator.outputs = list(inputs), list(outputs)
        operator.opcodeIndex = self.opcode(kind)
        if options is not None:
            name = type(options).__name__.removesuffix("T")
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, name)
            operator.builtinOptions = options
        return operator

    def opcode(self, kind: str) -> int:
        codes = self.model.operatorCodes
        for index in range(len(codes)):
            if flatbuffer_utils.opcode_to_name(self.model, index) == kind:
                return index
        codes.append(schema.OperatorCodeT())
        self.rename_opcode(len(codes) - 1, kind)
        return len(codes) - 1

    def rename_opcode(self, index: int, kind: str) -> None:
        code = self.model.operatorCodes[index]
        code.builtinCode = getattr(schema.BuiltinOperator, kind)
        code.deprecatedBuiltinCode = min(code.builtinCode, _LAST_SHORT_OPCODE)

    def replace(self, operator: Operator, others: Sequence[Any]) -> None:
        """`others` come from `new_operator`. Call `index` when the editing is done."""
        place = self.raw.operators.index(operator.raw)
        self.raw.operators[place : place + 1] = others

    def add_bias(self, operator: Operator, amount: Floats) -> None:
        """Add to each output channel. The bias becomes a new tensor, as the old may be shared."""
        width = self.shape(operator.output)[-1]
        old = 0 if operator.bias is None else self.constant(operator.bias)
        bias = self.add_constant("bias", np.zeros(width) + old + amount)
        operator.raw.inputs = [*operator.inputs[: operator.bias_position], bias]

    def absorb(self, operator: Operator, follower: Operator) -> None:
        """Let `operator` give the output of `follower`, which goes."""
        operator.raw.outputs = follower.raw.outputs
        self.replace(follower, [])
        self.index()

    def to_bytes(self) -> bytes:
        """The file, without the tensors and buffers that editing has left unused."""
        self.index()
        parts = self.parts()
        for part in parts:
            part._drop_unused_tensors()
        tensors = [tensor for part in parts for tensor in part.tensors]
        kept = sorted({0, *(tensor.buffer for tensor in tensors)})
        place = {old: new for new, old in enumerate(kept)}
        for tensor in tensors:
            tensor.buffer = place[tensor.buffer]
        self.model.buffers = [self.model.buffers[buffer] for buffer in kept]
        self.model.metadata, self.model.metadataBuffer, self.model.signatureDefs = [], [], []
        return bytes(flatbuffer_utils.convert_object_to_bytearray(self.model))

    def alone(self) -> bytes:
        """A file with only this part, so that a loop's body can be run a step at a time."""
        model = copy.copy(self.model)
        model.subgraphs, model.signatureDefs = [self.raw], []
        return bytes(flatbuffer_utils.convert_object_to_bytearray(model))

    def _drop_unused_tensors(self) -> None:
        read = (tensor for operator in self.operators for tensor in operator.inputs)
        used = sorted({*read, *self.activations, *self.outputs} - {-1})
        place = {old: new for new, old in enumerate(used)} | {-1: -1}
        for owner in (self.raw, *(operator.raw for operator in self.operators)):
            owner.inputs = [place[tensor] for tensor in owner.inputs]
            owner.outputs = [place[tensor] for tensor in owner.outputs]
        self.raw.tensors = [self.tensors[tensor] for tensor in used]
        self.index()

    def in_float(self) -> list[tuple[str, str]]:
        """The kind and the output's name of each operator that computes in floating point."""
        found = [
            (operator.kind, part.name(operator.output))
            for part in self.parts()
            for operator in part.operators
            if any(map(part.is_float, (*operator.inputs, *operator.outputs)))
        ]
        causes = [(kind, name) for kind, name in found if kind not in ("QUANTIZE", "DEQUANTIZE")]
        return causes or found

    def float_operators(self) -> list[str]:
        return sorted({kind for kind, _ in self.in_float()})

    def macs(self, operator: Operator) -> int:
        """Multiply-accumulates in one run."""
        if operator.kind == "WHILE":
            (loop,) = (loop for loop in self.loops() if loop.operator is operator)
            return loop.steps * sum(map(loop.body.macs, loop.body.operators))
        if operator.kind == "BATCH_MATMUL":
            return math.prod(self.shape(operator.output)) * self.shape(operator.source)[-1]
        if operator.kind not in WEIGHT_AXES:
            return 0
        places = operator.source if operator.kind == "TRANSPOSE_CONV" else operator.output
        return math.prod(self.shape(places)[:-1]) * math.prod(self.shape(operator.weights))


def _indices(vector: Any) -> tuple[int, ...]:
    return () if vector is None else tuple(map(int, vector))


class Loop(NamedTuple):
    """A recurrent layer. The operator's inputs and outputs match its parts' inputs one to one."""

    operator: Operator
    condition: Graph
    body: Graph

    @property
    def steps(self) -> int:
        """0 if it does not count up to a fixed number."""
        limits = [
            int(self.condition.constant(test.inputs[1], np.int32).item())
            for test in self.condition.operators
            if test.kind == "LESS"
            and self.condition.is_constant(test.inputs[1])
            and self.condition.tensors[test.inputs[1]].type == schema.TensorType.INT32
        ]
        return min(limits, default=0)


class Probe:
    """Runs a network and shows every layer's output."""

    def __init__(self, tflite: bytes, *, plain_kernels: bool = False) -> None:
        """XNNPACK's kernels are faster, but they keep unpacked weights to themselves."""
        resolver = (
            OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            if plain_kernels
            else OpResolverType.AUTO
        )
        with without_native_messages(), warnings.catch_warnings(action="ignore"):
            self._interpreter = Interpreter(
                model_content=tflite,
                num_threads=1,
                experimental_preserve_all_tensors=True,
                experimental_op_resolver_type=resolver,
            )
            self._interpreter.allocate_tensors()
        self._inputs = self._interpreter.get_input_details()

    def run(self, *inputs: np.ndarray) -> Self:
        for details, values in zip(self._inputs, inputs, strict=True):
            self._interpreter.set_tensor(details["index"], values.reshape(details["shape"]))
        self._interpreter.invoke()
        return self

    def run_on_zeros(self) -> Self:
        return self.run(*(np.zeros(each["shape"], each["dtype"]) for each in self._inputs))

    def __getitem__(self, tensor: int) -> np.ndarray:
        """Its values in the last run."""
        return self._interpreter.get_tensor(tensor)
