"""Links carry bytes in order. They may lose or damage some, and know nothing of the protocol."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol, TypeVar

from firmware_bridge.client import Client, Conversation, Peer
from firmware_bridge.errors import LinkDropped
from firmware_bridge.server import Server
from firmware_bridge.stream import POLL_INTERVAL_S

T = TypeVar("T")


class Link(Protocol):
    """Both methods raise `LinkDropped` once the link is gone."""

    def read(self, wait_s: float | None = POLL_INTERVAL_S) -> bytes:
        """Wait for some bytes, for so long or, with None, for as long as it takes."""

    def write(self, data: bytes) -> None: ...


def converse(link: Link, station: Path, talk: Callable[[Peer], Conversation[T]]) -> tuple[T, int]:
    """Hold one conversation with the belt on `link`. Return its result and the bytes it took."""
    client = Client(station, talk, time.monotonic())
    output = client.exchange(b"", time.monotonic())
    try:
        while not client.done:
            link.write(output)
            output = client.exchange(link.read(), time.monotonic())
    finally:
        with suppress(LinkDropped):
            link.write(client.close())
    return client.result, client.wire_bytes


def serve_once(link: Link, server: Server) -> None:
    data = link.read(None if server.is_idle else POLL_INTERVAL_S)
    link.write(server.exchange(data, time.monotonic()))
