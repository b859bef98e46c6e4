"""The options that say which records to read."""

from pathlib import Path
from typing import Annotated

import typer

from somasound.commands.station_options import station_folder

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


def source_path(source: Path | None, station: Path | None) -> Path:
    from edge_runtime.errors import SomasoundError
    from edge_runtime.sources.folders import AUDIO_SUFFIXES

    if source and station:
        raise SomasoundError("SOURCE and --station both say what to read; give only one")
    path = source or station_folder(station)
    if path.suffix.lower() in AUDIO_SUFFIXES:
        raise SomasoundError(f"{path} is a recording; replay it with --log, and give that log")
    return path
