"""What a user chooses about training a spotter."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from edge_runtime.bundle import find_bundle
from edge_runtime.errors import SomasoundError
from edge_runtime.files import FileKind, check_output
from edge_runtime.tasks import DEFAULT_TASK
from toolchain.convert.spec_file import KIND_PATTERN, spec_of

SIZES = ("belt", "b2", "window-cnn")
_KERAS = FileKind("a Keras model", (".keras",), rb"PK\x03\x04.{26}metadata\.json")


def work_folder(out: Path) -> Path:
    """Holds what a stopped run resumes from, until the bundle is written."""
    return out.with_name(f"{out.name}.checkpoints")


@dataclass(frozen=True)
class Options:
    """None leaves the choice to the size's recipe."""

    size: str = "belt"
    kind: str | None = None  # that the model logs
    labels: tuple[str, ...] = ()  # those that count as events
    steps: int | None = None
    batch: int | None = None
    crop_s: float | None = None
    learning_rate: float | None = None
    fine_tune: str | Path | None = None  # a bundle, or a shipped model's name
    interference: tuple[Path, ...] = ()  # folders of real speech and noise
    encoder: Path | None = None
    keras_out: Path | None = None
    trained: Path | None = None  # the float model that these options gave on another machine
    seed: int = 0
    name: str | None = None  # the model's; by default its file's
    event_rules: Mapping[str, float] = field(default_factory=dict)  # settings not to be tuned

    def __post_init__(self) -> None:
        if self.size not in SIZES:
            raise SomasoundError(f"unknown size {self.size!r}; choose from {', '.join(SIZES)}")
        if self.kind is not None and not re.fullmatch(KIND_PATTERN, self.kind):
            raise SomasoundError(f"kind {self.kind!r}: use lower-case letters, digits and _")
        if self.encoder and self.size != "b2":
            raise SomasoundError("--encoder takes EfficientNet-B2 weights, so it needs --size b2")
        if self.fine_tune and self.size != "belt":
            raise SomasoundError("only belt-sized models can be fine-tuned; leave out --size")
        if self.keras_out and self.keras_out.suffix != ".keras":
            raise SomasoundError(f"{self.keras_out}: the name must end in .keras")
        if self.keras_out:
            check_output(self.keras_out, _KERAS)

    def logged_kind(self) -> str:
        if self.kind is None and self.fine_tune:
            return spec_of(find_bundle(self.fine_tune)).kind
        return self.kind or DEFAULT_TASK.name
