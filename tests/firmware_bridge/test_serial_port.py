from threading import Timer

import pytest
import serial

from edge_runtime.errors import SomasoundError
from firmware_bridge.links import serial_port
from firmware_bridge.links.pseudo_terminal import open_pty


def test_a_new_port_that_is_busy_is_tried_again():
    with open_pty() as belt:
        Timer(1, serial.Serial(belt.device, exclusive=True).close).start()
        with serial_port.open_serial(belt.device) as station:
            station.write(b"x")
            assert belt.read(60) == b"x"


def test_an_old_port_that_is_busy_is_refused_at_once(monkeypatch):
    with open_pty() as belt, serial.Serial(belt.device, exclusive=True):
        later_s = serial_port.time.time() + 60
        monkeypatch.setattr(serial_port.time, "time", lambda: later_s)
        monkeypatch.setattr(serial_port.time, "sleep", pytest.fail)
        with pytest.raises(SomasoundError, match="another program has it open"):
            serial_port.open_serial(belt.device).__enter__()
