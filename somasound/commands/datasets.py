"""`dataset simulate`, `dataset import` and `dataset calibrate`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from edge_runtime.errors import SomasoundError
from edge_runtime.progress import say
from somasound.commands import dataset
from somasound.commands.options import (
    JsonFlag,
    PersonFromOption,
    SeedOption,
    channel_numbers,
    say_warnings,
)

if TYPE_CHECKING:
    from toolchain.datasets.manifest import Entry, Split


@dataset.command()
def simulate(
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for audio and manifest.")],
    scenes: Annotated[int, Option(min=1, max=100_000, help="Each counts as one person.")] = 21,
    seconds: Annotated[float, Option(min=1, max=600, help="The length of a scene.")] = 30,
    task: Annotated[
        Literal["bowel", "swallow", "meal"], Option(help="What a single channel hears.")
    ] = "bowel",
    config: Annotated[
        str | None,
        Option(metavar="FILE", help="Simulate this shirt, such as full-shirt, not one channel."),
    ] = None,
    per_minute: Annotated[
        float, Option(min=0, max=600, help="Bowel sounds a minute; 2.6 fills 0.9% of the time.")
    ] = 30,
    interference: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Real speech and noise to mix in. Repeatable."),
    ] = None,
    split: Annotated[
        Literal["train", "validation", "test"] | None,
        Option(help="Put every scene in this split, not 5:1:1 in the three."),
    ] = None,
    rate: Annotated[
        int, Option(metavar="HZ", min=8000, max=48_000, help="The sample rate.")
    ] = 16_000,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Make labelled scenes, from one channel to a whole shirt."""

    from edge_runtime.config import load_config
    from edge_runtime.spans import total_s
    from toolchain.simulate.dataset import simulate_dataset

    entries = simulate_dataset(
        out,
        scenes=scenes,
        duration_s=seconds,
        rate_hz=rate,
        task=task,
        per_minute=per_minute,
        sites=load_config(config).sites if config else None,
        interference=interference or [],
        split=split,
        seed=seed,
    )
    heard_s = sum(entry.duration_s for entry in entries)
    events = sum(not label.tentative for entry in entries for label in entry.events)
    ratio = sum(total_s(entry.spans()) for entry in entries) / heard_s
    figures = {"scenes": scenes, "hours": heard_s / 3600, "events": events, "event_ratio": ratio}
    print(
        json.dumps(figures)
        if as_json
        else f"{out}: {scenes} simulated scene(s), {heard_s / 60:.1f} channel-minutes,"
        f" {events} events in {ratio:.1%} of the time"
    )


@dataset.command("import")
def import_dataset(
    context: typer.Context,
    source: Annotated[Path, Argument(help="A folder of recordings, or one recording.")],
    out: Annotated[
        Path | None, Option(help="The manifest to write. [default: SOURCE/manifest.json]")
    ] = None,
    labels: Annotated[
        Path | None, Option(help="A label file or folder, if not beside the recordings.")
    ] = None,
    people: Annotated[
        Path | None,
        Option(help="A table of file, person, group, site... [default: SOURCE/people.csv]"),
    ] = None,
    person_from: PersonFromOption = None,
    channels: Annotated[
        str, Option(help="The channels that were labelled, such as 2,3,7 or all.")
    ] = "",
    kind: Annotated[str, Option(help="The kind of labels that have no text.")] = "bowel",
    label_column: Annotated[
        str | None,
        Option(metavar="NAME", help="The column or tier that gives the kind, if in doubt."),
    ] = None,
    merge_gap: Annotated[
        float | None, Option(min=0, help="Join labels less than this many seconds apart.")
    ] = None,
    min_duration: Annotated[
        float, Option(min=0, help="Mark events shorter than this many seconds as tentative.")
    ] = 0.0,
    split: Annotated[
        str, Option(help="Shares of people for train, validation and test.")
    ] = "70/15/15",
    credit: Annotated[str, Option(help="Creators and licence, for model cards.")] = "",
    simulated: Annotated[bool, Option("--simulated", help="The sound is not real.")] = False,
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
    _print_summary(entries, write_manifest(entries, out, imported), warnings, as_json)


@dataset.command()
def calibrate(
    manifest: Annotated[Path, Argument(help="The data set to pick from.")],
    out: Annotated[Path, Option(help="A new folder for the clips.")],
    clips: Annotated[int, Option(min=1, help="How many clips of 10 s.")] = 64,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Pick clips for int8 calibration.

    They come from many people, and are rich in events.
    """
    from toolchain.datasets.calibration import write_calibration_set
    from toolchain.datasets.manifest import read_manifest

    _print_summary(
        write_calibration_set(read_manifest(manifest), out, clips, seed), out, [], as_json
    )


def _print_summary(
    entries: "Sequence[Entry]", written: Path, warnings: list[str], as_json: bool
) -> None:
    from toolchain.datasets.summary import summarise, summary_blocks
    from toolchain.page import as_text

    summary = summarise(entries)
    if as_json:
        print(json.dumps(summary | {"warnings": warnings}, indent=1))
    else:
        print(as_text(summary_blocks(summary)))
    say(f"wrote {written}")


def _shares(text: str) -> "dict[Split, float]":
    from toolchain.datasets.splits import DEFAULT_SHARES
    from toolchain.datasets.tables import number

    shares = [share for share in map(number, text.split("/")) if share is not None and share >= 0]
    if len(shares) != 3 or text.count("/") != 2 or not any(shares):
        raise SomasoundError(f"--split {text}: give three shares, such as 70/15/15 or 0/0/100")
    return dict(zip(DEFAULT_SHARES, shares, strict=True))


def _options_given(context: typer.Context, but: set[str]) -> list[str]:
    """Those that differ from their defaults, as they would be typed."""
    typed = []
    for option in context.command.params:
        name, flag = str(option.name), option.opts[0]
        value = context.params[name]
        if name not in but and value != option.default:
            typed.append(flag if value is True else f"{flag}={value}")
    return typed
