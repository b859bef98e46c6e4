"""Delivery as a part of syncing. A station that is no home loads none of its libraries."""

import sqlite3
from pathlib import Path
from threading import Event, Thread

from base_station import HOME_KEY
from base_station.store.store import Store
from edge_runtime.errors import SomasoundError, install_hint
from edge_runtime.progress import say
from firmware_bridge.client import Conversation, Peer


def carry_out_orders(peer: Peer, store: Store) -> Conversation[None]:
    if (store.path.parent / HOME_KEY).exists():
        from base_station.clinic.home_orders import carry_out

        yield from carry_out(peer, store)


def try_to_deliver(station: Path) -> tuple[bool, str]:
    """Whether it worked, and what there is to tell. No failure here may stop a belt's sync."""
    try:
        from base_station.clinic.home import deliver

        delivery = deliver(station)
    except ImportError:
        return False, f"error: not delivered to the clinic; {install_hint('clinic')}"
    except (SomasoundError, OSError, sqlite3.DatabaseError) as error:
        return False, f"error: not delivered to the clinic, and kept for the next sync: {error}"
    return True, delivery.describe() if delivery.parcels or delivery.warnings else ""


class DeliveryThread(Thread):
    """Delivers beside `sync --watch`, so that a slow network keeps no belt waiting."""

    def __init__(self, station: Path, interval_s: float) -> None:
        super().__init__(daemon=True)
        self._station, self._interval_s, self._due = station, interval_s, Event()

    def deliver_soon(self) -> None:
        self._due.set()

    def run(self) -> None:
        said = ""
        while True:
            self._due.clear()
            if (self._station / HOME_KEY).exists():  # It may join while this runs.
                _, news = try_to_deliver(self._station)
                if news not in ("", said):
                    say(news)
                said = news
            self._due.wait(self._interval_s)
