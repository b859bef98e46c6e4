"""The engineer's commands, which work on the belt itself and from its station alike."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from somasound.commands import JsonFlag, belt
from somasound.commands.on_belt import ConfigOption, EmulateOption, StateOption, belt_folder
from somasound.commands.station_options import (
    BAUD,
    Baud,
    BeltName,
    Bluetooth,
    Ports,
    Station,
    search_for,
    station_folder,
)

if TYPE_CHECKING:
    from base_station.fleet.routes import Search
    from edge_runtime.belt.microphone_checks import Finding
    from edge_runtime.belt.readings import Reading
    from firmware_bridge.client import Conversation, Peer

T = TypeVar("T")


@belt.command()
def status(
    context: typer.Context,
    state: StateOption = None,
    station: Station = None,
    ports: Ports = None,
    baud: Baud = BAUD,
    bluetooth: Bluetooth = None,
    name: BeltName = None,
    as_json: JsonFlag = False,
) -> None:
    """Say how the belt is doing."""
    from edge_runtime.belt.health import read_health
    from edge_runtime.belt.wording import describe_health

    if link := _link(context, state, station, ports, baud, bluetooth, name):
        from base_station.fleet.bench import get_health

        health = _talk(link, state, get_health)
    else:
        folder = belt_folder(state, must_exist=True)
        health = folder.log_file.use(lambda log: read_health(folder, log))
    typer.echo(health.model_dump_json() if as_json else "\n".join(describe_health(health)))


@belt.command()
def doctor(
    context: typer.Context,
    tap: Annotated[bool, typer.Option("--tap", help="Also check the wiring order.")] = False,
    config: ConfigOption = None,
    emulate: EmulateOption = None,
    state: StateOption = None,
    station: Station = None,
    ports: Ports = None,
    baud: Baud = BAUD,
    bluetooth: Bluetooth = None,
    name: BeltName = None,
    as_json: JsonFlag = False,
) -> None:
    """Check the microphones, pins, models, disk, clock and links."""
    from edge_runtime.progress import say

    findings: dict[str, Finding] = {}  # by subject, since a link that drops starts over

    def report(finding: "Finding") -> None:
        findings[finding.subject] = finding
        if not as_json:
            typer.echo(f"{'FAIL' if finding.mend else 'ok  '}  {finding.subject}: {finding.detail}")
            if finding.mend:
                typer.echo(f"      To mend: {finding.mend}.")

    prompt = say if tap else None
    if link := _link(context, state, station, ports, baud, bluetooth, name):
        from base_station.fleet.bench import check_up as check_up_over_link

        _talk(link, state, lambda peer: check_up_over_link(peer, report, prompt))
    else:
        from edge_runtime.config import find_config
        from firmware_bridge.bench.checkup import check_up

        config_file = find_config(config) if config else None
        for finding in check_up(belt_folder(state), config_file, emulate, prompt):
            report(finding)
    if as_json:
        typer.echo(json.dumps([{"ok": not it.mend, **it._asdict()} for it in findings.values()]))
    raise typer.Exit(1 if any(finding.mend for finding in findings.values()) else 0)


@belt.command()
def monitor(
    context: typer.Context,
    seconds: Annotated[
        int | None, typer.Option(min=1, help="End after so long. [default: at Ctrl-C]")
    ] = None,
    state: StateOption = None,
    station: Station = None,
    ports: Ports = None,
    baud: Baud = BAUD,
    bluetooth: Bluetooth = None,
    name: BeltName = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line a second.")] = False,
) -> None:
    """Watch levels, skin contact, faults and events live. No audio is sent."""
    from contextlib import suppress
    from itertools import count

    from base_station.fleet.bench import follow_readings
    from base_station.fleet.monitor_view import monitor_view

    link, shown = _link(context, state, station, ports, baud, bluetooth, name), count(1)
    with suppress(KeyboardInterrupt), monitor_view(as_json) as show:

        def take(belt_state: str, reading: "Reading") -> bool:
            show(belt_state, reading)
            return next(shown) != seconds

        _talk(link, state, lambda peer: follow_readings(peer, take))


@belt.command()
def errors(
    context: typer.Context,
    state: StateOption = None,
    station: Station = None,
    ports: Ports = None,
    baud: Baud = BAUD,
    bluetooth: Bluetooth = None,
    name: BeltName = None,
    as_json: JsonFlag = False,
) -> None:
    """List the belt's recent errors, also those of earlier boots."""
    from base_station.fleet.bench import get_errors
    from edge_runtime.belt.wording import describe_errors

    reply = _talk(_link(context, state, station, ports, baud, bluetooth, name), state, get_errors)
    if as_json:
        typer.echo(reply.model_dump_json(exclude={"type"}))
    else:
        typer.echo("\n".join(describe_errors(reply.errors, reply.boot_id)))


