"""The spec that tells how a model hears: a TOML file, or an existing bundle."""

import math
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError, field_validator, model_validator

from edge_runtime.bundle import SUFFIX, Bundle, Card, load_bundle
from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.errors import SomasoundError, describe_invalid
from toolchain.convert.refusals import FRONT_END_REMEDY
from toolchain.datasets.labels import normal_name

KIND_PATTERN = r"^[a-z][a-z0-9_]{0,39}$"
MAX_BYTES = 2**20
_STEPS_A_WINDOW = 4  # for a network that classifies whole windows
_MOST_CLASSES_UNASKED = 10


def _usual_margin(fields: dict[str, Any]) -> int:
    usual = SpotterSpec.model_fields["margin_frames"].default
    return min(usual, fields.get("window_frames", 0) // 4)


class ModelSpec(SpotterSpec):
    format_version: Literal[1] = 1
    name: str = Field(default="", max_length=100)
    kind: str = Field(pattern=KIND_PATTERN)
    card: Card
    margin_frames: int = Field(default_factory=_usual_margin, ge=0)
    step_frames: int | None = Field(default=None, ge=1)  # between windows; it sets the margin

    @field_validator("kind", mode="before")
    @classmethod
    def _as_in_labels(cls, kind: object) -> object:
        return normal_name(kind) if isinstance(kind, str) and not kind.islower() else kind

    @model_validator(mode="before")
    @classmethod
    def _with_margin(cls, fields: Any) -> Any:
        """Each window decides its middle `step_frames`."""
        if not isinstance(fields, dict):
            return fields
        window, step = fields.get("window_frames"), fields.get("step_frames")
        if isinstance(window, int) and isinstance(step, int) and step > 0:
            if "margin_frames" in fields or step > window:
                raise ValueError("step_frames is at most window_frames, and replaces margin_frames")
            return fields | {"margin_frames": (window - step) // 2}
        return fields

    def fitted_to(self, input_shape: Sequence[int], output_shape: Sequence[int]) -> SpotterSpec:
        """The spec with what it leaves open taken from the network's shapes."""
        window_samples = self.window_frames * self.spectrum.hop_samples
        if sum(size > 1 for size in input_shape) == 1 and max(input_shape) > window_samples // 2:
            raise SomasoundError(
                f"the network takes {max(input_shape)} samples; {FRONT_END_REMEDY}"
            )
        window_values = self.input_frames * self.spectrum.bands
        if input_shape[0] > 1 and math.prod(input_shape[1:]) == window_values:
            raise SomasoundError(
                f"the network takes {input_shape[0]} windows at once; export it with a batch of 1"
            )
        fields = self.spotter.model_dump()
        answers = self.output_frames or self._answers_in(output_shape)
        if answers != self.input_frames:
            fields["output_frames"] = answers
        if answers == 1 and "margin_frames" not in self.model_fields_set:
            step = max(1, self.window_frames // _STEPS_A_WINDOW)
            fields["margin_frames"] = (self.window_frames - step) // 2
        fitted = SpotterSpec(**fields)
        fitted.check_shapes(input_shape, output_shape)
        return fitted

    def _answers_in(self, output_shape: Sequence[int]) -> int:
        """How many frames the output has. Where that is unclear, the spec's check will say so."""
        sizes = [size for size in output_shape if size != 1]
        if self.input_frames in sizes or len(sizes) > 2 or max(output_shape) > self.input_frames:
            return self.input_frames
        frames_last = self.output_order == "classes_frames"
        if len(sizes) == 2:
            frames, classes = reversed(sizes) if frames_last else sizes
            return frames if frames > classes else self.input_frames
        if not sizes:
            return 1
        (size,) = sizes
        if len(output_shape) > 2:  # The other axis is there, with size 1.
            is_last = output_shape[-1] == size
            if is_last == frames_last:
                return size
        if size > _MOST_CLASSES_UNASKED:
            raise SomasoundError(
                f"the network's {size} outputs may be frames or classes;"
                f" set output_frames to {size} for frames, or to 1 for classes"
            )
        return 1

    @property
    def spotter(self) -> SpotterSpec:
        return SpotterSpec(**self.model_dump(include=set(SpotterSpec.model_fields)))


def read_spec(path: Path) -> ModelSpec:
    if path.suffix.lower() == SUFFIX:
        return spec_of(load_bundle(path))
    if path.stat().st_size > MAX_BYTES:
        raise SomasoundError(f"{path}: over {MAX_BYTES >> 20} MiB, so not a spec; give a TOML file")
    try:
        return ModelSpec.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except ValidationError as error:
        raise SomasoundError(f"{path}: {describe_invalid(error)}") from error
    except (ValueError, RecursionError) as error:
        raise SomasoundError(
            f"{path}: not TOML in UTF-8 ({error}); see examples/crnn.toml"
        ) from error


def spec_of(bundle: Bundle) -> ModelSpec:
    """The figures stay behind, since they were measured on that bundle's network."""
    about = bundle.description
    if about.method != "spotter":
        raise SomasoundError(f"model {about.name} is a {about.method}; give a spotting model")
    return ModelSpec(
        **bundle.settings(SpotterSpec).model_dump(),
        kind=about.kinds[0],
        card=about.card.model_copy(update={"figures": {}, "provenance": {}}),
    )
