"""What a data set holds, and what looks wrong with it."""

import difflib
import filecmp
import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from edge_runtime.spans import total_s
from toolchain.datasets.importing import UNKNOWN_PERSON
from toolchain.datasets.kinds import TASK_KINDS
from toolchain.datasets.labels import Labels
from toolchain.datasets.manifest import Entry
from toolchain.page import Block, Table
from toolchain.scoring.events import share

_SHORT_S, _LONG_S = 0.002, 30.0
_RARE_KIND_COUNT = 3
_PROBE_BYTES = 2**16


class _Amounts(NamedTuple):
    """Of one entry."""

    entry: Entry
    events: int
    event_s: float
    unannotated_s: float


def summarise(entries: Sequence[Entry]) -> dict[str, Any]:
    labels = [Labels.of(entry.events) for entry in entries]
    amounts = [
        _Amounts(
            entry,
            events=int((~own.tentative).sum()),
            event_s=total_s(entry.spans()),
            unannotated_s=total_s(entry.unannotated_spans),
        )
        for entry, own in zip(entries, labels, strict=True)
    ]
    return {
        **_totals(amounts),
        "tentative": sum(int(each.tentative.sum()) for each in labels),
        "unannotated_hours": sum(each.unannotated_s for each in amounts) / 3600,
        "kinds": Counter(chain.from_iterable(each.kinds[~each.tentative] for each in labels)),
        "clip_labels": Counter(entry.clip_label for entry in entries if entry.clip_label),
        "splits": {
            split: _totals(part)
            for split in ("train", "validation", "test")
            if (part := [each for each in amounts if each.entry.split == split])
        },
    }


def summary_blocks(summary: dict[str, Any]) -> list[Block]:
    columns = ("hours", "people", "recordings", "channels", "events", "event_ratio")
    parts = {"all": summary, **summary["splits"]}
    blocks: list[Block] = [
        Table(
            "Found",
            ["", *(name.replace("_", " ") for name in columns)],
            [[name, *(part[column] for column in columns)] for name, part in parts.items()],
        )
    ]
    lines = [
        f"{title}: " + ", ".join(f"{count} {name}" for name, count in summary[key].most_common(20))
        for title, key in (("Events", "kinds"), ("Clip labels", "clip_labels"))
        if summary[key]
    ]
    lines.append(
        f"Tentative labels: {summary['tentative']}."
        f" Unannotated: {summary['unannotated_hours']:.3f} hours."
    )
    return [*blocks, "\n".join(lines)]


def suspicions(entries: Sequence[Entry]) -> Iterator[str]:
    if all(entry.person == UNKNOWN_PERSON for entry in entries):
        if len({entry.audio for entry in entries}) > 1:
            yield (
                "the recordings count as one person's, so they have no splits;"
                " say whose they are with people.csv or --person-from"
            )
    elif not any(entry.split for entry in entries):
        yield "too few people to split, so no score on this data set is from unheard people"
    labels = [Labels.of(entry.events) for entry in entries]
    yield from _odd_lengths(entries, labels)
    kinds = Counter(chain.from_iterable(each.kinds for each in labels))
    yield from _odd_kinds(kinds)
    if not kinds and not any(entry.clip_label for entry in entries):
        yield "there is not one event"
    yield from _copies(entries)


def _odd_lengths(entries: Sequence[Entry], labels: Sequence[Labels]) -> Iterator[str]:
    for adjective, is_odd in (
        (f"under {_SHORT_S * 1000:g} ms", lambda length_s: length_s < _SHORT_S),
        (f"over {_LONG_S:g} s", lambda length_s: length_s > _LONG_S),
    ):
        odd = [is_odd(each.lengths_s) for each in labels]
        if counts := {index: each.sum() for index, each in enumerate(odd) if each.any()}:
            index = min(counts)
            first = labels[index][int(odd[index].argmax())]
            yield (
                f"{sum(counts.values())} label(s) last {adjective}, first in"
                f" {entries[index].audio.name} at {first.onset_s:g} s"
            )


def _odd_kinds(kinds: Counter[str]) -> Iterator[str]:
    common = [kind for kind, _ in kinds.most_common(20)]
    for kind in [kind for kind, count in kinds.items() if count <= _RARE_KIND_COUNT][:100]:
        commoner = [other for other in common if kinds[other] > kinds[kind]]
        for likely in difflib.get_close_matches(kind, commoner, n=1, cutoff=0.75):
            yield f"{kinds[kind]} label(s) say {kind!r}; is that {likely!r}?"
    for kind, count in kinds.items():
        if len(set(kind.split("_")) & (TASK_KINDS | {"cough", "speech"})) > 1:
            yield f"{count} label(s) say {kind!r}, which is one kind; give each sound its own label"


def _totals(amounts: Sequence[_Amounts]) -> dict[str, Any]:
    seconds = sum(each.entry.duration_s for each in amounts)
    annotated_s = seconds - sum(each.unannotated_s for each in amounts)
    return {
        "hours": seconds / 3600,
        "people": len({each.entry.person for each in amounts}),
        "recordings": len({each.entry.audio for each in amounts}),
        "channels": len(amounts),
        "events": sum(each.events for each in amounts),
        "event_ratio": share(sum(each.event_s for each in amounts), annotated_s),
    }


def _copies(entries: Sequence[Entry]) -> Iterator[str]:
    """The same file under two people would leak between splits."""
    files = {entry.audio: entry for entry in entries}
    sizes = {audio: audio.stat().st_size for audio in files}
    counts = Counter(sizes.values())
    alike: dict[tuple[int, bytes], list[Entry]] = defaultdict(list)
    for audio, size in sizes.items():
        if counts[size] > 1:
            with audio.open("rb") as file:
                alike[size, hashlib.sha256(file.read(_PROBE_BYTES)).digest()].append(files[audio])
    for first, *others in alike.values():
        for other in others:
            if filecmp.cmp(first.audio, other.audio, shallow=False):
                yield f"{other.audio} is a copy of {first.audio}" + (
                    ", in another split, which inflates scores"
                    if first.split != other.split
                    else ""
                )
