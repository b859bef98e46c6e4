"""Flip one random bit in an unsent log, then export it and sync it. Count what that costs.

python -m benchmarks.damage [--flips 1000] [--minutes 20] [--seed 0]
"""

import logging
import random
import shutil
import sys
from collections import Counter
from contextlib import redirect_stderr
from datetime import UTC, datetime
from io import StringIO
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from base_station.export.stored import export_stored
from base_station.fleet.sync import sync
from base_station.store.store import STORE_NAME, Store
from benchmarks.diary import describe, records, simulate_run
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import ROW_COLUMNS, Coverage, Event, Row
from firmware_bridge.client import Client
from firmware_bridge.pairing import pair
from firmware_bridge.request_handler import RequestHandler
from firmware_bridge.server import Server

_FAILURES = ("blocked", "altered", "miscounted")
_COMMIT_SAMPLES = 5 * RATE_HZ
_BOWEL_PER_HOUR = 1380  # With heart clips and swallows, 50,000 events a day.


def write_log(path: Path, minutes: int) -> None:
    """Two runs of a full shirt, in commits of events and their coverage, as a belt writes them."""
    rng, start = np.random.default_rng(0), datetime(2026, 3, 10, 8, tzinfo=UTC)
    with EventLog(path) as log:
        for boot_id in "first", "second":
            truth = simulate_run(rng, start, minutes * 30, bowel_per_hour=_BOWEL_PER_HOUR)
            heard = [each for each in records(truth) if isinstance(each, Event | Coverage)]
            run_id = log.start_run(describe(boot_id, "wren-4"))
            for _, commit in groupby(sorted(heard, key=_commit_of), _commit_of):
                log.append(run_id, commit)


def _commit_of(record: Event | Coverage) -> int:
    return record.start_sample // _COMMIT_SAMPLES


class Trials:
    """A paired belt and station, put back as they were for each trial."""

    def __init__(self, folder: Path, minutes: int) -> None:
        self._station, self._belt = folder / "station", BeltFolder(folder / "belt")
        pair(self._station, self._belt.keys)
        write_log(self._belt.log, minutes)
        self.sound_log = self._belt.log.read_bytes()
        self._exported = self._export()
        self.records, _ = self._sync()

    def flip(self, bit: int) -> Counter[str]:
        content = bytearray(self.sound_log)
        content[bit // 8] ^= 1 << bit % 8
        outcome = self.try_log(content)
        if any(outcome[what] for what in _FAILURES):
            print(f"bit {bit}: {dict(+outcome)}", file=sys.stderr)
        return outcome

    def try_log(self, content: bytes | bytearray) -> Counter[str]:
        shutil.rmtree(self._belt.corrupt_logs, ignore_errors=True)
        for stale in self._belt.path.glob("events.db-*"):
            stale.unlink()
        self._belt.log.write_bytes(content)
        outcome: Counter[str] = Counter()
        try:
            outcome["altered"] += len(self._export() - self._exported)
            arrived, counted = self._sync()
        except SomasoundError as error:
            print(error, file=sys.stderr)
            return Counter(blocked=1)
        lost = len(self.records - arrived)
        outcome["altered"] += len(arrived - self.records)
        outcome["lost"], outcome["miscounted"] = lost, abs(lost - counted)
        outcome["mended"] = int(self._belt.corrupt_logs.exists())
        return outcome

    def _export(self) -> set[str]:
        with redirect_stderr(StringIO()):
            export_stored(self._belt.log, out := self._station / "events.csv")
        # The rest of a row says how late an undated run can be, and a model's limits once.
        return {",".join(line.split(",")[:11]) for line in out.read_text().splitlines()}

    def _sync(self) -> tuple[set[Row], int]:
        """What arrives in a new store, and how many records it counts as lost."""
        (self._station / STORE_NAME).unlink(missing_ok=True)
        server, reply = Server(self._belt.keys, RequestHandler(self._belt)), b""
        with Store(self._station / STORE_NAME) as store:
            store.db.execute("PRAGMA synchronous = OFF")
            client = Client(self._station, lambda peer: sync(peer, store), 0)
            while not client.done:
                reply = server.exchange(client.exchange(reply, 0), 0)
            query = f"SELECT seq, run, {', '.join(ROW_COLUMNS)} FROM records WHERE detail IS NULL"
            arrived = {*store.db.execute(query), *store.db.execute("SELECT seq, detail FROM runs")}
            return arrived, sum(loss.records for loss in store.losses())


def main(flips: int = 1000, minutes: int = 20, seed: int = 0) -> None:
    logging.disable()
    with TemporaryDirectory() as name:
        trials, rng = Trials(Path(name), minutes), random.Random(seed)
        outcomes = [trials.flip(rng.randrange(8 * len(trials.sound_log))) for _ in range(flips)]
    pages = len(trials.sound_log) // 4096
    print(f"{flips:,} flips in {len(trials.records):,} records on {pages} pages")
    for what in "mended", "blocked", "altered", "lost", "miscounted":
        counts = [outcome[what] for outcome in outcomes]
        print(f"  {what:12}{np.count_nonzero(counts):5} flips, at most {max(counts)}")
    if any(outcome[what] for outcome in outcomes for what in _FAILURES):
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
