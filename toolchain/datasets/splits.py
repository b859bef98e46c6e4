"""Splits and folds. A person is never on both sides."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeVar

from edge_runtime.errors import SomasoundError
from toolchain.datasets.manifest import Entry, Split

DEFAULT_SHARES: Mapping[Split, float] = {"train": 0.7, "validation": 0.15, "test": 0.15}
Part = TypeVar("Part")


def split_by_person(
    entries: Sequence[Entry], shares: Mapping[Split, float] = DEFAULT_SHARES, seed: int = 0
) -> list[Entry]:
    """Give every entry a split, with groups and clip labels spread evenly."""
    part = _assign(entries, shares, seed)
    return [entry.model_copy(update={"split": part[entry.person]}) for entry in entries]


def in_split(entries: Sequence[Entry], *splits: str) -> list[Entry]:
    chosen = [entry for entry in entries if entry.split in splits]
    if not chosen:
        present = ", ".join(sorted({entry.split for entry in entries if entry.split})) or "none"
        raise SomasoundError(
            f"the data set has no {' or '.join(splits)} split (it has: {present});"
            " import it with more people, or give each person's split"
        )
    return chosen


def folds_by_person(
    entries: Sequence[Entry], count: int | None = None, seed: int = 0
) -> list[tuple[list[Entry], list[Entry]]]:
    """(training, held-out) pairs that hold each person out once. No count: one person a fold."""
    people = len({entry.person for entry in entries})
    count = people if count is None else count
    if not 2 <= count <= people:
        raise SomasoundError(
            f"cannot make {count} fold(s) of {people} person(s); it takes at least 2 folds,"
            " and a person for each"
        )
    fold = _assign(entries, dict.fromkeys(range(count), 1.0), seed)
    return [
        (
            [entry for entry in entries if fold[entry.person] != held_out],
            [entry for entry in entries if fold[entry.person] == held_out],
        )
        for held_out in range(count)
    ]


def _assign(entries: Sequence[Entry], shares: Mapping[Part, float], seed: int) -> dict[str, Part]:
    """A stratified split: in order of group, each person joins the part most below its share."""
    strata: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for entry in entries:
        strata[entry.person].add((entry.group, entry.clip_label or ""))

    def order(person: str) -> tuple[tuple[str, str], bytes]:
        return max(strata[person]), hashlib.sha256(f"{seed} {person}".encode()).digest()

    whole = math.fsum(shares.values())  # 70/15/15 must break ties as 0.7/0.15/0.15 does.
    shares = {part: share / whole for part, share in shares.items()}
    parts = [part for part, share in shares.items() if share > 0]
    sizes: Counter[Part] = Counter()
    assigned = {}
    for person in sorted(strata, key=order):
        # Empty parts come first, so that three people are enough for three splits.
        assigned[person] = part = min(parts, key=lambda part: sizes[part] / shares[part])
        sizes[part] += 1
    return assigned
