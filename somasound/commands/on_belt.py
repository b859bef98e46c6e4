"""The belt's service, and the options that name a belt on this computer."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from somasound.commands import belt

if TYPE_CHECKING:
    from edge_runtime.belt.folder import BeltFolder
    from edge_runtime.config import Config
    from edge_runtime.sources.live import Capture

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
        help="A config, or full-shirt, paper-shirt or two-mics. [default: the belt's own]",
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
    import logging
    import signal

    from edge_runtime.belt.recent_errors import keeping_errors

    if emulate is None and (fast or loop):
        raise typer.BadParameter("--fast and --loop need --emulate")
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    folder = belt_folder(state)
    with keeping_errors(folder, "service"):  # A broken installation fails at these imports.
        from edge_runtime.belt.header_panel import HeaderPanel
        from edge_runtime.belt.panel import TerminalPanel
        from edge_runtime.belt.service import Service
        from edge_runtime.config import find_config

        service = Service(
            folder,
            _capturer(emulate, real_time=not fast, loop=loop),
            config_file=find_config(config) if config else None,
            recording=str(emulate) if emulate else None,
            open_panel=(lambda _: TerminalPanel()) if terminal_panel else HeaderPanel,
            in_real_time=not fast,
        )
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: service.stop())
        exit_status = service.run()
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


def _capturer(
    emulate: Path | None, *, real_time: bool, loop: bool
) -> "Callable[[Config], Capture]":
    from edge_runtime.belt.capture import capture_from_card, capture_from_file

    if emulate is None:
        return capture_from_card
    return lambda config: capture_from_file(emulate, config, real_time, loop)
