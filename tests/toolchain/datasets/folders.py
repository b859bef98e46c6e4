"""Folders of recordings for the import's tests."""

import numpy as np
import soundfile

from toolchain.datasets.importing import ImportOptions, import_entries
from toolchain.datasets.manifest import Label

CLEAN = "0.5\t0.75\tbowel\n1.25\t1.5\tbowel?\n2\t2.5\tspeech\n3\t4\tunannotated\n"
EVENTS = (Label(0.5, 0.75, "bowel"), Label(1.25, 1.5, "bowel", True), Label(2, 2.5, "speech"))


def record(path, labels=None, channels=1, seconds=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(list(str(path).encode())).normal(
        0, 0.01, (seconds * 2000, channels)
    )
    soundfile.write(path, noise, 2000)
    if labels is not None:
        path.with_suffix(".txt").write_text(labels)
    return path


def load(folder, **options):
    warnings = []
    return import_entries(folder, ImportOptions(**options), warnings.append), warnings
