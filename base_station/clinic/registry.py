"""A clinic: its key, and its registry of homes and orders.

The registry is written to the storage before it is written here. So a newer one there comes from
another computer with the same key and is taken over, and an older one has been put back by someone.
"""

import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock

from base_station import CLINIC_KEY, HOME_KEY
from base_station.clinic.documents import (
    REGISTRY,
    ClinicKey,
    EnrolledHome,
    HomeKey,
    Instructions,
    Order,
    Registry,
    Status,
)
from base_station.clinic.ledger import LOCK_NAME, Ledger
from base_station.clinic.sealing import Keys, NotAuthentic
from base_station.clinic.storage import Storage, StorageError, StorageSettings
from base_station.store.store import STORE_NAME, Store
from edge_runtime.errors import SomasoundError
from edge_runtime.files import check_output

_NAME = re.compile(r"\w[\w-]{0,39}")


def create(folder: Path, settings: StorageSettings) -> ClinicKey:
    _require_unused(folder)
    _keep_out_of(settings, folder)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # It must not fail once there is a key.
    with Storage(settings) as storage:
        if REGISTRY in storage.sizes():
            raise SomasoundError(
                f"{settings.url} holds a study already; choose another folder in it, or take that"
                " study over with `somasound clinic restore`"
            )
        key = ClinicKey(keys=Keys.generate(), storage=settings)
        storage.write(REGISTRY, Registry().seal(key.keys, key.keys))
    _install(folder, key)
    return key


def restore(folder: Path, key_file: Path, settings: StorageSettings | None = None) -> Registry:
    """Make `folder` the clinic again. The next collection fills its store."""
    key = ClinicKey.read(key_file)
    key.storage = settings or key.storage
    if not (folder / CLINIC_KEY).exists() or ClinicKey.read(folder / CLINIC_KEY).keys != key.keys:
        _require_unused(folder)
    with Storage(key.storage) as storage:
        registry = _stored_registry(key, storage, storage.sizes())
    if registry is None:
        raise SomasoundError(f"{key.storage.url} holds no intact registry that this key opens")
    _install(folder, key)
    return registry


