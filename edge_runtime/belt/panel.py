"""The wearer's light and button, and the battery's warning line."""

import os
import select
import sys
from collections import deque
from enum import Enum
from typing import Literal, NamedTuple

from edge_runtime import clock
from edge_runtime.progress import say


class Light(Enum):
    """Seconds on and seconds off, in turn."""

    LISTENING = (0.05, 4.95)
    PAUSED = (1.0, 1.0)
    ATTENTION = (0.15, 0.15)
    ASKING = (0.1, 0.15, 0.1, 0.9)  # for the wearer's consent to save audio
    SAVING_AUDIO = (float("inf"),)


class Press(NamedTuple):
    kind: Literal["tap", "hold"]
    monotonic_ns: int  # when the button went down


class Panel:
    """What the service needs of any panel."""

    def __init__(self) -> None:
        self.problem = ""  # one line: the cause, then the mend
        self._presses: deque[Press] = deque()
        self._light: Light | None = None
        self._light_since_ns = 0

    def show(self, light: Light) -> None:
        if light != self._light:
            self._light, self._light_since_ns = light, clock.monotonic_ns()
            self._light_changed(light)

    def shown_since_ns(self, light: Light) -> int | None:
        """None unless the wearer can see `light` now."""
        return self._light_since_ns if light == self._light and not self.problem else None

    def take_presses(self) -> list[Press]:
        return [self._presses.popleft() for _ in range(len(self._presses))]

    def battery_is_low(self) -> bool:
        """Ask about once a second."""
        return False

    def close(self) -> None:
        """Let go of whatever the panel holds."""

    def _light_changed(self, light: Light) -> None:
        raise NotImplementedError


class TerminalPanel(Panel):
    """For a belt on the desk: the light is printed, and a typed line works the button."""

    def take_presses(self) -> list[Press]:
        if not select.select([sys.stdin], [], [], 0)[0]:
            return []
        typed = os.read(sys.stdin.fileno(), 1024).lower().splitlines()
        now_ns = clock.monotonic_ns()
        presses = [Press("hold" if line.strip() == b"hold" else "tap", now_ns) for line in typed]
        if any(press.kind == "tap" for press in presses):
            say("Light: one long flash")
        return presses

    def _light_changed(self, light: Light) -> None:
        say(f"Light: {light.name.lower().replace('_', ' ')}")
