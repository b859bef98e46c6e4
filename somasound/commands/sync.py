"""The commands with which a station reaches its belts."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from edge_runtime.progress import say
from somasound.commands import app, belt
from somasound.commands.options import JsonFlag, first_argument_from
from somasound.commands.station_options import search_for_belts

if TYPE_CHECKING:
    from base_station.fleet.routes import Search
    from base_station.fleet.sync import SyncResult


@app.command()
@first_argument_from(search_for_belts)
def sync(
    search: "Search",
    watch: Annotated[bool, Option("--watch", help="Keep syncing belts that come.")] = False,
    every: Annotated[
        float, Option(min=1, help="With --watch, seconds between two syncs of a belt.")
    ] = 300,
    unit: Annotated[
        bool, Option("--unit", help="Print a systemd unit that watches with these options.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Fetch new records from every paired belt in reach. A home also delivers to its clinic."""
    from dataclasses import asdict

    from base_station.fleet.watching import systemd_unit

    def report(result: "SyncResult") -> None:
        print(json.dumps(asdict(result)) if as_json else result.describe(), flush=True)

    if unit:
        print(systemd_unit(search, every), end="")
    elif watch:
        _keep_syncing(search, every, report)
    elif not _sync_once(search, report):
        raise typer.Exit(1)


def _keep_syncing(search: "Search", every_s: float, report: Callable[["SyncResult"], None]) -> None:
    from base_station.clinic.after_sync import DeliveryThread, carry_out_orders
    from base_station.fleet.watching import Watcher

    delivery = DeliveryThread(search.station, every_s)

    def report_and_deliver(result: "SyncResult") -> None:
        report(result)
        delivery.deliver_soon()

    watcher = Watcher(search, every_s, report_and_deliver, carry_out_orders)
    delivery.start()
    watcher.run()


def _sync_once(search: "Search", report: Callable[["SyncResult"], None]) -> bool:
    """Whether every belt synced, and a home's records reached its clinic's storage."""
    from base_station import HOME_KEY
    from base_station.clinic.after_sync import carry_out_orders, try_to_deliver
    from base_station.fleet.connections import sync_all

    def deliver() -> bool:
        delivered, news = try_to_deliver(search.station)
        if news:
            say(news)
        return delivered

    is_home = (search.station / HOME_KEY).exists()
    # The first delivery fetches the orders that this sync carries out.
    storage_is_up = is_home and deliver()
    all_synced = True
    for outcome in sync_all(search, carry_out_orders):
        if isinstance(outcome, Exception):
            say(f"error: {outcome}")
            all_synced = False
        else:
            report(outcome)
    if not is_home:
        return all_synced
    delivered = storage_is_up and deliver()
    return all_synced and delivered


@belt.command()
@first_argument_from(search_for_belts)
def update(
    search: "Search",
    files: Annotated[
        list[str], Argument(help="Bundles or shipped models, and a config or a preset.")
    ],
) -> None:
    """From the station, send a belt new models or a new config."""
    from base_station.fleet.connections import talk_to_one
    from base_station.fleet.updating import build_package, describe_update, send_update

    package = build_package(files)
    outcome = talk_to_one(search, lambda peer: send_update(peer, package, search.station))
    print(describe_update(*outcome))


@belt.command()
@first_argument_from(search_for_belts)
def assign(
    search: "Search",
    wearer: Annotated[str | None, Argument(help="A pseudonym. [default: random]")] = None,
) -> None:
    """From the station, hand a belt to another wearer."""
    from base_station.fleet.connections import talk_to_one
    from base_station.fleet.wearers import assign_wearer
    from base_station.store.store import STORE_NAME, Store

    search.wanted()  # With no belt paired, this says so before a store is made.
    with Store(search.station / STORE_NAME) as store:
        print(talk_to_one(search, lambda peer: assign_wearer(peer, store, wearer)))
