"""Finding the ways to belts. Which belt is at the end of one, only the handshake tells."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, TypeVar

from edge_runtime.errors import SomasoundError, install_hint
from firmware_bridge.client import Conversation, Peer
from firmware_bridge.errors import LinkDropped
from firmware_bridge.links import Link, converse
from firmware_bridge.links.serial_port import DEFAULT_BAUD, gadget_ports, open_serial
from firmware_bridge.pairing import PairedBelt, require_belts

_ATTEMPTS = 3
T = TypeVar("T")


class Route(NamedTuple):
    name: str
    open: Callable[[], AbstractContextManager[Link]]
    belt_id: str | None = None  # what an advertisement claims

    def converse(self, station: Path, talk: Callable[[Peer], Conversation[T]]) -> tuple[T, int]:
        """Every conversation resumes where it stopped, so a dropped one is simply held again."""
        for _ in range(_ATTEMPTS - 1):
            try:
                with self.open() as link:
                    return converse(link, station, talk)
            except LinkDropped:
                time.sleep(1)
        with self.open() as link:
            return converse(link, station, talk)


@dataclass
class Search:
    """Named ports replace the search. Otherwise USB is searched, and Bluetooth if it works."""

    station: Path
    ports: Sequence[str] = ()
    baud: int = DEFAULT_BAUD
    bluetooth: bool | None = None
    belt: str | None = None  # a name or an id
    bluetooth_problem: str = ""

    def wanted(self) -> list[PairedBelt]:
        return require_belts(self.station, self.belt)

    def wired(self) -> list[Route]:
        ports = dict.fromkeys(self.ports or gadget_ports())
        return [Route(port, partial(open_serial, port, self.baud)) for port in ports]

    def wireless(self, belt_ids: Sequence[str]) -> list[Route]:
        allowed = not self.ports if self.bluetooth is None else self.bluetooth
        if not (belt_ids and allowed):
            return []
        if not find_spec("bleak"):
            self.bluetooth_problem = f"its library is missing; {install_hint('bluetooth')}"
            return []
        from firmware_bridge.links.central import open_bluetooth, scan

        try:
            found, self.bluetooth_problem = scan(belt_ids), ""
        except SomasoundError as error:
            found, self.bluetooth_problem = {}, str(error)
        return [
            Route(f"Bluetooth {device.address}", partial(open_bluetooth, device), belt_id)
            for device, belt_id in found.items()
        ]

    def nothing_found(self) -> SomasoundError:
        radio = f" (no Bluetooth: {self.bluetooth_problem})" if self.bluetooth_problem else ""
        cause = f"{self.belt} was not found" if self.belt else "no belt was found"
        if self.ports:
            return SomasoundError(f"{cause} on {', '.join(self.ports)}; check --port{radio}")
        return SomasoundError(
            f"{cause}; switch it on and plug it in or bring it near, or name a UART with"
            f" --port{radio}"
        )
