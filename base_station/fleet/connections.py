"""Holding one conversation with each belt in reach."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from base_station.fleet.routes import Route, Search
from base_station.fleet.sync import SyncResult, sync
from base_station.store.mending import mend_if_due
from base_station.store.store import STORE_NAME, Store
from edge_runtime.errors import SomasoundError
from edge_runtime.progress import progress
from firmware_bridge.client import Conversation, Peer

T = TypeVar("T")
# More to say to a belt that has just synced.
AfterSync = Callable[[Peer, Store], Conversation[None]]


class Answer(NamedTuple, Generic[T]):
    belt_id: str
    result: T
    wire_bytes: int


def talk_to_each(
    search: Search, talk: Callable[[Peer], Conversation[T]]
) -> Iterator[Answer[T] | SomasoundError]:
    """Yield each belt's answer. Cables go first, and failures count only if a belt is missed."""
    remaining = [belt.belt_id for belt in search.wanted()]
    failures: list[SomasoundError] = []
    reached_any = False

    def if_wanted(peer: Peer) -> Conversation[Answer[T] | None]:
        if peer.belt_id not in remaining:
            return None
        return Answer(peer.belt_id, (yield from talk(peer)), wire_bytes=0)

    def routes() -> Iterator[Route]:
        yield from search.wired()
        yield from search.wireless(remaining)

    for route in routes():
        try:
            answer, wire_bytes = route.converse(search.station, if_wanted)
        except SomasoundError as error:
            failures.append(SomasoundError(f"{route.name}: {error}"))
            continue
        if answer:
            reached_any = True
            remaining.remove(answer.belt_id)
            yield answer._replace(wire_bytes=wire_bytes)
            if not remaining:
                return
    yield from failures
    if not (failures or reached_any):
        yield search.nothing_found()


def talk_to_one(search: Search, talk: Callable[[Peer], Conversation[T]]) -> T:
    """For a change to a belt, which must never go to whichever one happens to answer first."""
    if len(search.wanted()) > 1:
        search.belt = _identify(search)
    outcome = next(talk_to_each(search, talk))
    if isinstance(outcome, SomasoundError):
        raise outcome
    return outcome.result


def nothing_more(peer: Peer, store: Store) -> Conversation[None]:
    yield from ()


def sync_all(
    search: Search, then: AfterSync = nothing_more
) -> Iterator[SyncResult | SomasoundError]:
    mend_if_due(search.station / STORE_NAME)
    search.wanted()
    so_far: dict[str, SyncResult] = {}
    with Store(search.station / STORE_NAME) as store:

        def with_progress(peer: Peer) -> Conversation[SyncResult]:
            with progress(f"Syncing {peer.name}", 1) as show:
                result = yield from sync(peer, store, show, so_far)
            yield from then(peer, store)
            return result

        for outcome in talk_to_each(search, with_progress):
            if isinstance(outcome, SomasoundError):
                yield outcome
            else:
                yield replace(outcome.result, wire_bytes=outcome.wire_bytes)


def _identify(search: Search) -> str:
    """One cable leaves no doubt about which belt is meant."""

    def belt_id(peer: Peer) -> Conversation[str]:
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
