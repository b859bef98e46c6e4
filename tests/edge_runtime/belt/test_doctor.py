import json
import time

import numpy as np
import pytest
import soundfile

from edge_runtime import clock
from edge_runtime.belt import doctor
from edge_runtime.belt.doctor import check_clock, check_sound, check_storage, seconds_of
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.belt.setup import load_setup, measure_load
from edge_runtime.config import find_config, load_config, parse_config
from edge_runtime.config.boards import BOARDS
from edge_runtime.log.event_log import EventLog
from edge_runtime.network import Network
from edge_runtime.sources.live import emulated_capture
from firmware_bridge.bench.checkup import check_bluetooth, check_cables
from tests.edge_runtime.belt.rig import (
    RATE,
    TWO_BOWEL_MICS,
    add_burst,
    background,
    bowel_words,
    new_belt,
    words_of,
)

CONFIG = parse_config(TWO_BOWEL_MICS.encode())


@pytest.mark.parametrize(
    ("damage", "mend"),
    [
        (lambda words: words * 0, "3.3 V"),
        (lambda words: words * 0 - 1, "pull-down"),
        (lambda words: words << 1, "bit 14"),
        (lambda words: (words.view(np.uint32) >> 1).view(np.int32), "bit 14"),
        (lambda words: words >> 16 << 16, "bit 14"),
        (lambda words: words + (1 << 29), "offset"),
        (
            lambda words: np.random.default_rng(0).integers(-30000, 30000, len(words)) - 6000 << 14,
            "noisy",
        ),
    ],
)
def test_each_wiring_fault_is_named_with_its_mend(damage, mend):
    words = bowel_words()[: 6 * RATE].copy()
    words[:, 1] = damage(words[:, 1].copy())
    _, good, bad = check_sound(seconds_of(emulated_capture(np.split(words, 6)), CONFIG), None)
    assert good.mend == ""
    assert "on the skin" in good.detail
    assert mend in bad.mend


@pytest.mark.parametrize(
    ("taps", "details"),
    [
        ([[5, 1], [1, 5]], ["heard on channel 1", "heard on channel 2"]),
        ([[1, 5], [5, 1]], ["heard on channel 2", "heard on channel 1"]),
        ([[0, 0], [5, 5]], ["not heard", "heard alike"]),
    ],
)
def test_the_tap_test_finds_swapped_wires(taps, details):
    audio, prompts = background(16, 2), []
    add_burst(audio, 9, taps[0])
    add_burst(audio, 14, taps[1])
    blocks = np.split(words_of(audio), 16)
    findings = list(check_sound(seconds_of(emulated_capture(blocks), CONFIG), prompts.append))[-2:]
    assert [
        each.detail[: len(text)] for each, text in zip(findings, details, strict=True)
    ] == details
    assert [not each.mend for each in findings] == [taps[0] == [5, 1]] * 2
    assert "microphone 2 (lower_right)" in prompts[1]


def test_links_fail_with_a_mend_until_they_are_set_up(tmp_path):
    folder = BeltFolder(tmp_path)

    def failures(board):
        findings = *check_cables(folder, [BOARDS[board]], tmp_path), check_bluetooth(tmp_path)
        return [finding.subject for finding in findings if finding.mend]

    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/consoles").write_text("ttyS0 -W- (E  p a) 4:64\n")
    assert len(failures("pi4")) == 5
    for file, text in {
        "keys/belt.key": "",
        "keys/station.crt": "",
        "dev/ttyGS0": "",
        "dev/serial0": "",
        "proc/consoles": "tty1 -WU (EC p) 4:1\n",
        "etc/systemd/system/somasound-link.service": "ExecStart=somasound belt serve\n",
    }.items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(text)
    assert failures("pi4") == []
    assert failures("pi5") == ["UART link"]  # Its serial0 is the debug connector.


@pytest.mark.parametrize(
    ("counts", "cell_uv", "detail", "is_fine"),
    [
        (None, None, "no battery-backed clock", False),
        (("", ""), None, "does not count", False),
        (("7", "7"), None, "does not count", False),
        (("7", "8"), None, "it counts", True),
        (("7", "8"), "4000", "0.0 V", False),
        (("7", "8"), "2950001", "3.0 V", True),
    ],
)
def test_the_clock_must_count_and_have_a_cell(
    tmp_path, monkeypatch, counts, cell_uv, detail, is_fine
):
    monkeypatch.setattr(clock, "RTC_CLASS", tmp_path)
    if counts:
        (device := tmp_path / "rtc0").mkdir()
        (device / "name").write_text("rpi-rtc")
        (count := device / "since_epoch").write_text(counts[0])
        monkeypatch.setattr(doctor.time, "sleep", lambda _: count.write_text(counts[1]))
    if cell_uv:
        (device / "battery_voltage").write_text(cell_uv)
    assert detail in (finding := check_clock()).detail
    assert is_fine == (not finding.mend)


def test_doctor_goes_on_past_a_missing_card_and_fails(somasound, tmp_path):
    folder = new_belt(tmp_path, 'device = "hw:absent,0"' + TWO_BOWEL_MICS)
    result = somasound("belt", "doctor", "--state", folder.path, "--json", check=False)
    findings = {finding["subject"]: finding for finding in json.loads(result.stdout)}
    assert result.returncode == 1
    assert not findings["sound card"]["ok"]
    assert findings["bowel model"]["ok"]
    assert {"headroom", "disk", "log", "pins", "clock", "USB link", "Bluetooth"} <= findings.keys()


def test_a_16_bit_recording_passes_as_good_microphones(somasound, tmp_path):
    soundfile.write(file := tmp_path / "shirt.wav", background(18, 2), RATE, "PCM_16")
    options = "--state", new_belt(tmp_path).path, "--emulate", file
    lines = somasound("belt", "doctor", *options).stdout.splitlines()
    assert lines[0] == "ok    sound card: a recording stands in"
    assert [line.split()[:2] for line in lines[1:3]] == [["ok", "microphone"]] * 2


def test_the_load_counts_each_channels_network(tmp_path, monkeypatch):
    setup, runs, run = load_setup(tmp_path, find_config("full-shirt")), [], Network.run_raw
    monkeypatch.setattr(Network, "run_raw", lambda *args: runs.append(1) or run(*args))
    monkeypatch.setattr(time, "process_time", lambda: len(runs))  # A run takes a second.
    # Every 10 s: six bowel channels, a swallow, a cough and a heart.
    assert measure_load(setup) == pytest.approx(9 / 10, rel=0.1)


def test_a_log_with_a_lost_page_is_a_finding(tmp_path):
    EventLog((folder := BeltFolder(tmp_path)).log).close()
    folder.log.write_bytes(folder.log.read_bytes()[:-4096] + bytes(4096))
    _, log = check_storage(folder, load_config("two-mics"))
    assert log.mend
    assert "damaged" in log.detail
