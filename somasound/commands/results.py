"""The commands that turn stored records into pages and tables."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from edge_runtime.progress import say
from somasound.commands import app
from somasound.commands.options import JsonFlag, MinProminence, PersonFromOption, SchedulerOption
from somasound.commands.station_options import (
    Since,
    Sources,
    Station,
    Until,
    Wearer,
    Zone,
    source_paths,
)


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
        Option(
            metavar="FILE",
            help="A table of file and person, to judge each person's heart on all their replayed"
            " files. [default: people.csv in the files' folder]",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="The page. [default: report.html; with --json, none]"),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write one HTML page on what a shirt heard."""
    from pydantic import TypeAdapter

    from base_station.report import Figures, write_report
    from base_station.store.selection import Wanted

    def people_of(files: list[str]) -> dict[str, str]:
        from somasound.replaying.hearts import people_by_file, people_table_in

        folder = os.path.commonpath([Path(file).absolute().parent for file in files])
        return people_by_file(files, person_from, people or people_table_in([folder]))

    page = out or (None if as_json else Path("report.html"))
    wanted = Wanted(wearer, since, until, zone, min_prominence)
    figures = write_report(source_paths(sources, station), page, wanted, people_of)
    if as_json:
        print(TypeAdapter(Figures).dump_json(figures, indent=1).decode())
    if page:
        say(f"wrote {page}")


@app.command()
def export(
    sources: Sources = None,
    station: Station = None,
    wearer: Annotated[
        str | None, Option(metavar="PSEUDONYM", help="[default: all wearers]")
    ] = None,
    since: Since = None,
    until: Until = None,
    zone: Zone = None,
    min_prominence: MinProminence = None,
    out: Annotated[Path | None, Option(metavar="PATH", help="[default: standard output]")] = None,
    format: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="csv, coverage (listening time as CSV), parquet, jsonl, audacity, raven, edf or"
            " fhir. [default: by the ending of --out, or csv]",
        ),
    ] = None,
) -> None:
    """Write events in a format that other programs read."""
    from base_station.export.stored import export_stored
    from base_station.store.selection import Wanted

    export_stored(
        source_paths(sources, station),
        out,
        format,
        Wanted(wearer, since, until, zone, min_prominence),
    )
    if out:
        say(f"wrote {out}")


@app.command()
def cohort(
    sources: Sources = None,
    out: Annotated[
        Path, Option(metavar="FILE", help="A .csv or .parquet table, or an .html page.")
    ] = Path("cohort.csv"),
    by: Annotated[str, Option(metavar="UNIT", help="A row for each day, hour or meal.")] = "day",
    groups: Annotated[
        Path | None, Option(metavar="FILE", help="A CSV with the columns wearer and group.")
    ] = None,
    station: Station = None,
    since: Since = None,
    until: Until = None,
    zone: Zone = None,
    min_prominence: MinProminence = None,
    jobs: Annotated[
        int | None,
        Option(
            "--jobs",
            "-j",
            min=1,
            metavar="N",
            help="Processes to work in. [default: up to 4, if there is much to do]",
        ),
    ] = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Write a table of all wearers, or a page that compares groups."""
    from base_station.cohort.table import write_cohort
    from base_station.store.selection import Wanted
    from toolchain.jobs import Workers

    workers = Workers(jobs or min(os.cpu_count() or 1, 4), scheduler)
    written = write_cohort(
        source_paths(sources, station),
        out,
        Wanted(None, since, until, zone, min_prominence),
        by.lower(),
        groups,
        spread=workers.map if workers.jobs > 1 or scheduler else None,
        spread_little_work=bool(jobs or scheduler),
    )
    say(f"wrote {' and '.join(map(str, written))}")
