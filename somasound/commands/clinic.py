"""The commands that join homes to a clinic."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from edge_runtime.errors import SomasoundError
from edge_runtime.progress import say
from somasound.commands import NEEDS_ATTENTION, clinic
from somasound.commands.options import JsonFlag
from somasound.commands.station_options import (
    BeltName,
    Station,
    Yes,
    confirmer,
    station_folder,
)

if TYPE_CHECKING:
    from base_station.clinic.storage import StorageSettings

_STORAGE_HELP = "A folder, or a .toml file with the settings of an SFTP server or an S3 bucket."
HomeName = Annotated[str, Argument(metavar="HOME", help="What the clinic calls the home.")]
OtherStorage = Annotated[
    str | None,
    Option(metavar="PATH", help=f"Another way to the same storage. {_STORAGE_HELP}"),
]


@clinic.command()
def init(storage: Annotated[str, Argument(help=_STORAGE_HELP)], station: Station = None) -> None:
    """Make this computer a clinic."""
    from base_station import CLINIC_KEY
    from base_station.clinic.registry import create
    from base_station.clinic.storage import read_settings

    folder = station_folder(station)
    settings = create(folder, read_settings(storage)).storage
    print(f"The clinic is set up, with its storage at {settings.url}.")
    if settings.host_key:
        print(f"Only the server with the host key {settings.host_key} is trusted.")
    print(f"Keep a safe copy of {folder / CLINIC_KEY}. Nothing else opens the storage's data.")


@clinic.command()
def enrol(
    home: HomeName,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The home's key. [default: HOME.key]")
    ] = None,
    storage: OtherStorage = None,
    station: Station = None,
) -> None:
    """Write the one file that a home needs."""
    from base_station.clinic.collecting import collect_from
    from base_station.clinic.registry import open_clinic

    out = out or Path(f"{home}.key")
    with open_clinic(station_folder(station)) as opened:
        collect_from(opened, opened.enrol(home, out, _settings(storage)))
    print(f"Wrote {out}. Take it to the home privately, and run there:")
    print(f"  somasound clinic join {out.name}")


@clinic.command()
def join(
    file: Annotated[Path, Argument(help="From `clinic enrol`.")],
    storage: OtherStorage = None,
    station: Station = None,
) -> None:
    """At a home: deliver to the clinic with every sync."""
    from base_station.clinic import home

    key = home.join(station_folder(station), file, _settings(storage))
    print(f"This station is {key.name}, and each sync delivers all it holds. Delete {file} now.")


@clinic.command()
def collect(
    station: Station = None,
    again: Annotated[
        bool, Option("--again", help="Read and check every parcel, not only the new ones.")
    ] = False,
    watch: Annotated[
        bool, Option("--watch", help="Keep collecting, and notify of new alerts.")
    ] = False,
    every: Annotated[
        float, Option(min=1, help="With --watch, seconds between two collections.")
    ] = 3600,
    as_json: JsonFlag = False,
) -> None:
    """Fetch what the homes have delivered."""
    import sqlite3
    from dataclasses import asdict

    from base_station.clinic import collecting
    from base_station.clinic.registry import require_clinic
    from base_station.oversight.notifying import notify
    from base_station.oversight.overview import survey

    def collect_once() -> bool:
        nonlocal again
        results, notices = collecting.collect(folder, again=again)
        again = False
        for result in results:
            print(json.dumps(asdict(result)) if as_json else result.describe(), flush=True)
        for notice in notices:
            say(f"notice: {notice}")
        return bool(notices or any(result.missing for result in results))

    require_clinic(folder := station_folder(station))
    if not watch:
        raise typer.Exit(NEEDS_ATTENTION if collect_once() else 0)
    while True:
        # While the storage is down, belts fall silent, and that is notified too.
        for step in (collect_once, lambda: notify(folder, survey([folder]))):
            try:
                step()
            except (SomasoundError, OSError, sqlite3.DatabaseError) as error:
                say(f"error: {error}")
        time.sleep(every)


@clinic.command()
def status(station: Station = None, as_json: JsonFlag = False) -> None:
    """List the homes, and how far each order has come."""
    from base_station.clinic.status import clinic_status, describe_status

    found = clinic_status(station_folder(station))
    print(json.dumps(found, indent=1) if as_json else describe_status(found))


@clinic.command()
def assign(
    home: HomeName,
    wearer: Annotated[str | None, Argument(help="A pseudonym. [default: random]")] = None,
    belt: BeltName = None,
    station: Station = None,
) -> None:
    """Hand a home's belt to another wearer."""
    from base_station.clinic.clinic_orders import order_assignment
    from base_station.clinic.registry import open_clinic

    with open_clinic(station_folder(station)) as opened:
        wearer = order_assignment(opened, home, wearer, belt)
    print(f"The belt at {home} records for {wearer} from its next sync on.")


