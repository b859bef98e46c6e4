"""Turns what a user asked `evaluate` for into the data and the thing to score."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from zipfile import is_zipfile

from edge_runtime.bundle import SUFFIX, find_bundle, shipped_names
from edge_runtime.config import load_config
from edge_runtime.errors import SomasoundError
from edge_runtime.replay import Player
from toolchain.datasets.importing import ImportOptions, import_entries
from toolchain.datasets.kinds import target_kinds, task_of
from toolchain.datasets.label_files import LABEL_SUFFIXES
from toolchain.datasets.manifest import FILE_NAME, Entry, manifest_path, read_manifest
from toolchain.datasets.matching import Warn
from toolchain.datasets.splits import in_split
from toolchain.evaluation.channels import with_task, without_other_tasks
from toolchain.evaluation.judging import Judge
from toolchain.evaluation.label_file import entries_of_label_file
from toolchain.evaluation.label_sets import evaluate_labels
from toolchain.evaluation.models import evaluate_bundle
from toolchain.evaluation.result import Evaluation, Result, read_result
from toolchain.jobs import Workers


@dataclass(frozen=True)
class Request:
    labels: Path
    judge: Judge  # Its kinds are those asked for, if any.
    split: str | None = None
    duration_s: float | None = None
    config: str | None = None  # to play whole shirts with


class Data(NamedTuple):
    entries: list[Entry]
    name: str
    lengths_known: bool = True


def evaluate(request: Request, subject: str | None, workers: Workers, warn: Warn) -> Evaluation:
    """`subject` is a bundle, a shipped model's name, or labels. None picks the shipped model."""
    is_labels = subject is not None and _is_labels(subject)
    other = Path(subject) if subject and is_labels else None
    entries, name, lengths_known = load(request, other, warn)
    if other:
        if request.config:
            raise SomasoundError(f"--config is for playing a model, but {other} holds labels")
        if request.judge.min_prominence_db is not None:
            raise SomasoundError(
                f"--min-prominence is for playing a model, but {other} holds labels;"
                " give it to the replay that writes them"
            )
        return evaluate_labels(
            other, entries, name, request.judge, warn, lengths_known=lengths_known
        )
    if any(entry.split == "train" for entry in entries):
        warn("this scores the train split, which flatters a model that was trained on it")
    config = load_config(request.config) if request.config else None
    task = task_of(entries)
    model = subject or (config.models.get(task, task) if config else task)
    bundle, player = find_bundle(model), Player(config=request.config, model=model)
    player.check()
    about = bundle.description
    learnt = about.card.provenance.get("labels") or ()
    if config:
        entries = with_task(entries, config, about.task)
    kinds = target_kinds(entries, {*about.kinds, about.task, *learnt}, request.judge.kinds)
    if not config and len(own := without_other_tasks(entries, kinds)) < len(entries):
        warn(
            f"left out {len(entries) - len(own)} channel(s) with only another task's labels;"
            " to score a shirt as its belt hears it, with the rules across channels, give --config"
        )
        entries = own
    judge = replace(request.judge, kinds=kinds)
    return evaluate_bundle(player, bundle, entries, name, judge, workers)


def baseline_scorer(request: Request, baseline: Path, workers: Workers) -> Callable[[], Result]:
    """A saved result, or a model to score later. A mistake in either shows before any work."""
    if baseline.suffix.lower() == ".json" or (baseline.is_file() and not is_zipfile(baseline)):
        saved = read_result(baseline)
        return lambda: saved
    find_bundle(baseline)
    plain = replace(request, judge=replace(request.judge, with_snr=False))
    return lambda: evaluate(plain, str(baseline), workers, lambda _: None).result


def _is_labels(subject: str) -> bool:
    path = Path(subject)
    return subject not in shipped_names() and (
        path.is_dir() or path.suffix.lower() in LABEL_SUFFIXES
    )


def load(request: Request, other: Path | None, warn: Warn) -> Data:
    source = request.labels
    source.stat()
    if source.suffix.lower() == SUFFIX:
        raise SomasoundError(f"{source} is a model; give the labelled data first, then the model")
    if source.suffix.lower() == ".json" or (source / FILE_NAME).is_file():
        data = Data(read_manifest(source), str(manifest_path(source)))
    elif source.suffix.lower() in LABEL_SUFFIXES:
        entries, lengths_known = entries_of_label_file(source, other, request.duration_s, warn)
        data = Data(entries, str(source), lengths_known)
    else:
        data = Data(import_entries(source, ImportOptions(), warn), str(source))
    split = request.split or ("test" if any(e.split == "test" for e in data.entries) else "all")
    if split == "all":
        return data
    chosen = in_split(data.entries, split)
    if request.split is None and len(chosen) < len(data.entries):
        warn("scoring the test split alone; --split all scores everyone")
    return data._replace(entries=chosen, name=f"{data.name} ({split} split)")
