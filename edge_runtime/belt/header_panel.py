"""The panel that is wired to a Raspberry Pi's header, through the kernel's GPIO device.

The kernel debounces the button and stamps its edges. So nothing is polled, and a press keeps its
true length even if the belt stalls.
"""

import os
import select
from bisect import bisect
from datetime import timedelta
from itertools import accumulate
from pathlib import Path
from threading import Lock, Thread
from typing import TYPE_CHECKING, Any

from edge_runtime import clock
from edge_runtime.belt.panel import Light, Panel, Press
from edge_runtime.config import Pins
from edge_runtime.errors import SomasoundError

if TYPE_CHECKING:
    import gpiod

HEADER_LABELS = ("pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835")  # Pi 5, Pi 4, Zero 2 W
DEVICES = Path("/dev")
DEBOUNCE_S = 0.02
HOLD_S = 2.0
LOW_BATTERY_S = 5.0  # A burst of load can pull the line down for a moment.
_FLASH_S = 1.5
_LONGEST_WAIT_S = 60.0


def find_header() -> str:
    """The header's chip. Its number changes with the kernel, but its label does not."""
    import gpiod

    labels = []
    for path in map(str, sorted(DEVICES.glob("gpiochip*"))):
        with gpiod.Chip(path) as chip:
            labels.append(chip.get_info().label)
        if labels[-1] in HEADER_LABELS:
            return path
    raise SomasoundError(
        f"no Raspberry Pi header (GPIO chips: {', '.join(labels) or 'none'});"
        " on another computer, run the belt with --terminal-panel"
    )


class HeaderPanel(Panel):
    """If the pins fail, at the start or later, it only says so in `problem`."""

    def __init__(self, pins: Pins) -> None:
        super().__init__()
        self._pins, self._driving = pins, Lock()
        self._battery_fine_ns = clock.monotonic_ns()
        self._down_since_ns: int | None = None
        self._flash_until_ns = 0
        self._thread: Thread | None = None
        try:
            self._lines = _request_lines(find_header(), pins)
        except (SomasoundError, OSError, ValueError, ImportError) as error:
            self._fail(error)
            return
        self._wake_reader, self._wake_writer = os.pipe()
        self._thread = Thread(target=self._run, name="panel", daemon=True)
        self._thread.start()

    def battery_is_low(self) -> bool:
        try:
            low = not self.problem and not self._lines.get_value(self._pins.low_battery)
        except OSError as error:
            self._fail(error)
            low = False
        if not low:
            self._battery_fine_ns = clock.monotonic_ns()
        return clock.monotonic_ns() - self._battery_fine_ns > LOW_BATTERY_S * 1e9

    def close(self) -> None:
        if self._thread:
            os.close(self._wake_writer)
            self._thread.join()
            self._thread, self._light, self._flash_until_ns = None, None, 0
            self._drive_light()  # A Pi's output keeps its level once it is released.
            os.close(self._wake_reader)
            self._lines.release()

    def _light_changed(self, light: Light) -> None:
        if self._thread:
            self._drive_light()  # At once, so that a failure is known before audio is saved.
            os.write(self._wake_writer, b".")

    def _run(self) -> None:
        while True:
            wait_s = min(self._drive_light(), self._until_hold_s(), _LONGEST_WAIT_S)
            watched = [self._wake_reader] if self.problem else [self._wake_reader, self._lines.fd]
            ready = select.select(watched, [], [], max(wait_s, 0))[0]
            if self._lines.fd in ready:
                self._read_button()
            elif self._down_since_ns is not None and self._until_hold_s() <= 0:
                self._presses.append(Press("hold", self._down_since_ns))
                self._down_since_ns = None
            if self._wake_reader in ready and not os.read(self._wake_reader, 64):
                return

    def _read_button(self) -> None:
        """A button that is down at the start, or still down after a hold, is no new press."""
        try:
            edges = self._lines.read_edge_events()
        except OSError as error:
            self._fail(error)
            return
        for edge in edges:
            if edge.event_type == edge.Type.FALLING_EDGE:
                self._down_since_ns = edge.timestamp_ns
            elif self._down_since_ns is not None:
                if edge.timestamp_ns - self._down_since_ns >= HOLD_S * 1e9:
                    self._presses.append(Press("hold", self._down_since_ns))
                else:
                    self._presses.append(Press("tap", self._down_since_ns))
                    self._flash_until_ns = clock.monotonic_ns() + round(_FLASH_S * 1e9)
                self._down_since_ns = None

    def _until_hold_s(self) -> float:
        if self._down_since_ns is None:
            return _LONGEST_WAIT_S
        return HOLD_S - (clock.monotonic_ns() - self._down_since_ns) / 1e9

    def _drive_light(self) -> float:
        """Set the LED as it should be now, and return the seconds until it changes."""
        from gpiod.line import Value

        with self._driving:
            now_ns = clock.monotonic_ns()
            if now_ns < self._flash_until_ns:
                on, lasts_s = True, (self._flash_until_ns - now_ns) / 1e9
            elif self._light:
                on, lasts_s = _phase(self._light, (now_ns - self._light_since_ns) / 1e9)
            else:
                on, lasts_s = False, _LONGEST_WAIT_S
            try:
                self._lines.set_value(self._pins.led, Value.ACTIVE if on else Value.INACTIVE)
            except OSError as error:
                self._fail(error)
            return lasts_s

    def _fail(self, error: Exception) -> None:
        cause = str(error)
        if isinstance(error, PermissionError):
            cause = "the pins may not be opened; put the user in the group gpio"
        elif not isinstance(error, SomasoundError):
            cause += "; check [pins] in the config, and that no overlay or program uses them"
        self.problem = f"the light and the button are dead: {cause}"


def _request_lines(chip: str, pins: Pins) -> "gpiod.LineRequest":
    import gpiod
    from gpiod.line import Bias, Direction, Edge

    settings: dict[Any, Any] = {
        pins.led: gpiod.LineSettings(direction=Direction.OUTPUT),
        pins.low_battery: gpiod.LineSettings(direction=Direction.INPUT, bias=Bias.PULL_UP),
        pins.button: gpiod.LineSettings(
            direction=Direction.INPUT,
            bias=Bias.PULL_UP,
            edge_detection=Edge.BOTH,
            debounce_period=timedelta(seconds=DEBOUNCE_S),
        ),
    }
    return gpiod.request_lines(chip, settings, consumer="somasound")


def _phase(light: Light, elapsed_s: float) -> tuple[bool, float]:
    """Whether the light is on after `elapsed_s` of its pattern, and for how much longer."""
    ends_s = list(accumulate(light.value))
    within_s = max(elapsed_s, 0) % ends_s[-1]
    step = bisect(ends_s, within_s)
    return step % 2 == 0, ends_s[step] - within_s
