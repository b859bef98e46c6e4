"""The commands that check, watch and record a belt, on the belt itself or from its station."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple, TypeVar

import typer
from typer import Option

from edge_runtime.errors import SomasoundError
from edge_runtime.progress import say
from somasound.commands import belt
from somasound.commands.options import JsonFlag, first_argument_from
from somasound.commands.station_options import (
    BAUD,
    Baud,
    BeltName,
    Bluetooth,
    ConfigOption,
    EmulateOption,
    Ports,
    StateOption,
    Station,
    belt_folder,
    search_for_belts,
    station_folder,
    was_typed,
)

if TYPE_CHECKING:
    from base_station.fleet.routes import Search
    from edge_runtime.belt.folder import BeltFolder
    from edge_runtime.belt.microphone_checks import Finding
    from edge_runtime.belt.readings import Reading
    from firmware_bridge.client import Conversation, Peer

T = TypeVar("T")


class _Target(NamedTuple):
    """The belt that a command is for."""

    link: "Search | None"  # None for a belt on this computer
    state: Path | None

    def talk(self, conversation: "Callable[[Peer], Conversation[T]]") -> T:
        if self.link:
            from base_station.fleet.connections import talk_to_one

            return talk_to_one(self.link, conversation)
        from firmware_bridge.bench.local import talk_locally

        return talk_locally(self.used_folder(), conversation)

    def used_folder(self) -> "BeltFolder":
        folder = belt_folder(self.state)
        if not (folder.log.exists() or any(folder.path.glob("errors-*.json"))):
            raise _no_belt_in(folder.path)
        return folder


def _find_belt(
    context: typer.Context,
    state: StateOption = None,
    station: Station = None,
    ports: Ports = None,
    baud: Baud = BAUD,
    bluetooth: Bluetooth = None,
    name: BeltName = None,
) -> _Target:
    """The options decide. With none, it is this computer if that is a belt, or else its belts."""
    from edge_runtime.belt.folder import DEFAULT_FOLDER

    local_options = [each for each in ("config", "emulate", "state") if was_typed(context, each)]
    link_options = ("station", "ports", "baud", "bluetooth", "name")
    if any(was_typed(context, each) for each in link_options):
        if local_options:
            raise SomasoundError(
                f"--{local_options[0]} is for a belt on this computer; leave it out to use a link"
            )
    elif local_options or state or DEFAULT_FOLDER.exists():
        return _Target(link=None, state=state)
    elif not _is_a_station():
        raise _no_belt_in(DEFAULT_FOLDER)
    return _Target(link=search_for_belts(station, ports, baud, bluetooth, name), state=None)


def _is_a_station() -> bool:
    from firmware_bridge.pairing import paired_belts  # A belt need not wait for cryptography.

    return bool(paired_belts(station_folder(None)))


def _no_belt_in(folder: Path) -> SomasoundError:
    return SomasoundError(
        f"{folder}: no belt has run here; give its folder with --state,"
        " or the station that it is paired with as --station"
    )


@belt.command()
@first_argument_from(_find_belt)
def status(target: _Target, as_json: JsonFlag = False) -> None:
    """Say how the belt is doing."""
    from edge_runtime.belt.health import read_health
    from edge_runtime.belt.wording import describe_health

    if target.link:
        from base_station.fleet.bench import get_health

        health = target.talk(get_health)
    else:
        folder = target.used_folder()
        health = folder.log_file.use(lambda log: read_health(folder, log))
    print(health.model_dump_json() if as_json else "\n".join(describe_health(health)))


@belt.command()
@first_argument_from(_find_belt)
def doctor(
    target: _Target,
    tap: Annotated[bool, Option("--tap", help="Also check the wiring order.")] = False,
    config: ConfigOption = None,
    emulate: EmulateOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Check the microphones, pins, models, disk, clock and links."""
    findings: dict[str, Finding] = {}  # by subject, since a link that drops starts over

    def report(finding: "Finding") -> None:
        findings[finding.subject] = finding
        if not as_json:
            verdict = "FAIL" if finding.mend else "ok  "
            print(f"{verdict}  {finding.subject}: {finding.detail}", flush=True)
            if finding.mend:
                print(f"      To mend: {finding.mend}.", flush=True)

    prompt = say if tap else None
    if target.link:
        from base_station.fleet.bench import check_up as check_up_over_link

        target.talk(lambda peer: check_up_over_link(peer, report, prompt))
    else:
        from edge_runtime.config import find_config
        from firmware_bridge.bench.checkup import check_up

        config_file = find_config(config) if config else None
        for finding in check_up(belt_folder(target.state), config_file, emulate, prompt):
            report(finding)
    if as_json:
        print(json.dumps([{"ok": not it.mend, **it._asdict()} for it in findings.values()]))
    raise typer.Exit(1 if any(finding.mend for finding in findings.values()) else 0)


