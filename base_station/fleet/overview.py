"""The station's belts at a glance, as they join it and as they leave."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from base_station.fleet.health import faults_of
from base_station.store.losses import describe_losses
from base_station.store.store import STORE_NAME, Store
from edge_runtime.errors import SomasoundError
from edge_runtime.progress import say
from firmware_bridge.pairing import PairedBelt, require_belts


def list_fleet(station: Path) -> list[dict[str, Any]]:
    """Each paired belt as its last sync left it."""
    paired = require_belts(station)
    with Store(station / STORE_NAME) as store:
        synced = {belt.belt: belt for belt in store.belts()}
        deleted, losses = set(store.deleted_wearers()), store.losses()
    fleet = []
    for belt_id, name, _ in paired:
        entry: dict[str, Any] = {"name": name, "id": belt_id, "last_sync": None, "backlog": None}
        entry |= {"faults": [], "health": {}}
        if belt := synced.get(belt_id):
            when = datetime.fromtimestamp(belt.synced_utc_s).astimezone()
            faults = faults_of(belt.status["health"])
            faults += [f"still holds {w}" for w in belt.status["wearers"] if w in deleted]
            faults += describe_losses([loss for loss in losses if loss.belt == belt_id])
            entry |= {"last_sync": when.isoformat(" ", "seconds"), "backlog": belt.backlog}
            entry |= {"faults": faults, "health": belt.status["health"]}
        fleet.append(entry)
    return fleet


def describe_fleet(fleet: list[dict[str, Any]]) -> str:
    lines = []
    for belt in fleet:
        lines.append(f"{belt['name']} ({belt['id']})")
        if belt["last_sync"] is None:
            lines.append("  never synced")
            continue
        health = belt["health"]
        models = ", ".join(f"{task} {model}" for task, model in health["models"].items())
        lines += [
            f"  last sync  {belt['last_sync']}",
            f"  backlog    {belt['backlog']:,} records",
            f"  wearer     {health['wearer'] or 'none'}",
            f"  free       {health['free_bytes'] / 1e9:.1f} GB",
            f"  versions   somasound {health['software']}{', ' * bool(models)}{models}",
            f"  faults     {'; '.join(belt['faults']) or 'none'}",
        ]
    return "\n".join(lines)


def introduce(station: Path, belt_id: str) -> PairedBelt:
    """A belt that was just paired. Tell of any other under its name."""
    (belt,) = require_belts(station, belt_id)
    for other in require_belts(station, belt.name):
        if other != belt:
            say(
                f"Note: an earlier belt is called {belt.name} too. If this one replaces it, run:"
                f" somasound belt retire {other.belt_id}"
            )
    return belt


def retire_belt(station: Path, name_or_id: str, confirm: Callable[[str], object]) -> str:
    """Stop trusting a belt. `confirm` is asked first, and raises to prevent it."""
    belt, *namesakes = require_belts(station, name_or_id)
    fleet = {entry["id"]: entry for entry in list_fleet(station)}

    def last_sync(paired: PairedBelt) -> str:
        when = fleet[paired.belt_id]["last_sync"]
        return f"last synced {when}" if when else "never synced"

    if namesakes:
        choices = " or ".join(f"{each.belt_id} ({last_sync(each)})" for each in (belt, *namesakes))
        raise SomasoundError(f"several belts are called {belt.name}; give the id {choices}")
    confirm(f"Retire {belt}, {last_sync(belt)}? What it has not sent stays on its card.")
    belt.certificate.unlink()
    return f"Retired {belt}. Its data stays in the store. Erase its card, or provision it again."
