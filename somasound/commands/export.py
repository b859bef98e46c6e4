"""`somasound export`."""

from pathlib import Path
from typing import Annotated

import typer

from somasound.commands import MinProminence, app
from somasound.commands.reading_options import Since, Sources, Until, Zone, source_paths
from somasound.commands.station_options import Station


@app.command()
def export(
    sources: Sources = None,
    station: Station = None,
    wearer: Annotated[
        str | None, typer.Option(metavar="PSEUDONYM", help="[default: all wearers]")
    ] = None,
    since: Since = None,
    until: Until = None,
    zone: Zone = None,
    min_prominence: MinProminence = None,
    out: Annotated[
        Path | None, typer.Option(metavar="PATH", help="[default: standard output]")
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="csv, coverage (listening time as CSV), parquet, jsonl, audacity, raven, edf or"
            " fhir. [default: by the ending of --out, or csv]",
        ),
    ] = None,
) -> None:
    """Write events in a format that other programs read."""
    from base_station.export.stored import export_stored
    from base_station.store.selection import Wanted
    from edge_runtime.progress import say

    export_stored(
        source_paths(sources, station),
        out,
        format,
        Wanted(wearer, since, until, zone, min_prominence),
    )
    if out:
        say(f"wrote {out}")
