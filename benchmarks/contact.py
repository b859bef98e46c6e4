"""How much worn time counts as worn, and how much time in the air does.

python benchmarks/contact.py --interference DATA [--bodies FOLDER]... [--scenes 10]

Each folder of `--bodies` holds real recordings from the skin.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator

from edge_runtime.config import Config, load_config
from edge_runtime.i2s import RATE_HZ, Floats
from edge_runtime.log.records import Coverage, channels_in
from edge_runtime.pipeline import listen
from edge_runtime.signal.quality import WORN_STATES
from edge_runtime.sources.emulator import EmulatedSource, Emulation
from edge_runtime.sources.folders import find_recordings
from edge_runtime.sources.recording import ArrayRecording
from toolchain.simulate import room
from toolchain.simulate.interference import Interference, read_clip
from toolchain.simulate.shapes import gain, rms
from toolchain.simulate.shirt import in_air, shirt_scene

AUDIO_HZ, SCENE_S = 4000, 40
ROOMS = {"quiet": None, "talk": "speech", "housework": "noise"}
SHIRTS = {name: load_config(name) for name in ("full-shirt", "two-mics")}


def worn_seconds(audio: Floats, config: Config, roll_off: bool) -> np.ndarray:
    """Whether each counted as worn, as [seconds, channels]."""
    emulation = Emulation(roll_off=roll_off, self_noise=True)
    source = EmulatedSource(ArrayRecording(audio, AUDIO_HZ), emulation)
    worn = np.zeros((len(audio) // AUDIO_HZ, audio.shape[1]), bool)
    for batch in listen(source, [], config.shirt_rules):
        for span in batch:
            if isinstance(span, Coverage) and span.state in WORN_STATES:
                seconds = slice(span.start_sample // RATE_HZ, span.end_sample // RATE_HZ)
                worn[seconds, np.array(channels_in(span.channel_mask)) - 1] = True
    return worn


def air(rng: Generator, channels: int, name: str, interference: Interference) -> Floats:
    """A pink or a rumbling floor at 35 to 50 dB SPL, with talk or housework at 50 to 70."""
    samples, sound = SCENE_S * AUDIO_HZ, None
    if kind := ROOMS[name]:
        sound = room.reverberate(rng, interference.draw(rng, kind, samples, AUDIO_HZ), AUDIO_HZ)
    slope_db, shared_floor = [(-3, False), (-3, True), (-7, True)][rng.integers(3)]
    return in_air(
        *(rng, channels, SCENE_S, AUDIO_HZ),
        floor_db_spl=rng.uniform(35, 50),
        slope_db=slope_db,
        shared_floor=shared_floor,
        sound=sound,
        sound_db_spl=rng.uniform(50, 70),
    )


def simulated(rng: Generator, config: Config, name: str, interference: Interference) -> list[float]:
    """The shares counted as worn: worn, on a table, loose, and snug beside loose ones."""
    channels, roll_off = len(config.sites), bool(rng.integers(2))
    outside = air(rng, channels, name, interference)
    body = shirt_scene(rng, config.sites, SCENE_S, AUDIO_HZ, Interference(), room_share=0).audio
    body += outside
    loose = rng.permutation(channels) < rng.integers(1, channels)
    partly = worn_seconds(np.where(loose, outside, body), config, roll_off)
    return [
        worn_seconds(body, config, roll_off).mean(),
        worn_seconds(outside, config, roll_off).any(axis=1).mean(),
        partly[:, loose].mean(),
        partly[:, ~loose].mean(),
    ]


def real(rng: Generator, paths: list[str], interference: Interference) -> Iterator[list[float]]:
    """Each recording beside a loose microphone, so that it has only itself to go by."""
    for path in paths:
        clip = read_clip(Path(path), AUDIO_HZ)[: SCENE_S * AUDIO_HZ]
        if len(clip) >= 4 * AUDIO_HZ:
            audio = air(rng, 2, rng.choice(list(ROOMS)), interference)[: len(clip)]
            audio[:, 0] = clip * (gain(rng.uniform(-50, -30)) / rms(clip))
            worn = worn_seconds(audio, SHIRTS["two-mics"], roll_off=bool(rng.integers(2)))
            yield worn.mean(axis=0).tolist()


def print_row(title: str, shares: Iterable[list[float]]) -> None:
    rows = np.array(list(shares))
    print(f"{title:24}{len(rows):7}" + "".join(f"{share:9.1%}" for share in rows.mean(axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interference", type=Path, action="append", required=True)
    parser.add_argument("--bodies", type=Path, action="append", default=[])
    parser.add_argument("--split", default="test")
    parser.add_argument("--scenes", type=int, default=10, help="four times as many recordings")
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    interference = Interference(options.interference, options.split)
    rng = np.random.default_rng(options.seed)
    print(f"{'Simulated':24}{'scenes':>7}{'worn':>9}{'table':>9}{'loose':>9}{'beside':>9}")
    for shirt, config in SHIRTS.items():
        for name in ROOMS:
            scenes = (simulated(rng, config, name, interference) for _ in range(options.scenes))
            print_row(f"{shirt}, {name}", scenes)
    print(f"{'Real bodies':24}{'files':>7}{'worn':>9}{'loose':>9}")
    for folder in options.bodies:
        paths = rng.permutation(find_recordings([folder]))[: 4 * options.scenes].tolist()
        print_row(folder.name, real(rng, paths, interference))


if __name__ == "__main__":
    main()
