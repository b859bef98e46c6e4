"""The battery's charge, where the kernel reports one, and how long a charge lasts."""

from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel

from edge_runtime import clock
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.state_file import read_state, write_state

SUPPLIES = Path("/sys/class/power_supply")
_HISTORY_NAME = "battery.json"
_MIN_USED_PERCENT = 10  # before an estimate is worth giving
_REMEMBERED_PERCENT = 300  # A battery ages, so only about the last three charges count.


class Gauge(NamedTuple):
    percent: int
    state: str  # the kernel's word; "unknown" from a gauge that cannot see the charger

    @property
    def on_charger(self) -> bool:
        return self.state in ("charging", "full", "not charging")


class _History(BaseModel):
    version: Literal[1] = 1
    used_percent: float = 0
    used_s: float = 0


def read_gauge() -> Gauge | None:
    for supply in sorted(SUPPLIES.glob("*")):
        with suppress(OSError, KeyError, ValueError):  # No gauge, or one that does not answer.
            lines = (supply / "uevent").read_text().splitlines()
            facts = dict(line.removeprefix("POWER_SUPPLY_").split("=", 1) for line in lines)
            # The scope "Device" is the battery of a mouse or the like.
            is_own = facts["TYPE"] == "Battery" and facts.get("SCOPE") != "Device"
            if is_own and facts.get("PRESENT") != "0":
                percent = min(max(int(facts["CAPACITY"]), 0), 100)
                return Gauge(percent, facts.get("STATUS", "unknown").lower())
    return None


def hours_per_charge(folder: BeltFolder) -> float | None:
    history = _read_history(folder)
    if history.used_percent < _MIN_USED_PERCENT:
        return None
    return round(100 * history.used_s / history.used_percent / 3600, 1)


class BatteryWatch:
    """Times the battery from one fall of its charge to the next, across boots.

    Time before the first fall is left out, since the belt may have stood on its charger.
    """

    def __init__(self, folder: BeltFolder) -> None:
        self._folder = folder
        self._last: Gauge | None = None
        self._lowest_percent: int | None = None
        self._fell_ns: int | None = None

    def read_if_changed(self) -> Gauge | None:
        charge, now_ns = read_gauge(), clock.monotonic_ns()
        if charge is None or charge == self._last:
            return None
        self._last = charge
        lowest = self._lowest_percent
        # A gauge may waver by one point without being charged.
        if lowest is None or charge.on_charger or charge.percent > lowest + 1:
            self._lowest_percent, self._fell_ns = charge.percent, None
        elif charge.percent < lowest:
            near_full = lowest >= 99  # where a gauge that cannot tell wavers on the charger
            if self._fell_ns is not None and not near_full:
                self._remember(lowest - charge.percent, (now_ns - self._fell_ns) / 1e9)
            self._lowest_percent, self._fell_ns = charge.percent, now_ns
        return charge

    def _remember(self, used_percent: int, used_s: float) -> None:
        before = _read_history(self._folder)
        total_percent = before.used_percent + used_percent
        kept = min(1, _REMEMBERED_PERCENT / total_percent)
        total_s = before.used_s + used_s
        history = _History(used_percent=kept * total_percent, used_s=kept * total_s)
        with suppress(OSError):
            write_state(self._folder.path / _HISTORY_NAME, history)


def _read_history(folder: BeltFolder) -> _History:
    return read_state(folder.path / _HISTORY_NAME, _History) or _History()
