"""An evaluation's result, which is also the file that `--baseline` reads."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from edge_runtime.detectors.heart.finding import GRADES, UNCLEAR
from edge_runtime.errors import SomasoundError, describe_invalid
from toolchain.datasets.kinds import label_kinds
from toolchain.datasets.manifest import Entry
from toolchain.evaluation.heart_clips import KIND_OF_LABEL
from toolchain.evaluation.judging import Judge
from toolchain.evaluation.mistakes import Mistake
from toolchain.evaluation.replays import HIGHER_IS_BETTER, LOWER_IS_BETTER
from toolchain.page import Block

_MAX_BYTES = 64 * 2**20  # some 80,000 channels
SPAN_GUARDS = {
    "f1": HIGHER_IS_BETTER,
    "event_f1": HIGHER_IS_BETTER,
    "false_per_hour": LOWER_IS_BETTER,
}


class Result(BaseModel):
    format_version: Literal[1] = 1
    subject: str  # what was scored
    data: str  # what it was scored against
    # For `somasound review`: where the labels are, the model if one was scored, and what counted.
    source: str | None = None
    model: str | None = None
    kinds: list[str] = []
    labels_id: str  # equal for results that may be compared
    notes: list[str]
    warnings: list[str] = []
    guarded: dict[str, int]  # +1 where higher is better, -1 where lower is
    overall: dict[str, int | float | None]
    over_people: dict[str, dict[str, int | float | None]] = {}
    groups: dict[str, Any] = {}
    sites: dict[str, Any] = {}
    people: dict[str, dict[str, int | float | None]] = {}
    folds: list[dict[str, Any]] = []
    channels: list[dict[str, Any]] = []
    mistakes: list[Mistake] = []
    curves: dict[str, list[dict[str, int | float | None]]] = {}
    baseline: dict[str, Any] = {}  # the subject and overall figures of what it was held to


class Evaluation(NamedTuple):
    result: Result
    blocks: Sequence[Block] = ()  # a task's own tables, and a comparison


def labels_id(entries: Sequence[Entry], judge: Judge) -> str:
    """A digest of what is scored, which ignores where the files lie and how they are ordered."""
    parts = sorted(
        f"{entry.audio.stem} {entry.channel} {entry.duration_s:.2f} {entry.clip_label}"
        f" {[spans.round(4).tolist() for spans in judge.truth(entry)]}" + _clip_labels(entry, judge)
        for entry in entries
    )
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]


def _clip_labels(entry: Entry, judge: Judge) -> str:
    """Unlike events, heart clips are scored by which kind they are."""
    if entry.clip_label or not judge.kinds & {*KIND_OF_LABEL}:
        return ""
    labels = [*GRADES, UNCLEAR]
    labels += sorted(label_kinds([entry]) & KIND_OF_LABEL.keys() - set(labels))
    return str([entry.spans([label]).round(4).tolist() for label in labels])


def read_result(path: Path) -> Result:
    if path.stat().st_size > _MAX_BYTES:
        raise SomasoundError(f"{path}: a saved evaluation is {_MAX_BYTES >> 20} MiB at most")
    try:
        return Result.model_validate(json.loads(path.read_bytes()))
    except (ValueError, RecursionError) as error:
        cause = describe_invalid(error) if isinstance(error, ValidationError) else str(error)
        raise SomasoundError(
            f"{path}: not a saved evaluation ({cause:.120}); make one with --out FILE.json"
        ) from error
