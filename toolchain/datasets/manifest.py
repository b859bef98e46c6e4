"""The manifest: one JSON file that lists labelled channels of recordings, for every task."""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    PlainSerializer,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import to_json

from edge_runtime.errors import SomasoundError, describe_invalid
from edge_runtime.files import replacing
from edge_runtime.i2s import MAX_CHANNELS
from edge_runtime.people import person_id
from edge_runtime.sources.recording import ChannelRecording, FileRecording
from edge_runtime.spans import Spans, as_spans, merged
from toolchain.datasets.imported import Imported, relative
from toolchain.datasets.labels import UNANNOTATED, Label, Labels, SpanArray, describe

FORMAT_VERSION = 1
FILE_NAME = "manifest.json"
MAX_BYTES = 256 * 2**20
_CHANGED_LENGTH_S = 0.1

Split = Literal["train", "validation", "test"]


def _spans_of(pairs: Sequence[tuple[float, float]]) -> Spans:
    return pairs.spans if isinstance(pairs, SpanArray) else as_spans(pairs)


def _keep_arrays(spans: Any, validate: ValidatorFunctionWrapHandler) -> Sequence[Any]:
    """What an import found stays in arrays, as there may be millions. All else becomes a tuple."""
    return spans if isinstance(spans, SpanArray) else tuple(validate(spans))


Item = TypeVar("Item")
Many = Annotated[Sequence[Item], WrapValidator(_keep_arrays), PlainSerializer(tuple)]


