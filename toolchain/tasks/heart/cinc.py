"""Adults' hearts from the PhysioNet/CinC Challenge 2016: a diagnosis each, and no S1 or S2."""

import csv
from pathlib import Path

from edge_runtime.detectors.heart.finding import NO_MURMUR
from edge_runtime.sources.recording import FileRecording
from toolchain.datasets.manifest import Entry

CREDIT = "PhysioNet/CinC Challenge 2016, set {}, Liu et al., labelled by its contributors; ODC-By"
_TEST_EVERY = 5


def read_cinc(folder: Path) -> list[Entry]:
    """Each set is one hospital's stethoscope, and becomes a group.

    People recur and have no ids, so the test recordings may come from people who were trained on.
    """
    return [
        Entry(
            audio=folder / row["file"],
            duration_s=FileRecording(folder / row["file"]).duration_s,
            person=Path(row["file"]).stem,
            group=row["set"],
            split="train" if index % _TEST_EVERY else "test",
            clip_label=NO_MURMUR if row["diagnosis"] == "normal" else "abnormal",
            credit=CREDIT.format(row["set"]),
        )
        for index, row in enumerate(_rows(folder))
    ]


def ecg_rates_bpm(folder: Path) -> dict[Path, float]:
    """The rate in the first 10 s, where an ECG was taken and was regular."""
    rows = (row for row in _rows(folder) if row["ecg_rate_bpm"])
    return {folder / row["file"]: float(row["ecg_rate_bpm"]) for row in rows}


def _rows(folder: Path) -> list[dict[str, str]]:
    with (folder / "reference.csv").open(newline="", encoding="utf-8") as table:
        return list(csv.DictReader(table))
