"""The options that say which records to read."""

from pathlib import Path
from typing import Annotated

import typer

from somasound.commands.station_options import station_folder

Sources = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[SOURCE]...",
        help="Folders of stations, clinics or belts, or logs from replay --log."
        " [default: this station]",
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


def source_paths(sources: list[Path] | None, station: Path | None) -> list[Path]:
    from edge_runtime.errors import SomasoundError
    from edge_runtime.sources.folders import AUDIO_SUFFIXES

    if sources and station:
        raise SomasoundError("SOURCE and --station both say what to read; give only one")
    for path in sources or ():
        if path.suffix.lower() in AUDIO_SUFFIXES:
            raise SomasoundError(f"{path} is a recording; replay it with --log, and give that log")
    return sources or [station_folder(station)]
