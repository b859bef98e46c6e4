"""What each of a reviewer's actions does to the labels."""

from collections.abc import Callable, Collection
from typing import Literal

from toolchain.datasets.reviewed import is_mark, mark_for
from toolchain.review.labels import Change, SignedLabel
from toolchain.review.target import Target

Decision = Literal["accept", "reject", "unsure"]
Labels = Collection[SignedLabel]
Plan = Callable[[Labels], Change]


def decided(labels: Labels, target: Target, event: SignedLabel, decision: Decision) -> Change:
    """`event` has the kind that the reviewer heard, so accepting it as another renames it."""
    own_kinds = {*target.kinds, *target.synonyms}
    earlier = [
        label
        for label in labels
        if label.overlaps(event)
        and (label.kind in own_kinds or (label.coincides(event) and not is_mark(label.kind)))
    ]
    added = [_mark(event, target)]
    if decision == "accept":
        same = target.labels_for(event.kind) if event.kind in target.kinds else {event.kind}
        agreeing = [label for label in earlier if label.kind in same and not label.tentative]
        earlier = [label for label in earlier if label not in agreeing]
        added += [] if agreeing else [event]
    elif decision == "unsure":
        added.append(event._replace(tentative=True))
    return Change(added, earlier)


def relabelled(
    labels: Labels, target: Target, old: SignedLabel | None, new: SignedLabel | None
) -> Change:
    """Draw, delete, move or rename. A mark over just this label's time goes with it."""
    removed = []
    if old:
        marks = (each for each in labels if each.kind == mark_for(target.task))
        removed = [old, *(mark for mark in marks if mark.coincides(old))]
    return Change([new, _mark(new, target)] if new else [], removed)


def finished(target: Target, stretch: SignedLabel) -> Change:
    """Whatever has no label in this stretch is now known to be none of the target's sounds."""
    return Change([_mark(stretch, target)])


def _mark(label: SignedLabel, target: Target) -> SignedLabel:
    return label._replace(kind=mark_for(target.task), tentative=False)
