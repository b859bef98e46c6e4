"""The bench over a link: in one process where the link breaks, and through the real commands."""

import json
import os
import stat
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
import soundfile
from rich.console import Console

from base_station.fleet import take_transfer
from base_station.fleet.bench import get_errors
from base_station.fleet.monitor_view import Screen
from base_station.fleet.wearers import forget_wearer
from base_station.store import takes as station_takes
from edge_runtime.belt import takes
from edge_runtime.belt.health import Status, StatusWriter, read_status
from edge_runtime.belt.readings import Viewer, viewers
from edge_runtime.errors import SomasoundError
from firmware_bridge import messages
from firmware_bridge.bench import requests
from firmware_bridge.errors import BadMessage, NotPaired
from firmware_bridge.pairing import pair
from tests.edge_runtime.belt.rig import (
    AUDIO_HZ,
    TWO_BOWEL_MICS,
    add_burst,
    background,
    new_belt,
    run_belt,
)
from tests.firmware_bridge.processes import running, wait_for

AUDIO = np.random.default_rng(0).bytes(5 * messages.AUDIO_BYTES + 77)


@pytest.fixture
def take(rig):
    """A finished take of ann's, in two parts."""
    rig.belt.assign_wearer("ann")
    StatusWriter(rig.belt).publish(Status(state="listening", sites=("stomach",)))
    take = takes.request_take(rig.belt, 60, 3600)
    (take / "part-001.flac").write_bytes(AUDIO)
    (take / "part-002.flac").write_bytes(AUDIO[:9])
    takes.stop_takes(rig.belt)
    return take


def fetch(rig, **options):
    return rig.talk(lambda peer: take_transfer.fetch_takes(peer, rig.station), **options)


def at_station(rig):
    return {path.name: path.read_bytes() for path in rig.station.glob("takes/ann/*/part-*")}


def test_a_take_moves_only_when_asked_for_and_never_in_the_clear(rig, take):
    rig.sync()
    assert not at_station(rig)
    assert fetch(rig).takes == []
    assert at_station(rig) == {"part-001.flac": AUDIO, "part-002.flac": AUDIO[:9]}
    assert not take.exists()
    assert not any(AUDIO[start : start + 12] in rig.wire for start in range(0, len(AUDIO), 9973))
    assert stat.S_IMODE((rig.station / "takes").stat().st_mode) == 0o700


def test_a_link_that_keeps_breaking_loses_nothing_and_resumes(rig, take):
    def break_link():
        if len(rig.wire) > 3.5 * messages.AUDIO_BYTES:
            raise ConnectionError

    for _ in range(4):  # Each try carries less than the take, so it must resume.
        rig.wire.clear()
        rig.restart_belt()
        try:
            fetch(rig, between=break_link)
            break
        except ConnectionError:
            assert take.exists()
            for draft in rig.station.rglob("*.part"):  # as a power cut may leave it
                draft.write_bytes(draft.read_bytes()[:-100] + bytes(100))
    assert at_station(rig)["part-001.flac"] == AUDIO


def test_a_take_expires_at_the_station_and_its_labels_stay(rig, take, monkeypatch, somasound):
    fetch(rig)
    ((folder, terms),) = station_takes.kept_takes(rig.station).items()
    assert terms.expires_utc_s == pytest.approx(time.time() + 3660, abs=300)
    (folder / "part-001.labels.csv").touch()
    station_takes.expire_takes(rig.station)
    assert len(at_station(rig)) == 3
    expired = terms.model_copy(update={"expires_utc_s": time.time() - 1})
    (folder / "take.json").write_text(expired.model_dump_json())
    somasound("fleet", "--station", rig.station)
    assert list(at_station(rig)) == ["part-001.labels.csv"]


def test_forget_removes_takes_and_none_of_that_wearers_is_fetched_later(rig, take):
    fetch(rig)
    later = takes.request_take(rig.belt, 60, 3600)
    (later / "part-001.flac").write_bytes(AUDIO)
    takes.stop_takes(rig.belt)
    forget_wearer(rig.store, "ann", confirm=print)
    fetch(rig)
    assert not list(rig.station.glob("takes/*"))
    assert not later.exists()


def test_a_take_that_is_still_being_written_stays(rig, take):
    StatusWriter(rig.belt).publish(Status(state="listening", take=take.name))
    assert [each.state for each in fetch(rig).takes] == ["recording"]
    with pytest.raises(SomasoundError, match="not finished"):
        rig.ask(messages.DeleteTake(wearer="ann", take=take.name), messages.Takes)


def test_a_request_that_is_repeated_asks_once_and_lapses(rig, take, monkeypatch):
    request = messages.Record(take="take-a1", duration_s=60.0, keep_s=60.0)
    for _ in range(2):
        listed = rig.ask(request, messages.Takes).takes
    assert {each.take: each.state for each in listed}["take-a1"] == "asking"
    with pytest.raises(SomasoundError, match="did not agree"):
        rig.talk(
            lambda peer: take_transfer.record(peer, request),
            between=lambda: takes.stop_takes(rig.belt),
        )


@pytest.mark.parametrize("duration_s", [0.0, 3601.0, float("nan")])
def test_the_belt_itself_limits_a_take(rig, take, duration_s):
    with pytest.raises(SomasoundError, match="up to 60"):
        rig.ask(messages.Record(take="take-1", duration_s=duration_s, keep_s=9.0), messages.Takes)


