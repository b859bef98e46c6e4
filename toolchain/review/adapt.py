"""Fine-tunes the model on what was reviewed, and keeps the result only if it is better.

The comparison rests on the held-out random stretches. Events that were reviewed because the old
model found them could not show what a new one finds besides.
"""

import io
import re
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stderr
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge_runtime.bundle import Bundle
from edge_runtime.errors import SomasoundError, install_hint
from edge_runtime.progress import say
from edge_runtime.spans import as_spans, complement, merged
from toolchain.card import with_additions
from toolchain.datasets.manifest import Entry
from toolchain.evaluation.replays import replay_entry
from toolchain.review.background import Background, Send
from toolchain.review.bundles import unused_path
from toolchain.review.excerpts import Division, Piece, divide
from toolchain.review.target import Target
from toolchain.review.workbench import Workbench
from toolchain.scoring.events import Tally, score_spans, total

ADAPTED = "adapted_on_reviewed_sound"  # a key of the card's provenance
_MIN_LEARNT_EVENTS, _MIN_STRETCHES, _MIN_HELD_OUT_EVENTS = 10, 6, 5
_RESAMPLES, _SURE_SHARE = 2000, 0.9


class Scored(NamedTuple):
    """One model on the held-out sound."""

    stretches: list[Tally]
    reviewed: Tally

    def figures(self) -> dict[str, float | None]:
        figures = total(self.stretches).figures()
        return {
            "precision": figures["event_precision"],
            "recall": figures["event_recall"],
            "f1": figures["event_f1"],
            "reviewed_f1": self.reviewed.figures()["event_f1"],
        }


class Adaptation:
    """One at a time. `status` is what the page shows."""

    def __init__(self, workbench: Workbench, steps: int | None = None) -> None:
        self._workbench, self._steps = workbench, steps
        self._job: Background | None = None
        self.status: dict[str, Any] = {"running": False}

    def start(self) -> None:
        workbench, target = self._workbench, self._workbench.target
        if self.status["running"]:
            return
        if target.spec is None or not target.bundle.arrays:
            raise SomasoundError("only a belt-sized spotter from `train` can be adapted")
        if not find_spec("keras"):
            raise SomasoundError(f"this needs keras; {install_hint('train')}")
        division = divide(workbench)
        _check_enough(division)
        self.status = {"running": True, "stage": "Starting"}
        out = unused_path(workbench.folder, target, "adapted")
        work = partial(_adapt, target.model, division, self._steps, out)
        self._job = Background(work, self._take, self._end)

    def wait(self) -> None:
        if self._job:
            self._job.join()

    def close(self) -> None:
        if self._job:
            self._job.stop()
        self.status = {"running": False}

    def _take(self, status: dict[str, Any]) -> None:
        self.status = {"running": True, **status}

    def _end(self, failure: str | None) -> None:
        self.status = {"running": False, "failure": failure, "result": self.status.get("result")}


class _Stages(io.TextIOBase):
    """Shows on the page what the trainer says."""

    def __init__(self, send: Send) -> None:
        self._send = send

    def write(self, text: str) -> int:
        if line := text.strip():
            step = re.search(r"step (\d+) of (\d+)", line)
            share = int(step[1]) / int(step[2]) if step else None
            self._send({"stage": line[0].upper() + line[1:], "share": share})
        return len(text)


def scored(bundle: Bundle, pieces: Sequence[Piece], entries: Sequence[Entry]) -> Scored:
    stretches, reviewed = [], Tally()
    for piece, entry in zip(pieces, entries, strict=True):
        labelled, unscored = entry.spans(), entry.unannotated_spans
        detected = replay_entry(bundle, entry).spans
        reviewed += score_spans(labelled, detected, entry.duration_s, unscored)
        for start_s, end_s in piece.stretches.tolist():
            outside = complement(as_spans([start_s, end_s]), entry.duration_s)
            # An event counts where its middle is, which an endless one must not escape by.
            endless = np.diff(detected) > end_s - start_s
            guess = np.where(endless, detected.clip(start_s, end_s), detected)
            skipped = merged([*unscored, *outside])
            stretches.append(score_spans(labelled, guess, entry.duration_s, skipped))
    return Scored(stretches, reviewed)