@belt.command()
@first_argument_from(_find_belt)
def monitor(
    target: _Target,
    seconds: Annotated[
        int | None, Option(min=1, help="End after so long. [default: at Ctrl-C]")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print a JSON line a second.")] = False,
) -> None:
    """Watch levels, skin contact, faults and events live. No audio is sent."""
    from contextlib import suppress
    from itertools import count

    from base_station.fleet.bench import follow_readings
    from base_station.fleet.monitor_view import monitor_view

    seconds_shown = count(1)
    with suppress(KeyboardInterrupt), monitor_view(as_json) as show:

        def show_and_go_on(belt_state: str, reading: "Reading") -> bool:
            show(belt_state, reading)
            return seconds is None or next(seconds_shown) < seconds

        target.talk(lambda peer: follow_readings(peer, show_and_go_on))


@belt.command()
@first_argument_from(_find_belt)
def errors(target: _Target, as_json: JsonFlag = False) -> None:
    """List the belt's recent errors, also of earlier boots."""
    from base_station.fleet.bench import get_errors
    from edge_runtime.belt.wording import describe_errors

    reply = target.talk(get_errors)
    if as_json:
        print(reply.model_dump_json(exclude={"type"}))
    else:
        print("\n".join(describe_errors(reply.errors, reply.boot_id)))


@belt.command()
@first_argument_from(_find_belt)
def record(
    target: _Target,
    minutes: Annotated[float, Option(help="How long to save audio, up to 60.")] = 0,
    keep_hours: Annotated[
        float, Option(help="Delete it after so long, up to 720, wherever it is by then.")
    ] = 24,
    stop: Annotated[bool, Option("--stop", help="Stop saving audio now.")] = False,
) -> None:
    """Save audio for labelling. From a station, the wearer must agree with the button."""
    from base_station.fleet import take_transfer
    from edge_runtime.belt.takes import check_length, new_take_name, request_take
    from firmware_bridge.messages import Record

    if stop:
        target.talk(take_transfer.stop_recording)
        return
    duration_s, keep_s = minutes * 60, keep_hours * 3600
    check_length(duration_s, keep_s)
    if target.link:
        request = Record(take=new_take_name(), duration_s=duration_s, keep_s=keep_s)
        target.talk(lambda peer: take_transfer.record(peer, request))
        take = request.take
    else:
        take = str(request_take(target.used_folder(), duration_s, keep_s))
    say(
        f"Saving {minutes:g} min of audio, speech included, to be kept for {keep_hours:g} h."
        " Afterwards, move it to the station with: somasound belt takes --fetch"
    )
    print(take)


@belt.command()
@first_argument_from(_find_belt)
def takes(
    target: _Target,
    fetch: Annotated[
        bool, Option("--fetch", help="Move the finished ones to the station.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """List or fetch the audio that `belt record` saved."""
    from base_station.fleet.take_transfer import describe_takes, fetch_takes, list_takes
    from base_station.store.takes import kept_takes

    link = target.link
    if not fetch:
        on_belt = target.talk(list_takes).takes
    elif link:
        on_belt = target.talk(lambda peer: fetch_takes(peer, link.station)).takes
    else:
        raise SomasoundError("--fetch works from a station that a belt is paired with; add --port")
    kept = kept_takes(link.station) if link else {}
    if as_json:
        at_station = [{"folder": str(path), **its.model_dump()} for path, its in kept.items()]
        print(json.dumps({"belt": [take.model_dump() for take in on_belt], "station": at_station}))
    else:
        print("\n".join(describe_takes(on_belt, kept)))
