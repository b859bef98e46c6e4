"""The commands that set a belt up and run it."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from edge_runtime.errors import SomasoundError
from edge_runtime.progress import say
from somasound.commands import belt
from somasound.commands.station_options import (
    BAUD,
    Baud,
    ConfigOption,
    EmulateOption,
    Ports,
    StateOption,
    Station,
    Yes,
    belt_folder,
    confirmer,
    station_folder,
    was_typed,
)


@belt.command()
def provision(
    boot_dir: Annotated[Path, Argument(help="Where the card's bootfs is mounted.")],
    board: Annotated[
        Literal["pi5", "pi4", "zero2w"],
        Option(case_sensitive=False, help="The belt's Raspberry Pi."),
    ],
    config: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="A config or a preset. [default: the card's own, else full-shirt or two-mics]",
        ),
    ] = None,
    name: Annotated[str | None, Option(help="What the station calls the belt.")] = None,
    clock: Annotated[
        Literal["built-in", "built-in-charged", "ds3231", "none"] | None,
        Option(
            case_sensitive=False,
            help="The battery-backed clock. Charge only a rechargeable cell."
            " [default: built-in on a Pi 5, else ds3231]",
        ),
    ] = None,
    bluetooth: Annotated[bool, Option(help="Let the belt sync over Bluetooth.")] = True,
    station: Station = None,
    ssh_key: Annotated[
        Path | None, Option(metavar="FILE", help="Let this public key log in as engineer.")
    ] = None,
    downloads: Annotated[
        Path | None, Option(metavar="DIR", help="Where to keep downloads for the next card.")
    ] = None,
    debian_mirror: Annotated[
        str | None, Option(metavar="URL", help="[default: the one that apt uses here]")
    ] = None,
) -> None:
    """Prepare a freshly imaged card, and pair it with this station."""
    from platformdirs import user_cache_path

    from base_station.fleet.membership import introduce
    from firmware_bridge.provision import prepare

    station = station_folder(station)
    belt_id, changes = prepare.provision(
        boot_dir,
        board,
        station=station,
        downloads=(downloads or user_cache_path("somasound")).absolute(),
        config=config,
        name=name,
        ssh_key=ssh_key,
        debian_mirror=debian_mirror,
        clock=clock,
        bluetooth=bluetooth,
    )
    done = f"{changes} files changed" if changes else "nothing needed changing"
    paired = introduce(station, belt_id)
    print(f"The card of {paired} is ready ({done}). Eject it, and start the belt.")


@belt.command()
def run(
    config: ConfigOption = None,
    state: StateOption = None,
    emulate: EmulateOption = None,
    fast: Annotated[bool, Option("--fast", help="Emulate as fast as possible.")] = False,
    loop: Annotated[bool, Option("--loop", help="Play the recording over and over.")] = False,
    terminal_panel: Annotated[
        bool,
        Option(
            "--terminal-panel",
            help="Print the light, and take Enter as a press and the line 'hold' as a hold.",
        ),
    ] = False,
) -> None:
    """Listen and log until stopped."""
    from edge_runtime.belt.__main__ import run_service

    if emulate is None and (fast or loop):
        raise typer.BadParameter("--fast and --loop need --emulate")
    if fast and loop:
        raise typer.BadParameter("--loop plays in real time; leave out --fast")
    exit_status = run_service(
        state,
        config=config,
        recording=emulate,
        fast=fast,
        loop=loop,
        terminal_panel=terminal_panel,
    )
    raise typer.Exit(exit_status)


@belt.command()
def pair(
    state: Annotated[Path, Argument(help="The belt's state folder.")],
    station: Station = None,
    name: Annotated[str | None, Option(help="What the station calls the belt.")] = None,
) -> None:
    """Pair a belt that runs on this computer. Cards are paired by `provision`."""
    from base_station.fleet.membership import introduce
    from firmware_bridge import pairing

    folder, station = belt_folder(state), station_folder(station)
    folder.create()
    print(f"Paired {introduce(station, pairing.pair(station, folder.keys, name))}.")


@belt.command()
def serve(
    context: typer.Context,
    state: StateOption = None,
    log: Annotated[
        Path | None, Option(metavar="DB", help="Instead, serve a replay's log to --station.")
    ] = None,
    station: Station = None,
    ports: Ports = None,
    baud: Baud = BAUD,
    bluetooth: Annotated[bool, Option("--bluetooth", help="Serve Bluetooth too.")] = False,
) -> None:
    """Answer the station. With no link named, on a pseudo-terminal."""
    import logging
    import shlex

    from edge_runtime.belt.recent_errors import keeping_errors
    from firmware_bridge import desk, link_service

    def announce(device: str) -> None:
        print(device, flush=True)
        where = ["--station", str(station)] if station else []
        say(f"In another terminal: {shlex.join(['somasound', 'sync', '--port', device, *where])}")

    if log and was_typed(context, "state"):
        raise SomasoundError("give --state or --log, not both")
    folder = desk.desk_belt(log, station_folder(station)) if log else belt_folder(state)
    on_pty = None if ports or bluetooth else announce
    logging.basicConfig(format="%(message)s")
    with keeping_errors(folder, "link"):
        link_service.serve(folder, ports or (), baud, bluetooth=bluetooth, on_pty=on_pty)


@belt.command()
def retire(
    name: Annotated[str, Argument(help="The belt's name or id.")],
    station: Station = None,
    yes: Yes = False,
) -> None:
    """Unpair a lost or re-flashed belt. Its data stays."""
    from base_station.fleet.membership import retire_belt

    print(retire_belt(station_folder(station), name, confirmer(yes)))
