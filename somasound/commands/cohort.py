"""`somasound cohort`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from somasound.commands import MinProminence, app
from somasound.commands.reading_options import Since, Sources, Until, Zone, source_paths
from somasound.commands.station_options import Station
from somasound.commands.workers import SchedulerOption


@app.command()
def cohort(
    sources: Sources = None,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A .csv or .parquet table, or an .html page.")
    ] = Path("cohort.csv"),
    by: Annotated[
        str, typer.Option(metavar="UNIT", help="A row for each day, hour or meal.")
    ] = "day",
    groups: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV with the columns wearer and group.")
    ] = None,
    station: Station = None,
    since: Since = None,
    until: Until = None,
    zone: Zone = None,
    min_prominence: MinProminence = None,
    jobs: Annotated[
        int | None,
        typer.Option(
            "--jobs",
            "-j",
            min=1,
            metavar="N",
            help="Processes to work in. [default: up to 4, if there is much to do]",
        ),
    ] = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Write a table of all wearers, or a page that compares their groups."""
    from base_station.cohort.table import write_cohort
    from base_station.store.selection import Wanted
    from edge_runtime.progress import say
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
