"""The commands with which a station reaches its belts."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from somasound.commands import JsonFlag, app, belt
from somasound.commands.station_options import (
    BAUD,
    Baud,
    BeltName,
    Bluetooth,
    Ports,
    Station,
    search_for,
)

if TYPE_CHECKING:
    from base_station.fleet.sync import SyncResult


@app.command()
def sync(
    station: Station = None,
    ports: Ports = None,
    baud: Baud = BAUD,
    bluetooth: Bluetooth = None,
    name: BeltName = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep syncing belts that come.")] = False,
    every: Annotated[
        float, typer.Option(min=1, help="With --watch, seconds between two syncs of a belt.")
    ] = 300,
    unit: Annotated[
        bool, typer.Option("--unit", help="Print a systemd unit that watches with these options.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Fetch new records from every paired belt in reach. A home also delivers to its clinic."""
    from dataclasses import asdict

    from base_station import HOME_KEY
    from base_station.clinic.after_sync import DeliveryThread, carry_out_orders, try_to_deliver
    from base_station.fleet.connections import sync_all
    from base_station.fleet.watching import Watcher, systemd_unit
    from edge_runtime.progress import say

    def report(result: "SyncResult") -> None:
        print(json.dumps(asdict(result)) if as_json else result.describe(), flush=True)

    search = search_for(station, ports, baud, bluetooth, name)
    if unit:
        print(systemd_unit(search, every), end="")
        return
    if watch:
        delivery = DeliveryThread(search.station, every)

        def report_and_deliver(result: "SyncResult") -> None:
            report(result)
            delivery.deliver_soon()

        watcher = Watcher(search, every, report_and_deliver, carry_out_orders)
        delivery.start()
        watcher.run()

    def deliver() -> bool:
        delivered, news = try_to_deliver(search.station)
        if news:
            say(news)
        return delivered

    # The first delivery fetches the orders that this sync carries out.
    is_home, failed = (search.station / HOME_KEY).exists(), False
    storage_is_up = is_home and deliver()
    for outcome in sync_all(search, carry_out_orders):
        if isinstance(outcome, Exception):
            say(f"error: {outcome}")
            failed = True
        else:
            report(outcome)
    if is_home and not (storage_is_up and deliver()):
        failed = True
    raise typer.Exit(1 if failed else 0)


@belt.command()
def update(
    files: Annotated[
        list[str], typer.Argument(help="Bundles or shipped models, and a config or a preset.")
    ],
    station: Station = None,
    ports: Ports = None,
    baud: Baud = BAUD,
    bluetooth: Bluetooth = None,
    name: BeltName = None,
) -> None:
    """From the station, send a belt new models or a new config."""
    from base_station.fleet.connections import talk_to_one
    from base_station.fleet.updating import build_package, describe_update, send_update

    search, content = search_for(station, ports, baud, bluetooth, name), build_package(files)
    print(describe_update(*talk_to_one(search, lambda p: send_update(p, content, search.station))))


@belt.command()
def assign(
    wearer: Annotated[str | None, typer.Argument(help="A pseudonym. [default: random]")] = None,
    station: Station = None,
    ports: Ports = None,
    baud: Baud = BAUD,
    bluetooth: Bluetooth = None,
    name: BeltName = None,
) -> None:
    """From the station, hand a belt to another wearer."""
    from base_station.fleet.connections import talk_to_one
    from base_station.fleet.wearers import assign_wearer
    from base_station.store.store import STORE_NAME, Store

    search = search_for(station, ports, baud, bluetooth, name)
    search.wanted()
    with Store(search.station / STORE_NAME) as store:
        print(talk_to_one(search, lambda peer: assign_wearer(peer, store, wearer)))
