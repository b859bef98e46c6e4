"""The real commands of both sides, through Linux's USB gadget driver and through BlueZ."""

import json
import shlex
import shutil
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from base_station.fleet.link_benchmark import write_day
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.log.event_log import EventLog
from firmware_bridge import messages
from firmware_bridge.pairing import pair
from tests.firmware_bridge.processes import wait_for
from tests.toolchain.evaluation.stand_ins import loudness_bundle

pytestmark = [pytest.mark.system, pytest.mark.xdist_group("vm")]
AT_STATION, ON_BELT = (
    ("env", f"SOMASOUND_BLUETOOTH_ADAPTER=hci{number}", sys.executable, "-m", "somasound")
    for number in (0, 1)
)
BLUETOOTHD = Path("/usr/libexec/bluetooth/bluetoothd")
MODULES = ("dummy_hcd", "g_serial", "cdc_acm", "virtio_console", "hci_uart")
HOME = Path("/run/links")
CONFIG = 'board = "pi5"\n[channels]\n1 = { site = "stomach" }\n'
ANCHORS = 8  # at most, that syncs add to the log
START_BLUEZ = (BLUETOOTHD, "--nodetach", "--configfile", HOME / "main.conf")


@pytest.fixture(scope="module")
def belt(vm, tmp_path_factory):
    """A paired belt with a log, serving both links."""
    if not (BLUETOOTHD.exists() and shutil.which("dbus-daemon")):
        pytest.skip("install the Debian packages bluez and dbus")
    from tests.system.radio import Radio

    source = tmp_path_factory.mktemp("links")
    folder = BeltFolder(source / "belt")
    pair(source / "station", folder.keys, "bedside")
    folder.assign_wearer("telltale")
    folder.setup.mkdir()
    folder.config.write_text(CONFIG)
    (source / "new.toml").write_text(CONFIG + "#" * 40_000)  # longer than the stream's window
    loudness_bundle(source / "new.soma")
    write_day(folder.log, 3000)
    with EventLog(folder.log) as log:
        records = log.last_seq
    shutil.copytree(source / "station", source / "second")
    (source / "main.conf").write_text("[General]\nControllerMode = le\n[GATT]\nChannels = 1\n")

    vm.run(["cp", "-a", source, HOME], modules=MODULES)
    links = "--port", "/dev/ttyGS0", "--bluetooth"
    server = vm.start([*ON_BELT, "belt", "serve", "--state", HOME / "belt", *links])
    with closing(Radio(vm.sockets)) as radio:
        for number in 0, 1:
            vm.start(["btattach", "--bredr", f"/dev/hvc{number}", "--protocol", "h4"])
            vm.wait_until(f"[ -e /sys/class/bluetooth/hci{number} ]")
        vm.run(["sh", "-c", "mkdir /run/dbus; dbus-daemon --system --fork >/dev/null 2>&1"])
        bluez = vm.start(START_BLUEZ)
        radio.do(radio.advertisement())
        yield SimpleNamespace(records=records, radio=radio, station=source / "station", bluez=bluez)
        vm.run(["sh", "-c", f"kill {server}"])


def test_a_belt_on_the_usb_gadget_is_found_and_synced(vm, belt):
    command = [*AT_STATION, "sync", "--station", HOME / "second", "--no-bluetooth", "--json"]
    result = json.loads(vm.run(command))
    assert result["name"] == "bedside"
    assert 0 <= result["records"] - belt.records <= ANCHORS


def test_the_advertisement_holds_only_the_service_and_a_random_id(belt):
    data, kinds = belt.radio.do(belt.radio.advertisement()), set()
    while data:
        kinds.add(data[1])
        data = data[data[0] + 1 :]
    flags, services, manufacturer = 0x01, 0x07, 0xFF
    assert kinds == {flags, services, manufacturer}


def test_another_bluetooth_stack_gets_in_at_the_smallest_mtu(belt):
    radio = belt.radio
    radio.do(radio.connect())
    talk = radio.converse(belt.station, lambda p: p.ask(messages.GetStatus(), messages.Status))
    assert 0 <= radio.do(talk).last_seq - belt.records <= ANCHORS
    assert max(map(len, radio.heard)) <= 20


def test_an_adapter_that_stops_advertising_is_power_cycled(belt):
    radio = belt.radio
    radio.do(radio.connect())
    radio.belt.wedged = True
    radio.do(radio.connection.disconnect())
    wait_for(lambda: not radio.belt.wedged)
    assert radio.do(radio.advertisement())


def test_the_doctor_registers_an_advertisement_beside_the_belts(vm, belt):
    script = "from firmware_bridge.links.peripheral import *; print(try_advertising())"
    assert vm.run([*ON_BELT[:3], "-c", script]) == "it advertises\n"
    assert belt.radio.do(belt.radio.advertisement())


# The radio's own tests come first. After this one, the belt gives the other device only 5 s to
# connect and leave, and BlueZ keeps or completes the killed station's connection.
def test_a_stranger_is_turned_out_and_the_station_syncs_again_and_again(vm, belt):
    vm.run(["rmmod", "cdc_acm"])
    radio, output = belt.radio, HOME / "watched"
    watch = [*AT_STATION, "sync", "--station", f"{HOME}/station", "--watch", "--every=1", "--json"]
    radio.do(radio.connect())
    radio.do(radio.write(b"\0login: root\n\0"))
    watcher = vm.start(["sh", "-c", f"exec {shlex.join(watch)} > {output}"])
    vm.wait_until(f"[ $(wc -l < {output}) -ge 3 ]")
    results = vm.run(["sh", "-c", f"kill {watcher}; head -3 {output}"]).splitlines()
    counts = [json.loads(line)["records"] for line in results]
    assert counts == pytest.approx([belt.records, 0, 0], abs=ANCHORS)
    radio.do(radio.gone.wait())
    assert b"telltale" not in b"".join(radio.heard)


def test_an_update_arrives_over_bluetooth_after_bluez_has_restarted(vm, belt):
    vm.run(["sh", "-c", f"modprobe -r cdc_acm; kill {belt.bluez}"])
    vm.wait_until(f"! grep -qs bluetoothd /proc/{belt.bluez}/cmdline")
    belt.radio.belt.le_legacy_advertiser.stop()  # A real one loses its power now.
    vm.start(START_BLUEZ)
    belt.radio.do(belt.radio.advertisement())
    files = HOME / "new.toml", HOME / "new.soma"
    said = vm.run([*AT_STATION, "belt", "update", *files, "--station", HOME / "station"])
    assert "switched to it" in said
    for sent, name in zip(files, ("belt.toml", "bowel.soma"), strict=True):
        vm.run(["cmp", sent, HOME / "belt/setup" / name])
