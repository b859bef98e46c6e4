"""A bundle's card in print, for `inspect` and after training."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.heart.finding import (
    MIN_CLIPS_FIGURE,
    SITE_THRESHOLD_FIGURE,
    THRESHOLD_FIGURE,
)
from edge_runtime.progress import say
from toolchain.convert.graph import Graph
from toolchain.page import cell

# The report reads these figures by their keys.
_SENTENCES = {
    SITE_THRESHOLD_FIGURE: "A person is flagged when a site's murmur score is over {:.2f}",
    THRESHOLD_FIGURE: "A person is flagged when over {:.0%} of a site's clear clips hold a murmur",
    MIN_CLIPS_FIGURE: "Nothing is said of a person with fewer than {:g} clear clips",
}


def card_fields(bundle: Bundle) -> dict[str, Any]:
    graph = Graph(bundle.tflite)
    return {
        "model_id": bundle.model_id,
        **bundle.description.model_dump(mode="json"),
        "network": {
            "input": f"{bundle.reference_input.dtype} {list(bundle.network.input_shape)}",
            "output": f"{bundle.reference_output.dtype} {list(bundle.network.output_shape)}",
            "bytes": len(bundle.tflite),
            "macs": sum(map(graph.macs, graph.operators)),
            "operators": sorted({operator.kind for operator in graph.operators}),
            "float_operators": graph.float_operators(),
        },
    }


def card_text(bundle: Bundle) -> str:
    about, card = bundle.description, bundle.description.card
    sections = {
        "Figures": _figure_lines(card.figures),
        "Training data": card.training_data,
        "Limits": (*card.limits, "A research instrument, not a medical device."),
        "Network": list(_lines(card_fields(bundle)["network"])),
        "Settings": list(_lines(about.settings)),
        "Provenance": list(_lines(card.provenance)),
    }
    lines = [
        f"{about.name} (id {bundle.model_id})",
        *filter(None, [card.summary]),
        f"Task {about.task}; method {about.method}; logs {', '.join(about.kinds)}.",
        f"Trained on {bundle.summary.trained_on_with_amounts.replace('simulated', 'SIMULATED')}.",
    ]
    for title, rows in sections.items():
        if rows:
            lines += ["", title, *(f"  {row}" for row in rows)]
    # A card is someone else's text, and must not steer the terminal.
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)


def print_outcome(bundle: Bundle, path: Path, as_json: bool) -> None:
    """The figures of a model that was just trained."""
    figures = bundle.description.card.figures
    print(json.dumps(figures, indent=1) if as_json else "\n".join(_figure_lines(figures)))
    say(f"wrote {path}")


def _figure_lines(figures: Mapping[str, float]) -> list[str]:
    return [
        _SENTENCES[name].format(value) if name in _SENTENCES else f"{name}: {cell(value)}"
        for name, value in figures.items()
    ]


def _lines(fields: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from _lines(value, f"{prefix}{key}.")
        elif value is not None:
            parts = value if isinstance(value, list) else [value]
            text = ", ".join(
                f"{part:.4g}" if isinstance(part, float) else str(part) for part in parts
            )
            yield f"{prefix}{key}: {text or 'none':.200}"
