"""The options that name a station, and say how it reaches its belts."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from base_station.fleet.routes import Search

BAUD = 115_200
Station = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="The station's keys and store. [default: $SOMASOUND_STATION, or your data folder]",
    ),
]
Ports = Annotated[
    list[str] | None,
    typer.Option("--port", metavar="DEVICE", help="Use this serial port. May be repeated."),
]
Baud = Annotated[
    int, typer.Option(min=1200, max=12_000_000, metavar="RATE", help="The speed of a UART.")
]
Bluetooth = Annotated[
    bool | None,
    typer.Option(help="Look for belts over Bluetooth. [default: unless --port is given]"),
]
BeltName = Annotated[
    str | None, typer.Option("--belt", metavar="NAME", help="Only the belt of this name or id.")
]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


def confirmer(yes: bool) -> Callable[[str], bool]:
    return lambda question: yes or typer.confirm(question, abort=True, err=True)


def station_folder(station: Path | None) -> Path:
    """Every command that uses a station comes through here, so its audio expires here too."""
    from base_station.store.takes import expire_takes
    from firmware_bridge.pairing import default_station_folder

    folder = station or default_station_folder()
    expire_takes(folder)
    return folder


def search_for(
    station: Path | None,
    ports: list[str] | None,
    baud: int,
    bluetooth: bool | None,
    name: str | None,
) -> "Search":
    from base_station.fleet.routes import Search

    return Search(station_folder(station), ports or (), baud, bluetooth, name)
