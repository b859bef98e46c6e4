"""A bedside station: syncing belts as they come and go."""

import json
import sqlite3
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from threading import Thread
from typing import NoReturn

from base_station.fleet.connections import AfterSync, nothing_more
from base_station.fleet.routes import Route, Search
from base_station.fleet.sync import SyncResult, sync
from base_station.store.mending import CHECK_INTERVAL_S, mend_if_damaged
from base_station.store.store import STORE_NAME, Store
from base_station.store.takes import expire_takes
from edge_runtime.errors import SomasoundError
from edge_runtime.log.database import is_damage
from edge_runtime.progress import say
from firmware_bridge.client import Conversation, Peer

_LOOK_INTERVAL_S = 1
_RETRY_S = 5
_SCAN_INTERVAL_S = 15

_UNIT = """\
[Unit]
Description=somasound bedside station

[Service]
ExecStart={command}
Restart=always
RestartSec=10
UMask=0077
NoNewPrivileges=yes

[Install]
WantedBy=default.target
"""


@dataclass
class _RouteState:
    thread: Thread | None = None
    due_s: float = 0
    problem: str = ""

    def is_due(self) -> bool:
        return time.monotonic() >= self.due_s and not (self.thread and self.thread.is_alive())


class Watcher:
    """Each route gets a thread, so a slow or silent belt keeps no other waiting."""

    def __init__(
        self,
        search: Search,
        interval_s: float,
        report: Callable[[SyncResult], None],
        then: AfterSync = nothing_more,
    ) -> None:
        search.wanted()
        mend_if_damaged(search.station / STORE_NAME)
        self._check_store_at_s = time.monotonic() + CHECK_INTERVAL_S
        Store(search.station / STORE_NAME).db.close()
        self._search, self._interval_s, self._report = search, interval_s, report
        self._then = then
        self._routes: dict[str, _RouteState] = {}
        self._synced_s: dict[str, float] = {}  # by belt id
        self._syncing: dict[str, Route] = {}  # likewise

    def run(self) -> NoReturn:
        scan_at_s, radio_problem = 0.0, ""
        while True:
            if time.monotonic() >= self._check_store_at_s and not self._syncing:
                self._check_store_at_s = time.monotonic() + CHECK_INTERVAL_S
                mend_if_damaged(self._search.station / STORE_NAME)
            expire_takes(self._search.station)
            wired = self._search.wired()
            for name in self._routes.keys() - {route.name for route in wired}:
                self._routes[name].due_s = 0  # Whatever is plugged in there next is synced at once.
            self._start(wired)
            if time.monotonic() >= scan_at_s:
                found = self._search.wireless(self._overdue())
                overdue = self._overdue()  # A cable may have reached some during the scan.
                self._start([route for route in found if route.belt_id in overdue])
                scan_at_s = time.monotonic() + min(_SCAN_INTERVAL_S, self._interval_s)
                if self._search.bluetooth_problem not in ("", radio_problem):
                    radio_problem = self._search.bluetooth_problem
                    say(f"No Bluetooth: {radio_problem}")
            time.sleep(_LOOK_INTERVAL_S)

    def _overdue(self) -> list[str]:
        since_s = time.monotonic() - self._interval_s
        belt_ids = {belt.belt_id for belt in self._search.wanted()} - set(self._syncing)
        return [belt for belt in belt_ids if self._synced_s.get(belt, since_s) <= since_s]

    def _start(self, routes: list[Route]) -> None:
        for route in routes:
            if (state := self._routes.setdefault(route.name, _RouteState())).is_due():
                state.thread = Thread(target=self._sync, args=(route, state), daemon=True)
                state.thread.start()

    def _sync(self, route: Route, state: _RouteState) -> None:
        so_far: dict[str, SyncResult] = {}

        def talk(peer: Peer) -> Conversation[SyncResult | None]:
            if self._search.belt not in (None, peer.name, peer.belt_id):
                return None
            # Two links to one belt would fetch everything twice, and move each other's mark.
            if (first := self._syncing.setdefault(peer.belt_id, route)) is not route:
                raise SomasoundError(f"{peer.name} is syncing over {first.name} just now")
            try:
                with Store(self._search.station / STORE_NAME) as store:
                    result = yield from sync(peer, store, so_far=so_far)
                    yield from self._then(peer, store)
                    return result
            finally:
                del self._syncing[peer.belt_id]

        try:
            result, wire_bytes = route.converse(self._search.station, talk)
        except (SomasoundError, OSError, sqlite3.DatabaseError) as error:
            if is_damage(error):
                self._check_store_at_s = 0
            if str(error) != state.problem:
                say(f"{route.name}: {error}")
            state.problem, state.due_s = str(error), time.monotonic() + _RETRY_S
            return
        state.problem, state.due_s = "", time.monotonic() + self._interval_s
        if result:
            result.wire_bytes, self._synced_s[result.belt] = wire_bytes, time.monotonic()
            self._report(result)


def systemd_unit(search: Search, interval_s: float) -> str:
    """A unit for the user's own systemd, since the station's keys are the user's."""
    search.wanted()
    words = [sys.executable, "-m", "somasound", "sync", "--watch", f"--every={interval_s:g}"]
    words += [f"--station={search.station.resolve()}", f"--baud={search.baud}"]
    words += [f"--port={port}" for port in search.ports]
    words += [f"--belt={search.belt}"] if search.belt else []
    words += {True: ["--bluetooth"], False: ["--no-bluetooth"], None: []}[search.bluetooth]
    command = " ".join(json.dumps(word, ensure_ascii=False) for word in words)
    return _UNIT.format(command=command.replace("%", "%%").replace("$", "$$"))
