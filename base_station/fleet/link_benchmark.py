"""What a day's log costs on the wire: the real belt and station code on a simulated UART."""

import math
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from base_station.fleet.sync import sync
from base_station.store.store import STORE_NAME, Store
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import USABLE, ClockPoint, Coverage, Event, Record, Run
from firmware_bridge.client import Client
from firmware_bridge.links.serial_port import DEFAULT_BAUD
from firmware_bridge.pairing import pair
from firmware_bridge.request_handler import RequestHandler
from firmware_bridge.server import Server
from firmware_bridge.stream import POLL_INTERVAL_S

DAY_EVENTS = 50_000
BYTES_PER_S = DEFAULT_BAUD / 10
_COMMIT_S = 5
_LATENCY_S = 0.016  # a common USB adapter's
_PIECE_BYTES = 256
_STEP = RATE_HZ // 100


def write_day(path: Path, events: int = DAY_EVENTS, seed: int = 0) -> None:
    """A log at the rate of 50,000 events a day. Independent fields make it hard to compress."""
    run = Run(
        boot_id="benchmark",
        monotonic_start_ns=0,
        wearer="simulated",
        sites=("abdomen",) * 8,
        tasks=(("bowel",),) * 8,
        models={},
    )
    with EventLog(path) as log:
        log.append(log.start_run(run), _records(events, np.random.default_rng(seed)))


def _records(events: int, rng: np.random.Generator) -> Iterator[Record]:
    commits, span = math.ceil(86_400 * events / DAY_EVENTS / _COMMIT_S), _COMMIT_S * RATE_HZ
    for index, count in enumerate(rng.multinomial(events, [1 / commits] * commits)):
        start = index * span
        for step in sorted(rng.integers(span // _STEP, size=count).tolist()):
            channel, score, level, peak_hz, others = rng.integers(
                [1, 50, -75, 60, -512], [9, 101, -25, 2000, 256]
            ).tolist()
            onset, length = start + step * _STEP, _STEP * round(1 + rng.lognormal(2, 1))
            fields = score / 100, level, peak_hz, "3f2a9c41d07b", max(others, 0)
            yield Event(channel, "bowel", onset, onset + length, *fields)
        faulty = 1 << int(rng.integers(8)) if rng.random() < 0.1 else 0
        yield Coverage(255 - faulty, USABLE, start, start + span)
        if faulty:
            yield Coverage(faulty, "too_noisy", start, start + span)
        if start % (600 * RATE_HZ) == 0 and start:
            yield ClockPoint(start, start + int(rng.integers(-200, 200)))


class _Wire:
    """One direction of a UART, on a simulated clock."""

    def __init__(self, corruption: float, rng: np.random.Generator) -> None:
        self._corruption, self._rng = corruption, rng
        self._pieces: deque[tuple[float, bytes]] = deque()
        self._free_s = 0.0

    @property
    def next_arrival_s(self) -> float:
        return self._pieces[0][0] if self._pieces else np.inf

    def put(self, data: bytes, now_s: float) -> None:
        damaged = bytearray(data)
        for _ in range(self._rng.binomial(len(data), self._corruption)):
            damaged[self._rng.integers(len(data))] ^= int(self._rng.integers(1, 256))
        for start in range(0, len(data), _PIECE_BYTES):
            piece = bytes(damaged[start : start + _PIECE_BYTES])
            self._free_s = max(self._free_s, now_s) + len(piece) / BYTES_PER_S
            self._pieces.append((self._free_s + _LATENCY_S, piece))

    def take(self, now_s: float) -> bytes:
        arrived = []
        while self.next_arrival_s <= now_s:
            arrived.append(self._pieces.popleft()[1])
        return b"".join(arrived)


def measure_sync(log: Path, station: Path, corruption: float = 0) -> dict[str, float]:
    """Sync `log` into a new station. Each side's CPU time counts on the simulated clock."""
    belt = BeltFolder(station / "belt")
    belt.log = log
    pair(station, belt.keys)
    rng = np.random.default_rng(0)
    up, down = _Wire(corruption, rng), _Wire(corruption, rng)
    now_s = cpu_s = 0.0
    with Store(station / STORE_NAME) as store:
        client = Client(station, lambda peer: sync(peer, store), now_s)
        server = Server(belt.keys, RequestHandler(belt))
        while not client.done:
            for end, inward, outward in (client, up, down), (server, down, up):
                started_s = time.process_time()
                output = end.exchange(inward.take(now_s), now_s)
                spent_s = time.process_time() - started_s
                cpu_s, now_s = cpu_s + spent_s, now_s + spent_s
                outward.put(output, now_s)
            next_s = min(up.next_arrival_s, down.next_arrival_s, now_s + POLL_INTERVAL_S)
            now_s = max(now_s, next_s)
        (events,) = store.db.execute("SELECT count(*) FROM records WHERE type = 'event'").fetchone()
    return {
        "events": events,
        "bytes_per_event": client.wire_bytes / max(events, 1),
        "seconds": now_s,
        "share_of_line_rate": client.session.message_bytes / (now_s * BYTES_PER_S),
        "cpu_s": cpu_s,
    }


def measure_link(events: int = DAY_EVENTS) -> dict[str, dict[str, float]]:
    """A simulated day at 115,200 baud: on a clean line, and with 1 byte in 10,000 damaged."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_day(folder / "day.db", events)
        return {
            line: measure_sync(folder / "day.db", folder / line, corruption)
            for line, corruption in (("clean", 0), ("noisy", 1e-4))
        }