@clinic.command()
def update(
    files: Annotated[
        list[str], Argument(help="Bundles or shipped models, and a config or a preset.")
    ],
    homes: Annotated[
        list[str] | None, Option("--home", metavar="HOME", help="May be repeated.")
    ] = None,
    all_homes: Annotated[bool, Option("--all", help="Every home.")] = False,
    belt: BeltName = None,
    station: Station = None,
) -> None:
    """Send homes' belts new models or a new config."""
    from base_station.clinic.clinic_orders import order_update
    from base_station.clinic.registry import open_clinic

    if bool(homes) == all_homes:
        raise SomasoundError("say where it goes, with either --home HOME or --all")
    with open_clinic(station_folder(station)) as opened:
        homes = homes or [home.name for home in opened.registry.homes if not home.revoked]
        order_update(opened, homes, files, belt)
    print(f"Sent to {', '.join(homes) or 'no home'}. `somasound clinic status` shows how far.")


@clinic.command()
def revoke(home: HomeName, station: Station = None, yes: Yes = False) -> None:
    """Stop trusting a lost home. Its data stays."""
    from base_station.clinic import collecting
    from base_station.clinic.registry import open_clinic

    with open_clinic(station_folder(station)) as opened:
        enrolled = opened.home(home)
        confirmer(yes)(f"Revoke {home}? What it has not delivered stays on its station.")
        collecting.revoke(opened, enrolled)
    print(f"Revoked {home}. Its key holds credentials for the storage, so have those withdrawn.")


@clinic.command()
def restore(
    key: Annotated[Path, Argument(help="Your copy of clinic.key.")],
    storage: OtherStorage = None,
    station: Station = None,
) -> None:
    """Bring a lost clinic back from its key and the storage."""
    from datetime import datetime

    from base_station.clinic import registry

    found = registry.restore(station_folder(station), key, _settings(storage))
    if found.issued_ns:
        when = datetime.fromtimestamp(found.issued_ns / 1e9)
        print(f"The registry is of {when:%Y-%m-%d %H:%M}. Repeat any later `forget` or `revoke`.")
    collect(station)


@clinic.command()
def notify(
    urls: Annotated[list[str] | None, Argument(metavar="URL", help="Apprise addresses.")] = None,
    off: Annotated[bool, Option("--off", help="Send no more.")] = False,
    station: Station = None,
) -> None:
    """Say where `fleet` sends word of new alerts, and send a test."""
    from base_station.oversight.notifying import set_up

    if bool(urls) == off:
        raise SomasoundError("give either an Apprise address, or --off")
    if not (folder := station_folder(station)).is_dir():
        raise SomasoundError(f"{folder} is no station or clinic; give one with --station")
    set_up(folder, urls or [])
    print("Notifications are off." if off else "A test message is on its way.")


def _settings(given: str | None) -> "StorageSettings | None":
    from base_station.clinic.storage import read_settings

    return read_settings(given) if given else None
