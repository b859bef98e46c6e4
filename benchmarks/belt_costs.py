"""What the belt's service costs beside its models: the log, memory and wake-ups.

python -m benchmarks.belt_costs log
python -m benchmarks.belt_costs live --seconds 60
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from benchmarks.belt_endurance import LOOP_S, new_belt, simulate
from benchmarks.diary import describe
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.belt.health import read_status
from edge_runtime.belt.log_writer import LogWriter
from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.records import USABLE, Coverage, Event, Record

_COMMITS = 1000
_WARM_UP_S = 15

# The service as its unit starts it, with pins that take the light and never give an edge.
WITH_IDLE_PINS = """
from edge_runtime.belt.__main__ import do_without_openssl, run_service
do_without_openssl()
import os, pathlib, types, gpiod
from edge_runtime.belt import header_panel
lines = types.SimpleNamespace(
    fd=os.pipe()[0], set_value=lambda *_: None, get_value=lambda _: 1, release=lambda: None
)
header_panel.find_header, gpiod.request_lines = str, lambda *_, **__: lines
run_service(pathlib.Path(os.environ["SOMASOUND_STATE"]))
"""

app = typer.Typer()


def proc_number(path: Path, name: str) -> int:
    fields = path.read_text().split()
    return int(fields[fields.index(f"{name}:") + 1])


def cost(commit: Callable[[], object]) -> tuple[float, float]:
    """Microseconds of CPU, and kilobytes written."""
    io = Path("/proc/self/io")
    written, started_s = proc_number(io, "wchar"), time.process_time()
    for _ in range(_COMMITS):
        commit()
    cpu_s = time.process_time() - started_s
    return cpu_s * 1e6 / _COMMITS, (proc_number(io, "wchar") - written) / 1e3 / _COMMITS


@app.command()
def log() -> None:
    """Commit batches as the service does, with its checks of the quota and the disk."""
    with TemporaryDirectory() as name, closing(LogWriter(BeltFolder(Path(name)), 10**9)) as writer:
        with (Path(name) / "plain").open("wb", buffering=0) as file:
            floor_us, _ = cost(lambda: (file.write(bytes(4096)), os.fdatasync(file)))
        print(f"One page written and synced: {floor_us:.0f} us")
        writer.run = describe("boot", "wren-4")
        start = 12 * 3600 * RATE_HZ
        event = Event(3, "bowel", start, start + 960, 0.87, -50, 280, "0123456789ab")
        for events in (0, 6, 50, 500):
            batch: list[Record] = [*[event] * events, Coverage(255, USABLE, start, start + RATE_HZ)]
            cpu_us, written_kb = cost(lambda batch=batch: writer.write(batch))
            ratio = cpu_us / floor_us
            print(
                f"{events:4} events: {cpu_us:5.0f} us, {ratio:4.1f} times that, {written_kb:.0f} kB"
            )


@app.command()
def live(seconds: int = 60) -> None:
    """Run the service in real time, on idle pins and an ALSA file that holds a simulated shirt."""
    with TemporaryDirectory() as name:
        path = Path(name)
        simulate(path)
        (path / "shirt").write_bytes((path / "words").read_bytes() * (seconds // LOOP_S + 2))
        (path / "alsa.conf").write_text(
            'pcm.shirt { type file; slave.pcm { type null }; file "/dev/null"; format raw;'
            f' infile "{path}/shirt" }}'
        )
        folder = new_belt(path / "belt")
        folder.config.write_text('device = "shirt"\n' + folder.config.read_text())
        settings = {"ALSA_CONFIG_PATH": str(path / "alsa.conf"), "OPENBLAS_NUM_THREADS": "1"}
        settings["SOMASOUND_STATE"] = str(folder.path)
        command = [sys.executable, "-c", WITH_IDLE_PINS]
        with subprocess.Popen(command, env=os.environ | settings) as belt:
            try:
                while read_status(folder).state != "listening" and belt.poll() is None:
                    time.sleep(1)
                watch(Path(f"/proc/{belt.pid}"), seconds)
            finally:
                belt.terminate()


def watch(process: Path, seconds: int) -> None:
    def counts() -> dict[str, tuple[int, int]]:
        return {
            task.name: (
                proc_number(task / "status", "voluntary_ctxt_switches"),
                int((task / "schedstat").read_text().split()[0]),
            )
            for task in process.glob("task/*")
        }

    time.sleep(_WARM_UP_S)
    before = counts()
    time.sleep(seconds)
    print("Threads in the order of their start: analysis, panel, capture")
    for task, (wakes, cpu_ns) in sorted(counts().items(), key=lambda item: int(item[0])):
        wakes_before, cpu_ns_before = before.get(task, (0, 0))
        print(
            f"{(wakes - wakes_before) / seconds:6.1f} wake-ups a second,"
            f" {(cpu_ns - cpu_ns_before) / seconds / 1e5:5.1f} ms of CPU for 10 s"
        )
    print(f"Peak memory: {proc_number(process / 'status', 'VmHWM') * 1024 / 1e6:.0f} MB")
    own_mb = proc_number(process / "status", "RssAnon") * 1024 / 1e6
    print(f"Memory that is not libraries' code: {own_mb:.0f} MB")


if __name__ == "__main__":
    app()
