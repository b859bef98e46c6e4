"""Handing a belt to a wearer, and deleting a wearer everywhere."""

from collections.abc import Callable

from base_station import CLINIC_KEY
from base_station.store.store import Store
from base_station.store.takes import delete_takes, wearers_with_takes
from base_station.wording import count_of
from edge_runtime.errors import SomasoundError
from firmware_bridge import messages
from firmware_bridge.client import Conversation, Peer
from firmware_bridge.pairing import paired_belts


def assign_wearer(peer: Peer, store: Store, wearer: str | None) -> Conversation[str]:
    if wearer in store.deleted_wearers():
        raise SomasoundError(f"{wearer} was deleted and cannot be used again; choose another")
    now = yield from peer.ask(messages.Assign(wearer=wearer), messages.Wearer)
    status = yield from peer.ask(messages.GetStatus(), messages.Status)
    if belt := store.belt(peer.belt_id):  # so that `fleet` and `forget` know before the next sync
        store.note_sync(belt._replace(status=status.model_dump(include=set(belt.status))))
    return f"{peer.name} now records for {now.wearer}."


def erase_wearer(store: Store, wearer: str) -> int:
    """From all of this station, and return the number of their runs."""
    delete_takes(store.path.parent, wearer)
    return store.delete_wearer(wearer)


def forget_wearer(
    store: Store, wearer: str, confirm: Callable[[str], object], *, even_if_unknown: bool = False
) -> str:
    """`confirm` is asked first, and raises to prevent it."""
    belts = store.belts()
    known = {*store.wearers(), *(name for belt in belts for name in belt.status["wearers"])}
    known |= wearers_with_takes(store.path.parent)
    deleted = set(store.deleted_wearers())
    if wearer not in known | deleted and not even_if_unknown:
        raise SomasoundError(
            f"no wearer {wearer!r} is known here (there are:"
            f" {', '.join(sorted(known - deleted)) or 'none'});"
            " for one on a belt that has not synced yet, add --unseen"
        )
    confirm(f"Delete all of {wearer}'s data for good?")
    said = (
        f"Deleted {wearer} from the store ({count_of(erase_wearer(store, wearer), 'run')})."
        " Each belt erases its copy at its next sync"
    )
    holders = [belt for belt in belts if wearer in belt.status["wearers"]]
    paired = {belt.belt_id for belt in paired_belts(store.path.parent)}
    if due := [belt.name for belt in holders if belt.belt in paired]:
        said += f"; still to reach: {', '.join(due)}"
    is_clinic = (store.path.parent / CLINIC_KEY).exists()  # Its belts are paired with the homes.
    if not is_clinic and (retired := [belt.name for belt in holders if belt.belt not in paired]):
        said += f". No sync reaches a retired belt, so erase the card of {', '.join(retired)}"
    return f"{said}."
