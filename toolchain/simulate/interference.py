"""Real recordings to mix into scenes, split so that no person or source is in two splits."""

import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np
import soxr
from numpy.random import Generator

from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.sources.folders import find_recordings
from edge_runtime.sources.recording import FileRecording
from toolchain.datasets.manifest import Split
from toolchain.simulate.shapes import add_at, gain, log_uniform

Kind = Literal["speech", "noise", "heart", "airway"]
_KIND_OF_FOLDER: dict[str, Kind] = {
    "heart": "heart",
    "adult-hearts": "heart",
    "speech": "speech",
    "airway": "airway",
}
_MAX_CLIP_S = 120
_ESC_NAME = re.compile(r"[1-5]-(\d+)-[A-Z](?:-\d+)?")


def source_of(path: Path) -> str:
    """The name up to its first `-` or `_`: the speaker in LibriSpeech, the patient in CirCor.

    Takes of one effect, such as `step01` and `step02`, are one source, but under `airway` the
    number is a person's. ESC's names hold the source second.
    """
    esc = _ESC_NAME.fullmatch(path.stem)
    source = esc[1] if esc else re.split(r"[-_]", path.stem)[0]
    if "airway" not in map(str.lower, path.parts[-3:]):
        source = source.rstrip("0123456789") or source
    return source.lower()


def split_of(path: Path) -> Split:
    """About 70:15:15 by source."""
    percentile = zlib.crc32(source_of(path).encode()) % 100
    return "train" if percentile < 70 else "validation" if percentile < 85 else "test"


class Interference:
    """The sound files below some folders. `split=None` takes them all.

    Files under a folder named `speech`, `heart`, `adult-hearts` or `airway` (coughs and other
    sounds of the mouth) are of that kind, and all others are noise.
    Anything under `bowel` or `swallow` is left out, since those are the sounds to find.
    """

    def __init__(self, folders: Sequence[Path] = (), split: Split | None = None) -> None:
        self.files: dict[Kind, list[Path]] = defaultdict(list)
        for folder in folders:
            if not folder.is_dir():
                raise SomasoundError(f"{folder}: no such folder of interference recordings")
            for path in map(Path, find_recordings([folder])):
                parts = {part.lower() for part in (folder.name, *path.relative_to(folder).parts)}
                if not parts & {"bowel", "swallow"} and split in (None, split_of(path)):
                    named = (kind for name, kind in _KIND_OF_FOLDER.items() if name in parts)
                    self.files[next(named, "noise")].append(path)
        self._by_folder = {
            kind: [list(alike) for _, alike in groupby(files, key=lambda path: path.parent)]
            for kind, files in self.files.items()
        }

    def draw_clip(self, rng: Generator, kind: Kind, rate_hz: int) -> Floats | None:
        """One whole recording, or None if there is no file of that kind."""
        folders = self._by_folder.get(kind)
        if not folders:
            return None
        # Between drawing folders alike and files alike, so that five files are not learnt by heart.
        weights = np.sqrt([len(files) for files in folders])
        files = folders[rng.choice(len(folders), p=weights / weights.sum())]
        return read_clip(files[rng.integers(len(files))], rate_hz)

    def draw(self, rng: Generator, kind: Kind, samples: int, rate_hz: int) -> Floats | None:
        """A random excerpt at a random speed, or None if there is no file of that kind."""
        if not self._by_folder.get(kind):
            return None
        speed = 1.0 if rng.random() < 0.3 else log_uniform(rng, 0.7, 1.4)
        audio = np.zeros(int(samples * speed) + 16, np.float32)
        position, clip = 0, None
        while position < len(audio):
            goes_on = kind in ("speech", "heart") and rng.random() < 0.8
            if clip is None or not goes_on:
                clip = self.draw_clip(rng, kind, rate_hz)
                assert clip is not None
            spare = len(clip) - len(audio)
            if not position:
                position = int(
                    -rng.integers(spare + 1) if spare > 0 else -rng.integers(len(clip)) // 2
                )
            add_at(audio, clip * gain(rng.uniform(-6, 6)), position)
            pause_s = rng.exponential(1.0) if len(clip) < 3 * rate_hz else 0
            position += len(clip) + int(pause_s * rate_hz)
        return soxr.resample(audio, speed, 1, "LQ")[:samples]


@lru_cache(maxsize=4000)
def read_clip(path: Path, rate_hz: int) -> Floats:
    """The start of a file's first channel."""
    recording = FileRecording(path)
    seconds = [
        block[:, 0] for block, _ in zip(recording.blocks(), range(_MAX_CLIP_S), strict=False)
    ]
    audio = np.concatenate(seconds)
    return soxr.resample(audio - audio.mean(), recording.rate_hz, rate_hz)
