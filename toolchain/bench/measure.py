"""CPU time and peak memory."""

import lzma
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from edge_runtime.errors import SomasoundError
from edge_runtime.network import Network
from edge_runtime.progress import say
from toolchain.bench.workloads import LOOP_S, busy_bowel_audio, words_of, workloads

_WINDOW_S = 10
_LOOPS = 4
_MAX_BASELINE_BYTES = 256 * 2**20


def load_baseline(path: Path) -> Callable[[], object]:
    """One window through a .tflite or .tflite.xz."""
    try:
        with (lzma.open if path.suffix == ".xz" else open)(path, "rb") as file:
            network = Network(file.read(_MAX_BASELINE_BYTES))
    except (lzma.LZMAError, EOFError, SomasoundError) as error:
        raise SomasoundError(f"{path}: not a .tflite or .tflite.xz network ({error})") from error
    noise = np.random.default_rng(0).standard_normal(network.input_shape, np.float32)
    tensor = network.quantize(noise)
    return lambda: network.run_raw(tensor)


def cpu_ms(work: Callable[[], object]) -> float:
    """User and system time of the whole process, so a spinning thread would show."""
    started_s = time.process_time()
    work()
    return 1000 * (time.process_time() - started_s)


def measure_speed(
    baseline: Callable[[], object] | None, rounds: int, seed: int, speech: Path | None
) -> dict[str, Any]:
    """Medians of rounds that alternate with the baseline, so both meet the same conditions."""
    paths, all_baseline_ms = {}, []
    with tempfile.TemporaryDirectory() as folder:
        for workload in workloads(Path(folder), _LOOPS, seed, speech):
            say(f"timing {workload.name}")
            events = workload.run()
            windows = workload.channels * workload.seconds / _WINDOW_S
            own_ms, baseline_ms = [], []
            for _ in range(rounds):
                own_ms.append(cpu_ms(workload.run) / windows)
                if baseline:
                    baseline_ms.append(cpu_ms(baseline))
            all_baseline_ms += baseline_ms
            paths[workload.name] = {
                "cpu_ms_per_10_s": median(own_ms),
                "times_cheaper": median(baseline_ms) / median(own_ms) if baseline else None,
                "events_per_minute": events * 60 / _WINDOW_S / windows,
            }
    return {"baseline_ms": median(all_baseline_ms) if baseline else None, "paths": paths}


def measure_memory(minutes: list[float], seed: int) -> dict[str, float]:
    """Peak resident MB of the 8-channel bowel path, each length in a fresh process."""
    peaks = {}
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder) / "words.raw"
        words_of(busy_bowel_audio(seed)).tofile(dump)
        for length in minutes:
            say(f"measuring memory over {length:g} minutes of sound")
            loops = math.ceil(length * 60 / LOOP_S)
            command = [sys.executable, "-m", "toolchain.bench.loop", str(dump), str(loops)]
            peaks[f"{length:g} min"] = int(subprocess.check_output(command)) * 1024 / 1e6
    return peaks
