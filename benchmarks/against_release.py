"""This tree's CPU time beside a release's, on the same words, in rounds that alternate.

    git worktree add ../release c97341f
    python benchmarks/against_release.py ../release

The floor is one pass over the words, which no program can do without.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import soundfile

from edge_runtime import i2s
from edge_runtime.config import load_config
from toolchain.bench.workloads import LOOP_S, busy_bowel_audio, words_of
from toolchain.page import Table, as_text
from toolchain.simulate.interference import Interference
from toolchain.simulate.shirt import in_air, shirt_scene

RATE_HZ, LOOPS = 8000, 8
HOURS_OF_A_DAY = {"Full shirt, busy": 3, "Full shirt, calm": 13, "Full shirt, on a table": 8}
# It runs in either tree, so it uses only what both have. It answers each line with its CPU time.
TIMER = """
import sys, time, numpy
from pathlib import Path
from edge_runtime.bundle import shipped_bundle
from edge_runtime.config import load_config
from edge_runtime.pipeline import Assignment
from edge_runtime.sources.emulator import EmulatedSource
from edge_runtime.sources.recording import FileRecording
from toolchain.bench.loop import Loop, to_log
config = load_config("full-shirt")
shirt, bowel = config.assignments(), [Assignment(shipped_bundle("bowel"), tuple(range(1, 9)))]
for line in sys.stdin:
    path, loops, job = line.rstrip().split("\\t")
    if path.endswith(".npy"):
        source = Loop(numpy.load(path), int(loops))
    else:
        source = EmulatedSource(FileRecording(path))
    jobs, rules = (shirt, config.shirt_rules) if job == "shirt" else (bowel, None)
    started_s = time.process_time()
    to_log(source, jobs, Path(sys.argv[1]), rules)
    print(time.process_time() - started_s, flush=True)
"""


def workloads(folder, seed):
    rng, sites = np.random.default_rng(seed), load_config("full-shirt").sites
    busy, calm = (
        shirt_scene(rng, sites, LOOP_S, RATE_HZ, Interference(), per_minute=per_minute).audio
        for per_minute in (40, 4)
    )
    sounds = {
        "Full shirt, busy": (busy, "shirt"),
        "Full shirt, calm": (calm, "shirt"),
        "Full shirt, on a table": (in_air(rng, len(sites), LOOP_S, RATE_HZ), "shirt"),
        "Bowel path, 8 busy channels": (busy_bowel_audio(seed), "bowel"),
    }
    for index, (name, (audio, job)) in enumerate(sounds.items()):
        np.save(folder / f"{index}.npy", np.ascontiguousarray(words_of(audio)))
        yield name, f"{folder / f'{index}.npy'}\t{LOOPS}\t{job}\n"
    words = words_of(busy)
    audio = (words - words.mean(axis=0)) / i2s.WORDS_PER_UNIT
    soundfile.write(folder / "shirt.wav", np.tile(audio, (LOOPS, 1)), i2s.RATE_HZ, "PCM_24")
    yield "Replay of the busy shirt at 48 kHz", f"{folder / 'shirt.wav'}\t1\tshirt\n"


def start_timer(tree, log):
    command = [sys.executable, "-c", TIMER, log]
    environment = os.environ | {"PYTHONPATH": str(tree)}
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command, cwd=tree, env=environment, stdin=pipe, stdout=pipe, text=True, bufsize=1
    )


def ms_per_10_s(timer, request):
    timer.stdin.write(request)
    return 10_000 * float(timer.stdout.readline()) / (LOOPS * LOOP_S)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="A checkout of the release.")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seed", type=int, default=11)
    given = parser.parse_args()
    words = np.zeros((i2s.RATE_HZ, i2s.MAX_CHANNELS), np.int32)
    floats = np.empty(words.shape, np.float32)
    floor_ms = 1000 * min(timeit.repeat(lambda: np.copyto(floats, words), number=10, repeat=50))
    medians_ms = {}  # by path: the release's, and ours
    with (
        tempfile.TemporaryDirectory() as folder,
        start_timer(given.release.resolve(), f"{folder}/release.db") as release,
        start_timer(Path(__file__).resolve().parents[1], f"{folder}/ours.db") as ours,
    ):
        for name, request in workloads(Path(folder), given.seed):
            rounds = [
                (ms_per_10_s(release, request), ms_per_10_s(ours, request))
                for _ in range(given.rounds)
            ]
            medians_ms[name] = np.median(rounds, axis=0).tolist()
    parts_ms, hours = [medians_ms[name] for name in HOURS_OF_A_DAY], [*HOURS_OF_A_DAY.values()]
    medians_ms["A day made of the first three"] = np.average(parts_ms, 0, hours).tolist()
    rows = [
        (name, release_ms, our_ms, our_ms / release_ms, our_ms / floor_ms)
        for name, (release_ms, our_ms) in medians_ms.items()
    ]
    header = ("Path", "Release", "Now", "Share of the release", "Times the floor")
    print(as_text([Table(f"CPU ms for 10 s; the floor is {floor_ms:.2f}", header, rows)]))


if __name__ == "__main__":
    main()
