"""Carrying out the clinic's orders at a home's belts, and telling how far each has come."""

import time
from pathlib import Path

from base_station.clinic.documents import INSTRUCTIONS, BeltStatus, Instructions, Order, Progress
from base_station.clinic.ledger import Ledger
from base_station.fleet.updating import describe_update, send_update
from base_station.fleet.wearers import assign_wearer
from base_station.store.store import Store
from edge_runtime.errors import SomasoundError
from edge_runtime.progress import say
from firmware_bridge.client import Conversation, Peer
from firmware_bridge.pairing import paired_belts


def carry_out(peer: Peer, store: Store) -> Conversation[None]:
    """Assign and update. The sync itself has erased deleted wearers."""
    station = store.path.parent
    with Ledger(station) as ledger:
        for order in _due(ledger, peer, station):
            try:
                if order.kind == "assign":
                    detail = yield from assign_wearer(peer, store, order.subject)
                elif content := ledger.package(order.id):
                    detail = describe_update(*(yield from send_update(peer, content, station)))
                else:
                    return  # Its package is still to come, and later orders may build on it.
            except SomasoundError as refusal:
                _note(ledger, order, peer, str(refusal), failed=True)
                return  # Replies to the refused requests may still be on their way.
            _note(ledger, order, peer, detail, failed=False)


def progress_of(order: Order, belts: list[BeltStatus], ledger: Ledger) -> Progress:
    if order.kind == "forget":
        due = [each for each in belts if not each.synced_utc_s or order.subject in each.wearers]
        return _waiting_for(due) if due else Progress(state="done", utc_s=time.time())
    meant = [belt for belt in belts if order.belt in (None, belt.name, belt.id)]
    if not belts:
        return Progress(state="at the home", detail="no belt is paired there yet")
    if not meant or (order.kind == "assign" and len(meant) > 1):
        names = ", ".join(belt.name for belt in belts)
        return Progress(state="failed", detail=f"order it again with --belt, one of {names}")
    query = "SELECT belt, utc_s, failed, detail FROM receipts WHERE order_id = ?"
    receipts = ledger.db.execute(query, (order.id,)).fetchall()
    reached = {belt_id for belt_id, *_ in receipts}
    if due := [belt for belt in meant if belt.id not in reached]:
        return _waiting_for(due)
    _, times_s, failures, details = zip(*receipts, strict=True)
    state = "failed" if any(failures) else "done"
    return Progress.model_validate(
        {"state": state, "detail": " ".join(details), "utc_s": max(times_s)}
    )


def _due(ledger: Ledger, peer: Peer, station: Path) -> list[Order]:
    known = ledger.get(INSTRUCTIONS)
    query = "SELECT order_id FROM receipts WHERE belt = ?"
    done = {order_id for (order_id,) in ledger.db.execute(query, (peer.belt_id,))}
    paired = paired_belts(station)

    def is_due(order: Order) -> bool:
        meant = [each.belt_id for each in paired if order.belt in (None, each.name, each.belt_id)]
        if order.kind == "assign":  # One wearer must never go to whichever belt comes first.
            return meant == [peer.belt_id]
        return order.kind == "update" and peer.belt_id in meant

    orders = Instructions(**known).orders if known else []
    return [order for order in orders if order.id not in done and is_due(order)]


def _note(ledger: Ledger, order: Order, peer: Peer, detail: str, *, failed: bool) -> None:
    receipt = (order.id, peer.belt_id, time.time(), failed, detail)
    ledger.db.execute("REPLACE INTO receipts VALUES (?, ?, ?, ?, ?)", receipt)
    say(f"On the clinic's order: {detail}")


def _waiting_for(belts: list[BeltStatus]) -> Progress:
    names = ", ".join(belt.name for belt in belts)
    return Progress(state="at the home", detail=f"waiting for the next sync of {names}")
