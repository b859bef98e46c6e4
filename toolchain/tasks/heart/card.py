"""What a heart model's card says: its limits, and its figures on the test people."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.heart import finding
from edge_runtime.detectors.heart.clip import HeartSpec
from edge_runtime.detectors.heart.finding import UNCLEAR
from toolchain.card import with_additions
from toolchain.datasets import circor
from toolchain.datasets.manifest import Entry, credits_of
from toolchain.evaluation.heart import TITLES, task_section
from toolchain.evaluation.replays import replay_entry
from toolchain.simulate.interference import Interference
from toolchain.tasks.heart.sounds import HEARTLESS, heartless
from toolchain.tasks.heart.takes import power_of


def measured(bundle: Bundle, test: Sequence[Entry], rooms: Interference, trials: int) -> Bundle:
    section = task_section(bundle, [replay_entry(bundle, entry) for entry in test])
    figures = {
        f"{TITLES[name]}, test people": x for name, x in section.figures.items() if x is not None
    }
    spec = bundle.settings(HeartSpec)
    for stream, kind in enumerate(HEARTLESS):
        rng = np.random.default_rng([0, stream, 1])  # Training's seeds have two parts.
        sounds = [heartless(rng, kind, rooms) for _ in range(trials)]
        readings = [spec.read(power_of(s), bundle.network) for s in sounds if s is not None]
        if readings:
            unclear = np.mean([spec.judge(reading).kind == UNCLEAR for reading in readings])
            figures[f"Clips of {kind} called unclear"] = float(unclear)
    about = bundle.description
    rounded = {name: round(x, 4) for name, x in (about.card.figures | figures).items()}
    card = with_additions(about.card, figures=rounded)
    return replace(bundle, description=about.model_copy(update={"card": card}))


def limits_of(entries: Sequence[Entry]) -> tuple[str, ...]:
    source = (
        "children's stethoscope recordings"
        if credits_of(entries) == (circor.CREDIT,)
        else f"recordings of {len({entry.person for entry in entries})} people"
    )
    return (
        f"{finding.CAVEAT}: it learned from {source}.",
        "Hearing no murmur does not mean that a heart is healthy.",
        "Single murmur clips are often false. Only a person's share of them counts.",
    )
