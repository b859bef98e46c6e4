"""One sync: anchor the belt's clock, pass on deletions, and fetch what the store lacks."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from base_station.fleet.health import corrupt_logs_in, faults_of
from base_station.fleet.station_clock import is_synchronised
from base_station.store.anchors import anchors_missing_on
from base_station.store.losses import BELT_DAMAGE, describe_loss
from base_station.store.runs import dates_of
from base_station.store.store import Belt, Store
from edge_runtime.errors import describe_invalid
from edge_runtime.log.records import STATION, SYNCHRONISED, Anchor, Row
from firmware_bridge import batches, messages
from firmware_bridge.client import Conversation, Peer
from firmware_bridge.errors import BadMessage, Refused

_CLOCK_READINGS = 3
_BATCHES_AHEAD = 2  # The belt packs and sends one while the station commits another.


@dataclass
class SyncResult:
    belt: str
    name: str
    records: int = 0  # new to the store
    wire_bytes: int = 0
    lost: tuple[str, str, int, int] | None = None  # belt, log id, first and last number pruned
    damaged_records: int = 0  # newly found to be lost on the belt
    corrupt_logs_before: int = 0  # that the belt had set aside at its last sync
    clock_in_doubt: bool = False
    forgotten: list[str] = field(default_factory=list)
    health: dict[str, Any] = field(default_factory=dict)

    @property
    def warnings(self) -> list[str]:
        lines = [f"erased the deleted wearer {wearer}" for wearer in self.forgotten]
        if self.lost:
            _, _, first_seq, last_seq = self.lost
            lines.append(
                f"records {first_seq:,} to {last_seq:,} are lost to this store:"
                " the belt pruned them after an earlier store took them; restore a newer backup"
            )
        if self.damaged_records:
            lines.append(describe_loss(self.damaged_records, BELT_DAMAGE))
        if self.clock_in_doubt:
            lines.append(
                "this computer's clock disagrees with earlier syncs; set it from the network and"
                " sync again, or the time in doubt stays undated"
            )
        return lines + faults_of(self.health, self.corrupt_logs_before)

    def describe(self) -> str:
        summary = f"{self.name}: {self.records:,} new records in {self.wire_bytes / 1000:,.1f} kB"
        return "\n  ".join([summary, *self.warnings])


def sync(
    peer: Peer,
    store: Store,
    show: Callable[[float], None] = lambda _: None,
    so_far: dict[str, SyncResult] | None = None,
) -> Conversation[SyncResult]:
    """`show` is told the share that is done. `so_far` adds up attempts that the link broke off."""
    result = SyncResult(peer.belt_id, peer.name)
    if before := store.belt(peer.belt_id):
        result.corrupt_logs_before = corrupt_logs_in(before.status["health"])
    if so_far is not None:
        result = so_far.setdefault(peer.belt_id, result)
    anchor = yield from _anchor_clock(peer, store)
    status = yield from peer.ask(messages.GetStatus(), messages.Status)
    # A full disk cannot be rewritten to erase a wearer until the sync has freed it.
    with suppress(Refused):
        status = yield from _pass_on_deletions(peer, store, status, result)
    result.health = status.health

    # A belt that remembers less than the store may be a restored card, with new records under
    # old numbers. Fetching from its mark finds them, and the store drops what it has already.
    log_id, last_seq = status.log_id, status.last_seq
    store.rewind_after_damage(peer.belt_id, log_id, status.pruned_seq)
    start = min(
        store.committed_seq(peer.belt_id, log_id), max(status.uploaded_seq, status.pruned_seq)
    )
    # From here the belt prunes nothing more that the store lacks.
    held = yield from peer.ask(messages.Commit(log_id=log_id, seq=start), messages.Committed)
    if pruned := store.note_pruned(peer.belt_id, log_id, held.pruned_seq):
        result.lost = pruned.belt, pruned.log_id, pruned.first_seq, pruned.last_seq

    def note(seq: int) -> None:
        about = status.model_dump(include={"wearers", "health"})
        store.note_sync(Belt(peer.belt_id, peer.name, time.time(), last_seq - seq, about))

    def keep(rows: list[Row], through_seq: int) -> None:
        try:
            result.records += store.add(peer.belt_id, log_id, rows, through_seq)
        except ValidationError as error:
            raise BadMessage(f"the belt sent a bad run: {describe_invalid(error)}") from error
        note(through_seq)
        show((through_seq - start) / (last_seq - start))

    note(start)
    damaged_before = _damaged_records(store, log_id)
    yield from _fetch(peer, log_id, start, last_seq, keep)
    status = yield from _pass_on_deletions(peer, store, status, result)
    note(last_seq)
    result.damaged_records += max(0, _damaged_records(store, log_id) - damaged_before)
    result.clock_in_doubt = dates_of(store.db, log_id).disbelieve(anchor)
    return result


def _pass_on_deletions(
    peer: Peer, store: Store, status: messages.Status, result: SyncResult
) -> Conversation[messages.Status]:
    for wearer in sorted(set(status.wearers) & set(store.deleted_wearers())):
        yield from peer.ask(messages.Forget(wearer=wearer), messages.Wearer)
        result.forgotten.append(wearer)
        status = yield from peer.ask(messages.GetStatus(), messages.Status)
    return status


def _damaged_records(store: Store, log_id: str) -> int:
    losses = (loss for loss in store.losses() if loss.log_id == log_id)
    return sum(loss.records for loss in losses if loss.cause == BELT_DAMAGE)


def _fetch(
    peer: Peer, log_id: str, after: int, last_seq: int, keep: Callable[[list[Row], int], None]
) -> Conversation[None]:
    """Tell the belt of each batch once `keep` has it."""
    unanswered: deque[messages.Fetch | messages.Commit] = deque()

    def send(request: messages.Fetch | messages.Commit) -> None:
        peer.send(request)
        unanswered.append(request)

    while unanswered or after < last_seq:
        fetching = sum(isinstance(request, messages.Fetch) for request in unanswered)
        if after < last_seq and fetching < _BATCHES_AHEAD:
            through = min(after + batches.MAX_RECORDS, last_seq)
            send(messages.Fetch(log_id=log_id, after_seq=after, through_seq=through))
            after = through
        elif isinstance(asked := unanswered.popleft(), messages.Commit):
            yield from peer.expect(messages.Committed)
        else:
            batch = yield from peer.expect(messages.Batch)
            keep(batches.unpack_rows(batch, asked.after_seq, asked.through_seq), asked.through_seq)
            send(messages.Commit(log_id=log_id, seq=asked.through_seq))
            # Pruning leaves millions of unused numbers. The last is always asked for, as the mark.
            after = max(after, min(batch.next_seq, last_seq) - 1)


def _anchor_clock(peer: Peer, store: Store) -> Conversation[Anchor]:
    """Keep the most precise of a few readings, here and in the belt's log."""
    source = SYNCHRONISED if is_synchronised() else STATION
    readings = []
    for _ in range(_CLOCK_READINGS):
        asked_ns = time.monotonic_ns()
        clock = yield from peer.ask(messages.GetClock(), messages.Clock)
        half_trip_ns = (time.monotonic_ns() - asked_ns) // 2
        utc_ns = time.time_ns() - half_trip_ns
        readings.append(Anchor(clock.boot_id, clock.monotonic_ns, utc_ns, half_trip_ns, source))
    anchor = min(readings, key=lambda reading: reading.error_ns)
    store.add_anchor(peer.belt_id, anchor)
    with suppress(Refused):  # by a belt of release 0.2.0, or by a full one
        for each in anchor, *anchors_missing_on(store.db, peer.belt_id):
            request = messages.KeepAnchor(
                boot_id=each.boot_id,
                monotonic_ns=each.monotonic_ns,
                utc_ns=each.utc_ns,
                error_ns=each.error_ns,
                synchronised=each.source == SYNCHRONISED,
            )
            yield from peer.ask(request, messages.Clock)
    return anchor
