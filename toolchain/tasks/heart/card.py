"""What a heart model's card says: its data, its limits, and its figures on the test people."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from edge_runtime.bundle import Bundle, Card
from edge_runtime.detectors.heart.clip import HeartModel
from edge_runtime.detectors.heart.finding import CAVEAT, UNCLEAR
from edge_runtime.signal.offline import hear
from edge_runtime.signal.spectrum import band_powers
from edge_runtime.sources.recording import ArrayRecording
from toolchain.card import interference_credits, with_figures
from toolchain.datasets.kinds import label_kinds
from toolchain.datasets.manifest import Entry, credits_of
from toolchain.evaluation.heart import TITLES, task_section
from toolchain.evaluation.replays import replay_entry
from toolchain.simulate.dataset import CREDIT
from toolchain.simulate.interference import Interference
from toolchain.tasks.heart.options import Options
from toolchain.tasks.heart.sounds import HEARTLESS, RATE_HZ, heartless

_LIMITS = (
    "Hearing no murmur does not mean that a heart is healthy.",
    "Single murmur clips are often false. Only the finding for a person counts.",
)
_DIAGNOSIS = "It learned from the label `abnormal`: what it calls a murmur may be any sign of that."


def card_of(
    known: Sequence[Entry],
    weak: Sequence[Entry],
    options: Options,
    base: Bundle | None,
    figures: Mapping[str, float],
    provenance: Mapping[str, Any],
) -> Card:
    entries = [*known, *weak]
    credits = [
        *credits_of(entries),
        *(base.description.card.training_data if base else ()),
        CREDIT,
        *(options.credits or interference_credits(options.interference)),
    ]
    learned = f"it learned from {len({entry.audio for entry in entries}):,} recordings"
    if base:
        learned += f" and from model {base.description.name}"
    labels = label_kinds(known) | {entry.clip_label for entry in known}
    return Card(
        simulated=any(entry.simulated for entry in entries)
        or bool(base and base.description.card.simulated),
        summary="Marks S1 and S2, and grades the murmur in each 10 s of a chest microphone.",
        training_data=tuple(dict.fromkeys(credits)),
        limits=(f"{CAVEAT}: {learned}.", *_LIMITS, *([_DIAGNOSIS] if "abnormal" in labels else [])),
        figures={name: round(value, 4) for name, value in figures.items()},
        provenance=dict(provenance),
    )


def measured(bundle: Bundle, test: Sequence[Entry], rooms: Interference, trials: int) -> Bundle:
    section = task_section(bundle, [replay_entry(bundle, entry) for entry in test])
    figures = {
        f"{TITLES[name]}, test people": x for name, x in section.figures.items() if x is not None
    }
    model = HeartModel.of(bundle)
    spectrum = model.spec.spectrum
    for stream, kind in enumerate(HEARTLESS):
        rng, unclear = np.random.default_rng([0, stream, 1]), []  # No training seed ends in 1.
        for sound in (heartless(rng, kind, rooms) for _ in range(trials)):
            if sound is not None:
                power = band_powers(spectrum, hear(ArrayRecording(sound, RATE_HZ), spectrum.audio))
                unclear.append(model.spec.judge(model.read(power[0])).kind == UNCLEAR)
        if unclear:
            figures[f"Clips of {kind} called unclear"] = float(np.mean(unclear))
    return with_figures(bundle, figures)
