"""CPU time and peak memory of `dataset import` on large and on many label files.

python benchmarks/label_import.py [--mib 64] [--against CHECKOUT] [CASE...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import soundfile

RATE_HZ, DAY_S = 2000, 86_400
REPLAY_HEADER = "file,channel,kind,onset_s,offset_s,score,site,level_dbfs,peak_hz,model,model_id\n"


def record(path: Path, seconds: int, channels: int = 1) -> None:
    """A sparse file: the import reads no sound."""
    soundfile.write(path, np.zeros((1, channels)), RATE_HZ, "PCM_16")
    os.truncate(path, 44 + 2 * RATE_HZ * seconds * channels)


def rows(folder: Path, template: str, channels: int) -> Iterator[str]:
    for day in count():
        record(folder / f"p{day}_day.wav", DAY_S + day, channels)
        for index, onset_s in enumerate(np.arange(0, DAY_S - 1, 0.731).tolist()):
            yield template.format(f"p{day}_day.wav", onset_s, onset_s + 0.052, index % channels + 1)


def one_table(folder: Path, mib: float, header: str, template: str, channels: int) -> None:
    left = int(mib * 2**20) - 200
    with (folder / "labels.csv").open("w") as table:
        table.write(header)
        for row in rows(folder, template, channels):
            if (left := left - table.write(row)) < 200:
                return


def table(folder: Path, mib: float) -> None:
    one_table(folder, mib, "file,start,end,label\n", "{0},{1:.3f},{2:.3f},bowel\n", channels=1)


def shirt_replay(folder: Path, mib: float) -> None:
    template = "{0},{3},bowel,{1:.4f},{2:.4f},0.93,small_intestine,-52,310,bowel,0123456789ab\n"
    one_table(folder, mib, REPLAY_HEADER, template, channels=8)


def many_files(folder: Path, mib: float) -> None:
    for index in range(int(mib * 32)):
        soundfile.write(folder / f"p{index}_a.wav", np.zeros(20 * RATE_HZ + index), RATE_HZ)
        labels = "".join(f"{second}.25\t{second}.5\tbowel\n" for second in range(10))
        (folder / f"p{index}_a.txt").write_text(labels)


def cost(checkout: Path, folder: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    command = ["-m", "somasound", "dataset", "import", str(folder), "--person-from", "prefix"]
    process = subprocess.Popen(
        [sys.executable, *command],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": str(checkout)},
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"the import failed in {checkout}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main() -> None:
    cases = {case.__name__: case for case in (table, shirt_replay, many_files)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases), help=", ".join(cases))
    parser.add_argument("--mib", type=float, default=64)
    parser.add_argument("--against", type=Path, help="Another checkout, such as a release.")
    options = parser.parse_args()
    for name in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            cases[name](Path(folder), options.mib)
            cpu_s, megabytes = cost(Path(__file__).resolve().parents[1], Path(folder))
            line = f"{name}: {cpu_s:.1f} s, {megabytes:.0f} MB"
            if options.against:
                other_s, other_megabytes = cost(options.against.resolve(), Path(folder))
                line += (
                    f"; {cpu_s / other_s:.2f} of {other_s:.1f} s,"
                    f" {megabytes / other_megabytes:.2f} of {other_megabytes:.0f} MB"
                )
            print(line, flush=True)


if __name__ == "__main__":
    main()
