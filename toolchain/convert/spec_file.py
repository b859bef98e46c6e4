"""The spec that tells how a model hears: a TOML file, or an existing bundle."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError, field_validator

from edge_runtime.bundle import SUFFIX, Bundle, Card, load_bundle
from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.errors import SomasoundError, describe_invalid
from toolchain.datasets.labels import normal_name

KIND_PATTERN = r"^[a-z][a-z0-9_]{0,39}$"
MAX_BYTES = 2**20


class ModelSpec(SpotterSpec):
    format_version: Literal[1] = 1
    name: str = Field(default="", max_length=100)
    kind: str = Field(pattern=KIND_PATTERN)
    card: Card

    @field_validator("kind", mode="before")
    @classmethod
    def _as_in_labels(cls, kind: object) -> object:
        return normal_name(kind) if isinstance(kind, str) and not kind.islower() else kind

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
            f"{path}: not TOML in UTF-8 ({error}); see examples/beats.toml"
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