def share_better(old: Scored, new: Scored) -> float:
    """Of resamples of the stretches, the share in which the new model has the higher event F1."""
    count = len(old.stretches)
    chosen = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))

    def f1s(each: Scored) -> np.ndarray:
        rows = [(2 * one.overlap_pairs, one.labelled + one.detected) for one in each.stretches]
        paired, events = np.array(rows)[chosen].sum(axis=1).T
        return paired / np.maximum(events, 1)

    return float((f1s(new) > f1s(old)).mean())


def is_better(old: Scored, new: Scored) -> bool:
    before, after = old.figures(), new.figures()
    holds = all((after[name] or 0) >= (before[name] or 0) for name in ("f1", "reviewed_f1"))
    return holds and share_better(old, new) >= _SURE_SHARE


def _check_enough(division: Division) -> None:
    if (events := sum(len(piece.events) for piece in division.learning)) < _MIN_LEARNT_EVENTS:
        raise SomasoundError(
            f"only {events} true sound(s) are there to learn from, and it takes"
            f" {_MIN_LEARNT_EVENTS}; review more events"
        )
    stretches = sum(len(piece.stretches) for piece in division.held_out)
    events = sum(
        int(((piece.events[:, 0] < end_s) & (piece.events[:, 1] > start_s)).sum())
        for piece in division.held_out
        for start_s, end_s in piece.stretches
    )
    if stretches < _MIN_STRETCHES or events < _MIN_HELD_OUT_EVENTS:
        raise SomasoundError(
            f"a fair comparison takes {_MIN_STRETCHES} held-out stretches with"
            f" {_MIN_HELD_OUT_EVENTS} sounds, and there are {stretches} with {events}; label more"
            " random stretches, of which a third are held out"
        )


def _adapt(model: str, division: Division, steps: int | None, out: Path, send: Send) -> None:
    from toolchain.spotter.labelled import train_spotter
    from toolchain.spotter.options import Options

    target = Target.of(model)
    assert target.spec
    with tempfile.TemporaryDirectory() as scratch, redirect_stderr(_Stages(send)):
        say("cutting out the reviewed sound")
        learning, held_out = (
            _written(pieces, Path(scratch, name), target.kinds[0])
            for name, pieces in (("learning", division.learning), ("held-out", division.held_out))
        )
        # Scattered decisions cannot show where events end or join, so those rules stay.
        rules = target.spec.model_dump(include={"threshold", "merge_gap_s"})
        options = Options(fine_tune=model, steps=steps, labels=target.kinds, event_rules=rules)
        bundle = train_spotter(learning, Path(scratch, out.name), options)
        say("comparing the two models on the held-out sound")
        old, new = (scored(each, division.held_out, held_out) for each in (target.bundle, bundle))
    if better := is_better(old, new):
        _with_comparison(bundle, target, old, new).save(out)
    result = {
        "old": old.figures(),
        "new": new.figures(),
        "share_better": share_better(old, new),
        "stretches": len(old.stretches),
        "sounds": total(old.stretches).labelled,
        "unit": division.unit,
        "saved": str(out) if better else None,
    }
    send({"result": result})


def _written(pieces: Sequence[Piece], folder: Path, kind: str) -> list[Entry]:
    folder.mkdir()
    return [piece.written(folder / f"{index}.wav", kind) for index, piece in enumerate(pieces)]


def _with_comparison(bundle: Bundle, target: Target, old: Scored, new: Scored) -> Bundle:
    card = with_additions(
        bundle.description.card,
        figures={
            "event F1 on held-out stretches": new.figures()["f1"] or 0,
            "the same before adapting": old.figures()["f1"] or 0,
        },
        provenance={ADAPTED: True, "labels": sorted(target.labels_for(target.kinds[0]))},
    )
    return replace(bundle, description=bundle.description.model_copy(update={"card": card}))
