"""Links that stall, fill up, hang up or have nothing to do."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import serial

from base_station.fleet.routes import Route, Search
from base_station.fleet.sync import sync
from base_station.fleet.watching import Watcher, _RouteState
from firmware_bridge import messages
from firmware_bridge.client import Client
from firmware_bridge.errors import LinkDropped
from firmware_bridge.frames import FrameReader, Kind
from firmware_bridge.links import gatt
from firmware_bridge.links.pseudo_terminal import open_pty
from firmware_bridge.links.serial_port import SerialLink
from tests.firmware_bridge.processes import running, wait_for


def passing(data, wanted):
    return b"".join(frame.encode() for frame in FrameReader().feed(data) if wanted(frame))


def test_a_link_that_passes_only_short_frames_is_given_up(rig):
    rig.record(5000)
    client, reply = Client(rig.station, lambda peer: sync(peer, rig.store), 0), b""
    with pytest.raises(LinkDropped):
        for now_s in range(100):
            reply = rig.server.exchange(client.exchange(reply, now_s), now_s)
            if client.session.peer_id:
                reply = passing(reply, lambda frame: len(frame.payload) < 500)
    assert now_s > 60


def test_requests_that_overtake_the_handshakes_end_are_not_taken_for_part_of_it(rig):
    def talk(peer):
        peer.send(messages.Chunk(sha256="0" * 64, offset=0, data=bytes(20_000)))
        return (yield)

    client = Client(rig.station, talk, 0)
    request = client.exchange(rig.server.exchange(client.exchange(b"", 0), 0), 0)
    first = next(frame for frame in FrameReader().feed(request) if frame.kind == Kind.DATA)
    request = passing(request, lambda frame: frame != first)
    while not client.done:
        request = client.exchange(rig.server.exchange(request, 0), 0)
    assert "no signed offer" in client.result.problem


def test_a_port_that_is_full_is_not_written_to_again(monkeypatch):
    with open_pty() as unread, serial.Serial(unread.device, write_timeout=0.05) as port:
        link = SerialLink(port)
        with pytest.raises(LinkDropped):
            link.write(bytes(10**6))
        monkeypatch.setattr(port, "write", pytest.fail)
        with pytest.raises(LinkDropped):
            link.write(b"goodbye")


@pytest.mark.parametrize("wait_s", [None, 0.1])
def test_a_port_that_was_unplugged_drops_the_link(wait_s):
    ours, theirs = os.openpty()
    with serial.Serial(os.ttyname(theirs)) as port:
        os.close(ours), os.close(theirs)
        with pytest.raises(LinkDropped):
            SerialLink(port).read(wait_s)


def test_a_hang_up_wakes_a_reader_after_its_last_bytes():
    link = gatt.QueuedLink()
    with ThreadPoolExecutor() as pool:
        reads = [pool.submit(link.read, None)]
        link.deliver(b"last")
        assert reads[0].result() == b"last"
        reads += [pool.submit(link.read, None)]
        link.hang_up()
        assert isinstance(reads[1].exception(), LinkDropped)


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs Linux")
def test_a_belt_with_no_station_never_wakes(rig):
    def wake_ups():
        texts = [file.read_text() for file in Path(f"/proc/{belt.pid}/task").glob("*/status")]
        return [line for text in texts for line in text.splitlines() if "ctxt_switches" in line]

    counts = []
    with (
        open_pty() as cable,
        running("belt", "serve", "--state", rig.belt.path, "--port", cable.device) as belt,
    ):
        wait_for(lambda: len(wake_ups()) >= 6)  # two lines for each thread
        wait_for(lambda: counts.append(wake_ups()) or counts[-2:-1] == counts[-1:], 30, 1.2)
        assert belt.poll() is None


def test_a_belt_on_two_links_is_synced_over_one_at_a_time(rig):
    rig.record(5000)
    results, second = [], _RouteState()
    watcher = Watcher(Search(rig.station), 300, results.append)

    def route(name, meanwhile=lambda: None):
        @contextmanager
        def connect():
            rig.restart_belt()
            server, replies = rig.server, []

            def write(data):
                replies.append(server.exchange(data, 0))
                meanwhile()

            yield SimpleNamespace(write=write, read=replies.pop)

        return Route(name, connect)

    def plug_in():
        if rig.store.belts() and not second.due_s:
            watcher._sync(route("cable"), second)

    watcher._sync(route("radio", plug_in), _RouteState())
    assert "one is syncing over radio" in second.problem
    assert [result.records for result in results] == [5001]


def test_bluetooth_connects_to_a_belt_that_bluez_forgot_and_that_fails_a_first_try(monkeypatch):
    """The stand-in does what bleak's BlueZ back end does in these two cases."""
    central = pytest.importorskip("firmware_bridge.links.central")
    stale, fresh = SimpleNamespace(address="A", age_s=40), SimpleNamespace(address="A", age_s=0)

    class Bleak:
        def __init__(self, device, on_disconnect):
            self.device, self.on_disconnect = device, on_disconnect

        async def connect(self):
            if self.device is stale:
                raise central.BleakError("device 'dev_A' not found")
            self.on_disconnect(self)

        start_notify = disconnect = staticmethod(lambda *_: asyncio.sleep(0))

    monkeypatch.setattr(central, "BleakClient", Bleak)
    find = staticmethod(lambda *_, **__: asyncio.sleep(0, fresh))
    monkeypatch.setattr(central.BleakScanner, "find_device_by_address", find)
    with central.open_bluetooth(stale) as link:
        assert link.read(0) == b""
        link.client.on_disconnect(link.client)
        with pytest.raises(LinkDropped):
            link.read(0)
