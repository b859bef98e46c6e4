"""What a station asks and a belt answers: one reply to each request, in order."""

from typing import Annotated, Any, Literal, TypeVar

import msgpack
from pydantic import BaseModel, ConfigDict, Field, JsonValue, TypeAdapter, ValidationError

from edge_runtime.belt.readings import Reading
from edge_runtime.belt.recent_errors import RecentError
from edge_runtime.errors import describe_invalid
from firmware_bridge.errors import BadMessage

Count = Annotated[int, Field(ge=0, lt=2**62)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Label = Annotated[str, Field(max_length=200)]
# These three become parts of paths, on the belt and at the station.
Pseudonym = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,31}$")]
TakeName = Annotated[str, Field(pattern=r"^take-[0-9a-f]{1,16}$")]
PartName = Annotated[str, Field(pattern=r"^part-[0-9]{3,6}\.flac$")]
AUDIO_BYTES = 128 * 1024  # in one reply


class Message(BaseModel):
    """Unknown keys are ignored, so a later version may add some."""

    model_config = ConfigDict(frozen=True, strict=True)

    def encode(self) -> bytes:
        return msgpack.packb(self.model_dump())


class GetClock(Message):
    type: Literal["get_clock"] = "get_clock"


class Clock(Message):
    type: Literal["clock"] = "clock"
    boot_id: Label
    monotonic_ns: Count


class KeepAnchor(Message):
    """What the station's clock said at a `Clock` reading, for the belt's log."""

    type: Literal["keep_anchor"] = "keep_anchor"
    boot_id: Label
    monotonic_ns: Count
    utc_ns: Count
    error_ns: Count
    synchronised: bool


class GetStatus(Message):
    type: Literal["get_status"] = "get_status"


class Status(Message):
    type: Literal["status"] = "status"
    log_id: Label
    last_seq: Count
    uploaded_seq: Count
    pruned_seq: Count
    wearers: list[Label]  # all of whom the belt holds anything
    health: dict[str, JsonValue]


class Fetch(Message):
    type: Literal["fetch"] = "fetch"
    log_id: Label
    after_seq: Count
    through_seq: Count


class Batch(Message):
    type: Literal["batch"] = "batch"
    tables: dict[Label, dict[Label, bytes]]
    next_seq: Count = 0  # no record lies between the range and this one
    checksum: Count | None = None


class Commit(Message):
    """The station holds every record up to `seq`, and the belt must keep all later ones."""

    type: Literal["commit"] = "commit"
    log_id: Label
    seq: Count


class Committed(Message):
    type: Literal["committed"] = "committed"
    pruned_seq: Count


class Assign(Message):
    type: Literal["assign"] = "assign"
    wearer: Label | None  # None asks for a random pseudonym


class Forget(Message):
    type: Literal["forget"] = "forget"
    wearer: Label


class Wearer(Message):
    type: Literal["wearer"] = "wearer"
    wearer: Label | None  # who wears the belt now


class GetNonce(Message):
    type: Literal["get_nonce"] = "get_nonce"


class Nonce(Message):
    """The signature of the next update must cover this, so that no earlier one can be replayed."""

    type: Literal["nonce"] = "nonce"
    nonce: Label


class Offer(Message):
    type: Literal["offer"] = "offer"
    sha256: Digest
    size: Count
    signature: bytes


class Chunk(Message):
    type: Literal["chunk"] = "chunk"
    sha256: Digest
    offset: Count
    data: bytes


class Received(Message):
    type: Literal["received"] = "received"
    size: Count


class Install(Message):
    type: Literal["install"] = "install"
    sha256: Digest


class GetUpdate(Message):
    type: Literal["get_update"] = "get_update"


class Update(Message):
    type: Literal["update"] = "update"
    sha256: str = ""
    state: Literal["none", "testing", "waiting", "trial", "installed", "refused", "rolled_back"]
    problem: str = ""


class GetReadings(Message):
    type: Literal["get_readings"] = "get_readings"


class Readings(Message):
    type: Literal["readings"] = "readings"
    state: str
    problem: str
    readings: list[Reading]


class GetErrors(Message):
    type: Literal["get_errors"] = "get_errors"


class Errors(Message):
    type: Literal["errors"] = "errors"
    boot_id: Label
    errors: list[RecentError]


class Examine(Message):
    type: Literal["examine"] = "examine"
    afresh: bool  # False asks how far the last check-up has come.


class Findings(Message):
    type: Literal["findings"] = "findings"
    findings: list[Annotated[list[str], Field(min_length=3, max_length=3)]]  # subject, detail, mend
    done: bool


class Record(Message):
    type: Literal["record"] = "record"
    take: TakeName
    duration_s: float
    keep_s: float


class StopRecording(Message):
    type: Literal["stop_recording"] = "stop_recording"


class GetTakes(Message):
    type: Literal["get_takes"] = "get_takes"


class Take(Message):
    wearer: Pseudonym
    take: TakeName
    state: Label
    keep_s: Annotated[float, Field(gt=0, lt=10**7)]
    sites: list[Label]
    parts: dict[PartName, Count]  # the size of each


class Takes(Message):
    type: Literal["takes"] = "takes"
    takes: list[Take]


class ReadTake(Message):
    type: Literal["read_take"] = "read_take"
    wearer: Pseudonym
    take: TakeName
    part: PartName
    offset: Count


class Audio(Message):
    type: Literal["audio"] = "audio"
    data: bytes


class DeleteTake(Message):
    type: Literal["delete_take"] = "delete_take"
    wearer: Pseudonym
    take: TakeName


class Refusal(Message):
    type: Literal["refusal"] = "refusal"
    problem: str


BenchRequest = (
    GetReadings | GetErrors | Examine | Record | StopRecording | GetTakes | ReadTake | DeleteTake
)
BenchReply = Readings | Errors | Findings | Takes | Audio
Request = (
    GetClock
    | KeepAnchor
    | GetNonce
    | GetStatus
    | Fetch
    | Commit
    | Assign
    | Forget
    | Offer
    | Chunk
    | Install
    | GetUpdate
    | BenchRequest
)
Reply = (
    Clock | Nonce | Status | Batch | Committed | Wearer | Received | Update | BenchReply | Refusal
)
_REQUEST: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="type")])
_REPLY: TypeAdapter[Reply] = TypeAdapter(Annotated[Reply, Field(discriminator="type")])
T = TypeVar("T")


def parse_request(data: bytes) -> Request:
    return unpack(data, _REQUEST)


def parse_reply(data: bytes) -> Reply:
    return unpack(data, _REPLY)


def unpack(data: bytes, shape: TypeAdapter[T], **limits: Any) -> T:
    try:
        return shape.validate_python(msgpack.unpackb(data, **limits))
    except ValidationError as error:
        raise BadMessage(f"not understood: {describe_invalid(error):.300}") from error
    except (ValueError, OverflowError, msgpack.UnpackException) as error:
        raise BadMessage(f"not MessagePack: {error!r:.100}") from error
