"""A model as one file: a zip of the int8 network, its settings, its card and a reference run."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from edge_runtime.errors import SomasoundError, describe_invalid
from edge_runtime.files import BUNDLE, replacing
from edge_runtime.i2s import Floats
from edge_runtime.log.records import ModelSummary
from edge_runtime.network import Network

FORMAT_VERSION = 2  # It adds settings to version 1, and changes none.
SUFFIX = ".soma"
MAX_UNPACKED_BYTES = 128 * 2**20
SHIPPED_FOLDER = Path(__file__).parent / "bundles"
_MAX_MEMBERS = 2000
# Processors round int8 kernels differently, by a step or so in each layer.
_REFERENCE_MEAN_STEPS, _REFERENCE_MAX_STEPS = 1, 40

Settings = TypeVar("Settings", bound=BaseModel)


class Card(BaseModel):
    """What a user should know before trusting the model."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    simulated: bool  # whether the sounds it spots were simulated in training
    # How much labelled sound of each sort it learnt from, where that is known.
    real_minutes: float = Field(default=0, ge=0)
    simulated_minutes: float = Field(default=0, ge=0)
    summary: str = ""
    training_data: tuple[str, ...] = ()  # each with its credit and licence
    limits: tuple[str, ...] = ()
    figures: dict[str, float] = {}
    provenance: dict[str, Any] = {}  # how it was trained and converted


class Description(BaseModel):
    """The contents of `bundle.json`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1, 2] = 2
    name: str = Field(min_length=1, max_length=100)
    task: str = Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")
    method: str = Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")  # the detector that runs it
    kinds: tuple[str, ...] = Field(min_length=1)
    settings: dict[str, Any]  # checked by that detector
    card: Card


@dataclass(frozen=True, eq=False)
class Bundle:
    description: Description
    tflite: bytes
    reference_input: np.ndarray  # as the network's tensors hold them
    reference_output: np.ndarray
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)  # such as float weights

    @classmethod
    def create(
        cls,
        description: Description,
        tflite: bytes,
        example: Floats,
        arrays: Mapping[str, np.ndarray] | None = None,
    ) -> Self:
        """Make a bundle whose reference run is on the features `example`."""
        network = Network(tflite)
        tensor = network.quantize(example)
        return cls(description, tflite, tensor, network.run_raw(tensor), arrays or {})

    @cached_property
    def network(self) -> Network:
        return Network(self.tflite)

    @cached_property
    def model_id(self) -> str:
        """Changes with anything that can change an event."""
        behaviour = self.description.model_dump(include={"method", "kinds", "settings"})
        text = json.dumps(behaviour, sort_keys=True)
        return hashlib.sha256(self.tflite + text.encode()).hexdigest()[:12]

    @property
    def summary(self) -> ModelSummary:
        about = self.description
        return ModelSummary(
            **about.model_dump(include={"name", "task", "kinds"}),
            **about.card.model_dump(include=set(ModelSummary.model_fields)),
        )

    def settings(self, kind: type[Settings]) -> Settings:
        try:
            return kind.model_validate(self.description.settings)
        except ValidationError as error:
            name = self.description.name
            raise SomasoundError(f"model {name}: {describe_invalid(error)}") from error

    def matches_reference(self, output: np.ndarray) -> bool:
        if output.shape != self.reference_output.shape:
            return False
        steps = np.abs(output.astype(np.float64) - self.reference_output)
        int8_steps = steps / 256 ** (output.itemsize - 1)
        mean, worst = float(int8_steps.mean()), float(int8_steps.max())
        return mean <= _REFERENCE_MEAN_STEPS and worst <= _REFERENCE_MAX_STEPS

    def check_reference(self) -> None:
        if not self.matches_reference(self.network.run_raw(self.reference_input)):
            raise SomasoundError(
                "the network does not give its reference output; reinstall the bundle and LiteRT"
            )

    def save(self, path: Path) -> None:
        """Write the bundle whole or not at all. Equal bundles give equal bytes."""
        members = {
            "bundle.json": self.description.model_dump_json(indent=1).encode(),
            "model.tflite": self.tflite,
            "reference_input.npy": _npy(self.reference_input),
            "reference_output.npy": _npy(self.reference_output),
            **{f"arrays/{name}.npy": _npy(array) for name, array in self.arrays.items()},
        }
        with replacing(path, BUNDLE) as draft, zipfile.ZipFile(draft, "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def load_bundle(path: str | Path) -> Bundle:
    """Read a bundle and check that its network still gives the reference output here."""
    try:
        with zipfile.ZipFile(path) as archive:
            bundle = _read(archive)
        with suppress(ModuleNotFoundError):  # A station with no LiteRT leaves this to the belt.
            bundle.check_reference()
    except SomasoundError as error:
        raise SomasoundError(f"{path}: {error}") from error
    except ValidationError as error:
        raise SomasoundError(f"{path}: bundle.json: {describe_invalid(error)}") from error
    except OSError as error:
        raise SomasoundError(f"{path}: {error.strerror or error}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        MemoryError,
        RuntimeError,
        ValueError,
    ) as error:
        raise SomasoundError(f"{path}: corrupt, or not a model bundle ({error})") from error
    return bundle


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED_FOLDER.glob(f"*{SUFFIX}"))


def shipped_bundle(name: str) -> Bundle:
    """A model that comes with somasound. Each task's default has the task's name."""
    if name not in shipped_names():
        raise SomasoundError(
            f"no shipped model for {name!r}; choose from {', '.join(shipped_names())}"
        )
    return load_bundle(SHIPPED_FOLDER / f"{name}{SUFFIX}")


def find_bundle(name_or_path: str | Path) -> Bundle:
    """The bundle at a path, or else the shipped one of that name."""
    if not Path(name_or_path).is_file() and str(name_or_path) in shipped_names():
        return shipped_bundle(str(name_or_path))
    if not Path(name_or_path).exists():
        raise SomasoundError(
            f"{name_or_path}: no such file; give a bundle's path, or one of"
            f" {', '.join(shipped_names())}"
        )
    return load_bundle(name_or_path)


def _read(archive: zipfile.ZipFile) -> Bundle:
    members = archive.infolist()
    if len(members) > _MAX_MEMBERS or sum(m.file_size for m in members) > MAX_UNPACKED_BYTES:
        raise SomasoundError(
            f"too large: a bundle unpacks to at most {MAX_UNPACKED_BYTES // 2**20} MiB"
            f" in {_MAX_MEMBERS} files"
        )

    def read(name: str) -> bytes:
        with archive.open(name) as member:  # A sized read bounds a member that lies about its size.
            return member.read(archive.getinfo(name).file_size + 1)

    def array(name: str) -> np.ndarray:
        return np.lib.format.read_array(io.BytesIO(read(name)), allow_pickle=False)

    fields = json.loads(read("bundle.json"))
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise SomasoundError(f"bundle format {version} is newer than this program; upgrade it")
    return Bundle(
        Description.model_validate(fields),
        read("model.tflite"),
        array("reference_input.npy"),
        array("reference_output.npy"),
        {Path(name).stem: array(name) for name in archive.namelist() if name.startswith("arrays/")},
    )


def _npy(array: np.ndarray) -> bytes:
    content = io.BytesIO()
    np.save(content, array, allow_pickle=False)
    return content.getvalue()
