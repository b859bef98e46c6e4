"""Options that name a station or a belt, the link between them, and which records to read."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from edge_runtime.errors import SomasoundError

if TYPE_CHECKING:
    from base_station.fleet.routes import Search
    from edge_runtime.belt.folder import BeltFolder

BAUD = 115_200
Station = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="The station's keys and store. [default: $SOMASOUND_STATION, or your data folder]",
    ),
]
Ports = Annotated[
    list[str] | None,
    Option("--port", metavar="DEVICE", help="Use this serial port. May be repeated."),
]
Baud = Annotated[int, Option(min=1200, max=12_000_000, metavar="RATE", help="The speed of a UART.")]
Bluetooth = Annotated[
    bool | None,
    Option(help="Look for belts over Bluetooth. [default: unless --port is given]"),
]
BeltName = Annotated[
    str | None, Option("--belt", metavar="NAME", help="Only the belt of this name or id.")
]
Yes = Annotated[bool, Option("--yes", help="Do not ask first.")]
StateOption = Annotated[
    Path | None,
    Option(
        "--state",
        envvar="SOMASOUND_STATE",
        metavar="DIR",
        help="The belt's folder. [default: /var/lib/somasound]",
    ),
]
ConfigOption = Annotated[
    str | None,
    Option(
        metavar="FILE",
        help="A config, or full-shirt, paper-shirt, two-mics or neck. [default: the belt's own]",
    ),
]
EmulateOption = Annotated[
    Path | None,
    Option(metavar="FILE", help="Play this recording in place of the microphones."),
]
Sources = Annotated[
    list[Path] | None,
    Argument(
        metavar="[SOURCE]...",
        help="Folders of stations, clinics or belts, or logs from replay --log."
        " [default: this station]",
        show_default=False,
    ),
]
Wearer = Annotated[str | None, Option(metavar="PSEUDONYM", help="Needed when there are several.")]
Since = Annotated[
    str | None,
    Option("--from", metavar="DATE", help="The first day: 2026-03-28, or 2026-03-28T14:30."),
]
Until = Annotated[
    str | None, Option("--to", metavar="DATE", help="The last day, or the time to stop at.")
]
Zone = Annotated[
    str | None,
    Option(metavar="NAME", help="Such as Europe/Berlin. [default: this computer's]"),
]


def confirmer(yes: bool) -> Callable[[str], bool]:
    return lambda question: yes or typer.confirm(question, abort=True, err=True)


def station_folder(station: Path | None) -> Path:
    """A station may have no service running, so each use of it deletes the audio that is due."""
    from base_station.store.takes import expire_takes
    from firmware_bridge.pairing import default_station_folder

    folder = station or default_station_folder()
    expire_takes(folder)
    return folder


def source_paths(sources: list[Path] | None, station: Path | None) -> list[Path]:
    from base_station.store.takes import expire_takes
    from edge_runtime.sources.folders import AUDIO_SUFFIXES

    if sources and station:
        raise SomasoundError("SOURCE and --station both say what to read; give only one")
    for path in sources or ():
        if path.suffix.lower() in AUDIO_SUFFIXES:
            raise SomasoundError(f"{path} is a recording; replay it with --log, and give that log")
        with suppress(OSError):  # A read-only copy must still be readable.
            expire_takes(path)
    return sources or [station_folder(station)]


def search_for_belts(
    station: Station = None,
    ports: Ports = None,
    baud: Baud = BAUD,
    bluetooth: Bluetooth = None,
    name: BeltName = None,
) -> "Search":
    from base_station.fleet.routes import Search

    return Search(station_folder(station), ports or (), baud, bluetooth, name)


def belt_folder(state: Path | None) -> "BeltFolder":
    from edge_runtime.belt.folder import DEFAULT_FOLDER, BeltFolder

    return BeltFolder(state or DEFAULT_FOLDER)


def was_typed(context: typer.Context, option: str) -> bool:
    """Whether `option` is on the command line, and not a default or from the environment."""
    source = context.get_parameter_source(option)
    return source is not None and source.name == "COMMANDLINE"
