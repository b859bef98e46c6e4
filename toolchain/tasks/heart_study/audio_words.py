"""Bag of audio words: how often a clip's frames lie near each word of a codebook."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy import fft, ndimage
from sklearn.cluster import kmeans_plusplus

from edge_runtime.detectors.heart.finding import CLIP_S
from toolchain.tasks.heart_study.cache import fingerprint
from toolchain.tasks.heart_study.clips import Source, mel_db
from toolchain.tasks.heart_study.plan import Outcome, Plan
from toolchain.tasks.heart_study.svm import svm_trials

ASSIGNMENTS = 10
_SEEDING_FRAMES = 20_000
_COMPARE_FRAMES_PER_S = 100
_CEPSTRA = 20


def run(plan: Plan) -> Outcome:
    stride, train = plan.budget.word_stride, plan.clips.train
    kind, describe = _descriptors()

    def rows(source: Source) -> np.ndarray:
        """[clips, descriptors or deltas, frames, features]"""
        frames = describe(source)
        deltas = ndimage.correlate1d(frames, np.arange(-2, 3) / 10, axis=1, mode="nearest")
        return np.stack([frames, deltas], axis=1)[:, :, ::stride]

    frames = plan.cache.by_recording("descriptors", (kind, stride), plan.clips, rows)
    key = (fingerprint(frames, train), plan.seed)
    trials = []
    for size in plan.budget.codebooks:
        bags = plan.cache.get("bags", (key, size), partial(_bags, frames, train, size, plan.seed))
        words = range(1, bags.shape[1] // 2 + 1)
        names = [f"{part} word {word}" for part in ("descriptor", "delta") for word in words]
        trials += svm_trials(plan, f"{len(words)} words", bags, names)
    return Outcome(f"{kind}, one frame in {stride}", trials)


def bag(frames: np.ndarray, codebook: np.ndarray) -> np.ndarray:
    """The logarithm of how often each word is among a frame's nearest."""
    distances = np.square(codebook).sum(axis=1) / 2 - frames @ codebook.T
    last = min(ASSIGNMENTS, len(codebook)) - 1
    reach = np.partition(distances, last, axis=1)[:, last, None]
    return np.log10(1 + (distances <= reach).sum(axis=0), dtype=np.float32)


def _bags(frames: np.ndarray, train: np.ndarray, size: int, seed: int) -> np.ndarray:
    halves = []
    for part in frames.swapaxes(0, 1):
        pool = part[train].reshape(-1, part.shape[-1])
        pool = np.random.default_rng(seed).choice(pool, min(len(pool), _SEEDING_FRAMES), False)
        mean, spread = pool.mean(axis=0), pool.std(axis=0)
        spread[spread == 0] = 1
        codebook, _ = kmeans_plusplus(
            (pool - mean) / spread, min(size, len(pool)), random_state=seed, n_local_trials=1
        )
        halves.append([bag((clip - mean) / spread, codebook) for clip in part])
    return np.concatenate(halves, axis=1)


def _descriptors() -> tuple[str, Callable[[Source], np.ndarray]]:
    """Their name, and a function that gives a recording's [clips, frames, features]."""
    if not find_spec("opensmile"):
        return f"{_CEPSTRA} MFCCs in place of openSMILE's descriptors", lambda source: np.array(
            [fft.dct(mel_db(clip), norm="ortho")[:, :_CEPSTRA] for clip in source.clips()]
        )
    from toolchain.tasks.heart_study.functionals import ComParE

    extract = ComParE("lld")

    def describe(source: Source) -> np.ndarray:
        starts = _COMPARE_FRAMES_PER_S * np.array(source.starts_s)[:, None]
        each = starts + np.arange(_COMPARE_FRAMES_PER_S * CLIP_S)
        return extract(source.audio).take(each, axis=0, mode="clip")

    return "ComParE's 65 descriptors", describe
