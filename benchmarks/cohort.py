"""Time a cohort table: the first time, and again after one more day.

python -m benchmarks.cohort [--wearers 2 --wearers 20] [--days 30] [--jobs 1]

Each wearer is a copy of one simulated home, under another pseudonym.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import psutil
import typer

from base_station.store.store import STORE_NAME, Store
from benchmarks import diary
from edge_runtime.log.checksums import checksum

_HOUR_S = 3600
_FIRST_DAY = datetime(2026, 4, 1, tzinfo=UTC)


def simulate_day() -> diary.Truth:
    """About 49,000 events, from midnight to midnight."""
    rng = np.random.default_rng(0)
    return diary.simulate_run(
        rng,
        _FIRST_DAY,
        24 * _HOUR_S - 60,
        meals_s=[hour * _HOUR_S for hour in (7, 12, 18)],
        faults=[diary.Fault("too_noisy", at, at + 8) for at in rng.integers(0, 86_000, 200)],
        bowel_per_hour=1380,
    )


def add_days(home: Path, days: range) -> None:
    truth = simulate_day()
    with Store(home / STORE_NAME) as store:
        for day in days:
            diary.sync(store, truth._replace(start=_FIRST_DAY + timedelta(day)))


def copy_new_days(template: Path, home: Path) -> None:
    """Give a home the template's days that it lacks, under the home's name as a pseudonym."""
    if not home.exists():
        shutil.copytree(template, home)
    with Store(home / STORE_NAME) as store:
        store.db.execute("ATTACH ? AS template", (str(template / STORE_NAME),))
        store.db.executescript(
            """BEGIN;
            INSERT INTO records SELECT * FROM template.records
                WHERE run > (SELECT max(id) FROM runs);
            INSERT OR IGNORE INTO runs SELECT * FROM template.runs;
            INSERT OR IGNORE INTO anchors SELECT * FROM template.anchors;"""
        )
        for run_id, boot_id in store.db.execute("SELECT id, boot_id FROM runs").fetchall():
            detail = diary.describe(boot_id, home.name).model_dump_json()
            store.db.execute(
                "UPDATE runs SET (wearer, detail, checksum) = (?, ?, ?) WHERE id = ?",
                (home.name, detail, checksum((detail,)), run_id),
            )
        store.db.commit()


def in_own_process(work, *arguments) -> None:
    """A child's peak memory starts from its parent's, so the parent stays small."""
    process = get_context("spawn").Process(target=work, args=arguments)
    process.start()
    process.join()


def measure(title: str, homes: list[Path], jobs: int | None, read_s: float) -> None:
    options = ["--zone=UTC", f"--out={homes[0].parent}/days.csv"]
    options += [f"--jobs={jobs}"] if jobs else []
    started_s, memory_bytes = time.monotonic(), 0
    command = [sys.executable, "-m", "somasound", "cohort", *map(str, homes), *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        family = psutil.Process(process.pid)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with suppress(psutil.Error):
                members = [family, *family.children(recursive=True)]
                memory_bytes = max(memory_bytes, sum(each.memory_info().rss for each in members))
            time.sleep(0.2)
    _, status, usage = ended
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    cpu_s, wall_s = usage.ru_utime + usage.ru_stime, time.monotonic() - started_s
    memory_mb = max(memory_bytes / 1e6, usage.ru_maxrss / 1e3)
    print(
        f"  {title:14}{cpu_s:8.1f}{wall_s:8.1f}{cpu_s / read_s:12.2f}{memory_mb:11.0f}", flush=True
    )


def main(
    wearers: Annotated[list[int] | None, typer.Option()] = None,
    days: int = 30,
    jobs: int | None = None,
) -> None:
    with TemporaryDirectory() as name:
        template, a_day_later = Path(name) / "template", Path(name) / "a-day-later"
        in_own_process(add_days, template, range(days))
        shutil.copytree(template, a_day_later)
        in_own_process(add_days, a_day_later, range(days, days + 1))
        with closing(sqlite3.connect(template / STORE_NAME)) as db:
            started_s = time.process_time()
            events = sum(row[0] == "event" for row in db.execute("SELECT type, * FROM records"))
            read_s = time.process_time() - started_s
        for count in wearers or (2, 20):
            homes = [Path(name) / "study" / f"w-{number}" for number in range(count)]
            for home in homes:
                copy_new_days(template, home)
            print(f"{count} wearers, {days} days, {count * events:,} events")
            print(f"  {'':14}{'CPU s':>8}{'wall s':>8}{'bare reads':>12}{'memory MB':>11}")
            measure("first time", homes, jobs, count * read_s)
            for home in homes:
                copy_new_days(a_day_later, home)
            measure("one more day", homes, jobs, count * read_s)
            shutil.rmtree(homes[0].parent)


if __name__ == "__main__":
    typer.run(main)
