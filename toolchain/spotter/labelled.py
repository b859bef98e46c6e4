"""Trains a spotter on a labelled data set."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from edge_runtime.bundle import Bundle, Card
from edge_runtime.progress import say
from edge_runtime.spans import total_s
from toolchain.card import interference_credits
from toolchain.datasets.kinds import BACKGROUND_KINDS, counted_labels
from toolchain.datasets.manifest import Entry, credits_of
from toolchain.spotter.options import Options
from toolchain.spotter.rooms import ROOM_BUDGET, room_tracks
from toolchain.tracks import hold_back, read_tracks


def train_spotter(entries: Sequence[Entry], out: Path, options: Options) -> Bundle:
    """Learn from the train split, and choose thresholds on the validation split."""
    entries = [entry for entry in entries if entry.split != "test"]
    kind = options.logged_kind()
    labels = counted_labels(entries, kind, options.labels)
    _say_what_counts(entries, kind, labels)
    from toolchain.spotter.recipes import recipe_for  # Mistakes need not wait for Keras.
    from toolchain.spotter.trainer import Validation, train

    recipe, base = recipe_for(options, out)
    simulated = any(entry.simulated for entry in entries)
    rooms, other_rooms = room_tracks(recipe.spec, options, out, simulated=simulated)
    spectrum = recipe.spec.spectrum
    parts = [
        [entry for entry in entries if entry.split != "validation"],
        [entry for entry in entries if entry.split == "validation"],
    ]
    if all(any(len(entry.spans(labels)) for entry in part) for part in parts):
        training, held_out = (read_tracks(part, spectrum, labels) for part in parts)
    else:
        training, held_out = hold_back(read_tracks(entries, spectrum, labels))
    card = Card(
        simulated=simulated,
        real_minutes=_minutes([entry for entry in entries if not entry.simulated]),
        simulated_minutes=_minutes([entry for entry in entries if entry.simulated]),
        summary=f"A {options.size} spotter, trained on labelled recordings.",
        training_data=(
            _amount(entries),
            *credits_of(entries),
            *interference_credits(options.interference),
        ),
        provenance={"labels": list(labels)},
    )
    validation = Validation(held_out, {"room": other_rooms} if other_rooms else {}, ROOM_BUDGET)
    return train(recipe, training, validation, base, card=card, out=out, rooms=rooms)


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
    people = len({entry.person for entry in entries})
    return f"{_minutes(entries)} labelled channel-minutes of {people} person(s)"


def _minutes(entries: Sequence[Entry]) -> float:
    """Labelled ones."""
    seconds = sum(entry.duration_s - total_s(entry.unannotated_spans) for entry in entries)
    return round(seconds / 60, 1)
