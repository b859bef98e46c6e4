"""`somasound report` and `somasound export`."""

from pathlib import Path
from typing import Annotated

import typer

from somasound.commands import JsonFlag, app
from somasound.commands.station_options import Station, station_folder

Source = Annotated[
    Path | None,
    typer.Argument(
        help="A station's or a belt's folder, or a log from replay --log. [default: this station]",
        show_default=False,
    ),
]
Wearer = Annotated[
    str | None, typer.Option(metavar="PSEUDONYM", help="Needed when there are several.")
]
Since = Annotated[
    str | None,
    typer.Option("--from", metavar="DATE", help="The first day: 2026-03-28, or 2026-03-28T14:30."),
]
Until = Annotated[
    str | None, typer.Option("--to", metavar="DATE", help="The last day, or the time to stop at.")
]
Zone = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Such as Europe/Berlin. [default: this computer's]"),
]


@app.command()
def report(
    source: Source = None,
    station: Station = None,
    wearer: Wearer = None,
    since: Since = None,
    until: Until = None,
    zone: Zone = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The page. [default: report.html; with --json, none]"),
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Write one HTML page on what a shirt heard."""
    from pydantic import TypeAdapter

    from base_station.report import Figures, write_report
    from base_station.store.selection import Wanted
    from edge_runtime.progress import say

    page = out or (None if json else Path("report.html"))
    figures = write_report(_source(source, station), page, Wanted(wearer, since, until, zone))
    if json:
        print(TypeAdapter(Figures).dump_json(figures, indent=1).decode())
    if page:
        say(f"wrote {page}")


@app.command()
def export(
    source: Source = None,
    station: Station = None,
    wearer: Wearer = None,
    since: Since = None,
    until: Until = None,
    zone: Zone = None,
    out: Annotated[
        Path | None, typer.Option(metavar="PATH", help="[default: standard output]")
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="csv, coverage (listening time as CSV), jsonl, audacity, raven, edf or fhir."
            " [default: by the ending of --out, or csv]",
        ),
    ] = None,
) -> None:
    """Write a wearer's events in a format that other programs read."""
    from base_station.export.stored import export_stored
    from base_station.store.selection import Wanted
    from edge_runtime.progress import say

    export_stored(_source(source, station), out, format, Wanted(wearer, since, until, zone))
    if out:
        say(f"wrote {out}")


def _source(source: Path | None, station: Path | None) -> Path:
    from edge_runtime.errors import SomasoundError
    from edge_runtime.sources.folders import AUDIO_SUFFIXES

    if source and station:
        raise SomasoundError("SOURCE and --station both say what to read; give only one")
    path = source or station_folder(station)
    if path.suffix.lower() in AUDIO_SUFFIXES:
        raise SomasoundError(f"{path} is a recording; replay it with --log, and give that log")
    return path