@belt.command()
def record(
    context: typer.Context,
    minutes: Annotated[float, typer.Option(help="How long to save audio, up to 60.")] = 0,
    keep_hours: Annotated[
        float, typer.Option(help="Delete it after so long, up to 720, wherever it is by then.")
    ] = 24,
    stop: Annotated[bool, typer.Option("--stop", help="Stop saving audio now.")] = False,
    state: StateOption = None,
    station: Station = None,
    ports: Ports = None,
    baud: Baud = BAUD,
    bluetooth: Bluetooth = None,
    name: BeltName = None,
) -> None:
    """Save audio for labelling. From a station, the wearer must agree with the button."""
    from base_station.fleet import take_transfer
    from edge_runtime.belt.takes import check_length, new_take_name, request_take
    from edge_runtime.progress import say
    from firmware_bridge.messages import Record

    link = _link(context, state, station, ports, baud, bluetooth, name)
    if stop:
        _talk(link, state, take_transfer.stop_recording)
        return
    duration_s, keep_s = minutes * 60, keep_hours * 3600
    check_length(duration_s, keep_s)
    if link:
        request = Record(take=new_take_name(), duration_s=duration_s, keep_s=keep_s)
        _talk(link, state, lambda peer: take_transfer.record(peer, request))
        take = request.take
    else:
        take = str(request_take(belt_folder(state, must_exist=True), duration_s, keep_s))
    say(
        f"Saving {minutes:g} min of audio, speech included, to be kept for {keep_hours:g} h."
        " Afterwards, move it to the station with: somasound belt takes --fetch"
    )
    typer.echo(take)


@belt.command()
def takes(
    context: typer.Context,
    fetch: Annotated[
        bool, typer.Option("--fetch", help="Move the finished ones to the station.")
    ] = False,
    state: StateOption = None,
    station: Station = None,
    ports: Ports = None,
    baud: Baud = BAUD,
    bluetooth: Bluetooth = None,
    name: BeltName = None,
    as_json: JsonFlag = False,
) -> None:
    """List the audio that `belt record` saved, on the belt and at the station."""
    from base_station.fleet.take_transfer import describe_takes, fetch_takes, list_takes
    from base_station.store.takes import kept_takes
    from edge_runtime.errors import SomasoundError

    link = _link(context, state, station, ports, baud, bluetooth, name)
    if not fetch:
        on_belt = _talk(link, state, list_takes).takes
    elif link:
        on_belt = _talk(link, state, lambda peer: fetch_takes(peer, link.station)).takes
    else:
        raise SomasoundError("--fetch works from a station that a belt is paired with; add --port")
    kept = kept_takes(link.station) if link else {}
    if as_json:
        at_station = [{"folder": str(path), **its.model_dump()} for path, its in kept.items()]
        print(json.dumps({"belt": [take.model_dump() for take in on_belt], "station": at_station}))
    else:
        print("\n".join(describe_takes(on_belt, kept)))


def _link(
    context: typer.Context,
    state: Path | None,
    station: Path | None,
    ports: list[str] | None,
    baud: int,
    bluetooth: bool | None,
    name: str | None,
) -> "Search | None":
    """How to reach the belt, or None if it is this computer."""
    from edge_runtime.belt.folder import DEFAULT_FOLDER
    from edge_runtime.errors import SomasoundError

    given = {
        option
        for option in context.params
        if (source := context.get_parameter_source(option)) and source.name == "COMMANDLINE"
    }
    for_here = sorted(given & {"state", "config", "emulate"})
    if given & {"station", "ports", "baud", "bluetooth", "name"}:
        if for_here:
            raise SomasoundError(
                f"--{for_here[0]} is for a belt on this computer; leave it out to use a link"
            )
    elif for_here or state or DEFAULT_FOLDER.exists() or not _is_a_station():
        return None
    return search_for(station, ports, baud, bluetooth, name)


def _is_a_station() -> bool:
    from firmware_bridge.pairing import paired_belts

    return bool(paired_belts(station_folder(None)))


def _talk(
    link: "Search | None", state: Path | None, talk: "Callable[[Peer], Conversation[T]]"
) -> T:
    if link:
        from base_station.fleet.connections import talk_to_one

        return talk_to_one(link, talk)
    from firmware_bridge.bench.local import talk_locally

    return talk_locally(belt_folder(state, must_exist=True), talk)
