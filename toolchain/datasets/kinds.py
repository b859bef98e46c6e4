"""Which of a data set's labels are the events that a model should find."""

from collections.abc import Collection, Iterable, Sequence

from edge_runtime.errors import SomasoundError
from edge_runtime.tasks import COUGH, TASK_OF_KIND
from toolchain.datasets.labels import NO_EVENT, UNANNOTATED, normal_name
from toolchain.datasets.manifest import Entry

# People mark coughs as interference on any channel. Only a model of coughs alone should find them.
BACKGROUND_KINDS = {
    *("speech", "other", "noise", "cough", "artefact", "artifact"),
    *("background", "silence", "silent"),
}
TASK_KINDS = set(TASK_OF_KIND) - BACKGROUND_KINDS
KNOWN_KINDS = {*TASK_KINDS, *BACKGROUND_KINDS, UNANNOTATED}


def label_kinds(entries: Iterable[Entry]) -> set[str]:
    return {label.kind for entry in entries for label in entry.events}


def target_kinds(
    entries: Iterable[Entry], spotted: Collection[str], asked: Collection[str] = ()
) -> frozenset[str]:
    """Those `asked` for, else those the model has `spotted`, else the study's own names."""
    present = label_kinds(entries)
    if asked:
        wanted = frozenset(kind if kind in present else normal_name(kind) for kind in asked)
        if missing := wanted - present:
            raise SomasoundError(
                f"no label is of the kind {min(missing)!r};"
                f" the data set has: {', '.join(sorted(present)) or 'no events':.200}"
            )
        return wanted
    if set(spotted) == set(COUGH.kinds):
        return frozenset(spotted)
    own = set(spotted) - BACKGROUND_KINDS
    other_tasks = TASK_KINDS if own & TASK_KINDS else set()
    named_otherwise = present - BACKGROUND_KINDS - NO_EVENT - other_tasks
    return frozenset((present & own) or named_otherwise or own)


def counted_labels(entries: Sequence[Entry], kind: str, given: Sequence[str]) -> tuple[str, ...]:
    """The labels that are events of `kind`. The others are background."""
    labels = tuple(sorted(target_kinds(entries, {kind}, given)))
    if not any(len(entry.spans(labels)) for entry in entries):
        present = ", ".join(sorted(label_kinds(entries))) or "none"
        raise SomasoundError(
            f"the data set has no firm {kind} events (its labels: {present:.200});"
            " import it with its labels, or name them with --label"
        )
    return labels


def task_of(entries: Sequence[Entry]) -> str:
    """The shipped task that these labels suit."""
    kinds = label_kinds(entries)
    if "swallow" in kinds and "bowel" not in kinds:
        return "swallow"
    has_grades = "bowel" not in kinds and bool(kinds & TASK_KINDS)
    if has_grades or any(entry.clip_label for entry in entries):
        return "heart"
    if "cough" in kinds and kinds <= BACKGROUND_KINDS:
        return "cough"
    return "bowel"
