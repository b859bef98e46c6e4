"""`dataset import` and `dataset calibrate`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from somasound.commands import JsonFlag, PersonFromOption, dataset

if TYPE_CHECKING:
    from toolchain.datasets.manifest import Entry, Split

SeedOption = Annotated[int, typer.Option(min=0, help="Another seed gives another draw.")]


@dataset.command("import")
def import_dataset(
    context: typer.Context,
    source: Annotated[Path, typer.Argument(help="A folder of recordings, or one recording.")],
    out: Annotated[
        Path | None, typer.Option(help="The manifest to write. [default: SOURCE/manifest.json]")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(help="A label file or folder, if not beside the recordings.")
    ] = None,
    people: Annotated[
        Path | None,
        typer.Option(help="A table of file, person, group, site... [default: SOURCE/people.csv]"),
    ] = None,
    person_from: PersonFromOption = None,
    channels: Annotated[
        str, typer.Option(help="The channels that were labelled, such as 2,3,7 or all.")
    ] = "",
    kind: Annotated[str, typer.Option(help="The kind of labels that have no text.")] = "bowel",
    label_column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The column or tier that gives the kind, if in doubt."),
    ] = None,
    merge_gap: Annotated[
        float | None, typer.Option(min=0, help="Join labels less than this many seconds apart.")
    ] = None,
    min_duration: Annotated[
        float, typer.Option(min=0, help="Mark events shorter than this many seconds as tentative.")
    ] = 0.0,
    split: Annotated[
        str, typer.Option(help="Shares of people for train, validation and test.")
    ] = "70/15/15",
    credit: Annotated[str, typer.Option(help="Creators and licence, for model cards.")] = "",
    simulated: Annotated[bool, typer.Option("--simulated", help="The sound is not real.")] = False,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Make a manifest from labelled recordings.

    Reads labels from Audacity, Raven, ELAN, Praat, Label Studio, spreadsheets and `replay`, and the
    layouts of DCASE, Kaggle's bowel set and CirCor.
    """
    from toolchain.datasets.imported import Imported
    from toolchain.datasets.importing import ImportOptions, import_entries, with_splits
    from toolchain.datasets.manifest import (
        FILE_NAME,
        check_destination,
        manifest_path,
        write_manifest,
    )
    from toolchain.datasets.rules import LabelRules
    from toolchain.datasets.summary import suspicions

    options = ImportOptions(
        labels=labels,
        people=people,
        person_from=person_from.value if person_from else None,
        channels=channel_numbers(channels),
        rules=LabelRules(kind=kind, merge_gap_s=merge_gap, min_duration_s=min_duration),
        label_column=label_column,
    )
    out = manifest_path(out or (source if source.is_dir() else source.parent) / FILE_NAME)
    check_destination(out)
    shares = _shares(split)
    warnings: list[str] = []
    tables: list[Path] = []
    try:
        entries = import_entries(source, options, warnings.append, tables.append)
        entries = [
            entry.model_copy(update={"credit": credit or entry.credit, "simulated": simulated})
            for entry in with_splits(entries, shares, seed)
        ]
        warnings += suspicions(entries)
    finally:
        say_warnings(warnings)
    paths = {"--labels": labels, "--people": people}
    others = _options_given(context, but={"source", "out", "labels", "people", "as_json"})
    imported = Imported.of(out, source, paths, others, tables)
    _report(entries, write_manifest(entries, out, imported), warnings, as_json)


@dataset.command()
def calibrate(
    manifest: Annotated[Path, typer.Argument(help="The data set to pick from.")],
    out: Annotated[Path, typer.Option(help="A new folder for the clips.")],
    clips: Annotated[int, typer.Option(min=1, help="How many clips of 10 s.")] = 64,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Pick clips for int8 calibration: from many people, and rich in events."""
    from toolchain.datasets.calibration import write_calibration_set
    from toolchain.datasets.manifest import read_manifest

    _report(write_calibration_set(read_manifest(manifest), out, clips, seed), out, [], as_json)


def say_warnings(warnings: Sequence[str], most: int = 20) -> None:
    from edge_runtime.progress import say

    for warning in warnings[:most]:
        say(f"warning: {warning}")
    if len(warnings) > most:
        say(f"warning: and {len(warnings) - most} more, which --json lists")


def _report(entries: "Sequence[Entry]", written: Path, warnings: list[str], as_json: bool) -> None:
    from edge_runtime.progress import say
    from toolchain.datasets.summary import summarise, summary_blocks
    from toolchain.page import as_text

    summary = summarise(entries)
    if as_json:
        print(json.dumps(summary | {"warnings": warnings}, indent=1))
    else:
        print(as_text(summary_blocks(summary)))
    say(f"Wrote {written}")


def channel_numbers(text: str) -> list[int]:
    from edge_runtime.errors import SomasoundError
    from edge_runtime.i2s import MAX_CHANNELS

    every = {str(channel): channel for channel in range(1, MAX_CHANNELS + 1)}
    names = list(every) if text.lower() == "all" else text.replace(",", " ").split()
    if not set(names) <= set(every):
        raise SomasoundError(f"--channels {text}: give numbers from 1 to {MAX_CHANNELS}, or all")
    return [every[name] for name in names]


def _shares(text: str) -> "dict[Split, float]":
    from edge_runtime.errors import SomasoundError
    from toolchain.datasets.splits import DEFAULT_SHARES
    from toolchain.datasets.tables import number

    shares = [share for share in map(number, text.split("/")) if share is not None and share >= 0]
    if len(shares) != 3 or text.count("/") != 2 or not any(shares):
        raise SomasoundError(f"--split {text}: give three shares, such as 70/15/15 or 0/0/100")
    return dict(zip(DEFAULT_SHARES, shares, strict=True))


def _options_given(context: typer.Context, but: set[str]) -> list[str]:
    """Those that differ from their defaults, as they would be typed."""
    return [
        option.opts[0] if value is True else f"{option.opts[0]}={value}"
        for option in context.command.params
        if (name := str(option.name)) not in but
        and (value := context.params[name]) != option.default
    ]
