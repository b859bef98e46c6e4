"""The belt's end of the link."""

from pathlib import Path
from typing import Annotated

import typer

from somasound.commands import belt
from somasound.commands.on_belt import StateOption
from somasound.commands.station_options import BAUD, Baud, Ports, Station, station_folder


@belt.command()
def pair(
    state: Annotated[Path, typer.Argument(help="The belt's state folder.")],
    station: Station = None,
    name: Annotated[str | None, typer.Option(help="What the station calls the belt.")] = None,
) -> None:
    """Pair a belt that runs on this computer. Cards are paired by `provision`."""
    from base_station.fleet.membership import introduce
    from edge_runtime.belt.folder import BeltFolder
    from firmware_bridge import pairing

    folder, station = BeltFolder(state), station_folder(station)
    folder.create()
    print(f"Paired {introduce(station, pairing.pair(station, folder.keys, name))}.")


@belt.command()
def serve(
    context: typer.Context,
    state: StateOption = None,
    log: Annotated[
        Path | None, typer.Option(metavar="DB", help="Instead, serve a replay's log to --station.")
    ] = None,
    station: Station = None,
    ports: Ports = None,
    baud: Baud = BAUD,
    bluetooth: Annotated[bool, typer.Option("--bluetooth", help="Serve Bluetooth too.")] = False,
) -> None:
    """Answer the station. With no link named, on a pseudo-terminal."""
    import logging
    import shlex

    from edge_runtime.belt.folder import DEFAULT_FOLDER, BeltFolder
    from edge_runtime.belt.recent_errors import keeping_errors
    from edge_runtime.errors import SomasoundError
    from edge_runtime.progress import say
    from firmware_bridge import desk, link_service

    def announce(device: str) -> None:
        print(device, flush=True)
        where = ["--station", str(station)] if station else []
        say(f"In another terminal: {shlex.join(['somasound', 'sync', '--port', device, *where])}")

    source = context.get_parameter_source("state")
    if log and source and source.name == "COMMANDLINE":
        raise SomasoundError("give --state or --log, not both")
    folder = (
        desk.desk_belt(log, station_folder(station)) if log else BeltFolder(state or DEFAULT_FOLDER)
    )
    on_pty = None if ports or bluetooth else announce
    logging.basicConfig(format="%(message)s")
    with keeping_errors(folder, "link"):
        link_service.serve(folder, ports or (), baud, bluetooth=bluetooth, on_pty=on_pty)
