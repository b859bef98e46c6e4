"""Rebuilds the shipped heart model. docs/heart.md describes the folders."""

import argparse
from pathlib import Path

import sources

from edge_runtime.bundle import SHIPPED_FOLDER
from toolchain.card import with_figures
from toolchain.card_text import print_outcome
from toolchain.datasets.circor import read_circor
from toolchain.datasets.splits import in_split, split_by_person
from toolchain.tasks.heart.adults import cinc_figures, valve_figures
from toolchain.tasks.heart.cinc import read_cinc
from toolchain.tasks.heart.options import Options
from toolchain.tasks.heart.recipe import train_heart

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path, nargs="?", default=SHIPPED_FOLDER / "heart.soma")
    parser.add_argument("--valves", type=Path, help="adults to measure on, for the card")
    parser.add_argument("--without", default="", help="CinC sets to leave out whole, such as bf")
    parser.add_argument("--steps", type=int)
    asked = parser.parse_args()

    cinc = asked.data / "adult-hearts" / "cinc2016"
    children = split_by_person(read_circor(asked.data / "heart" / "circor"))
    adults = [
        each for each in in_split(read_cinc(cinc), "train") if each.group not in asked.without
    ]
    options = Options(
        interference=[asked.data / name for name in ("speech", "noise", "airway")],
        steps=asked.steps,
        credits=(*sources.SPEECH_AND_NOISE, *sources.AIRWAY),
    )
    bundle = train_heart(children, asked.out, options, weak=adults)
    figures = valve_figures(bundle, asked.valves) if asked.valves else {}
    bundle = with_figures(bundle, figures | cinc_figures(bundle, cinc, unheard=asked.without))
    bundle.save(asked.out)
    print_outcome(bundle, asked.out, as_json=False)
