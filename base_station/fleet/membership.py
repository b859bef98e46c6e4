"""Belts as they join a station, and as they leave it."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from base_station.store.store import STORE_NAME, Store
from edge_runtime.errors import SomasoundError
from edge_runtime.progress import say
from firmware_bridge.pairing import PairedBelt, require_belts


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
    with Store(station / STORE_NAME) as store:
        synced_s = {each.belt: each.synced_utc_s for each in store.belts()}

    def last_sync(paired: PairedBelt) -> str:
        if paired.belt_id not in synced_s:
            return "never synced"
        return f"last synced {datetime.fromtimestamp(synced_s[paired.belt_id]):%Y-%m-%d %H:%M}"

    if namesakes:
        choices = " or ".join(f"{each.belt_id} ({last_sync(each)})" for each in (belt, *namesakes))
        raise SomasoundError(f"several belts are called {belt.name}; give the id {choices}")
    confirm(f"Retire {belt}, {last_sync(belt)}? What it has not sent stays on its card.")
    belt.certificate.unlink()
    return f"Retired {belt}. Its data stays in the store. Erase its card, or provision it again."
