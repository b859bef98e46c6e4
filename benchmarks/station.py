"""Time the report and the exports on a month of a full shirt, and on a tenth of it.

python -m benchmarks.station [--days 3 --days 30] [--format csv --format edf]
"""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer

from base_station.export import FORMATS
from base_station.store.store import STORE_NAME, Store
from benchmarks.diary import Fault, describe, records, simulate_run, sync
from edge_runtime.log.event_log import EventLog

_HOUR_S = 3600
_BOWEL_PER_HOUR = 1380  # With heart clips and swallows, 50,000 events a day.
_REPORT_LIMIT_S, _REPORT_LIMIT_MB = 10, 5


def simulate(folder: Path, days: int) -> None:
    """The same days as a station's store and as an event log."""
    rng = np.random.default_rng(0)
    with Store(folder / STORE_NAME) as store, EventLog(folder / "log.db") as log:
        for day in range(days):
            noisy = [Fault("too_noisy", at, at + 8) for at in rng.integers(0, 86_000, 200)]
            loose = Fault("off_skin", 15 * _HOUR_S, 16 * _HOUR_S, [3 + day % 6])
            truth = simulate_run(
                *(rng, datetime(2026, 3, 10, tzinfo=UTC) + timedelta(day), 24 * _HOUR_S - 60),
                meals_s=[hour * _HOUR_S for hour in (7, 12, 18)],
                faults=[*noisy, loose, Fault("paused", 21 * _HOUR_S, 21 * _HOUR_S + 900)],
                bowel_per_hour=_BOWEL_PER_HOUR,
            )
            sync(store, truth)
            log.append(log.start_run(describe(f"boot-{day}", "wren-4")), records(truth))


def measure(title: str, out: Path, read_s: float, *arguments: object) -> tuple[float, float]:
    command = [sys.executable, "-m", "somasound", *map(str, arguments), "--out", str(out)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    cpu_s, size_mb = usage.ru_utime + usage.ru_stime, out.stat().st_size / 1e6
    out.unlink()
    memory_mb = usage.ru_maxrss / 1024
    print(f"  {title:18}{cpu_s:8.1f}{cpu_s / read_s:12.1f}{memory_mb:11.0f}{size_mb:10.1f}")
    return cpu_s, size_mb


def main(
    days: Annotated[list[int] | None, typer.Option()] = None,
    format: Annotated[list[str] | None, typer.Option()] = None,
) -> None:
    missed = False
    for length in days or (3, 30):
        with TemporaryDirectory() as name:
            folder = Path(name)
            # A child's peak memory starts from its parent's, so the parent stays small.
            simulation = get_context("spawn").Process(target=simulate, args=(folder, length))
            simulation.start()
            simulation.join()
            with closing(sqlite3.connect(folder / STORE_NAME)) as db:
                started_s = time.process_time()
                events = sum(row[0] == "event" for row in db.execute("SELECT type, * FROM records"))
                read_s = time.process_time() - started_s
            print(
                f"{length} days, {events:,} events; a bare read of the store takes {read_s:.2f} s"
            )
            print(f"  {'':18}{'CPU s':>8}{'bare reads':>12}{'memory MB':>11}{'file MB':>10}")
            for title, source in (("store", folder), ("log", folder / "log.db")):
                page = folder / "report.html"
                cpu_s, size_mb = measure(f"report from {title}", page, read_s, "report", source)
                missed |= cpu_s > _REPORT_LIMIT_S or size_mb > _REPORT_LIMIT_MB
            for each in format or FORMATS:
                out = folder / f"out{FORMATS[each].suffix}"
                measure(f"export {each}", out, read_s, "export", folder)
    if missed:
        sys.exit(f"a report took more than {_REPORT_LIMIT_S} s or {_REPORT_LIMIT_MB} MB")


if __name__ == "__main__":
    typer.run(main)
