"""The commands that run on the belt itself."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from somasound.commands import JsonFlag, belt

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
        )
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: service.stop())
        exit_status = service.run()
    raise typer.Exit(exit_status)


@belt.command()
def status(state: StateOption = None, as_json: JsonFlag = False) -> None:
    """Say how the belt is doing."""
    from edge_runtime.belt.health import read_health
    from edge_runtime.belt.wording import describe_health
    from edge_runtime.log.event_log import EventLog

    folder = belt_folder(state, must_exist=True)
    with EventLog(folder.log, create=False) as log:
        health = read_health(folder, log)
    typer.echo(health.model_dump_json() if as_json else "\n".join(describe_health(health)))


@belt.command()
def record(
    minutes: Annotated[float | None, typer.Option(help="How long to save audio, up to 60.")] = None,
    keep_hours: Annotated[
        float, typer.Option(help="Delete it after the belt has run for so long, up to 720.")
    ] = 24,
    stop: Annotated[bool, typer.Option("--stop", help="Stop saving audio now.")] = False,
    state: StateOption = None,
) -> None:
    """Save audio for labelling. The light stays on meanwhile, and the audio expires."""
    from edge_runtime.belt.takes import request_take, stop_takes
    from edge_runtime.errors import SomasoundError

    folder = belt_folder(state, must_exist=True)
    if stop:
        stop_takes(folder)
        return
    if minutes is None or not (0 < minutes <= 60 and 0 < keep_hours <= 720):
        raise SomasoundError("say how long: --minutes up to 60, and --keep-hours up to 720")
    take = request_take(folder, minutes * 60, keep_hours * 3600)
    typer.echo(
        f"Saving {minutes:g} min of audio, speech included. It is deleted once the belt has run"
        f" for another {keep_hours:g} h.",
        err=True,
    )
    typer.echo(take)


def belt_folder(state: Path | None, *, must_exist: bool = False) -> "BeltFolder":
    from edge_runtime.belt.folder import DEFAULT_FOLDER, BeltFolder
    from edge_runtime.errors import SomasoundError

    folder = BeltFolder(state or DEFAULT_FOLDER)
    if must_exist and not folder.log.exists():
        raise SomasoundError(f"{folder.path}: no belt has run here; give its folder with --state")
    return folder


def _capturer(
    emulate: Path | None, *, real_time: bool, loop: bool
) -> "Callable[[Config], Capture]":
    from edge_runtime.belt.capture import capture_from_card, capture_from_file

    if emulate is None:
        return capture_from_card
    return lambda config: capture_from_file(emulate, config, real_time, loop)
