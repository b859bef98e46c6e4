"""A belt's notions of time: which boot this is, how long it has been up, and a lasting counter."""

import time
import uuid
from functools import cache
from pathlib import Path

_LINUX_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
RTC_CLASS = Path("/sys/class/rtc")
_PI_5_DRIVER = "rpi-rtc"


@cache
def boot_id() -> str:
    """Monotonic times compare only under one id. Off Linux, that is within this process."""
    return _LINUX_BOOT_ID.read_text().strip() if _LINUX_BOOT_ID.exists() else str(uuid.uuid4())


def monotonic_ns() -> int:
    return time.monotonic_ns()


def battery_clock() -> Path | None:
    """The battery-backed clock's folder in sysfs.

    A Pi 5 shows its own even without a cell, so one that was added to it comes first.
    """

    def is_built_in(device: Path) -> bool:
        return (device / "name").read_text().startswith(_PI_5_DRIVER)

    return min(sorted(RTC_CLASS.glob("rtc*")), key=is_built_in, default=None)


def battery_clock_s() -> int | None:
    """Its count of seconds, which need not be the time. None without a clock that answers."""
    try:
        device = battery_clock()
        return int((device / "since_epoch").read_text()) if device else None
    except (OSError, ValueError):
        return None
