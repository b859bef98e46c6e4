"""`somasound report`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from somasound.commands import JsonFlag, MinProminence, PersonFromOption, app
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
    person_from: PersonFromOption = None,
    people: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A table of file and person, to judge each person's heart on all their replayed"
            " files. [default: people.csv in the files' folder]",
        ),
    ] = None,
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

    def people_of(files: list[str]) -> dict[str, str]:
        from somasound.replaying.people import people_by_file, table_in

        folder = os.path.commonpath([Path(file).absolute().parent for file in files])
        return people_by_file(files, person_from, people or table_in([folder]))

    page = out or (None if json else Path("report.html"))
    wanted = Wanted(wearer, since, until, zone, min_prominence)
    figures = write_report(source_paths(sources, station), page, wanted, people_of)
    if json:
        print(TypeAdapter(Figures).dump_json(figures, indent=1).decode())
    if page:
        say(f"wrote {page}")
