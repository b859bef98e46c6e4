"""`somasound report`."""

from pathlib import Path
from typing import Annotated

import typer

from somasound.commands import JsonFlag, MinProminence, app
from somasound.commands.reading_options import Since, Sources, Until, Wearer, Zone, source_paths
from somasound.commands.station_options import Station


@app.command()
def report(
    sources: Sources = None,
    station: Station = None,
    wearer: Wearer = None,
    since: Since = None,
    until: Until = None,
    zone: Zone = None,
    min_prominence: MinProminence = None,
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
    figures = write_report(
        source_paths(sources, station), page, Wanted(wearer, since, until, zone, min_prominence)
    )
    if json:
        print(TypeAdapter(Figures).dump_json(figures, indent=1).decode())
    if page:
        say(f"wrote {page}")
