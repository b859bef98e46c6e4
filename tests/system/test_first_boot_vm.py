"""A provisioned card's first boot, under real systemd and cloud-init, with no user or network."""

import hashlib
import select
import shutil
import sys
import sysconfig

import pytest

from base_station.fleet.bench import get_errors
from base_station.fleet.sync import sync
from base_station.store.store import STORE_NAME, Store
from edge_runtime.log.records import BATTERY
from firmware_bridge.links import converse
from firmware_bridge.provision import prepare
from tests.firmware_bridge.cards import fresh_card
from tests.firmware_bridge.processes import wait_for
from tests.system import vm as machines

pytestmark = [pytest.mark.system, pytest.mark.xdist_group("first-boot")]


class Uart:
    """The station's end of the machine's /dev/serial0."""

    def __init__(self, socket):
        self._socket, self.write = socket, socket.sendall

    def read(self, wait_s=0.5):
        return self._socket.recv(2**16) if select.select([self._socket], [], [], wait_s)[0] else b""


def test_a_card_installs_behind_the_wizard_then_listens_and_syncs(tmp_path, monkeypatch):
    machines.skip_unless_possible()
    if not (shutil.which("cloud-init") and shutil.which("udevadm")):
        pytest.skip("install the Debian packages cloud-init, systemd and udev")
    card, station = fresh_card(tmp_path), tmp_path / "station"
    monkeypatch.setattr(prepare, "wheels", lambda *_: {"somasound-0.whl": b"wheel"})
    monkeypatch.setattr(prepare, "system_packages", lambda *_: {"a.deb": b"deb"})
    prepare.provision(card, "zero2w", station=station, downloads=tmp_path, name="first")
    (card / "somasound/doctor.txt").touch()  # The ARM test runs the first check-up.
    release = hashlib.sha256(b"wheeldeb").hexdigest()[:12]
    python = sys.base_prefix, f"python{sysconfig.get_python_version()}"
    code = sysconfig.get_path("purelib"), machines.CHECKOUT

    with machines.boot(tmp_path, own_bytecode=False) as vm, Store(station / STORE_NAME) as store:
        vm.run(["sh", machines.GUEST / "fresh_image.sh", card, release, *python, *code])
        vm.start_systemd()
        vm.wait_until('grep -qs \'"state":"listening"\' /var/lib/somasound/status.json', every_s=5)
        vm.wait_until(
            "grep -qs bluetooth /var/lib/somasound/errors-link.json", every_s=5
        )  # It has none.
        jobs = vm.run(["systemctl", "list-jobs", "--no-legend"]).splitlines()
        states = {job.split()[1]: job.split()[3] for job in jobs}
        assert states["userconfig.service"] == "running"
        assert states["multi-user.target"] == states["cloud-final.service"] == "waiting"
        log = vm.run(["cat", "/boot/firmware/somasound/install.log"])
        assert log.endswith(f"Installed release {release}.\n")

        uart = Uart(vm.sockets[1])

        def has_listened():
            converse(uart, station, lambda peer: sync(peer, store))
            query = "SELECT 1 FROM records WHERE type = 'coverage' AND kind = 'dead'"
            return store.db.execute(query).fetchone()  # The loopback card gives zeros.

        wait_for(has_listened, timeout_s=300, interval_s=3)
        assert store.runs()[0].timing.start_utc_s is not None
        query = "SELECT 1 FROM records WHERE type = 'anchor' AND detail LIKE ?"
        assert store.db.execute(query, [f"%{BATTERY}%"]).fetchone()
        errors, _ = converse(uart, station, get_errors)
        assert not [each for each in errors.errors if each.traceback]
