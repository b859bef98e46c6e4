"""What a swallow model learns from: a labelled data set, or the simulator."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from edge_runtime.bundle import Card
from edge_runtime.detectors.lfcc_gmm.classifier import NEVER_LOGGED, OTHER, SPEECH
from edge_runtime.errors import SomasoundError
from edge_runtime.progress import say
from toolchain.card import interference_credits
from toolchain.datasets.kinds import label_kinds, target_kinds
from toolchain.datasets.manifest import Entry, credits_of
from toolchain.datasets.splits import split_by_person
from toolchain.evaluation.swallow.examples import (
    SWALLOW,
    SWALLOW_NAMES,
    Example,
    class_of,
    firm_labels,
)
from toolchain.simulate.dataset import CREDIT
from toolchain.simulate.interference import Interference, Kind
from toolchain.tasks.swallow_gmm.scenes import as_recorded, simulated, streams

MIN_LABELS = 10
_MOST_VALIDATION_MINUTES = 70
_ALWAYS = (
    "One microphone cannot tell every soft knock from a swallow.",
    "It counts swallows; it does not judge them, and cannot detect choking.",
    "Not tested on a shirt.",
)
NO_REAL_SWALLOWS = "It has heard no real swallows; check it on your own labelled recordings."


@dataclass(frozen=True)
class Job:
    name: str
    kinds: tuple[str, ...]  # the labels that are swallows
    # Examples are made afresh for each pass, since hours of sound do not fit in memory.
    training: Callable[[], Iterable[Example]]
    validation: Callable[[], Iterable[Example]]
    simulated: bool
    credits: tuple[str, ...]
    seed: int
    limits: tuple[str, ...] = ()
    scarce: bool = True  # Then every label is learnt from, even where the detector misses it.

    def card_with(self, summary: str, figures: dict[str, float], how: dict[str, Any]) -> Card:
        return Card(
            simulated=self.simulated,
            summary=summary,
            training_data=self.credits,
            limits=(*([NO_REAL_SWALLOWS] if self.simulated else []), *self.limits, *_ALWAYS),
            figures=figures,
            provenance={"seed": self.seed, **how},
        )


def simulated_job(
    name: str, interference: Sequence[Path], minutes: float, seed: int, credits: Sequence[str] = ()
) -> Job:
    train, held_out = Interference(interference, "train"), Interference(interference, "validation")
    if not train.files["speech"]:
        raise SomasoundError(
            "no speech to train on; give a manifest of labelled recordings, or --interference DIR"
            " with recordings of several people under a folder named speech"
        )

    def validation() -> Iterator[Example]:
        for example in streams(held_out, min(minutes, _MOST_VALIDATION_MINUTES), seed + 1):
            # The hourly limits are for untouched recordings, so only those keep such labels.
            yield example._replace(labels=[e for e in example.labels if e.kind == SWALLOW])
        yield from map(Example.of_scene, as_recorded(held_out, "speech"))
        yield from map(Example.of_scene, as_recorded(held_out, "noise"))
        # A few minutes of held-out noise would leave the threshold to chance.
        yield from map(Example.of_scene, as_recorded(train, "noise"))

    training = partial(simulated, train, minutes, seed)
    credits = (CREDIT, *(credits or interference_credits(interference)))
    return Job(name, (SWALLOW,), training, validation, True, credits, seed, scarce=False)


def labelled_job(
    name: str,
    entries: Sequence[Entry],
    labels: Sequence[str],
    interference: Sequence[Path],
    seed: int,
) -> Job:
    """Speech, other sounds and each kind of swallow all need labels."""
    kinds = swallow_labels(entries, labels)
    others = sorted(label_kinds(entries) - {*kinds, SPEECH})
    say(f"Swallows: {', '.join(kinds)}. Other sounds: {', '.join(others) or 'no labels'}.")

    usable = [entry for entry in entries if entry.split != "test"]
    if all(entry.split != "validation" for entry in usable):
        usable = split_by_person(usable, {"train": 0.8, "validation": 0.2}, seed)
    train = [entry for entry in usable if entry.split != "validation"]
    held_out = [entry for entry in usable if entry.split == "validation"]
    real, real_held_out = (Interference(interference, split) for split in ("train", "validation"))

    counts = Counter(class_of(label, kinds) for entry in train for label in firm_labels(entry)[0])
    counts.update({SPEECH: len(real.files["speech"]), OTHER: len(real.files["noise"])})
    check_count(
        " or ".join(kinds),
        sum(counts[each] for each in kinds),
        "label more swallows, or name their labels with --label",
    )
    for each in (*kinds, SPEECH, OTHER):
        mend = "give it another kind's name" if each in kinds else "add --interference DIR"
        check_count(each, counts[each], f"label more, or {mend}")
    limits: tuple[str, ...] = ()
    if not held_out:
        limits = ("With one person, its threshold and figures come from its training data.",)
        say(limits[0])
    return Job(
        name,
        kinds,
        lambda: chain(map(Example.of_entry, train), _recorded(real)),
        lambda: chain(map(Example.of_entry, held_out or train), _recorded(real_held_out)),
        any(entry.simulated for entry in train),
        (*credits_of(train), *interference_credits(interference)),
        seed,
        limits,
    )


def swallow_labels(entries: Sequence[Entry], labels: Sequence[str]) -> tuple[str, ...]:
    """Those asked for, or else the data set's labels that are known names of swallows."""
    known = label_kinds(entries) & SWALLOW_NAMES
    kinds = tuple(sorted(target_kinds(entries, (), labels) if labels else known or {SWALLOW}))
    if reserved := set(kinds) & set(NEVER_LOGGED):
        raise SomasoundError(f"{min(reserved)!r} is never logged, so it cannot be a --label")
    return kinds


def check_count(name: str, count: int, mend: str) -> None:
    if count < MIN_LABELS:
        raise SomasoundError(
            f"too little training data for the class {name!r}: {count} segment(s), and it takes"
            f" {MIN_LABELS}; {mend}"
        )


def _recorded(real: Interference) -> Iterator[Example]:
    kinds: tuple[Kind, ...] = ("speech", "noise", "airway")
    return (Example.of_scene(scene) for kind in kinds for scene in as_recorded(real, kind))
