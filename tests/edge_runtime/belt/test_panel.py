"""The header's panel, on a stand-in for the kernel's end of libgpiod."""

import os
import time
from contextlib import closing, nullcontext
from types import SimpleNamespace

import pytest

from edge_runtime.belt import header_panel
from edge_runtime.belt.header_panel import HeaderPanel
from edge_runtime.belt.panel import Light
from edge_runtime.config import Pins
from tests.firmware_bridge.processes import wait_for

gpiod = pytest.importorskip("gpiod")
PINS = Pins()


class Lines:
    def __init__(self):
        self.fd, self._writer = os.pipe()
        self.edges, self.led, self.battery_fine, self.broken = [], [], True, False

    def send(self, *edges):
        """Each edge is whether the button went down, and how many seconds ago."""
        kinds, now_ns = gpiod.EdgeEvent.Type, time.monotonic_ns()
        for down, ago_s in edges:
            kind = kinds.FALLING_EDGE if down else kinds.RISING_EDGE
            self.edges.append(gpiod.EdgeEvent(kind.value, now_ns - int(ago_s * 1e9), 13, 0, 0))
        os.write(self._writer, b"." * len(edges))

    def read_edge_events(self):
        return [self.edges.pop(0) for _ in os.read(self.fd, 64)]

    def set_value(self, pin, value):
        assert pin == PINS.led
        if self.broken:
            raise OSError(19, "No such device")
        self.led.append(bool(value))

    def get_value(self, pin):
        assert pin == PINS.low_battery
        return gpiod.line.Value(int(self.battery_fine))

    def release(self):
        os.close(self.fd)
        os.close(self._writer)


@pytest.fixture
def lines(monkeypatch, tmp_path):
    """A Pi 5 whose kernel gives the header neither number 0 nor 4."""
    labels = {0: "gpio-brcmstb@107d508500", 4: "gpio-brcmstb@107d517c00", 15: "pinctrl-rp1"}
    for number, label in labels.items():
        (tmp_path / f"gpiochip{number}").write_text(label)

    def chip(path):
        info = SimpleNamespace(label=(tmp_path / path).read_text())
        return nullcontext(SimpleNamespace(get_info=lambda: info))

    def request_lines(path, settings, consumer):
        assert path.endswith("gpiochip15")
        assert settings[PINS.button].debounce_period
        return lines

    lines = Lines()
    monkeypatch.setattr(header_panel, "DEVICES", tmp_path)
    monkeypatch.setattr(gpiod, "Chip", chip)
    monkeypatch.setattr(gpiod, "request_lines", request_lines)
    return lines


@pytest.mark.parametrize(
    ("edges", "kinds"),
    [
        ([(True, 9), (False, 8.95)], ["tap"]),  # read long after, as when the belt stalled
        ([(True, 9), (False, 7.1)], ["tap"]),
        ([(True, 9), (False, 6.9), (True, 5), (False, 4.8)], ["hold", "tap"]),
        ([(False, 9), (True, 5), (False, 4.8)], ["tap"]),  # down at the start
        ([(True, 1.9)], ["hold"]),  # before it is let go
    ],
)
def test_a_press_is_judged_by_the_kernels_times(lines, edges, kinds):
    with closing(HeaderPanel(PINS)) as panel:
        lines.send(*edges)
        presses = []
        wait_for(lambda: presses.extend(panel.take_presses()) or len(presses) >= len(kinds))
        lines.send((False, 0))
        wait_for(lambda: not lines.edges)
    assert [press.kind for press in presses + panel.take_presses()] == kinds


def test_the_light_blinks_stays_on_for_audio_and_is_left_off(lines):
    with closing(HeaderPanel(PINS)) as panel:
        panel.show(Light.ATTENTION)
        wait_for(lambda: lines.led[-4:] == [True, False, True, False], interval_s=0.02)
        panel.show(Light.SAVING_AUDIO)
        lines.led.clear()
        lines.send((True, 9), (False, 8.9))
        wait_for(lambda: lines.led)
        assert all(lines.led)
    assert lines.led[-1] is False


def test_a_light_that_fails_is_not_taken_as_shown(lines):
    with closing(HeaderPanel(PINS)) as panel:
        lines.broken = True
        panel.show(Light.SAVING_AUDIO)
        assert panel.shown_since_ns(Light.SAVING_AUDIO) is None
        assert "No such device" in panel.problem


def test_a_board_without_the_header_names_its_chips(lines, tmp_path):
    (tmp_path / "gpiochip15").unlink()
    with closing(HeaderPanel(PINS)) as panel:
        panel.show(Light.LISTENING)
        assert "gpio-brcmstb@107d508500" in panel.problem
        assert not panel.battery_is_low()


def test_the_battery_is_low_only_after_more_than_a_dip(lines, monkeypatch):
    now_s, verdicts = 0, []
    monkeypatch.setattr(header_panel.clock, "monotonic_ns", lambda: now_s * 10**9)
    with closing(HeaderPanel(PINS)) as panel:
        for now_s in range(13):
            lines.battery_fine = now_s in (0, 1, 4, 5)
            verdicts.append(panel.battery_is_low())
    assert verdicts.index(True) == 11
