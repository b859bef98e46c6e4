"""Holding one conversation with each belt in reach."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from base_station.fleet.routes import Route, Search
from base_station.fleet.sync import SyncResult, sync
from base_station.store.mending import mend_if_damaged
from base_station.store.store import STORE_NAME, Store
from edge_runtime.errors import SomasoundError
from edge_runtime.progress import progress
from firmware_bridge.client import Peer, Talk

T = TypeVar("T")
AfterSync = Callable[[Peer, Store], Talk[None]]  # more to say to a belt that has just synced


def visit(
    search: Search, talk: Callable[[Peer], Talk[T]], *, only_one: bool = False
) -> Iterator[tuple[T, int] | SomasoundError]:
    """Yield each result with its bytes on the wire, or the failure. Cables go first."""
    remaining = [belt.belt_id for belt in search.wanted()]
    failures: list[SomasoundError] = []
    reached_any = False

    def if_wanted(peer: Peer) -> Talk[tuple[str, T] | None]:
        return (peer.belt_id, (yield from talk(peer))) if peer.belt_id in remaining else None

    def routes() -> Iterator[Route]:
        yield from search.wired()
        yield from search.wireless(remaining)

    for route in routes():
        try:
            outcome, wire_bytes = route.converse(search.station, if_wanted)
        except SomasoundError as error:
            failures.append(SomasoundError(f"{route.name}: {error}"))
            continue
        if outcome:
            reached_any = True
            remaining.remove(outcome[0])
            yield outcome[1], wire_bytes
            if only_one or not remaining:
                return
    yield from failures
    if not (failures or reached_any):
        yield search.nothing_found()


def visit_one(search: Search, talk: Callable[[Peer], Talk[T]]) -> T:
    """For a change to a belt, which must never go to whichever one happens to answer first."""
    if len(search.wanted()) > 1:
        search.belt = _identify(search)
    outcome = next(visit(search, talk, only_one=True))
    if isinstance(outcome, SomasoundError):
        raise outcome
    return outcome[0]


def nothing_more(peer: Peer, store: Store) -> Talk[None]:
    yield from ()


def sync_all(
    search: Search, then: AfterSync = nothing_more
) -> Iterator[SyncResult | SomasoundError]:
    mend_if_damaged(search.station / STORE_NAME)
    search.wanted()
    so_far: dict[str, SyncResult] = {}
    with Store(search.station / STORE_NAME) as store:

        def with_progress(peer: Peer) -> Talk[SyncResult]:
            with progress(f"Syncing {peer.name}", 1) as show:
                result = yield from sync(peer, store, show, so_far)
            yield from then(peer, store)
            return result

        for outcome in visit(search, with_progress):
            if isinstance(outcome, SomasoundError):
                yield outcome
            else:
                yield replace(outcome[0], wire_bytes=outcome[1])


def _identify(search: Search) -> str:
    """One cable leaves no doubt about which belt is meant."""

    def belt_id(peer: Peer) -> Talk[str]:
        yield from ()
        return peer.belt_id

    routes, wanted = search.wired(), search.wanted()
    if len(routes) == 1:
        try:
            found, _ = routes[0].converse(search.station, belt_id)
        except SomasoundError as error:
            raise SomasoundError(f"{routes[0].name}: {error}") from error
        if any(belt.belt_id == found for belt in wanted):
            return found
    raise SomasoundError(f"say which belt with --belt; choose from {', '.join(map(str, wanted))}")
