"""Preparing a belt's card."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from somasound.commands import belt
from somasound.commands.station_options import Station, station_folder


class Board(StrEnum):
    pi5 = "pi5"
    pi4 = "pi4"
    zero2w = "zero2w"


class Clock(StrEnum):
    built_in = "built-in"
    built_in_charged = "built-in-charged"
    ds3231 = "ds3231"
    none = "none"


@belt.command()
def provision(
    boot_dir: Annotated[Path, typer.Argument(help="Where the card's bootfs is mounted.")],
    board: Annotated[Board, typer.Option(case_sensitive=False, help="The belt's Raspberry Pi.")],
    config: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="A config or a preset. [default: the card's own, else full-shirt or two-mics]",
        ),
    ] = None,
    name: Annotated[str | None, typer.Option(help="What the station calls the belt.")] = None,
    clock: Annotated[
        Clock | None,
        typer.Option(
            case_sensitive=False,
            help="The battery-backed clock. Charge only a rechargeable cell."
            " [default: built-in on a Pi 5, else ds3231]",
        ),
    ] = None,
    bluetooth: Annotated[bool, typer.Option(help="Let the belt sync over Bluetooth.")] = True,
    station: Station = None,
    ssh_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Let this public key log in as engineer.")
    ] = None,
    downloads: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to keep downloads for the next card.")
    ] = None,
    debian_mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="[default: the one that apt uses here]")
    ] = None,
) -> None:
    """Prepare a freshly imaged card, and pair it with this station."""
    from platformdirs import user_cache_path

    from base_station.fleet.membership import introduce
    from firmware_bridge.provision import prepare

    belt_id, changes = prepare.provision(
        boot_dir,
        board.value,
        station=station_folder(station),
        downloads=(downloads or user_cache_path("somasound")).absolute(),
        config=config,
        name=name,
        ssh_key=ssh_key,
        debian_mirror=debian_mirror,
        clock=clock.value if clock else None,
        bluetooth=bluetooth,
    )
    done = f"{changes} files changed" if changes else "nothing needed changing"
    paired = introduce(station_folder(station), belt_id)
    typer.echo(f"The card of {paired} is ready ({done}). Eject it, and start the belt.")
