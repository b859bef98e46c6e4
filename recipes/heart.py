"""Rebuilds the shipped heart model: python recipes/heart.py DATA [OUT]

DATA holds heart/circor, speech/librispeech and noise/{esc10,home,foley}; see docs/heart.md.
"""

import sys
from pathlib import Path

import sources

from edge_runtime.bundle import SHIPPED_FOLDER
from toolchain.datasets.circor import read_circor
from toolchain.datasets.splits import split_by_person
from toolchain.tasks.heart.recipe import train_heart

if __name__ == "__main__":
    data = Path(sys.argv[1])
    out = Path(sys.argv[2]) if sys.argv[2:] else SHIPPED_FOLDER / "heart.soma"
    entries = split_by_person(read_circor(data / "heart" / "circor"))
    bundle = train_heart(
        entries, out, [data / "speech", data / "noise"], credits=sources.SPEECH_AND_NOISE
    )
    print(bundle.description.card.model_dump_json(indent=1))