class ClinicState:
    """What the clinic knows without asking the storage."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.registry = Registry(**ledger.get(REGISTRY, {}))

    def status_of(self, home: EnrolledHome) -> Status:
        return Status(**self.ledger.get(f"status {home.id}", {"home": home.id}))

    def instructions_for(self, home: EnrolledHome) -> Instructions:
        return Instructions(**self.ledger.get(f"instructions {home.id}", {"home": home.id}))

    def heard(self, home: EnrolledHome) -> float | None:
        """When the home last delivered."""
        return self.ledger.get(f"heard {home.id}")

    def notices_since(
        self, utc_s: float, home: EnrolledHome | None = None
    ) -> list[tuple[float, str, str]]:
        query = "SELECT * FROM notices WHERE utc_s >= :since AND (:home IS NULL OR home = :home)"
        values = {"since": utc_s, "home": home.id if home else None}
        return self.ledger.db.execute(query, values).fetchall()

    def home(self, name: str) -> EnrolledHome:
        homes = {home.name: home for home in self.registry.homes if not home.revoked}
        if name not in homes:
            known = ", ".join(homes) or "none"
            raise SomasoundError(f"no home {name!r} is enrolled; there are: {known}")
        return homes[name]


class Clinic(ClinicState):
    """The clinic at work, with its storage open. Changes to `registry` count once it is saved."""

    def __init__(self, key: ClinicKey, ledger: Ledger, store: Store, storage: Storage) -> None:
        super().__init__(ledger)
        self.key, self.store, self.storage = key, store, storage
        self.notices: list[str] = []
        self._saved = ""

    def catch_up(self, *, storage_may_be_empty: bool) -> None:
        files = self.storage.sizes()
        if not (files or storage_may_be_empty):
            raise StorageError(
                f"{self.storage.url} is empty; if it is a network folder, mount it, and if it was"
                " wiped, run `somasound clinic collect --again`"
            )
        stored = _stored_registry(self.key, self.storage, files)
        if stored and stored.issued_ns >= self.registry.issued_ns:
            self.registry, self._saved = stored, stored.model_dump_json()
            self.ledger.set(REGISTRY, stored)
        elif self.ledger.get(REGISTRY) is None:
            raise SomasoundError(f"{self.storage.url} holds no intact registry of this clinic")
        else:
            self.notice(None, "the registry was missing, changed or old, and is written again")
            self.save()

    def save(self) -> None:
        if self.registry.model_dump_json() != self._saved:
            self.registry.issued_ns = max(time.time_ns(), self.registry.issued_ns + 1)
            self.storage.write(REGISTRY, self.registry.seal(self.key.keys, self.key.keys))
            self.ledger.set(REGISTRY, self.registry)
            self._saved = self.registry.model_dump_json()

    def notice(self, home: EnrolledHome | None, text: str) -> None:
        """Something in the storage was not as it was written."""
        row = (time.time(), home.id if home else None, text)
        self.ledger.db.execute("INSERT INTO notices VALUES (?, ?, ?)", row)
        self.notices.append(f"{home.name}: {text}" if home else text)

    def enrol(self, name: str, out: Path, settings: StorageSettings | None = None) -> EnrolledHome:
        if not _NAME.fullmatch(name):
            raise SomasoundError(f"home name {name!r}: use up to 40 letters, digits, - and _")
        if any(home.name == name and not home.revoked for home in self.registry.homes):
            raise SomasoundError(f"{name} is enrolled already; choose another name, or revoke it")
        _keep_out_of(self.key.storage, out)
        check_output(out, HomeKey.kind())
        if out.exists():
            raise SomasoundError(f"{out} exists and may be a home's only key; change --out")
        key = HomeKey(
            keys=Keys.generate(),
            storage=settings or self.key.storage,
            home=secrets.token_hex(8),
            name=name,
            clinic=self.key.keys.public(),
        )
        key.storage.host_key = key.storage.host_key or self.key.storage.host_key
        home = EnrolledHome(
            id=key.home, name=name, keys=key.keys.public(), enrolled_utc_s=time.time()
        )
        self.registry.homes.append(home)
        key.write(out)
        try:
            self.save()
        except StorageError:
            out.unlink()
            raise
        return home

    def order(
        self,
        home: EnrolledHome,
        kind: Literal["assign", "forget", "update"],
        subject: str,
        belt: str | None = None,
    ) -> Order:
        belts = self.status_of(home).belts
        meant = [each for each in belts if belt in (None, each.name, each.id)]
        if belts and (not meant or (kind == "assign" and len(meant) > 1)):
            names = ", ".join(each.name for each in belts)
            raise SomasoundError(f"say which belt of {home.name} with --belt: {names}")
        order = Order(
            id=secrets.token_hex(8), kind=kind, made_utc_s=time.time(), subject=subject, belt=belt
        )
        home.orders.append(order)
        return order


@contextmanager
def open_clinic(folder: Path, *, storage_may_be_empty: bool = False) -> Iterator[Clinic]:
    require_clinic(folder)
    key = ClinicKey.read(folder / CLINIC_KEY)
    with (
        FileLock(folder / LOCK_NAME),
        Ledger(folder) as ledger,
        Store(folder / STORE_NAME) as store,
        Storage(key.storage) as storage,
    ):
        clinic = Clinic(key, ledger, store, storage)
        clinic.catch_up(storage_may_be_empty=storage_may_be_empty)
        yield clinic


def require_clinic(folder: Path) -> None:
    if not (folder / CLINIC_KEY).exists():
        raise SomasoundError(
            f"{folder} is not a clinic; run `somasound clinic init` first, or give --station"
        )


def _stored_registry(key: ClinicKey, storage: Storage, files: dict[str, int]) -> Registry | None:
    try:
        sealed = storage.read(REGISTRY, files.get(REGISTRY))
        return Registry.unseal(sealed, key.keys, key.keys, home=None)
    except NotAuthentic:
        return None


def _require_unused(folder: Path) -> None:
    for name, role in (CLINIC_KEY, "a clinic"), (HOME_KEY, "a home"):
        if (folder / name).exists():
            raise SomasoundError(f"{folder} is {role} already; give another folder with --station")


def _keep_out_of(storage: StorageSettings, private: Path) -> None:
    if not storage.scheme and private.resolve().is_relative_to(storage.url):
        raise SomasoundError(
            f"{private} lies in the storage, where others can read its key; choose another place"
        )


def _install(folder: Path, key: ClinicKey) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with Store(folder / STORE_NAME):
        key.write(folder / CLINIC_KEY)
