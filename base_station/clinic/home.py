"""A home's side of the delivery.

A parcel enters the outbox in the transaction that moves the store's cursor, and leaves it only
once the clinic has acknowledged it. So a kill at any moment loses nothing.
"""

import time
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from base_station import CLINIC_KEY, HOME_KEY
from base_station.clinic.documents import (
    INSTRUCTIONS,
    STATUS,
    BeltStatus,
    HomeKey,
    Instructions,
    Parcel,
    Status,
    UpdatePackage,
    parcel_name,
)
from base_station.clinic.home_orders import progress_of
from base_station.clinic.ledger import LEDGER_NAME, LOCK_NAME, Ledger
from base_station.clinic.sealing import NotAuthentic
from base_station.clinic.storage import Storage, StorageError, StorageSettings
from base_station.fleet.wearers import erase_wearer
from base_station.store.store import STORE_NAME, Store
from base_station.store.transfer import pieces_of
from base_station.wording import count_of
from edge_runtime.errors import SomasoundError
from edge_runtime.log.database import transaction
from firmware_bridge.pairing import paired_belts


@dataclass
class Delivery:
    parcels: int = 0
    sent_bytes: int = 0
    warnings: list[str] = field(default_factory=list)

    def describe(self) -> str:
        parcels = count_of(self.parcels, "parcel")
        summary = f"clinic: {parcels} sent in {self.sent_bytes / 1000:,.1f} kB"
        return "\n  ".join([summary, *self.warnings])


def join(station: Path, key_file: Path, storage: StorageSettings | None = None) -> HomeKey:
    """Make the station a home, once its key has been seen to work."""
    key = HomeKey.read(key_file)
    key.storage = storage or key.storage
    if (station / CLINIC_KEY).exists():
        raise SomasoundError(f"{station} is the clinic; give the home's folder with --station")
    with Storage(key.storage) as opened:
        instructions = _read_instructions(key, opened, _own_files(key, opened))
    if instructions and instructions.revoked:
        raise _revoked(key)
    station.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(station / LOCK_NAME):
        if (own := station / HOME_KEY).exists() and HomeKey.read(own).home != key.home:
            for stale in station.glob(f"{LEDGER_NAME}*"):  # A new enrolment starts from nothing.
                stale.unlink()
        key.write(own)
    return key


def deliver(station: Path) -> Delivery:
    """Read the clinic's instructions, and send it all that it lacks."""
    with (
        FileLock(station / LOCK_NAME),
        Ledger(station) as ledger,
        Store(station / STORE_NAME) as store,
    ):
        key = HomeKey.read(station / HOME_KEY)
        with Storage(key.storage) as storage:
            return _Exchange(key, ledger, store, storage).run()


