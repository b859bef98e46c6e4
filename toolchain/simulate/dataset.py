"""Writes simulated scenes as a labelled data set."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import soundfile

from edge_runtime.errors import SomasoundError
from edge_runtime.files import replacing
from edge_runtime.progress import progress
from toolchain.datasets.manifest import FILE_NAME, Entry, Split, write_manifest
from toolchain.simulate.interference import Interference
from toolchain.simulate.meal import meal_scene
from toolchain.simulate.neck import neck_scene
from toolchain.simulate.scene import Scene, bowel_scene
from toolchain.simulate.shirt import shirt_scene

CREDIT = "Scenes simulated by somasound"
_NECK_SCENES: dict[str, Callable[..., Scene]] = {"swallow": neck_scene, "meal": meal_scene}
_SPLITS: tuple[Split, ...] = ("train", "validation", "test", "train", "train", "train", "train")


def simulate_dataset(
    out: Path,
    *,
    scenes: int,
    duration_s: float,
    rate_hz: int,
    task: str,
    per_minute: float,
    sites: Sequence[str] | None,
    interference: Sequence[Path],
    split: Split | None,
    seed: int,
) -> list[Entry]:
    """Each scene is one person, and draws on the interference of its own split only.

    With `sites` a scene is a whole shirt; without, one channel for `task`, through a random sensor.
    """
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise SomasoundError(f"{out} is not an empty folder; remove it, or choose another")
    pools = {name: Interference(interference, name) for name in set(_SPLITS)}
    credit = CREDIT + (", mixed with real interference" if interference else "")
    entries = []
    with progress("Simulating", scenes) as advance:
        for index in range(scenes):
            own_split = split or _SPLITS[index % len(_SPLITS)]
            rng, pool = np.random.default_rng([seed, index]), pools[own_split]
            if sites:
                audio, _, labels, _ = shirt_scene(
                    rng, sites, duration_s, rate_hz, pool, per_minute=per_minute
                )
            else:
                scene = (
                    _NECK_SCENES[task](rng, duration_s, rate_hz, pool)
                    if task in _NECK_SCENES
                    else bowel_scene(rng, duration_s, rate_hz, pool, per_minute)
                )
                audio, labels = scene.audio, [scene.labels]
            path = out / f"scene-{seed}-{index + 1:04}.flac"
            with replacing(path) as draft:
                soundfile.write(draft, audio, rate_hz, "PCM_24")
            entries += [
                Entry(
                    audio=path,
                    channel=channel,
                    duration_s=len(audio) / rate_hz,
                    person=path.stem,
                    site=sites[channel - 1] if sites else "",
                    split=own_split,
                    events=tuple(own),
                    credit=credit,
                    simulated=True,
                )
                for channel, own in enumerate(labels, 1)
            ]
            advance(index + 1)
    write_manifest(entries, out / FILE_NAME)
    return entries
