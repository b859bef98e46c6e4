"""Rebuilds the shipped bowel model: python recipes/bowel.py DATA [OUT]

DATA holds speech/librispeech, noise/{esc10,home,foley} and heart/circor; see docs/bowel.md.
"""

import sys
from pathlib import Path

import sources

from edge_runtime.bundle import SHIPPED_FOLDER
from toolchain.tasks.bowel.recipe import train_simulated

if __name__ == "__main__":
    data = Path(sys.argv[1])
    out = Path(sys.argv[2]) if sys.argv[2:] else SHIPPED_FOLDER / "bowel.soma"
    bundle = train_simulated(
        out,
        [data / "speech", data / "noise", data / "heart"],
        steps=11_000,
        batch=256,
        credits=sources.ALL,
    )
    print(bundle.description.card.model_dump_json(indent=1))
