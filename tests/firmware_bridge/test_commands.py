"""Both sides as real processes, over real pseudo-terminals."""

import json
import os
import random
import shutil
import subprocess
import time
from contextlib import ExitStack, closing

import pytest
import serial

from base_station.fleet.desk_belt import upload_over_pty
from base_station.fleet.link_benchmark import write_day
from base_station.fleet.membership import retire_belt
from base_station.fleet.wearers import forget_wearer
from base_station.store.store import STORE_NAME, Store
from edge_runtime.errors import SomasoundError
from edge_runtime.log.event_log import EventLog
from firmware_bridge.errors import NotPaired
from firmware_bridge.links.pseudo_terminal import open_pty
from firmware_bridge.pairing import pair
from tests.firmware_bridge.processes import running, wait_for
from tests.firmware_bridge.rig import Rig, logged, stored

KILLS = int(os.environ.get("SOMASOUND_KILLS", 8))


def serve(stack, *options):
    process = stack.enter_context(running("belt", "serve", *options))
    return process, process.stdout.readline().strip()


def test_either_side_may_be_killed_at_any_point_of_an_upload(rig, somasound):
    write_day(rig.belt.log, 6000 * KILLS)
    rng, marks = random.Random(0), []
    with ExitStack() as stack, closing(EventLog(rig.belt.log)) as log:

        def committed():
            return rig.store.committed_seq(rig.belt_id, log.log_id)

        belt, port = serve(stack, "--state", rig.belt.path)
        for kill in range(KILLS):
            with running("sync", "--station", rig.station, "--port", port) as station:
                before = committed()
                wait_for(lambda: committed() > before or not log.backlog, interval_s=0.002)  # noqa: B023
                time.sleep(rng.uniform(0, 0.03))
                (belt if kill % 2 else station).kill()
            assert log.uploaded_seq <= committed()
            marks.append(committed())
            if kill % 2:
                belt, port = serve(stack, "--state", rig.belt.path)
        assert 0 < marks[0] < marks[1] < log.last_seq
        somasound("sync", "--station", rig.station, "--port", port)
        assert log.backlog == 0
    assert stored(rig.store) == logged(rig.belt.log)


def test_serving_takes_the_state_folder_from_the_environment(rig, somasound, monkeypatch):
    rig.record(3)
    monkeypatch.setenv("SOMASOUND_STATE", str(rig.belt.path))
    station, log = ("--station", rig.station), ("--log", rig.belt.log)
    with ExitStack() as stack:
        for name, options in ("one", ()), ("desk", (*log, *station)):
            _, port = serve(stack, *options)
            assert somasound("sync", *station, "--port", port).stdout.startswith(f"{name}: ")
    both = somasound("belt", "serve", "--state", rig.belt.path, *log, check=False)
    assert "not both" in both.stderr


def test_a_log_uploaded_twice_is_stored_once(tmp_path):
    write_day(tmp_path / "replay.db", 100)
    first, second = (upload_over_pty(tmp_path / "replay.db", tmp_path / "st") for _ in range(2))
    with Store(tmp_path / "st" / STORE_NAME) as store:
        assert stored(store) == logged(tmp_path / "replay.db")
        assert (first.records, second.records) == (len(stored(store)) + 1, 0)
    assert first.warnings == []


def test_watching_serves_belts_as_they_come_and_go_whatever_their_port(rig, tmp_path, somasound):
    second = Rig(tmp_path / "second")
    second.store.db.close()
    pair(rig.station, second.belt.keys, "two")
    rig.record(3), second.record(5)
    sockets = [tmp_path / "left", tmp_path / "right"]
    station = "--station", rig.station

    def plug(*ports):
        for socket, port in zip(sockets, ports, strict=False):
            socket.unlink(missing_ok=True)
            socket.symlink_to(port)

    with ExitStack() as stack:
        one, two = (serve(stack, "--state", each.belt.path)[1] for each in (rig, second))
        silent = stack.enter_context(open_pty()).device
        ports = [f"--port={port}" for port in (silent, *sockets)]
        with running("sync", *station, *ports, "--watch", "--every=1", "--json") as watcher:

            def synced(name, records):
                return any(
                    (result["name"], result["records"]) == (name, records)
                    for result in map(json.loads, watcher.stdout)
                )

            plug(one)
            assert synced("one", 4)
            plug(two)
            assert synced("two", 6)
            rig.record(1)
            plug(two, one)
            assert synced("one", 2)
        both = f"--port={one}", f"--port={two}"
        assert "--belt" in somasound("belt", "assign", *station, *both, check=False).stderr
        somasound("belt", "assign", "cy", *station, *both, "--belt=two")
        assert (rig.belt.wearer(), second.belt.wearer()) == (None, "cy")
        somasound("forget", "ann", *station, input="y\n")
        assert somasound("sync", *station, *both).stdout.count("erased the deleted wearer ann") == 2
    assert "wearer     cy" in somasound("fleet", *station).stdout


def test_forget_makes_no_store_in_a_wrong_folder(tmp_path, somasound):
    command = "forget", "ann", "--yes", "--station", tmp_path
    assert "give --station, or add --unseen" in somasound(*command, check=False).stderr
    assert not any(tmp_path.iterdir())
    assert "Deleted ann" in somasound(*command, "--unseen").stdout


def test_a_belt_that_was_flashed_afresh_retires_its_namesake(rig, tmp_path, somasound):
    rig.record(3)
    rig.sync()
    station = "--station", rig.station
    paired = somasound("belt", "pair", tmp_path / "afresh", "--name", "one", *station)
    assert f"somasound belt retire {rig.belt_id}" in paired.stderr
    with pytest.raises(SomasoundError, match=rf"{rig.belt_id} \(last synced"):
        retire_belt(rig.station, "one", confirm=pytest.fail)
    somasound("belt", "retire", rig.belt_id, *station, input="n\n", check=False)
    assert rig.sync().records == 0
    somasound("belt", "retire", rig.belt_id, *station, input="y\n")
    with pytest.raises(NotPaired):
        rig.sync()
    assert stored(rig.store) == logged(rig.belt.log)
    assert "erase the card of one" in forget_wearer(rig.store, "ann", confirm=print)


def test_a_port_is_opened_exclusively_and_mistakes_take_one_line(rig, tmp_path, somasound):
    (tmp_path / "file").touch()
    with open_pty() as link, serial.Serial(link.device, exclusive=True):
        ports = [f"--port={port}" for port in (link.device, tmp_path / "none", tmp_path / "file")]
        result = somasound("sync", "--station", rig.station, *ports, check=False)
    causes = "another program has it open", "no such port", "not a serial port"
    assert result.returncode == 1
    for cause, line in zip(causes, result.stderr.splitlines(), strict=True):
        assert cause in line


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_the_bedside_unit_is_valid(tmp_path, somasound):
    pair(station := tmp_path / "100% of $HOME", tmp_path / "belt")
    unit = tmp_path / "somasound-station.service"
    unit.write_text(somasound("sync", "--unit", "--station", station).stdout)
    assert "100%% of $$HOME" in unit.read_text()
    verdict = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verdict.returncode, verdict.stderr) == (0, "")
