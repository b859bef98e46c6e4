"""Trains a spotter on a labelled data set."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from edge_runtime.bundle import Bundle, Card
from edge_runtime.progress import say
from toolchain.datasets.kinds import BACKGROUND_KINDS, counted_labels
from toolchain.datasets.manifest import Entry, credits_of
from toolchain.spotter.options import Options
from toolchain.tracks import hold_back, read_tracks


def train_spotter(entries: Sequence[Entry], out: Path, options: Options) -> Bundle:
    """Learn from the train split, and choose thresholds on the validation split."""
    entries = [entry for entry in entries if entry.split != "test"]
    kind = options.logged_kind()
    labels = counted_labels(entries, kind, options.labels)
    _say_what_counts(entries, kind, labels)
    from toolchain.spotter.trainer import Trainer  # Mistakes need not wait for TensorFlow.

    simulated = any(entry.simulated for entry in entries)
    trainer = Trainer(options, out, simulated=simulated)
    spectrum = trainer.spec.spectrum
    parts = [
        [entry for entry in entries if (entry.split == "validation") == held] for held in (0, 1)
    ]
    if all(any(len(entry.spans(labels)) for entry in part) for part in parts):
        training, held_out = (read_tracks(part, spectrum, labels) for part in parts)
    else:
        training, held_out = hold_back(read_tracks(entries, spectrum, labels))
    card = Card(
        simulated=simulated,
        summary=f"A {options.size} spotter, trained on labelled recordings.",
        training_data=(_amount(entries), *credits_of(entries)),
        provenance={"labels": list(labels)},
    )
    return trainer.run(training, held_out, card)


def _say_what_counts(entries: Sequence[Entry], kind: str, labels: Collection[str]) -> None:
    counts = Counter(label.kind for entry in entries for label in entry.events)

    def listed(kinds: Collection[str]) -> str:
        return ", ".join(f"{count} {name}" for name, count in counts.most_common() if name in kinds)

    say(f"labels that count as {kind}: {listed(labels):.300}")
    if others := counts.keys() - labels - BACKGROUND_KINDS:
        say(
            f"warning: it will learn to ignore {listed(others):.300};"
            f" if any are {kind} events, give each name that counts with --label"
        )


def _amount(entries: Sequence[Entry]) -> str:
    minutes = sum(entry.duration_s for entry in entries) / 60
    people = len({entry.person for entry in entries})
    return f"{minutes:.1f} labelled channel-minutes of {people} person(s)"
