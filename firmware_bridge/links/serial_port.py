"""A USB gadget or UART port."""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import serial
from serial.tools import list_ports

from edge_runtime.errors import SomasoundError
from firmware_bridge.errors import LinkDropped, NoAnswer
from firmware_bridge.frames import MAX_PAYLOAD_BYTES
from firmware_bridge.stream import POLL_INTERVAL_S, WINDOW_FRAMES

DEFAULT_BAUD = 115_200
_GADGET_USB_ID = (0x0525, 0xA4A7)  # Linux's g_serial as a CDC ACM device
# ModemManager probes a new port for about 10 s, and udev sets its group only after it appears.
SETTLING_S = 20
_TEMPORARY_ERRORS = (errno.EBUSY, errno.EAGAIN, errno.EACCES)
_RETRY_S = 0.5
_BITS_A_BYTE = 10  # with the start and stop bits
_MENDS = {
    errno.ENOENT: "no such port; check the cable",
    errno.EACCES: "not allowed to open it; add this user to the group `dialout`",
    errno.EAGAIN: "another program has it open; stop that one first",
    errno.EBUSY: "another program has it open; stop that one first",
}


def gadget_ports() -> list[str]:
    """Ports that may have a belt on them. Other devices are never sent a byte unasked."""
    return [port.device for port in list_ports.comports() if (port.vid, port.pid) == _GADGET_USB_ID]


class SerialLink:
    """pyserial lets `termios.error` and others through, so every failure of a call is caught."""

    def __init__(self, port: serial.Serial) -> None:
        self._port = port
        self._full = False

    def read(self, wait_s: float | None = POLL_INTERVAL_S) -> bytes:
        try:
            if self._port.timeout != wait_s:  # Setting it configures the port anew.
                self._port.timeout = wait_s
            first = self._port.read(1)
            return first + self._port.read(self._port.in_waiting)
        except Exception as error:
            raise LinkDropped("the port went away; check the cable") from error

    def write(self, data: bytes) -> None:
        # pyserial waits for room after it writes. On a port that is full already, it spins.
        if not self._full:
            self._full = True
            with suppress(OSError):
                self._port.write(data)
                self._full = False
        if self._full:
            raise LinkDropped("the port takes no more data; check the cable")


@contextmanager
def open_serial(device: str, baud: int = DEFAULT_BAUD) -> Iterator[SerialLink]:
    with _open_when_settled(device, baud) as port:
        try:
            yield SerialLink(port)
        except (LinkDropped, NoAnswer, KeyboardInterrupt):
            with suppress(Exception):  # Closing would wait for bytes that nobody reads.
                port.reset_output_buffer()
            raise


def _open_when_settled(device: str, baud: int) -> serial.Serial:
    window_s = WINDOW_FRAMES * MAX_PAYLOAD_BYTES * _BITS_A_BYTE / baud
    write_timeout_s = 10 + 2 * window_s
    give_up_s = time.monotonic() + SETTLING_S - _age_s(device)
    while True:
        try:
            return serial.Serial(
                device, baud, timeout=POLL_INTERVAL_S, write_timeout=write_timeout_s, exclusive=True
            )
        except Exception as error:
            if not (code := getattr(error, "errno", None)):
                problem = f"not a serial port that opens at {baud} baud ({error})"
                raise SomasoundError(problem) from error
            if code not in _TEMPORARY_ERRORS or time.monotonic() > give_up_s:
                raise SomasoundError(_MENDS.get(code) or os.strerror(code)) from error
        time.sleep(_RETRY_S)


def _age_s(device: str) -> float:
    try:
        return abs(time.time() - Path(device).stat().st_ctime)
    except (OSError, ValueError):  # It is missing, or no file, as on Windows.
        return SETTLING_S
