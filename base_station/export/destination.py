"""Choosing the format and the files to write, without harming any input."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from base_station.export import audacity, csv_table, edf, fhir, json_lines, parquet, raven
from base_station.export.run_records import RunRecords, timeline_name
from base_station.output import below_shared_folder, is_stream, private_draft, refuse_to_overwrite
from edge_runtime.errors import SomasoundError
from edge_runtime.files import FileKind


class Format(NamedTuple):
    write: Callable[[Iterable[RunRecords], Any], None]
    suffix: str
    start: bytes  # a regular expression for how such a file begins
    has_events: bool = True
    has_coverage: bool = True  # or needs it, for the length of a run
    one_timeline: bool = False  # so that several recordings need several files
    names_wearers: bool = True  # so that one file can hold several
    binary: bool = False
    corrected_in_place: bool = False  # so that an existing file may hold hours of work

    @property
    def kind(self) -> FileKind:
        # With --format, any text may go into a .csv or a .json.
        suffixes = (self.suffix,) if self.binary else (self.suffix, ".csv", ".json")
        return FileKind(f"a somasound {self.suffix} export", suffixes, self.start)


# A suffix comes before any shorter one that it ends with.
FORMATS = {
    "coverage": Format(
        csv_table.write_coverage, ".coverage.csv", rb"file,channel,state,", has_events=False
    ),
    "csv": Format(csv_table.write_events, ".csv", rb"file,channel,kind,", has_coverage=False),
    "jsonl": Format(json_lines.write, ".jsonl", rb'{"type":"run"'),
    "raven": Format(
        raven.write,
        ".selections.txt",
        rb"Selection\t",
        names_wearers=False,
        corrected_in_place=True,
    ),
    "audacity": Format(
        audacity.write,
        ".txt",
        rb"[\d.]+\t",
        has_coverage=False,
        one_timeline=True,
        names_wearers=False,
        corrected_in_place=True,
    ),
    "edf": Format(
        edf.write,
        ".edf",
        rb"0 {7}.{80}Startdate \S+ X X somasound",
        one_timeline=True,
        names_wearers=False,
        binary=True,
    ),
    "fhir": Format(fhir.write, ".json", rb'{"resourceType":"Bundle"'),
    "parquet": Format(parquet.write, ".parquet", rb"PAR1", has_coverage=False, binary=True),
}


def export(
    runs: Iterable[RunRecords],
    out: Path | None,
    format: str | None = None,
    inputs: Sequence[Path] = (),
    protected: Sequence[Path] = (),
) -> None:
    """Write `runs` to `out`, or to standard output. Mistakes are refused before any run is read.

    `inputs` names the timelines to come: each recording, or the `timeline_name` of a belt's runs.
    Neither they nor the `protected` files are ever overwritten.
    """
    name = format_name(out, format)
    chosen = FORMATS[name]
    several = len(set(inputs)) > 1
    to_folder = out is not None and _means_folder(out, chosen, several)
    if chosen.one_timeline and several and not to_folder:
        raise SomasoundError(
            f"an {name} file has one time axis, but these recordings need {len(set(inputs))};"
            f" write a folder of them with --out FOLDER --format {name}"
        )
    if out is None:
        if chosen.binary:
            raise SomasoundError(f"{name} is not text; name a file with --out")
        chosen.write(runs, sys.stdout)
    elif chosen.one_timeline and to_folder:
        targets = _files_in(out, inputs, chosen.suffix)
        for timeline, its_runs in groupby(runs, lambda each: Path(timeline_name(each))):
            _write_file(chosen, its_runs, targets[timeline])
    else:
        refuse_to_overwrite(out, [*inputs, *protected])
        if chosen.corrected_in_place and out.is_file() and out.stat().st_size:
            _refuse_existing(out)
        _write_file(chosen, runs, out)


def format_name(out: Path | None, asked: str | None) -> str:
    if asked is not None:
        if asked.lower() not in FORMATS:
            raise SomasoundError(f"no format {asked!r}; choose from {', '.join(sorted(FORMATS))}")
        return asked.lower()
    if out is None or is_stream(out):
        return "csv"
    for name, known in FORMATS.items():
        if out.name.lower().endswith(known.suffix):
            return name
    endings = ", ".join(f"{known.suffix} ({name})" for name, known in sorted(FORMATS.items()))
    raise SomasoundError(f"{out}: cannot tell the format; give --format, or end it in {endings}")


def _means_folder(out: Path, chosen: Format, several: bool) -> bool:
    if out.exists():
        return out.is_dir()
    return out.suffix.lower() != chosen.suffix if several else not out.suffix


def _files_in(folder: Path, inputs: Sequence[Path], suffix: str) -> dict[Path, Path]:
    """A file for each input, laid out as the inputs are below the folder they share."""
    below = below_shared_folder(inputs)
    stems = Counter(path.with_suffix("") for path in set(below.values()))
    targets = {}
    for given, path in below.items():
        stem = path.stem if stems[path.with_suffix("")] == 1 else path.name
        targets[given] = target = folder / path.parent / (stem + suffix)
        _refuse_existing(target)  # Even an empty one is a finding: that there are no events.
    return targets


def _refuse_existing(path: Path) -> None:
    if path.exists():
        raise SomasoundError(
            f"{path} exists already and may hold corrections; remove it, or change --out"
        )


def _write_file(chosen: Format, runs: Iterable[RunRecords], path: Path) -> None:
    with (
        private_draft(path, chosen.kind) as draft,
        draft.open("wb") if chosen.binary else draft.open("w", encoding="utf-8", newline="") as out,
    ):
        chosen.write(runs, out)
