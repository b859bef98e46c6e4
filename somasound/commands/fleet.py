"""The commands that need only the station's own folder."""

import json
from collections.abc import Callable
from typing import Annotated

import typer

from somasound.commands import JsonFlag, app, belt
from somasound.commands.station_options import (
    Station,
    station_folder,
)

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


@app.command()
def fleet(station: Station = None, as_json: JsonFlag = False) -> None:
    """List each belt's last sync, backlog and faults."""
    from base_station.fleet.overview import describe_fleet, list_fleet

    belts = list_fleet(station_folder(station))
    print(json.dumps(belts, indent=1) if as_json else describe_fleet(belts))


@app.command()
def forget(
    wearer: Annotated[str, typer.Argument(help="The pseudonym.")],
    station: Station = None,
    yes: Yes = False,
    unseen: Annotated[
        bool, typer.Option("--unseen", help="Accept a wearer that no sync has shown yet.")
    ] = False,
) -> None:
    """Delete a wearer for good, here and on every belt."""
    from base_station.fleet.wearers import forget_wearer
    from base_station.store.mending import mend_if_damaged
    from base_station.store.store import STORE_NAME, Store

    mend_if_damaged(station_folder(station) / STORE_NAME)
    with Store(station_folder(station) / STORE_NAME, create=unseen) as store:
        print(forget_wearer(store, wearer, _confirmer(yes), even_if_unknown=unseen))


@belt.command()
def retire(
    name: Annotated[str, typer.Argument(help="The belt's name or id.")],
    station: Station = None,
    yes: Yes = False,
) -> None:
    """Unpair a lost or re-flashed belt. Its data stays."""
    from base_station.fleet.overview import retire_belt

    print(retire_belt(station_folder(station), name, _confirmer(yes)))


def _confirmer(yes: bool) -> Callable[[str], bool]:
    return lambda question: yes or typer.confirm(question, abort=True, err=True)
