"""The clinic's side of the delivery: take each home's parcels, and answer it.

The store takes a piece any number of times and in any order. The ledger is written after the
store, and the home is told after the ledger, so a kill at any moment only repeats some work.
"""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from base_station.clinic.documents import (
    INSTRUCTIONS,
    PARCEL_NAME,
    STATUS,
    EnrolledHome,
    Instructions,
    Parcel,
    Status,
    UpdatePackage,
    parcel_name,
    parcel_number,
)
from base_station.clinic.registry import Clinic, open_clinic, require_clinic
from base_station.clinic.sealing import NotAuthentic
from base_station.clinic.storage import DRAFT_SUFFIX, StorageError
from base_station.fleet.wearers import erase_wearer
from base_station.store.mending import mend_if_damaged, mend_if_due
from base_station.store.store import STORE_NAME, Belt
from base_station.store.transfer import add_piece
from base_station.wording import count_of
from edge_runtime.errors import SomasoundError
from edge_runtime.log.database import DamagedError
from edge_runtime.progress import progress

_NUMBERS_SHOWN = 8
_RECORDS_HELD = "records by wearer"  # a note in the ledger


@dataclass
class Collected:
    home: str
    parcels: int = 0
    records: int = 0  # new to the store
    missing: int = 0  # parcels that the home has been asked for

    def describe(self) -> str:
        records, parcels = count_of(self.records, "new record"), count_of(self.parcels, "parcel")
        summary = f"{self.home}: {records} in {parcels}"
        return f"{summary}; {self.missing:,} still missing" if self.missing else summary


class _Known(NamedTuple):
    """A parcel that was collected."""

    number: int
    wearer: str | None
    bytes: int


def collect(folder: Path, *, again: bool = False) -> tuple[list[Collected], list[str]]:
    """What came from each home, and the notices. `again` reads parcels that were read before."""
    require_clinic(folder)
    if again:
        mend_if_damaged(folder / STORE_NAME)
    else:
        mend_if_due(folder / STORE_NAME)
    with open_clinic(folder, storage_may_be_empty=again) as clinic:
        _share_deletions(clinic)
        # A store that was restored from a backup, or mended, lacks what the ledger says it has.
        if again or _store_has_shrunk(clinic):
            # A parcel is read again if its size has changed.
            clinic.ledger.db.execute("UPDATE collected SET bytes = -1")
        results = []
        with progress("Collecting", len(clinic.registry.homes)) as show:
            for done, home in enumerate(clinic.registry.homes, 1):
                results.append(collect_from(clinic, home))
                clinic.ledger.set(_RECORDS_HELD, _records_by_wearer(clinic))
                show(done)
        homes = clinic.registry.homes
        clinic.ledger.keep_only_packages([order.id for home in homes for order in home.open_orders])
        clinic.ledger.set("collected_utc_s", time.time())
        return results, clinic.notices


def pass_on_deletions(folder: Path) -> str:
    try:
        _, notices = collect(folder)
    except StorageError as error:
        raise SomasoundError(
            f"{error}. The storage and the homes still hold the wearer until `somasound clinic"
            " collect` succeeds"
        ) from error
    done = "Their parcels are erased from the storage. `somasound clinic status` shows the homes."
    return "\n".join([done, *(f"notice: {notice}" for notice in notices)])


def collect_from(clinic: Clinic, home: EnrolledHome) -> Collected:
    """Collect from one home, and send it its instructions."""
    return _Collection(clinic, home).run()


def revoke(clinic: Clinic, home: EnrolledHome) -> None:
    """What the home has delivered until now is kept."""
    collect_from(clinic, home)
    rows = clinic.ledger.db.execute("SELECT name FROM collected WHERE home = ?", (home.id,))
    home.kept = [name for (name,) in rows]
    clinic.save()
    collect_from(clinic, home)


def _share_deletions(clinic: Clinic) -> None:
    here = set(clinic.store.deleted_wearers())
    for wearer in set(clinic.registry.deleted_wearers) - here:
        erase_wearer(clinic.store, wearer)
    clinic.registry.deleted_wearers = sorted(here.union(clinic.registry.deleted_wearers))
    clinic.save()


def _records_by_wearer(clinic: Clinic) -> dict[str, int]:
    query = "SELECT wearer, sum(records) FROM runs WHERE wearer NOT NULL GROUP BY wearer"
    return dict(clinic.store.db.execute(query))


