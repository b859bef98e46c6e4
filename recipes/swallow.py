"""Rebuilds a shipped swallow model: python recipes/swallow.py DATA swallow|swallow-gmm [OUT]

DATA holds speech/librispeech, noise/{esc10,home,foley} and heart/circor; see docs/swallows.md.
"""

import argparse
from pathlib import Path

import sources

from edge_runtime.bundle import SHIPPED_FOLDER, SUFFIX
from toolchain.tasks.swallow_gmm.gmm import GmmOptions, train_gmm
from toolchain.tasks.swallow_gmm.job import simulated_job
from toolchain.tasks.swallow_gmm.spotter import train_spotter

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", choices=["swallow", "swallow-gmm"])
    parser.add_argument("out", type=Path, nargs="?")
    arguments = parser.parse_args()
    name, folders = arguments.model, [arguments.data]
    out = arguments.out or SHIPPED_FOLDER / f"{name}{SUFFIX}"
    # The GMM's scenes are the first of the spotter's. It has no use for more, since each mixture
    # is fitted to 60,000 frames at most.
    if name == "swallow":
        bundle = train_spotter(simulated_job(name, folders, 900, 0, sources.ALL), 4000, out)
    else:
        bundle = train_gmm(simulated_job(name, folders, 150, 0, sources.ALL), GmmOptions())
        bundle.save(out)
    print(bundle.description.card.model_dump_json(indent=1))
