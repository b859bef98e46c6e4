"""Which of a board's parts a belt uses, as lines for config.txt. docs/flashing.md has sources."""

from typing import Literal, NamedTuple

from edge_runtime.config import Config
from edge_runtime.config.boards import BOARDS
from edge_runtime.errors import SomasoundError

ClockName = Literal["built-in", "built-in-charged", "ds3231", "none"]

_CLOCK_LINES: dict[ClockName, list[str]] = {
    "built-in": [],
    "built-in-charged": ["dtparam=rtc_bbat_vchg=3000000"],  # It would damage a primary cell.
    "ds3231": ["dtoverlay=i2c-rtc,ds3231"],
    "none": [],
}
_I2C_PINS = (2, 3)
_UNUSED = ["dtparam=audio=off", "camera_auto_detect=0", "display_auto_detect=0"]


class Features(NamedTuple):
    clock: ClockName
    bluetooth: bool
    wifi: bool

    def config_lines(self) -> list[str]:
        lines = [*_UNUSED, *_CLOCK_LINES[self.clock]]
        if not self.wifi:
            lines.append("dtoverlay=disable-wifi")
        if not self.bluetooth:
            lines.append("dtoverlay=disable-bt")
        return lines


def choose_clock(wanted: ClockName | None, config: Config) -> ClockName:
    """By default a board's own, or else a DS3231, whose overlay does no harm without one."""
    has_own = BOARDS[config.board].has_clock
    clock = wanted or ("built-in" if has_own else "ds3231")
    if clock.startswith("built-in") and not has_own:
        raise SomasoundError(f"a {config.board} has no clock of its own; use --clock ds3231")
    for name, pin in config.pins:
        if clock == "ds3231" and pin in _I2C_PINS:
            raise SomasoundError(
                f"pins.{name} = {pin} is one of the DS3231's; move it, or use --clock none"
            )
    return clock
