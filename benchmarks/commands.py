"""Time each command and the API on a small and a large input, beside an earlier release.

python -m benchmarks.commands RELEASE [--size small] [--only replay] [--only sync] [--slow]

RELEASE is a checkout of that release. All sound and records are simulated. Each figure is the CPU
time of one run, start-up included. A dash means that the command failed or does not exist.
"""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import typer

from base_station.store.store import STORE_NAME, Store
from benchmarks.exports import SIMULATE_DAYS

_HERE = Path(__file__).parents[1]
_FINISHED = (0, 3)  # 3 reports an alert, or a model that is worse than its baseline


class Size(NamedTuple):
    shirt_s: int  # one recording of 8 channels
    clips: int  # of 10 s, each another person's
    days: int  # of a station's store


_SIZES = {"small": Size(shirt_s=10, clips=7, days=1), "large": Size(shirt_s=300, clips=70, days=7)}

# Each command, in an order in which it finds what it needs. {port} is that of a belt's link.
_SOUND = (
    "--help",
    "inspect bowel",
    "dataset simulate --out simulated --scenes {clips} --seconds 10",
    "replay {shirt} --config full-shirt --out shirt.csv --log shirt.db",
    "replay {shirt} --config full-shirt --out plotted.csv --plot shirt.png",
    "replay {shirt} --task swallow --segments --out segments.csv",
    "replay clips --format audacity --out labels",
    "replay clips --task heart --out hearts.csv",
    "dataset import clips --labels labels --person-from file --out imported",
    "dataset calibrate clips --out calibration --clips {clips}",
    "evaluate clips --split all",
    "evaluate clips --split all --out result.html",
    "report shirt.db",
    "belt doctor --state belt --config full-shirt --emulate {shirt}",
    "belt run --state belt --config full-shirt --emulate {shirt} --fast",
    "belt pair belt --station station --name one",
    "belt status --state belt",
)
_OVER_A_LINK = (
    "sync --station station --port {port}",
    "sync --station station --port {port} # again, with nothing new",
    "belt assign robin --station station --port {port}",
    "belt errors --station station --port {port}",
    "belt takes --station station --port {port}",
    "clinic init storage --station clinic",
    "clinic enrol elm --station clinic",
    "clinic join elm.key --station station",
    "sync --station station --port {port} # delivers all days; the release has no clinic",
)
_RECORDS = (
    "clinic collect --station clinic",
    "clinic status --station clinic",
    "clinic update bowel --all --station clinic",
    "fleet --station station",
    "wear station --wearer robin",
    "report station --wearer wren-4",
    "export station --wearer wren-4 --out events.csv",
    "export station --wearer wren-4 --out events.json",
    "export station --wearer wren-4 --out events.edf",
    "cohort station --out days.csv",
    "forget wren-4 --station station --yes",
    "belt retire one --station station --yes",
)
_SLOW = (
    "demo",
    "train bowel clips --fine-tune bowel --steps 20 --out tuned.soma",
    "distill bowel clips --fine-tune bowel --steps 20 --out student.soma",
)
_API = {
    "API: replay of the shirt": "somasound.replay('{shirt}', config='full-shirt')",
    "API: replay of each clip as an array": (
        "[somasound.replay(*soundfile.read(clip)) for clip in glob.glob('clips/*.flac')]"
    ),
}
_SHIRT = "shirt/scene-0-0001.flac"


class Version(NamedTuple):
    checkout: Path
    folder: Path  # where its commands run

    def start(self, *arguments: str, stdout: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, *arguments],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(self.checkout.resolve())},
            stdout=stdout,
            stderr=subprocess.DEVNULL,
        )

    def cpu_s(self, *arguments: str) -> float | None:
        with self.start(*arguments) as child:
            _, status, usage = os.wait4(child.pid, 0)
        finished = os.waitstatus_to_exitcode(status) in _FINISHED
        return usage.ru_utime + usage.ru_stime if finished else None

    def command_cpu_s(self, line: str) -> float | None:
        return self.cpu_s("-m", "somasound", *shlex.split(line, comments=True))

    @contextmanager
    def belt_link(self) -> Iterator[str]:
        serve = "-m", "somasound", "belt", "serve", "--state", "belt"
        with self.start(*serve, stdout=subprocess.PIPE) as link:
            try:
                yield link.stdout.readline().decode().strip()
            finally:
                link.terminate()


def make_inputs(release: Version, size: Size) -> None:
    """The release makes them, so that both versions can read them."""
    simulate = "dataset simulate --out"
    release.command_cpu_s(f"{simulate} clips --scenes {size.clips} --seconds 10")
    release.command_cpu_s(
        f"{simulate} shirt --config full-shirt --scenes 1 --seconds {size.shirt_s} --rate 8000"
    )
    release.cpu_s("-c", SIMULATE_DAYS, "station/store.db", str(size.days))


def measure(version: Version, size: Size, only: list[str], slow: bool) -> dict[str, float | None]:
    blanks = {"shirt": _SHIRT, "clips": size.clips}
    times_s = {}

    def time_each(lines: tuple[str, ...], **more: str) -> None:
        for line in lines:
            if any(text in line for text in only):
                times_s[line] = version.command_cpu_s(line.format(**blanks, **more))

    if slow:
        time_each(_SLOW)
        return times_s
    time_each(_SOUND)
    for title, call in _API.items():
        if any(text in title for text in only):
            script = f"import glob, somasound, soundfile; {call.format(**blanks)}"
            times_s[title] = version.cpu_s("-c", script)
    with version.belt_link() as port:
        time_each(_OVER_A_LINK, port=port)
    time_each(_RECORDS)
    return times_s


def main(
    release: Path,
    sizes: Annotated[list[str] | None, typer.Option("--size", help="small or large.")] = None,
    only: Annotated[
        list[str] | None, typer.Option(help="Only lines with this text. Name those they need too.")
    ] = None,
    slow: Annotated[bool, typer.Option(help="Time the demo and the trainers instead.")] = False,
) -> None:
    columns = {}
    for size_name in sizes or _SIZES:
        size = _SIZES[size_name]
        with TemporaryDirectory() as name:
            old, new = Version(release, Path(name, "old")), Version(_HERE, Path(name, "new"))
            old.folder.mkdir()
            make_inputs(old, size)
            shutil.copytree(old.folder, new.folder)
            with Store(new.folder / "station" / STORE_NAME):
                pass  # Opening migrates it, which a station does only once.
            columns[size_name] = measure(new, size, only or [""], slow)
            columns[f"{size_name}, release"] = measure(old, size, only or [""], slow)
    print(f"| CPU seconds | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for line in next(iter(columns.values())):
        times_s = [column[line] for column in columns.values()]
        cells = ["-" if time_s is None else f"{time_s:.1f}" for time_s in times_s]
        print(f"| `{line}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    typer.run(main)