def _store_has_shrunk(clinic: Clinic) -> bool:
    """Since the last collection. Each wearer counts alone, so that a deletion hides no loss."""
    before, now = clinic.ledger.get(_RECORDS_HELD), _records_by_wearer(clinic)
    if before is None:  # Nothing shows that the store is whole.
        return True
    kept = before.keys() - clinic.store.deleted_wearers()
    return any(now.get(wearer, 0) < before[wearer] for wearer in kept)


class _Collection:
    def __init__(self, clinic: Clinic, home: EnrolledHome) -> None:
        self._clinic, self._home, self._storage = clinic, home, clinic.storage
        self._ledger, self._result = clinic.ledger, Collected(home.name)
        self._files = self._storage.sizes(home.id)
        rows = self._ledger.db.execute(
            "SELECT name, number, wearer, bytes FROM collected WHERE home = ?", (home.id,)
        )
        self._known = {name: _Known(*fields) for name, *fields in rows}
        self._status = clinic.status_of(home)

    def run(self) -> Collected:
        if not self._home.revoked and self._read_status():
            # It counts parcels that may have come since the first look.
            self._files = self._storage.sizes(self._home.id)
        self._store_parcels()
        self._erase_deleted_wearers()
        self._clinic.save()
        self._send_instructions()
        return self._result

    def _read_status(self) -> bool:
        """Whether it is new and counts a parcel that was not listed."""
        if STATUS not in self._files:
            return False
        try:
            sealed = self._read(STATUS)
            status = Status.unseal(sealed, self._home.keys, self._clinic.key.keys, self._home.id)
            if status.issued_ns < self._status.issued_ns:
                raise NotAuthentic
        except NotAuthentic:
            self._notice("its status was changed, or replaced by an older one")
            self._remove(STATUS)
            return False
        except SomasoundError as error:
            self._notice(f"its status was not read: {error}")
            return False
        self._note_belts(status)
        for order in self._home.open_orders:
            if (reached := status.progress.get(order.id)) and reached.finished:
                self._home.outcomes[order.id] = reached
        if status.issued_ns > self._status.issued_ns:
            self._ledger.set(f"heard {self._home.id}", min(status.issued_ns / 1e9, time.time()))
        self._status = status
        self._ledger.set(f"status {self._home.id}", status)
        return not any(name.startswith(f"{status.last_number:08}-") for name in self._files)

    def _note_belts(self, status: Status) -> None:
        store = self._clinic.store
        synced_s = {belt.belt: belt.synced_utc_s for belt in store.belts()}
        before_s = {belt.id: belt.synced_utc_s for belt in self._status.belts}
        for belt in status.belts:
            if belt.synced_utc_s is None:
                continue
            # A home's clock may be ahead, and a belt that has moved is listed by two homes.
            utc_s = min(belt.synced_utc_s, time.time())
            if belt.id in synced_s and belt.synced_utc_s == before_s.get(belt.id):
                utc_s = min(utc_s, synced_s[belt.id])
            if utc_s >= synced_s.get(belt.id, 0):
                about = belt.model_dump(include={"wearers", "health"})
                store.note_sync(Belt(belt.id, belt.name, utc_s, belt.backlog, about))

    def _store_parcels(self) -> None:
        misplaced: dict[str, bytes] = {}
        for name, size in sorted(self._files.items()):
            known = self._known.get(name)
            if not PARCEL_NAME.fullmatch(name) or (known and known.bytes == size):
                continue
            sealed, number = self._read(name), parcel_number(name)
            try:
                right_name = self._store_parcel(sealed)
            except NotAuthentic:
                cause = "came after it was revoked" if self._home.revoked else "is not its own"
                self._notice(f"parcel {number} was changed, or {cause}")
                self._remove(name)
                continue
            except DamagedError:
                raise
            except SomasoundError as error:
                self._notice(f"parcel {number} was not taken: {error}")
                continue
            if right_name != name:
                self._notice(
                    f"parcel {parcel_number(right_name)} was repeated or moved to {number}"
                )
                self._remove(name)
                misplaced[right_name] = sealed
        for name, sealed in misplaced.items():
            self._storage.write(f"{self._home.id}/{name}", sealed)
            self._files[name] = len(sealed)

    def _store_parcel(self, sealed: bytes) -> str:
        home = self._home
        parcel = Parcel.unseal(sealed, home.keys, self._clinic.key.keys, home.id)
        name = parcel_name(parcel.number, sealed)
        if home.kept is not None and name not in home.kept:
            raise NotAuthentic
        if parcel.piece:
            self._result.records += add_piece(self._clinic.store, parcel.piece)
        self._result.parcels += 1
        self._known[name] = known = _Known(parcel.number, parcel.wearer, len(sealed))
        self._ledger.db.execute(
            "REPLACE INTO collected VALUES (?, ?, ?, ?, ?)", (home.id, name, *known)
        )
        return name

    def _erase_deleted_wearers(self) -> None:
        """Only a home that has had a wearer is told their pseudonym."""
        home, deleted = self._home, set(self._clinic.registry.deleted_wearers)
        had = {known.wearer for known in self._known.values()}
        had |= {wearer for belt in self._status.belts for wearer in belt.wearers}
        ordered = {(order.kind, order.subject) for order in home.orders}
        had |= {who for kind, who in ordered if kind == "assign" and ("forget", who) not in ordered}
        # One who comes back, from a backup or on another belt, is ordered away again.
        told = {order.subject for order in home.open_orders if order.kind == "forget"}
        for wearer in sorted(each for each in deleted - told if each in had):
            self._clinic.order(home, "forget", wearer)
        erased = {name: each for name, each in self._known.items() if each.wearer in deleted}
        home.erased = sorted({*home.erased, *(each.number for each in erased.values())})
        self._clinic.save()
        # An upload that was broken off may hold them too.
        forgetting = erased or any(order.kind == "forget" for order in home.open_orders)
        drafts = [name for name in self._files if name.endswith(DRAFT_SUFFIX) and forgetting]
        for name in [*drafts, *erased]:
            self._remove(name)
            query = "DELETE FROM collected WHERE home = ? AND name = ?"
            self._ledger.db.execute(query, (home.id, name))

    def _send_instructions(self) -> None:
        home, key = self._home, self._clinic.key
        before = self._clinic.instructions_for(home)
        numbers = [each.number for each in self._known.values()]
        last_number = max(self._status.last_number, before.last_number, *numbers, *home.erased)
        intact = {each.number for name, each in self._known.items() if name in self._files}
        wanted = sorted(set(range(1, last_number + 1)).difference(intact, home.erased))
        if newly := sorted(set(wanted) - set(before.wanted)):
            shown = ", ".join(map(str, newly[:_NUMBERS_SHOWN]))
            more = " and more" if len(newly) > _NUMBERS_SHOWN else ""
            mend = "" if home.revoked else "; the home sends again at its next sync"
            self._notice(f"missing from the storage: parcel {shown}{more}{mend}")
        self._result.missing = 0 if home.revoked else len(wanted)
        self._send_packages()
        seen_ns = max(before.issued_ns, self._status.instructions_issued_ns)
        instructions = Instructions(
            home=home.id,
            issued_ns=max(time.time_ns(), seen_ns + 1),
            status_issued_ns=self._status.issued_ns,
            last_number=last_number,
            wanted=wanted,
            orders=home.open_orders,
            revoked=home.revoked,
        )
        self._ledger.set(f"instructions {home.id}", instructions)
        if home.revoked:  # Whoever has its computer now learns nothing more.
            instructions = Instructions(
                home=home.id, issued_ns=instructions.issued_ns, revoked=True
            )
        self._storage.write(f"{home.id}/{INSTRUCTIONS}", instructions.seal(key.keys, home.keys))

    def _send_packages(self) -> None:
        home = self._home
        for order in (each for each in home.orders if each.kind == "update"):
            name, is_open = order.package_name, order.id not in home.outcomes and not home.revoked
            if name in self._files and not is_open:
                self._remove(name)
            elif (
                is_open and name not in self._files and (content := self._ledger.package(order.id))
            ):
                package = UpdatePackage(home=home.id, order=order.id, content=content)
                sealed = package.seal(self._clinic.key.keys, home.keys)
                self._storage.write(f"{home.id}/{name}", sealed)

    def _read(self, name: str) -> bytes:
        return self._storage.read(f"{self._home.id}/{name}", self._files[name])

    def _remove(self, name: str) -> None:
        self._storage.remove(f"{self._home.id}/{name}")
        self._files.pop(name, None)

    def _notice(self, text: str) -> None:
        self._clinic.notice(self._home, text)
