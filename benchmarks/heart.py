"""The heart model away from its training conditions: python benchmarks/heart.py DATA

DATA is as for recipes/heart.py. Everything is held-out sound, played through the runtime.
"""

import sys
from pathlib import Path

import numpy as np

from edge_runtime.detectors.heart.finding import CLIP_S, UNCLEAR
from somasound.api import Emulation, replay
from toolchain.datasets.circor import read_circor
from toolchain.datasets.splits import in_split, split_by_person
from toolchain.evaluation.heart import Clip, class_tasks
from toolchain.page import Table, as_text
from toolchain.scoring.classes import confusion, uar
from toolchain.simulate.interference import Interference, read_clip
from toolchain.simulate.shapes import gain

RATE_HZ = 8000
SHIRT = Emulation(roll_off=True, self_noise=True)


def on_the_shirts_microphone(data: Path) -> Table:
    test = in_split(split_by_person(read_circor(data / "heart" / "circor")), "test")
    graded = [entry for entry in test if entry.clip_label and entry.duration_s >= CLIP_S]
    rows = []
    for gain_db in 0, -20, -40:
        clips = [
            Clip(entry.person, entry.clip_label, event.kind)
            for entry in graded
            for event in replay(
                read_clip(entry.audio, RATE_HZ) * gain(gain_db),
                RATE_HZ,
                task="heart",
                emulation=SHIRT,
            ).events
        ]
        scores = [uar(confusion(*task)) for task in class_tasks(clips).values()]
        rows.append([gain_db, len(clips), *scores, np.mean([c.kind == UNCLEAR for c in clips])])
    header = ["Gain, dB", "Clips", "Two-class UAR", "Three-class UAR", "Unclear"]
    return Table("The test people, with the microphone's roll-off and noise", header, rows)


def without_a_heart(data: Path) -> Table:
    rows = []
    for kind, files in Interference([data / "speech", data / "noise"], "test").files.items():
        sounds = (read_clip(path, RATE_HZ) for path in files)
        looped = (np.resize(sound, max(len(sound), CLIP_S * RATE_HZ)) for sound in sounds)
        kinds = [e.kind for sound in looped for e in replay(sound, RATE_HZ, task="heart").events]
        rows.append([kind, len(kinds), kinds.count(UNCLEAR) / len(kinds)])
    return Table("Real recordings, looped where they are short", ["", "Clips", "Unclear"], rows)


if __name__ == "__main__":
    print(
        as_text([table(Path(sys.argv[1])) for table in (on_the_shirts_microphone, without_a_heart)])
    )
