"""Time a month's exports against those of an earlier release, on the same records.

python -m benchmarks.exports RELEASE [--days 30]

RELEASE is a checkout of that release. The figures are medians of rounds that alternate.
"""

import os
import shutil
import subprocess
import sys
from math import nan
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import typer

from base_station.store.store import STORE_NAME, Store

_GOAL = 0.25
SIMULATE_DAYS = """
import sys, pathlib, datetime
from benchmarks import diary
import numpy as np
rng, start = np.random.default_rng(0), datetime.datetime(2026, 3, 10, tzinfo=datetime.UTC)
noisy = [diary.Fault("too_noisy", at, at + 8) for at in rng.integers(0, 86_000, 200)]
truth = diary.simulate_run(rng, start, 86_340, [25_200, 43_200, 64_800], [], noisy, 1380)
with diary.Store(pathlib.Path(sys.argv[1])) as store:
    for day in range(int(sys.argv[2])):
        diary.sync(store, truth._replace(start=start + datetime.timedelta(day)))
"""


def run(checkout: Path, *arguments: object) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    with subprocess.Popen(
        command, cwd=checkout, env=environment, stderr=subprocess.DEVNULL
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"failed in {checkout}: {' '.join(command)}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def export(checkout: Path, station: Path, format: str) -> tuple[float, float]:
    with TemporaryDirectory() as folder:
        options = f"--format={format}", "--zone=Europe/Berlin", f"--out={folder}/out"
        return run(checkout, "-m", "somasound", "export", station, *options)


def main(release: Path, days: int = 30, rounds: int = 5) -> None:
    with TemporaryDirectory() as name:
        old, new = Path(name) / "old", Path(name) / "new"
        run(release, "-c", SIMULATE_DAYS, old / STORE_NAME, days)
        shutil.copytree(old, new)
        with Store(new / STORE_NAME) as store:  # The release has no prominence to write.
            store.db.execute("UPDATE records SET prominence_db = seq % 40 WHERE kind = 'bowel'")
        print(f"{'':8}{'release s':>10}{'now s':>8}{'ratio':>8}{'now MB':>8}   goal: {_GOAL}")
        for format in ("csv", "jsonl", "raven", "parquet"):
            now, then = [], []
            for _ in range(rounds):
                now.append(export(Path(__file__).parents[1], new, format))
                then.append((nan, nan) if format == "parquet" else export(release, old, format))
            now_s, then_s = (median(cpu_s for cpu_s, _ in runs) for runs in (now, then))
            memory_mb = max(peak_mb for _, peak_mb in now)
            print(f"{format:8}{then_s:10.1f}{now_s:8.1f}{now_s / then_s:8.2f}{memory_mb:8.0f}")


if __name__ == "__main__":
    typer.run(main)
