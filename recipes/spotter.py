"""Rebuilds a shipped spotter: python recipes/spotter.py TASK DATA CHECKS [OUT]

It learns from the simulator and DATA. CHECKS is read only afterwards, for the card's figures.
"""

import argparse
import importlib
from pathlib import Path

import sources

from edge_runtime.bundle import SHIPPED_FOLDER, SUFFIX
from toolchain.card import with_figures
from toolchain.card_text import card_text
from toolchain.evaluation.real_sound import card_figures, detector
from toolchain.spotter.options import Options
from toolchain.spotter.simulated import train_simulated

STEPS = {"bowel": 24_000, "swallow": 12_000, "cough": 4000}
NAMES = {"bowel": "bowel-simulated"}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=STEPS)
    parser.add_argument("data", type=Path)
    parser.add_argument("checks", type=Path)
    parser.add_argument("out", type=Path, nargs="?")
    given = parser.parse_args()
    out = given.out or SHIPPED_FOLDER / f"{given.task}{SUFFIX}"
    recipe = importlib.import_module(f"toolchain.tasks.{given.task}.recipe").RECIPE
    real_sound = importlib.import_module(f"toolchain.tasks.{given.task}.real_sound")

    options = Options(
        steps=STEPS[given.task], interference=(given.data,), name=NAMES.get(given.task, given.task)
    )
    bundle = train_simulated(recipe, out, options, sources.EVERYTHING)
    figures = card_figures(real_sound.figures(detector(bundle), given.data, given.checks))
    bundle = with_figures(bundle, figures)
    bundle.save(out)
    print(card_text(bundle))
