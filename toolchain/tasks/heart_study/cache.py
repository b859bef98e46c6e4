"""Keeps each finished piece of work, with what it cost, so that a stopped study resumes."""

import hashlib
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from edge_runtime.files import replacing
from edge_runtime.progress import progress
from toolchain.tasks.heart_study.clips import Clips, Source

VERSION = 1  # Part of every key: raise it when a method's results change.


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cpu_s = 0.0  # for all that was asked for, whether made now or earlier

    def get(self, name: str, key: object, make: Callable[[], np.ndarray]) -> np.ndarray:
        """`key` holds all that the result depends on. `make` must not use the cache itself."""
        digest = hashlib.sha256(repr((VERSION, key)).encode()).hexdigest()[:24]
        path = self.folder / name / f"{digest}.npz"
        if not path.exists():
            started_s = time.process_time()
            value = make()
            with replacing(path) as draft:
                np.savez(draft, value=value, cpu_s=time.process_time() - started_s)
        with np.load(path) as saved:
            self.cpu_s += float(saved["cpu_s"])
            return saved["value"]

    def by_recording(
        self, name: str, key: object, clips: Clips, make: Callable[[Source], np.ndarray]
    ) -> np.ndarray:
        """A row for each clip. Adding recordings to a data set leaves the others' rows valid."""
        parts = []
        with progress(name.replace("_", " ").capitalize(), len(clips.sources)) as advance:
            for source in clips.sources:
                parts.append(self.get(name, (key, source.key), partial(make, source)))
                advance(len(parts))
        return np.concatenate(parts)


def fingerprint(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
