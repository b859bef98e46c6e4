"""Labels that are a model's own output prove nothing about it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from edge_runtime.errors import SomasoundError
from edge_runtime.spans import Spans
from toolchain.evaluation.replays import Replayed

_ROUNDING_S = 1e-4  # A replay's tables hold four decimals.
_BEYOND_CHANCE = 3  # events with the very same edges


class Likeness(NamedTuple):
    """Of one recording's labels to a model's events."""

    labels: int
    events: int
    same: int  # with the very same edges, and no reviewer's mark

    @property
    def identical(self) -> bool:
        return self.labels == self.events == self.same

    @property
    def untouched(self) -> bool:
        return self.identical and self.same >= _BEYOND_CHANCE


def same_edges(labelled: Spans, detected: Spans) -> int:
    """How many labels begin and end where a detection does. Both must be in order."""
    if not len(detected):
        return 0
    nearest = np.searchsorted(detected[:, 0], labelled[:, 0] - _ROUNDING_S)
    errors_s = np.abs(detected[nearest.clip(max=len(detected) - 1)] - labelled)
    return int((errors_s.max(axis=1) <= _ROUNDING_S).sum())


def likeness(same_file: Sequence[Replayed], kinds: Collection[str]) -> Likeness:
    labels = events = same = 0
    for replay in same_file:
        entry = replay.entry
        events += len(replay.events)
        for kind in kinds:
            labelled = entry.spans([kind])
            labels += len(labelled)
            if not (entry.reviewers or entry.simulated):
                own = replay._replace(events=[each for each in replay.events if each.kind == kind])
                same += same_edges(labelled, own.spans)
    return Likeness(labels, events, same)


def refuse_own_output(by_name: dict[str, Likeness], *, clips: bool) -> None:
    """Anyone's clip labels have the model's edges, so only a whole set of them is telling."""
    untouched = [name for name, each in by_name.items() if each.untouched and not clips]
    if all(each.identical for each in by_name.values()):
        untouched = [name for name, each in by_name.items() if each.same]
    if untouched:
        others = f" and {len(untouched) - 1} more" if len(untouched) > 1 else ""
        raise SomasoundError(
            f"the labels of {untouched[0]}{others} are this model's own untouched output, so they"
            " cannot score it; check them with `somasound review`, or, if you have checked them,"
            " add a label `reviewed` over that time"
        )


def own_output_notes(likenesses: Collection[Likeness]) -> list[str]:
    same, labels = sum(each.same for each in likenesses), sum(each.labels for each in likenesses)
    if same < max(_BEYOND_CHANCE, labels / 4):
        return []
    return [
        f"{same} of {labels} labels have the very edges of this model's events, and no reviewer's"
        " mark. Any that nobody checked flatter the model."
    ]
