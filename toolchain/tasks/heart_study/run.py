"""Runs the methods and writes the study's page and figures."""

import importlib
import json
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from edge_runtime.files import replacing
from edge_runtime.progress import say
from toolchain.page import Block, write_page
from toolchain.tasks.heart_study import report
from toolchain.tasks.heart_study.comparison import BELT, compare
from toolchain.tasks.heart_study.plan import Plan


class Method(NamedTuple):
    title: str
    library: str = "numpy"  # the optional one that it cannot do without,
    extra: str = ""  # and the extra that brings that


# By the module that runs each.
METHODS = {
    "functionals": Method("ComParE functionals", "opensmile", "opensmile"),
    "audio_words": Method("Bag of audio words"),
    "deep_spectrum": Method("Deep spectrum", "keras_hub", "pretrained"),
    "autoencoder": Method("Autoencoder"),
    "end_to_end": Method("End to end"),
    "belt": Method(BELT),
}


def run_study(plan: Plan, chosen: Sequence[str], out: Path) -> tuple[dict[str, Any], list[Block]]:
    """With none `chosen`, run all that are installed. Return the figures and their summary."""
    modules, left_out = {}, []
    for name, method in METHODS.items():
        if not chosen and not find_spec(method.library):
            left_out.append(f"{method.title} is left out: it needs the `{method.extra}` extra.")
            say(left_out[-1])
        elif not chosen or name in chosen:
            modules[method.title] = importlib.import_module(f"{__package__}.{name}")

    trials, budgets = {}, {}
    for title, module in modules.items():
        say(f"{title}...")
        before_s = plan.cache.cpu_s
        budget, trials[title] = module.run(plan)
        budgets[title] = {"budget": budget, "cpu_s": round(plan.cache.cpu_s - before_s, 1)}

    results = {task.name: compare(plan.clips, task, trials) for task in plan.clips.tasks}
    figures = report.figures(plan.clips, results, budgets)
    summary = [*report.summary(plan.clips, results, budgets), *left_out]
    write_page(
        out / "study.html",
        "Clip classification study",
        summary + report.details(plan.clips, results),
    )
    with replacing(out / "study.json") as draft:
        draft.write_text(json.dumps(figures, indent=1), "utf-8")
    return figures, summary
