"""Why a layer cannot convert, under the name that its author gave it, and what to do instead."""

import re
from collections.abc import Mapping

from edge_runtime.errors import SomasoundError
from toolchain.convert.graph import Graph

# Names that may occur in those of tensors, each with the layer that it stands for.
Layers = Mapping[str, str]

_FRONT_END = re.compile(r"FFT|DFT|COMPLEX|^REAL$|^IMAG$|MEL", re.IGNORECASE)
_MASKING = {"REDUCE_ANY", "REDUCE_ALL", "LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT"}
FRONT_END_REMEDY = (
    "save the model from its log band powers on, and describe its front end in the spec"
)


class LayerError(SomasoundError):
    """`where` is any text that holds the layer's name, such as the name of one of its tensors."""

    def __init__(self, where: str, problem: str) -> None:
        self._where, self._problem = where, problem
        name = re.sub(r"^[\d.]+ ", "", where)  # without the number that makes it unique
        super().__init__(f"the layer that gives {name!r:.80} {problem}")

    def naming(self, layers: Layers) -> SomasoundError:
        path = self._where.split(" ", 1)[-1]
        found = [
            name
            for name in layers
            if re.search(rf"(?<![\w.]){re.escape(name)}(?![A-Za-z0-9])", path)
        ]
        if not found:
            return SomasoundError(str(self))
        # In `model/mine/add`, the last part is an operator, even if some layer has that name.
        best = max(found, key=lambda name: (f"{name}/" in path, len(name)))
        return SomasoundError(f"layer {layers[best]} {self._problem}")


def unsupported(operator: str, where: str) -> LayerError:
    if _FRONT_END.search(operator):
        remedy = FRONT_END_REMEDY
    elif operator in _MASKING:
        remedy = "take out the masking, as every window is whole"
    elif operator.upper() in ("LOOP", "SCAN"):
        remedy = "give the .keras file, or export it with ONNX's own GRU or LSTM"
    elif operator in ("CONV_3D", "CONV_3D_TRANSPOSE"):
        remedy = "use 2-D convolutions instead, and train again"
    else:
        remedy = (
            "put convolutions, dense layers, GRU, LSTM, pooling, ReLU, LeakyReLU, swish, tanh or"
            " sigmoid in its place, and train again"
        )
    return LayerError(
        where, f"has the unsupported operator {operator}, with no int8 form; {remedy}"
    )


def check_built_in(graph: Graph) -> None:
    """Refuse variables, and the custom operators that stand in for those that LiteRT lacks."""
    for part in graph.parts():
        for operator in part.operators:
            if operator.kind == "READ_VARIABLE":
                raise LayerError(
                    part.name(operator.output),
                    "reads a variable; give the .keras file, or export it with its weights frozen"
                    " and stateful=False",
                )
            if operator.kind != "CUSTOM":
                continue
            code = graph.model.operatorCodes[operator.raw.opcodeIndex].customCode.decode()
            if code.startswith("FlexTensorList"):
                raise LayerError(
                    part.name(operator.output),
                    "is recurrent and was exported with an open batch; give the .keras file,"
                    " or export it with a batch of 1",
                )
            kind = code.removeprefix("Flex").removeprefix("ONNX_")
            raise unsupported(kind, part.name(operator.output))


def check_operators(graph: Graph) -> None:
    """Refuse what the quantizer would take, but a belt could not be trusted to run."""
    for part in graph.parts():
        for operator in part.operators:
            # LiteRT's integer division stops with an error whenever a divisor's stored value is 0.
            if operator.kind == "DIV" and part.is_float(operator.output):
                raise unsupported(operator.kind, part.name(operator.output))
    for loop in graph.loops():
        if not loop.steps or loop.body.loops():
            raise LayerError(
                graph.name(loop.operator.output),
                "loops an open number of times, or within a loop; give the model's input a batch"
                " of 1 and a fixed length, or build the layer with unroll=True",
            )
