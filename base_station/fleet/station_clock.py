"""Whether the system says that this computer's clock is synchronised."""

import ctypes
import sys

_UNSYNCHRONISED_ERROR_US = 16_000_000  # The kernel's bound on its error stops growing here.


class _Timex(ctypes.Structure):
    """The start of `struct timex`, alike on Linux and macOS. With no modes set, it is only read."""

    _fields_ = (
        ("modes", ctypes.c_uint),
        ("offset", ctypes.c_long),
        ("freq", ctypes.c_long),
        ("maxerror", ctypes.c_long),
        ("rest", ctypes.c_byte * 256),
    )


def is_synchronised() -> bool:
    """What `timedatectl` shows as "System clock synchronized". Windows has no such call."""
    if sys.platform == "win32":
        return False
    library, timex = ctypes.CDLL(None), _Timex()
    adjtime = library.adjtimex if sys.platform == "linux" else library.ntp_adjtime
    return adjtime(ctypes.byref(timex)) >= 0 and timex.maxerror < _UNSYNCHRONISED_ERROR_US
