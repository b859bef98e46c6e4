import ctypes.util
import os
import signal
import socket
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from edge_runtime.belt.health import read_status
from edge_runtime.config.boards import BOARDS
from edge_runtime.errors import SomasoundError
from edge_runtime.log.records import ClockPoint, Event, Run
from edge_runtime.sources.alsa import SoundCard
from tests.edge_runtime.belt.rig import RATE, bowel_words, logged, new_belt, timeline

EIGHT_MICS = 'device = "shirt"\n[channels]\n' + "".join(
    f'{number} = {{ site = "abdomen" }}\n' for number in range(1, 9)
)
# libfaketime 0.9.10 breaks the system call behind time.sleep.
UNDER_FAKETIME = """
import atexit, select, time
time.sleep = lambda seconds: select.select([], [], [], seconds)
atexit.register(lambda: print(time.time()))
from somasound.cli import main
main()
"""
needs_portaudio = pytest.mark.skipif(
    sys.platform != "linux" or not ctypes.util.find_library("portaudio"), reason="needs PortAudio"
)


def wait_for(condition):
    deadline_s = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.2)


@pytest.fixture
def belt_on_alsa(tmp_path):
    """Starts `belt run` on a real ALSA device that plays a file."""
    words = np.tile(bowel_words(8), (4, 1))
    words.tofile(tmp_path / "shirt.raw")
    (tmp_path / "alsa.conf").write_text(
        'pcm.shirt { type file; slave.pcm { type null }; file "/dev/null"; format raw;'
        f' infile "{tmp_path}/shirt.raw" }}'
    )
    folder, started = new_belt(tmp_path, EIGHT_MICS), []

    def start(program=("-m", "somasound"), **environment):
        environment = os.environ | environment | {"ALSA_CONFIG_PATH": tmp_path / "alsa.conf"}
        command = [sys.executable, *program, "belt", "run", "--state", folder.path]
        started.append(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE))
        wait_for(lambda: started[0].poll() or read_status(folder).state == "listening")
        assert started[0].poll() is None
        return started[0]

    yield folder, words, start
    for process in started:
        with process:
            process.kill()


@needs_portaudio
def test_alsa_and_the_emulator_give_the_same_events(belt_on_alsa, somasound, tmp_path):
    folder, words, start = belt_on_alsa
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(60)
        belt = start(NOTIFY_SOCKET=tmp_path / "notify")
        assert [systemd.recv(64) for _ in range(9)] == [b"READY=1"] + [b"WATCHDOG=1"] * 8
        if find_spec("_sha2"):
            assert "_hashlib" not in Path(f"/proc/{belt.pid}/maps").read_text()
        second = somasound("belt", "run", "--state", folder.path, check=False)
        assert "in use by a running belt" in second.stderr
        belt.send_signal(signal.SIGTERM)
        assert belt.wait() == 0

    # SIGTERM has flushed all that was heard.
    (_, _, settled_s), (state, _, end_s) = timeline(logged(folder))
    assert (state, round(end_s * RATE)) == ("usable", logged(folder, ClockPoint)[-1].sample)
    assert read_status(folder).state == "stopped"

    # The first second's words are discarded, but its gap is as long as the clock says.
    shift = round(settled_s * RATE)
    words[RATE:][: round(end_s * RATE) - shift].tofile(tmp_path / "heard.raw")
    desk = new_belt(tmp_path / "desk", EIGHT_MICS)
    somasound("belt", "run", "--state", desk.path, "--emulate", tmp_path / "heard.raw", "--fast")
    emulated = [
        event._replace(start_sample=event.start_sample + shift, end_sample=event.end_sample + shift)
        for event in logged(desk, Event)
    ]
    assert len(emulated) >= 4
    assert logged(folder, Event) == emulated


@needs_portaudio
def test_a_wall_clock_that_jumps_years_either_way_changes_nothing(belt_on_alsa, tmp_path):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if library is None:
        pytest.skip("needs libfaketime")
    folder, _, start = belt_on_alsa
    (offset := tmp_path / "offset").write_text("+0")
    before_ns = time.monotonic_ns()
    belt = start(
        ("-c", UNDER_FAKETIME),
        LD_PRELOAD=library,
        FAKETIME_TIMESTAMP_FILE=offset,
        FAKETIME_CACHE_DURATION="1",
        FAKETIME_DONT_FAKE_MONOTONIC="1",
    )
    for jump in ("+9y", "-20y"):
        offset.write_text(jump)
        time.sleep(2.5)
    belt.terminate()
    assert float(belt.communicate()[0]) < time.time() - 19 * 365 * 86_400
    assert belt.returncode == 0
    (run,), end = logged(folder, Run), logged(folder, ClockPoint)[-1]
    assert [state for state, *_ in timeline(logged(folder))] == ["starting", "usable"]
    assert 4 < end.sample / RATE < (time.monotonic_ns() - run.monotonic_start_ns) / 1e9 + 2
    assert run.monotonic_start_ns > before_ns


@pytest.mark.parametrize(
    ("granted", "complaint"),
    [
        ("S16_LE 2 48000", "format S16_LE"),
        ("S32_LE 4 48000", "channels 4"),
        ("S32_LE 2 44100", "rate"),
    ],
)
def test_a_format_that_the_driver_changed_is_refused(tmp_path, granted, complaint):
    (folder := tmp_path / "card0/pcm0c/sub0").mkdir(parents=True)
    text = "format: {}\nsubformat: STD\nchannels: {}\nrate: {} (48000/1)\n".format(*granted.split())
    (folder / "hw_params").write_text(text)
    with pytest.raises(SomasoundError, match=complaint):
        SoundCard(BOARDS["pi4"], None, tmp_path).check_format(0, 0)