class _Exchange:
    def __init__(self, key: HomeKey, ledger: Ledger, store: Store, storage: Storage) -> None:
        self._key, self._ledger, self._store, self._storage = key, ledger, store, storage
        self._files = _own_files(key, storage)
        self._delivery = Delivery()
        self._instructions = self._newest_instructions()

    def run(self) -> Delivery:
        if self._instructions.revoked:
            raise _revoked(self._key)
        self._forget()
        self._fetch_packages()
        self._settle_outbox()
        self._pack()
        self._upload()
        self._report()
        return self._delivery

    def _newest_instructions(self) -> Instructions:
        known = Instructions(**self._ledger.get(INSTRUCTIONS, {"home": self._key.home}))
        found = _read_instructions(self._key, self._storage, self._files)
        if found is None or found.issued_ns < known.issued_ns:
            self._delivery.warnings.append(
                "the clinic's instructions in the storage are missing, changed or old, and ignored"
            )
            return known
        self._ledger.set(INSTRUCTIONS, found)
        return found

    def _forget(self) -> None:
        deleted = set(self._store.deleted_wearers())
        for order in self._instructions.orders:
            if order.kind == "forget" and order.subject not in deleted:
                erase_wearer(self._store, order.subject)
                deleted.add(order.subject)
        for number, wearer in self._ledger.db.execute(
            "SELECT number, wearer FROM outbox"
        ).fetchall():
            if wearer in deleted:
                self._put(Parcel(home=self._key.home, number=number))

    def _fetch_packages(self) -> None:
        updates = [order for order in self._instructions.orders if order.kind == "update"]
        self._ledger.keep_only_packages([order.id for order in updates])
        for order in updates:
            if self._ledger.package(order.id) is not None:
                continue
            key, name = self._key, order.package_name
            sealed = self._storage.read(f"{key.home}/{name}", self._files.get(name))
            try:
                package = UpdatePackage.unseal(sealed, key.clinic, key.keys, key.home)
                if package.order != order.id:
                    raise NotAuthentic
                self._ledger.add_package(order.id, package.content)
            except NotAuthentic:
                self._delivery.warnings.append(f"the update {order.subject} is missing or changed")
                self._storage.remove(f"{key.home}/{name}")  # The clinic then sends it again.

    def _settle_outbox(self) -> None:
        """Drop what the clinic has. If it wants what is dropped already, start over."""
        last_number, wanted = self._instructions.last_number, set(self._instructions.wanted)
        with transaction(self._ledger.db):
            held = dict(self._ledger.db.execute("SELECT number, name FROM outbox"))
            for number, name in held.items():
                if number <= last_number and number not in wanted and name in self._files:
                    self._ledger.db.execute("DELETE FROM outbox WHERE number = ?", (number,))
            for number in wanted - held.keys():
                self._put(Parcel(home=self._key.home, number=number))
                self._ledger.set("cursor", None)
            self._ledger.set("last_number", max(last_number, self._last_number))

    def _pack(self) -> None:
        for wearer, piece, cursor in pieces_of(self._store, self._ledger.get("cursor")):
            number = self._last_number + 1
            with transaction(self._ledger.db):
                self._put(Parcel(home=self._key.home, number=number, wearer=wearer, piece=piece))
                self._ledger.set("last_number", number)
                self._ledger.set("cursor", cursor)

    def _upload(self) -> None:
        db = self._ledger.db
        for number, name in db.execute("SELECT number, name FROM outbox ORDER BY 1").fetchall():
            if name not in self._files:
                query = "SELECT sealed FROM outbox WHERE number = ?"
                (sealed,) = db.execute(query, (number,)).fetchone()
                self._storage.write(f"{self._key.home}/{name}", sealed)
                self._delivery.parcels += 1
                self._delivery.sent_bytes += len(sealed)

    def _report(self) -> None:
        """This comes last, so the clinic can expect each parcel that it counts."""
        belts, instructions = _belts(self._store), self._instructions
        before_ns = max(self._ledger.get("status_issued_ns", 0), instructions.status_issued_ns)
        status = Status(
            home=self._key.home,
            issued_ns=max(time.time_ns(), before_ns + 1),
            instructions_issued_ns=instructions.issued_ns,
            last_number=self._last_number,
            belts=belts,
            progress={
                order.id: progress_of(order, belts, self._ledger) for order in instructions.orders
            },
        )
        self._ledger.set("status_issued_ns", status.issued_ns)
        sealed = status.seal(self._key.keys, self._key.clinic)
        self._storage.write(f"{self._key.home}/{STATUS}", sealed)

    @property
    def _last_number(self) -> int:
        return self._ledger.get("last_number", 0)

    def _put(self, parcel: Parcel) -> None:
        sealed = parcel.seal(self._key.keys, self._key.clinic)
        self._ledger.db.execute(
            "REPLACE INTO outbox VALUES (?, ?, ?, ?)",
            (parcel.number, parcel_name(parcel.number, sealed), parcel.wearer, sealed),
        )


def _belts(store: Store) -> list[BeltStatus]:
    synced = {belt.belt: belt for belt in store.belts()}
    belts = []
    for paired in paired_belts(store.path.parent):
        about = {}
        if last := synced.get(paired.belt_id):
            about = {"synced_utc_s": last.synced_utc_s, "backlog": last.backlog, **last.status}
        belts.append(BeltStatus.model_validate(about | {"id": paired.belt_id, "name": paired.name}))
    return belts


def _own_files(key: HomeKey, storage: Storage) -> dict[str, int]:
    if files := storage.sizes(key.home):
        return files
    raise StorageError(
        f"{storage.url} has no place for {key.name}; if it is a network folder, mount it,"
        " or give its path here with `somasound clinic join --storage`"
    )


def _read_instructions(
    key: HomeKey, storage: Storage, files: dict[str, int]
) -> Instructions | None:
    sealed = storage.read(f"{key.home}/{INSTRUCTIONS}", files.get(INSTRUCTIONS))
    try:
        return Instructions.unseal(sealed, key.clinic, key.keys, key.home)
    except NotAuthentic:
        return None


def _revoked(key: HomeKey) -> SomasoundError:
    return SomasoundError(f"the clinic has revoked the key of {key.name}; ask it for a new one")
