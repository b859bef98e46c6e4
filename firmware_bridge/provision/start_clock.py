"""Run on the belt at each boot: starts a battery-backed clock that is new or has lost its cell.

Such a clock refuses to be read until it is set. One that runs is left alone, since the station
uses it as a counter and a step would cost dates.
"""

import fcntl
import struct
from pathlib import Path

from edge_runtime import clock

_RTC_SET_TIME = 0x4024700A
# A `struct rtc_time` of 1 January 2000: before any earlier count, so that the restart shows.
_START = struct.pack("9i", 0, 0, 0, 1, 0, 100, 6, 0, 0)


def start_clock() -> None:
    if (device := clock.battery_clock()) and clock.battery_clock_s() is None:
        with Path("/dev", device.name).open("rb") as rtc:
            fcntl.ioctl(rtc, _RTC_SET_TIME, _START)
        print("The battery-backed clock had stopped, and was started.")


if __name__ == "__main__":
    start_clock()
