"""Label files in which only some time was checked, as the workbench saves them.

A `reviewed` label marks that time. Once a recording has one, all its other time is unannotated,
on every channel.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from edge_runtime.errors import SomasoundError
from edge_runtime.spans import Spans, joined
from toolchain.datasets.label_files import LabelRow
from toolchain.datasets.labels import Label

SUFFIX = ".reviewed.txt"
REVIEWED = "reviewed"
UNNAMED = "unnamed"  # the reviewer of a label that names none
_FOR_ONE_KIND = f"{REVIEWED}_for_"


def reviewed_path(audio: Path, top: Path | None = None, labels: Path | None = None) -> Path:
    """Beside the recording, or as far below the folder `labels` as the recording is below `top`."""
    place = labels / audio.relative_to(top) if labels and top else audio
    return place.with_name(place.name + SUFFIX)


def mark_for(kind: str) -> str:
    """Whoever listened for swallows has said nothing about the coughs in the same time."""
    return _FOR_ONE_KIND + kind


def is_mark(kind: str) -> bool:
    return kind == REVIEWED or kind.startswith(_FOR_ONE_KIND)


def reviewers_of(rows: Iterable[LabelRow]) -> tuple[str, ...]:
    marks = (row for row in rows if row.label and is_mark(row.label.kind))
    return tuple(sorted({row.reviewer or UNNAMED for row in marks if _has_length(row.label)}))


def reviewed_spans(rows: Sequence[LabelRow], kind: str) -> Spans | None:
    """None where no row is a mark. `kind` chooses among reviews for several kinds."""
    marks = [row.label for row in rows if row.label and is_mark(row.label.kind)]
    if not marks:
        return None
    wanted = {mark.kind for mark in marks} - {REVIEWED}
    if len(wanted) > 1:
        if mark_for(kind) not in wanted:
            kinds = sorted(each.removeprefix(_FOR_ONE_KIND) for each in wanted)
            raise SomasoundError(
                f"{rows[0].place}: this channel was reviewed for {' and for '.join(kinds)};"
                f" choose one, as in: somasound dataset import FOLDER --kind {kinds[0]}"
            )
        wanted = {mark_for(kind)}
    return joined([mark[:2] for mark in marks if mark.kind in {REVIEWED, *wanted}])


def _has_length(label: Label | None) -> bool:
    return label is not None and label.offset_s > label.onset_s
