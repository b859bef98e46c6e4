"""Sync a simulated day in real time, between two processes, over a line paced to 115,200 baud.

Usage: python benchmarks/link.py [LOG]
"""

import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from base_station.fleet.desk_belt import served_port
from base_station.fleet.link_benchmark import BYTES_PER_S, write_day
from base_station.fleet.sync import sync
from base_station.store.store import STORE_NAME, Store
from firmware_bridge.client import Client
from firmware_bridge.links import Link
from firmware_bridge.links.pseudo_terminal import open_pty
from firmware_bridge.links.serial_port import open_serial

PIECE_BYTES = 256


def carry(source: Link, sink: Link, corruption: float, done: Event) -> None:
    rng, free_s = random.Random(0), 0.0
    while not done.is_set():
        data = bytes(byte ^ (rng.random() < corruption) for byte in source.read())
        free_s = max(free_s, time.monotonic())
        for start in range(0, len(data), PIECE_BYTES):
            piece = data[start : start + PIECE_BYTES]
            free_s += len(piece) / BYTES_PER_S
            time.sleep(max(0, free_s - time.monotonic()))
            sink.write(piece)


def measure(log: Path, station: Path, corruption: float) -> str:
    with (
        served_port(log, station) as port,
        open_serial(port) as belt,
        open_pty() as cable,
        open_serial(cable.device) as link,
        Store(station / STORE_NAME) as store,
        ThreadPoolExecutor() as pool,
        ExitStack() as ending,
    ):
        ending.callback((done := Event()).set)
        for ends in (belt, cable), (cable, belt):
            pool.submit(carry, *ends, corruption, done)
        started_s, data = time.monotonic(), b""
        client = Client(station, lambda peer: sync(peer, store), started_s)
        while not client.done:
            link.write(client.exchange(data, time.monotonic()))
            data = b"" if client.done else link.read()
        seconds = time.monotonic() - started_s
        (events,) = store.db.execute("SELECT count(*) FROM records WHERE type = 'event'").fetchone()
    share = client.session.message_bytes / seconds / BYTES_PER_S
    return (
        f"{events:,} events in {seconds:.1f} s, {client.wire_bytes / events:.1f} bytes each,"
        f" {share:.0%} of the line rate"
    )


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        log = Path(sys.argv[1] if sys.argv[1:] else f"{name}/day.db")
        if not sys.argv[1:]:
            write_day(log)
        for line, corruption in ("clean", 0), ("noisy", 1e-4):
            print(f"{line}: {measure(log, Path(name) / line, corruption)}", flush=True)
