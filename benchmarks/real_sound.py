"""A model's figures on real sound, with intervals over people.

    python benchmarks/real_sound.py DATA CHECKS [MODEL...]

A MODEL is a bundle or a shipped model's name. Its task chooses the table.
"""

import argparse
import importlib
from pathlib import Path

from edge_runtime.bundle import find_bundle
from toolchain.evaluation.real_sound import detector, figures_table
from toolchain.page import as_text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("checks", type=Path)
    parser.add_argument("models", nargs="*", default=["bowel"])
    given = parser.parse_args()
    for model in given.models:
        bundle = find_bundle(model)
        task = importlib.import_module(f"toolchain.tasks.{bundle.description.task}.real_sound")
        figures = task.figures(detector(bundle), given.data, given.checks)
        print(as_text([figures_table(f"{model} ({bundle.model_id})", figures)]))


if __name__ == "__main__":
    main()