@pytest.mark.parametrize("key", ["wearer", "take", "part"])
def test_no_name_leads_out_of_the_audio_folder(key):
    good = {"wearer": "ann", "take": "take-1", "part": "part-001.flac", "offset": 0}
    with pytest.raises(BadMessage, match=key):
        messages.parse_request(messages.ReadTake.model_construct(**good | {key: ".."}).encode())


def test_an_unpaired_station_gets_nothing(rig, take, tmp_path):
    pair(tmp_path / "other", tmp_path / "other-belt")
    (tmp_path / "other/belts/one.1.crt").write_bytes((rig.belt.keys / "belt.crt").read_bytes())
    with pytest.raises(NotPaired):
        rig.talk(take_transfer.list_takes, station=tmp_path / "other")


def test_a_belt_that_knows_no_bench_is_named_as_too_old(rig, monkeypatch):
    unknown = messages.GetErrors.model_construct(type="get_weather")
    monkeypatch.setattr(messages, "GetErrors", lambda: unknown)
    with pytest.raises(SomasoundError, match="too old"):
        rig.talk(get_errors)


def test_readings_stop_once_the_station_has_gone(rig, monkeypatch):
    monkeypatch.setattr(requests, "VIEWER_LEASE_S", 0.5)
    rig.ask(messages.GetReadings(), messages.Readings)
    wait_for(lambda: not viewers(rig.belt))


def test_readings_are_made_only_for_a_viewer_and_show_taps_and_events(tmp_path, monkeypatch):
    folder = new_belt(tmp_path)
    (folder.path / "viewers").mkdir()
    os.mkfifo(folder.path / "viewers/killed")
    run_belt(folder, 3)
    assert not viewers(folder)
    with monkeypatch.context() as patch:
        patch.setattr("edge_runtime.belt.monitor.read_microphones", pytest.fail)
        run_belt(folder, 3)
    with closing(Viewer(folder)) as viewer:
        run_belt(folder, 24)
        readings = viewer.read()
    assert len(readings) == 23
    screen, console = Screen(), Console(width=100, record=True)
    console.print(screen.draw("listening", readings[0]))
    first, second = (line for line in console.export_text().splitlines() if "#" in line)
    assert ("tap" in first, "tap" in second) == (False, True)  # Channel 2 sounds at 1.7 s.
    for reading in readings:
        drawn = screen.draw("listening", reading)
    console.print(drawn)
    text = console.export_text()
    assert "microphone 1: bowel sound" in text
    assert text.count("on the skin") == 2


def test_an_engineer_needs_no_login(rig, tmp_path, somasound):
    audio = background(5, 2)
    for at_s in 0.5, 1.42, 2.55, 3.38, 4.53:  # Unevenly, as a hand taps and static does not.
        add_burst(audio, at_s, [0, 5])  # Whichever is asked for, the second is tapped.
    soundfile.write(tmp_path / "shirt.wav", audio, AUDIO_HZ, "PCM_24")
    (tmp_path / "belt.toml").write_text("quota_mb = 100" + TWO_BOWEL_MICS)
    listen = ["belt", "run", "--state", rig.belt.path, "--config", tmp_path / "belt.toml"]
    somasound(*listen, "--emulate", tmp_path / "missing.wav", check=False)
    listen += ["--emulate", tmp_path / "shirt.wav", "--loop", "--terminal-panel"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with (
        running("belt", "serve", "--state", rig.belt.path) as server,
        subprocess.Popen([sys.executable, "-m", "somasound", *listen], **pipes) as service,
    ):
        try:
            link = "--station", rig.station, "--port", server.stdout.readline().strip()
            wait_for(lambda: read_status(rig.belt).state == "listening")
            assert "The belt is listening." in somasound("belt", "status", *link).stdout
            assert "missing.wav" in somasound("belt", "errors", *link).stdout

            doctor = somasound("belt", "doctor", "--tap", "--json", *link, check=False)
            failed = [each["subject"] for each in json.loads(doctor.stdout) if not each["ok"]]
            assert (doctor.returncode, failed) == (1, ["tap on microphone 1"])
            assert "microphone 2 (lower_right)" in doctor.stdout
            lines = somasound("belt", "monitor", "--seconds", 2, *link).stdout
            assert lines.count("dBFS tap") >= 1

            with running("belt", "record", "--minutes", 0.05, *link) as record:
                assert "Light: asking\n" in service.stderr
                print(file=service.stdin, flush=True)
                assert record.wait() == 0
            assert "Light: one long flash\n" in service.stderr
            assert "Light: listening\n" in service.stderr
            wait_for(lambda: not read_status(rig.belt).take)
            assert "At the station" in somasound("belt", "takes", "--fetch", *link).stdout
            (part,) = rig.station.rglob("*.flac")
            assert 1 < soundfile.info(part).duration < 5
        finally:
            service.terminate()
    rig.sync()
    (stored,) = rig.store.runs()
    assert stored.run.emulated
    assert stored.timing.start_utc_s == pytest.approx(time.time(), abs=600)


def test_a_folder_and_a_link_together_are_refused(tmp_path, somasound):
    result = somasound("belt", "status", "--state", tmp_path, "--port", "x", check=False)
    assert "--state is for a belt on this computer" in result.stderr
