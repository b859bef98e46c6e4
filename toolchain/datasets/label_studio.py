"""Label Studio's exports JSON and JSON-MIN. A model's predictions in them are not labels."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from pydantic import AliasChoices, BaseModel, Field, FiniteFloat, ValidationError

from edge_runtime.errors import SomasoundError, describe_invalid
from toolchain.datasets.kinds import KNOWN_KINDS
from toolchain.datasets.label_rows import LabelRow, LabelRows, channel_number
from toolchain.datasets.labels import meaning
from toolchain.datasets.tables import is_file_name, read_text

# What it puts before an uploaded file's name.
_UPLOAD = re.compile(r"^.*upload/(\d+/)?[0-9a-f]{8}-")
_LABELS = AliasChoices("labels", "paragraphlabels", "timeserieslabels")
# The keys that JSON-MIN gives every task.
_OWN_KEYS = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}


class _Region(BaseModel):
    start: FiniteFloat
    end: FiniteFloat
    labels: list[str] = Field([], validation_alias=_LABELS)
    text: list[str] | str = []  # typed, as a comment is
    choices: list[str] = []
    taxonomy: list[list[str]] = []  # paths, from the general to the particular
    channel: int | None = 0  # It counts from 0, and says 0 of a region over all channels too.

    @property
    def classes(self) -> list[str]:
        return self.labels or self.choices or [path[-1] for path in self.taxonomy if path]

    @property
    def kinds(self) -> list[str]:
        return self.classes or ([self.text] if isinstance(self.text, str) else self.text)


def is_label_studio(path: Path, warn: Callable[[str], None]) -> bool:
    """A folder may hold other JSON, such as a manifest or a recorder's settings."""
    try:
        return bool(_tasks(path))
    except SomasoundError as error:
        warn(f"left out {error}")
        return False


def read_label_studio(path: Path, _column: str | None = None) -> LabelRows:
    if not (tasks := _tasks(path)):
        raise SomasoundError(
            f"{path}: not Label Studio's export of audio tasks; export the project as JSON"
        )
    opinions: dict[str, list[list[_Region]]] = defaultdict(list)
    for file, task in tasks:
        try:
            opinions[file] += _annotations(f"{path}, {file}", task)
        except ValidationError as error:
            raise SomasoundError(f"{path}, {file}: {describe_invalid(error):.200}") from error
        except (TypeError, AttributeError) as error:
            raise SomasoundError(f"{path}, {file}: not an annotation; export it again") from error
    has_regions = any(regions for each in opinions.values() for regions in each)
    if not has_regions and any(_has_an_answer(task) for _, task in tasks):
        raise SomasoundError(
            f"{path}: its answers are about whole recordings, with no start or end; mark regions,"
            " or give each recording's class as clip_label in people.csv"
        )
    return LabelRows.of(
        row
        for file, each in opinions.items()
        if each
        for row in _rows(f"{path}, {file}", file, each)
    )


def _tasks(path: Path) -> list[tuple[str, dict[str, Any]]]:
    """Those that name a recording, each with that name."""
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise SomasoundError(f"{path}: not JSON ({error}); export it again") from error
    tasks = []
    for task in content if isinstance(content, list) else [content]:
        if isinstance(task, dict) and task.keys() & {"annotations", "annotation_id", "annotator"}:
            data = task.get("data")
            values = (data if isinstance(data, dict) else task).values()
            names = (_file_name(value) for value in values if isinstance(value, str))
            if file := next(filter(is_file_name, names), None):
                tasks.append((file, task))
    return tasks


def _file_name(address: str) -> str:
    if "/" not in address or "[" in address:
        return address
    parts = urlsplit(address)
    local_file = parse_qs(parts.query).get("d")
    return local_file[0] if local_file else _UPLOAD.sub("", unquote(parts.path))


def _annotations(place: str, task: dict[str, Any]) -> list[list[_Region]]:
    """The regions of each annotation. There are none if the task was skipped or never opened."""
    if "annotations" not in task:  # JSON-MIN
        answers = _answers(task)
        regions = _regions(answers)
        _refuse_loose_choices(place, regions, answers)
        return [regions] if task.get("annotation_id", True) else []
    done = [each for each in task["annotations"] if not each.get("was_cancelled")]
    done = [each for each in done if each.get("ground_truth")] or done
    return [_regions([result.get("value") for result in each.get("result", [])]) for each in done]


def _answers(task: dict[str, Any]) -> list[Any]:
    """JSON-MIN gives one answer bare and several as a list, among the task's own data."""
    values = (task[key] for key in task if key not in _OWN_KEYS)
    return [value for each in values for value in (each if isinstance(each, list) else [each])]


def _refuse_loose_choices(place: str, regions: list[_Region], answers: list[Any]) -> None:
    """JSON-MIN drops the times of a choice on a region, so it cannot give that region's kind."""
    kinds = {kind for region in regions for kind in region.kinds}
    if not regions or len(kinds) > 1 or any(map(_has_a_known_kind, regions)):
        return
    for answer in answers:
        if isinstance(answer, str) and meaning(answer).kind in KNOWN_KINDS:
            raise SomasoundError(
                f"{place}: JSON-MIN does not say which region is {answer!r:.40};"
                " export the project as JSON"
            )


def _regions(values: list[Any]) -> list[_Region]:
    """A comment, a rating or a choice on a region comes as a second region with the same times."""
    by_time: dict[tuple[float, float], list[_Region]] = defaultdict(list)
    for value in values:
        if isinstance(value, dict) and "start" in value:
            region = _Region(**value)
            by_time[region.start, region.end].append(region)
    regions = []
    for same_time in by_time.values():
        labelled = [each for each in same_time if each.labels]
        classed = [each for each in same_time if each.classes]
        if not any(map(_has_a_known_kind, labelled)):  # A label may only say `Segment`.
            labelled = list(filter(_has_a_known_kind, classed)) or labelled
        regions += labelled or classed or [max(same_time, key=lambda each: len(each.kinds))]
    return regions


def _has_a_known_kind(region: _Region) -> bool:
    return any(meaning(text).kind in KNOWN_KINDS for text in region.classes)


def _has_an_answer(task: dict[str, Any]) -> bool:
    if "annotations" in task:
        return any(annotation.get("result") for annotation in task["annotations"])
    return sum(bool(task[key]) for key in task.keys() - _OWN_KEYS) > 1  # One is the recording.


def _rows(place: str, file: str, annotations: list[list[_Region]]) -> Iterator[LabelRow]:
    regions, *others = annotations
    if any(other != regions for other in others):
        raise SomasoundError(
            f"{place}: {len(annotations)} annotations that differ; keep one, or mark one as"
            " ground truth, and export again"
        )
    names_channels = any(region.channel for region in regions)
    for region in regions:
        for text in region.kinds or [""]:
            row = LabelRow.of_text(place, file, region.start, region.end, text)
            if names_channels and row.channel is None:
                row = row._replace(channel=channel_number(str((region.channel or 0) + 1), place))
            yield row
    if not regions:
        yield LabelRow(place, file, channel=None, label=None)