class Entry(BaseModel):
    """One channel of one recording. Time that has no label and is not unannotated is background."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    audio: Path  # in the file, relative to the manifest
    channel: int = Field(default=1, ge=1, le=MAX_CHANNELS)
    duration_s: Annotated[FiniteFloat, Field(gt=0)]
    person: str = Field(min_length=1)
    group: str = ""  # such as healthy or patient
    site: str = ""
    split: Split | None = None
    events: Many[Label] = ()
    unannotated: Many[tuple[FiniteFloat, FiniteFloat]] = ()
    clip_label: str | None = None  # true of the whole recording, such as murmur_soft
    credit: str = ""  # creators and licence, for the card of a model trained on it
    simulated: bool = False
    reviewers: tuple[str, ...] = ()  # who marked its time as reviewed

    @model_validator(mode="after")
    def _check(self) -> Self:
        events = Labels.of(self.events)
        for labels in (events, Labels.of_kind(UNANNOTATED, _spans_of(self.unannotated))):
            if misplaced := labels.first_misplaced(self.duration_s):
                _, problem = misplaced
                raise ValueError(f"{self.audio.name}: {problem}")
        if overlap := events.first_overlap():
            earlier, later = (describe(events[index]) for index in overlap)
            raise ValueError(
                f"{self.audio.name}: {later} overlaps {earlier}; join them or move an edge"
            )
        return self

    def spans(self, kinds: Collection[str] | None = None, *, tentative: bool = False) -> Spans:
        """The firm (or else the tentative) events of these kinds, sorted and merged."""
        events = Labels.of(self.events)
        chosen = events.tentative == tentative
        if kinds is not None:
            chosen &= events.are_of(kinds)
        return merged(events.spans[chosen])

    @property
    def unannotated_spans(self) -> Spans:
        return merged(_spans_of(self.unannotated))

    def recording(self) -> ChannelRecording:
        """This channel alone, for `EmulatedSource` or `hear`."""
        return recording_of([self])


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1]
    entries: list[Entry] = Field(min_length=1, fail_fast=True)
    imported: Imported | None = None


def read_manifest(path: str | Path, *, reviews_ok: bool = False) -> list[Entry]:
    """Read a manifest, or the `manifest.json` in a folder. Audio paths come back absolute.

    One whose labels were corrected after its import is refused. `reviews_ok` is for the
    workbench, which reads its own corrections afresh.
    """
    file = manifest_path(path)
    if file.stat().st_size > MAX_BYTES:
        raise SomasoundError(f"{file}: a manifest may be {MAX_BYTES >> 20} MiB at most; split it")
    try:
        fields = json.loads(file.read_bytes())
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise SomasoundError(
                f"manifest format {version} is newer than this program; upgrade it"
            )
        folder, content = file.resolve().parent, _File.model_validate(fields)
        entries = [
            entry.model_copy(update={"audio": Path(os.path.normpath(folder / entry.audio))})
            for entry in content.entries
        ]
        check_entries(entries)
        if content.imported:
            content.imported.check_unchanged(
                file, {entry.audio for entry in entries}, reviews_ok=reviews_ok
            )
    except ValidationError as error:
        raise SomasoundError(f"{file}: {describe_invalid(error):.400}") from error
    except (ValueError, RecursionError) as error:
        raise SomasoundError(
            f"{file}: not a manifest ({error}); make one with `somasound dataset import`"
        ) from error
    except SomasoundError as error:
        raise SomasoundError(f"{file}: {error}") from error
    return entries


def write_manifest(
    entries: Sequence[Entry], path: str | Path, imported: Imported | None = None
) -> Path:
    """Write one entry a line, with paths that survive moving the manifest with its audio."""
    check_entries(entries)
    file = manifest_path(path)
    folder = file.resolve().parent
    with replacing(file) as draft, draft.open("wb") as stream:
        stream.write(b'{"format_version": %d, "entries": [' % FORMAT_VERSION)
        for index, entry in enumerate(entries):
            stream.write(b",\n" if index else b"\n")
            portable = entry.model_copy(update={"audio": Path(relative(entry.audio, folder))})
            _write_entry(portable, stream)
        stream.write(b"\n]")
        if imported:
            stream.write(b', "imported": ' + json.dumps(asdict(imported)).encode())
        stream.write(b"}\n")
        if stream.tell() > MAX_BYTES:
            raise SomasoundError(
                f"{file}: a manifest may be {MAX_BYTES >> 20} MiB at most; import fewer recordings"
            )
    return file


def _write_entry(entry: Entry, stream: BinaryIO) -> None:
    """Its lists go a batch at a time, so their text is never in memory as a whole."""
    lists = {
        "events": Labels.of(entry.events),
        "unannotated": SpanArray(_spans_of(entry.unannotated)),
    }
    fields = entry.model_dump_json(exclude_defaults=True, exclude=set(lists))
    stream.write(fields.removesuffix("}").encode())
    for name, rows in lists.items():
        for index, batch in enumerate(rows.in_batches()):
            stream.write(b"," if index else f',"{name}":['.encode())
            stream.write(to_json(batch)[1:-1])
        stream.write(b"]" if rows else b"")
    stream.write(b"}")


def check_destination(path: Path) -> None:
    """A manifest may replace an earlier one, but never labels, audio or anything else."""
    file = manifest_path(path)
    if file.suffix.lower() != ".json":
        raise SomasoundError(f"{file}: a manifest's name ends in .json")
    if file.is_file():
        with file.open("rb") as content:
            if b'"entries"' not in content.read(200):
                raise SomasoundError(f"{file} exists and is no manifest; choose another name")


def manifest_path(path: str | Path) -> Path:
    path = Path(path)
    return path / FILE_NAME if path.is_dir() or not (path.suffix or path.exists()) else path


def by_file(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Entries that share a file, which need be decoded only once."""
    files = defaultdict(list)
    for entry in entries:
        files[entry.audio].append(entry)
    return list(files.values())


def recording_of(same_file: Sequence[Entry]) -> ChannelRecording:
    """The entries' channels, in their order."""
    whole = FileRecording(same_file[0].audio)
    if abs(whole.duration_s - same_file[0].duration_s) > _CHANGED_LENGTH_S:
        raise SomasoundError(
            f"{whole.name} lasts {whole.duration_s:.2f} s, but the manifest says"
            f" {same_file[0].duration_s:.2f} s; import the data set again"
        )
    return ChannelRecording(whole, [entry.channel for entry in same_file])


def credits_of(entries: Iterable[Entry]) -> tuple[str, ...]:
    """For a model card's `training_data`."""
    return tuple(dict.fromkeys(entry.credit for entry in entries if entry.credit))


def check_entries(entries: Sequence[Entry]) -> None:
    """Refuse what would leak between splits or be counted twice."""
    splits: dict[str, set[str]] = defaultdict(set)
    seen = set()
    for entry in entries:
        if (entry.audio, entry.channel) in seen:
            raise SomasoundError(
                f"channel {entry.channel} of {entry.audio.name} is listed twice; keep one"
            )
        seen.add((entry.audio, entry.channel))
        own = splits[person_id(entry.person)]
        own.add(entry.split or "none")
        if len(own) > 1:
            raise SomasoundError(
                f"person {entry.person!r} is in two splits ({' and '.join(sorted(own))}), which"
                " would inflate every score; give all their recordings one split"
            )
