"""Rebuilds the shipped LFCC-GMM: python recipes/swallow_gmm.py DATA [OUT]

DATA holds speech/librispeech, noise/{esc10,home,foley} and heart/circor; see docs/swallows.md.
"""

import sys
from pathlib import Path

import sources

from edge_runtime.bundle import SHIPPED_FOLDER
from toolchain.tasks.swallow_gmm.gmm import GmmOptions, train_gmm
from toolchain.tasks.swallow_gmm.job import simulated_job

if __name__ == "__main__":
    out = Path(sys.argv[2]) if sys.argv[2:] else SHIPPED_FOLDER / "swallow-gmm.soma"
    # It has no use for more minutes, since each mixture is fitted to 60,000 frames at most.
    job = simulated_job("swallow-gmm", [Path(sys.argv[1])], 150, 0, sources.ALL)
    bundle = train_gmm(job, GmmOptions())
    bundle.save(out)
    print(bundle.description.card.model_dump_json(indent=1))
