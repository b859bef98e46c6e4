"""The commands that watch over belts and wearers, with no link to a belt."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from edge_runtime.errors import SomasoundError
from edge_runtime.progress import say
from somasound.commands import NEEDS_ATTENTION, app
from somasound.commands.options import JsonFlag
from somasound.commands.station_options import (
    Sources,
    Station,
    Wearer,
    Yes,
    Zone,
    confirmer,
    source_paths,
    station_folder,
)


@app.command()
def fleet(
    sources: Sources = None,
    station: Station = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Also write it as an HTML page.")
    ] = None,
    days: Annotated[int, Option(min=5, max=366, metavar="N", help="Days to show.")] = 7,
    silent_hours: Annotated[
        float, Option(min=0, metavar="H", help="Alert after so long without a sync.")
    ] = 36,
    min_wear: Annotated[
        float, Option(min=0, max=24, metavar="H", help="Alert below so much wear a day.")
    ] = 4,
    seen: Annotated[bool, Option("--seen", help="End the alerts about the damage so far.")] = False,
    zone: Zone = None,
    as_json: JsonFlag = False,
) -> None:
    """Show each belt's wear, faults and last sync, worst first."""
    from base_station.oversight import display, notifying
    from base_station.oversight.overview import Limits, survey

    paths = source_paths(sources, station)
    belts = survey(paths, Limits(days, silent_hours, min_wear, zone))
    if seen:
        notifying.accept_damage(paths[0], belts)
    listed = [display.as_json(each) for each in belts]
    print(json.dumps(listed, indent=1) if as_json else display.describe(belts), flush=True)
    if out:
        display.write_fleet_page(belts, out)
        say(f"wrote {out}")
    notifying.notify(paths[0], belts)
    raise typer.Exit(NEEDS_ATTENTION if any(each.alerts for each in belts) else 0)


@app.command()
def wear(
    sources: Sources = None,
    station: Station = None,
    wearer: Wearer = None,
    out: Annotated[Path, Option(metavar="FILE", help="The page.")] = Path("wear.html"),
    zone: Zone = None,
) -> None:
    """Write a page for the wearer on their wear and their shirt."""
    from base_station.oversight.display import write_wearer_page
    from base_station.oversight.overview import Limits, survey

    write_wearer_page(survey(source_paths(sources, station), Limits(zone=zone)), wearer, out)
    say(f"wrote {out}")


@app.command()
def forget(
    wearer: Annotated[str, Argument(help="The pseudonym.")],
    station: Station = None,
    yes: Yes = False,
    unseen: Annotated[
        bool, Option("--unseen", help="Accept a wearer that no sync has shown yet.")
    ] = False,
) -> None:
    """Delete a wearer for good, here and on every belt."""
    from base_station import CLINIC_KEY, HOME_KEY
    from base_station.fleet.wearers import forget_wearer
    from base_station.store.mending import mend_if_damaged
    from base_station.store.store import STORE_NAME, Store

    folder = station_folder(station)
    if not (unseen or (folder / STORE_NAME).exists()):
        raise SomasoundError(
            f"nothing has synced to {folder}; give --station, or add --unseen for a wearer to come"
        )
    mend_if_damaged(folder / STORE_NAME, forgetting=wearer)
    with Store(folder / STORE_NAME) as store:
        print(forget_wearer(store, wearer, confirmer(yes), even_if_unknown=unseen), flush=True)
    if (folder / CLINIC_KEY).exists():
        from base_station.clinic.collecting import pass_on_deletions

        print(pass_on_deletions(folder))
    elif (folder / HOME_KEY).exists():
        print("The clinic keeps what was delivered. Ask it to run `forget` too.")
