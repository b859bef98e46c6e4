"""A clinic and its homes in one process, each home with a belt."""

from base_station.clinic import collecting, home, registry
from base_station.clinic.home_orders import carry_out
from base_station.clinic.storage import StorageSettings
from base_station.store.store import STORE_NAME, Store
from tests.firmware_bridge.rig import Rig, stored


class Home(Rig):
    def __init__(self, folder, key_file):
        super().__init__(folder)
        self.id = home.join(self.station, key_file).home

    def deliver(self):
        return home.deliver(self.station)

    def evening(self):
        """What `somasound sync` does."""
        self.deliver()
        self.sync()
        self.talk(lambda peer: carry_out(peer, self.store))
        return self.deliver()


class Study:
    def __init__(self, folder, settings=None):
        self.folder, self.clinic, self.storage = folder, folder / "clinic", folder / "storage"
        registry.create(self.clinic, settings or StorageSettings(url=str(self.storage)))
        self.homes = []

    def open(self):
        return registry.open_clinic(self.clinic)

    def enrol(self, name):
        key_file = self.folder / f"{name}-{len(self.homes)}.key"
        with self.open() as clinic:
            collecting.collect_from(clinic, clinic.enrol(name, key_file))
        self.homes.append(Home(self.folder / name, key_file))
        return self.homes[-1]

    def collect(self, **options):
        """The notices."""
        return collecting.collect(self.clinic, **options)[1]

    def parcels(self, of):
        return sorted((self.storage / of.id).glob("0*"))

    def held(self, clinic=None):
        with Store((clinic or self.clinic) / STORE_NAME) as store:
            return stored(store)

    def sent(self):
        return sorted(row for each in self.homes for row in stored(each.store))

    def close(self):
        for each in self.homes:
            each.store.db.close()
