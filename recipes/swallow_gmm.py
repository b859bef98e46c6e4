"""Rebuilds the shipped LFCC-GMM: python recipes/swallow_gmm.py DATA CHECKS [OUT]

It learns from the simulator and DATA. CHECKS is read only afterwards, for the card's figures.
"""

import argparse
from pathlib import Path

import sources

from edge_runtime.bundle import SHIPPED_FOLDER
from toolchain.card import with_figures
from toolchain.card_text import card_text
from toolchain.evaluation.real_sound import card_figures, detector
from toolchain.tasks.swallow import real_sound
from toolchain.tasks.swallow_gmm.gmm import GmmOptions, train_gmm
from toolchain.tasks.swallow_gmm.job import simulated_job

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("checks", type=Path)
    parser.add_argument("out", type=Path, nargs="?", default=SHIPPED_FOLDER / "swallow-gmm.soma")
    given = parser.parse_args()
    job = simulated_job("swallow-gmm", [given.data], 360, 0, sources.EVERYTHING)
    bundle = train_gmm(job, GmmOptions())
    figures = card_figures(real_sound.figures(detector(bundle), given.data, given.checks))
    bundle = with_figures(bundle, figures)
    bundle.save(given.out)
    print(card_text(bundle))
