"""Kaggle's `robertnowak/bowel-sounds`: two-second clips `N_x.wav`, each with `N_x.csv`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from edge_runtime.sources.recording import FileRecording
from toolchain.datasets.label_files import read_labels
from toolchain.datasets.label_rows import LabelRow
from toolchain.datasets.manifest import Entry, Label
from toolchain.datasets.matching import Warn
from toolchain.datasets.rules import LabelRules
from toolchain.datasets.tables import read_rows

CREDIT = "Bowel sounds, Ficek, Radzikowski, Nowak et al., labelled by them; CC BY-NC 4.0"
_NAME = re.compile(r"\d+_([a-z]+)", re.IGNORECASE)


def is_kaggle(recordings: Sequence[Path]) -> bool:
    if not all(_NAME.fullmatch(audio.stem) for audio in recordings):
        return False
    first = next(filter(Path.is_file, (audio.with_suffix(".csv") for audio in recordings)), None)
    rows = read_rows(first) if first else []
    return any({"fmin", "fmax"} <= {cell.lower() for cell in row.cells} for row in rows)


def read_kaggle(recordings: Sequence[Path], rules: LabelRules, warn: Warn) -> list[Entry]:
    """Labels were made before the clips were cut, so they may run past a clip's edges."""
    rules = replace(rules, kind="bowel", merge_gap_s=rules.merge_gap_s or 0.0)
    entries = []
    for audio in recordings:
        if not (table := audio.with_suffix(".csv")).is_file():
            warn(f"{audio}: left out, as it has no {table.name}")
            continue
        duration_s = FileRecording(audio).duration_s
        events, _ = rules.apply(_inside(read_labels(table), duration_s), duration_s, warn)
        entries.append(
            Entry(
                audio=audio,
                duration_s=duration_s,
                person=audio.stem.partition("_")[2].lower(),
                events=events,
                credit=CREDIT,
            )
        )
    return entries


def _inside(rows: Iterable[LabelRow], duration_s: float) -> list[LabelRow]:
    inside = []
    for row in rows:
        if (label := row.label) and label.onset_s < duration_s and label.offset_s > 0:
            onset_s, offset_s = max(label.onset_s, 0.0), min(label.offset_s, duration_s)
            inside.append(row._replace(label=Label(onset_s, offset_s, "bowel")))
    return inside
