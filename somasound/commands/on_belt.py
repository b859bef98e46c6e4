"""The belt's service, and the options that name a belt on this computer."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from somasound.commands import belt

if TYPE_CHECKING:
    from edge_runtime.belt.folder import BeltFolder

StateOption = Annotated[
    Path | None,
    typer.Option(
        "--state",
        envvar="SOMASOUND_STATE",
        metavar="DIR",
        help="The belt's folder. [default: /var/lib/somasound]",
    ),
]
ConfigOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="A config, or full-shirt, paper-shirt, two-mics or neck. [default: the belt's own]",
    ),
]
EmulateOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Play this recording in place of the microphones."),
]


@belt.command()
def run(
    config: ConfigOption = None,
    state: StateOption = None,
    emulate: EmulateOption = None,
    fast: Annotated[bool, typer.Option("--fast", help="Emulate as fast as possible.")] = False,
    loop: Annotated[bool, typer.Option("--loop", help="Play the recording over and over.")] = False,
    terminal_panel: Annotated[
        bool,
        typer.Option(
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
        belt_folder(state),
        config=config,
        recording=emulate,
        fast=fast,
        loop=loop,
        terminal_panel=terminal_panel,
    )
    raise typer.Exit(exit_status)


def belt_folder(state: Path | None, *, must_exist: bool = False) -> "BeltFolder":
    from edge_runtime.belt.folder import DEFAULT_FOLDER, BeltFolder
    from edge_runtime.errors import SomasoundError

    folder = BeltFolder(state or DEFAULT_FOLDER)
    has_run = folder.log.exists() or any(folder.path.glob("errors-*.json"))
    if must_exist and not has_run:
        raise SomasoundError(
            f"{folder.path}: no belt has run here; give its folder with --state,"
            " or the station that it is paired with as --station"
        )
    return folder
