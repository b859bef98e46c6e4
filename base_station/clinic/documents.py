"""What homes and the clinic write for each other. docs/delivery-format.md has the protocol."""

import hashlib
import re
from pathlib import Path
from typing import Annotated, Literal, Self

import msgpack
from pydantic import BaseModel, Field, JsonValue, ValidationError

from base_station.clinic.sealing import Keys, NotAuthentic, seal, unseal
from base_station.clinic.storage import StorageSettings
from base_station.output import private_draft
from edge_runtime.errors import SomasoundError
from edge_runtime.files import FileKind

REGISTRY, INSTRUCTIONS, STATUS = "registry", "instructions", "status"  # names in the storage
PARCEL_NAME = re.compile(r"\d{8}-[0-9a-f]{20}")
_MAX_KEY_FILE_BYTES = 2**20

Id = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
Number = Annotated[int, Field(ge=0, lt=10**7)]  # a parcel every five minutes for 95 years


class Sealed(BaseModel):
    """Each kind has a `type` and names its home, so that none can pass for another."""

    version: Literal[1] = 1

    def seal(self, sender: Keys, recipient: Keys) -> bytes:
        return seal(msgpack.packb(self.model_dump()), sender, recipient)

    @classmethod
    def unseal(cls, sealed: bytes, sender: Keys, recipient: Keys, home: str | None) -> Self:
        content = unseal(sealed, sender, recipient)
        try:
            fields = dict(msgpack.unpackb(content))
            if (fields.get("type"), fields.get("home")) != (cls.model_fields["type"].default, home):
                raise NotAuthentic
            return cls.model_validate(fields)
        except (ValueError, TypeError, msgpack.UnpackException) as error:
            raise SomasoundError(
                "it is signed, but in an unknown form; upgrade somasound"
            ) from error


class Parcel(Sealed):
    """A piece of a home's store, with one wearer's records at most."""

    type: Literal["parcel"] = "parcel"
    home: Id
    number: Number
    wearer: str | None = None
    piece: bytes = b""  # Empty in a parcel that only stands in for a lost or an erased one.


def parcel_name(number: int, sealed: bytes) -> str:
    """A home that is restored from a backup may use a number again, but never a name."""
    return f"{number:08}-{hashlib.sha256(sealed).hexdigest()[:20]}"


def parcel_number(name: str) -> int:
    number, _digest = name.split("-")
    return int(number)


class Order(BaseModel):
    id: Id
    kind: Literal["assign", "forget", "update"]
    made_utc_s: float
    subject: str  # the wearer, or the names of an update's files
    belt: str | None = None  # a name or an id; None for each belt of the home

    @property
    def package_name(self) -> str:
        return f"update-{self.id}"


class Progress(BaseModel):
    state: Literal["sent", "at the home", "done", "failed"] = "sent"
    detail: str = ""
    utc_s: float | None = None  # when it reached its last belt

    @property
    def finished(self) -> bool:
        return self.state in ("done", "failed")


class UpdatePackage(Sealed):
    type: Literal["update"] = "update"
    home: Id
    order: Id
    content: bytes


class Instructions(Sealed):
    """From the clinic to one home. Each replaces the last."""

    type: Literal["instructions"] = "instructions"
    home: Id
    issued_ns: int = 0
    status_issued_ns: int = 0  # of the newest status that the clinic has read
    last_number: Number = 0  # Up to this one, the clinic has each parcel that is not `wanted`.
    wanted: list[Number] = []
    orders: list[Order] = []
    revoked: bool = False


class BeltStatus(BaseModel):
    """A paired belt, as its last sync left it."""

    id: str
    name: str
    synced_utc_s: float | None = None
    backlog: int = 0
    wearers: list[str] = []
    health: dict[str, JsonValue] = {}


class Status(Sealed):
    """From a home to the clinic. Each replaces the last."""

    type: Literal["status"] = "status"
    home: Id
    issued_ns: int = 0
    instructions_issued_ns: int = 0  # of the newest that the home has read
    last_number: Number = 0
    belts: list[BeltStatus] = []
    progress: dict[Id, Progress] = {}  # by order


class EnrolledHome(BaseModel):
    id: Id
    name: str
    keys: Keys
    enrolled_utc_s: float
    orders: list[Order] = []
    outcomes: dict[Id, Progress] = {}  # of the finished orders
    erased: list[Number] = []  # the parcels of deleted wearers
    kept: list[str] | None = None  # Once it is revoked, only parcels of these names count.

    @property
    def revoked(self) -> bool:
        return self.kept is not None

    @property
    def open_orders(self) -> list[Order]:
        return [order for order in self.orders if order.id not in self.outcomes]


class Registry(Sealed):
    """What a new clinic computer needs besides the key and the parcels."""

    type: Literal["registry"] = "registry"
    issued_ns: int = 0
    homes: list[EnrolledHome] = []
    deleted_wearers: list[str] = []


class KeyFile(BaseModel):
    """Private keys, and the way to the storage."""

    somasound: str
    version: Literal[1] = 1
    keys: Keys
    storage: StorageSettings

    @classmethod
    def kind(cls) -> FileKind:
        title = cls.model_fields["somasound"].default
        return FileKind(f"a {title}", (".key", ".json"), rb'{\s*"somasound": "%s"' % title.encode())

    @classmethod
    def read(cls, path: Path) -> Self:
        with path.open("rb") as file:
            text = file.read(_MAX_KEY_FILE_BYTES).decode("utf-8-sig", "replace")
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise SomasoundError(
                f"{path} is not {cls.kind().name} that this somasound can read; copy it again"
            ) from error

    def write(self, path: Path) -> None:
        with private_draft(path, self.kind()) as draft:
            draft.write_text(self.model_dump_json(indent=1, exclude_none=True), encoding="utf-8")


class ClinicKey(KeyFile):
    somasound: Literal["clinic's key"] = "clinic's key"


class HomeKey(KeyFile):
    """The one file that enrols a home."""

    somasound: Literal["home's key"] = "home's key"
    home: Id
    name: str
    clinic: Keys
