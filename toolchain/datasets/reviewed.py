"""Label files in which only some time was checked, as the workbench saves them.

A `reviewed` label marks that time. Once a recording has one, all its other time is unannotated,
on every channel.
"""

from pathlib import Path

import numpy as np

from edge_runtime.errors import SomasoundError
from edge_runtime.spans import Spans, joined
from toolchain.datasets.label_rows import LabelRows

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


def are_marks(rows: LabelRows) -> np.ndarray:
    marks = set(filter(is_mark, set(rows.labels.kinds)))
    return rows.labels.are_of(marks) if marks else np.zeros(len(rows), bool)


def reviewers_of(rows: LabelRows) -> tuple[str, ...]:
    reviewers = rows.reviewers[are_marks(rows) & (rows.labels.lengths_s > 0)]
    return tuple(sorted({reviewer or UNNAMED for reviewer in reviewers}))


def reviewed_spans(rows: LabelRows, kind: str) -> Spans | None:
    """None where no row is a mark. `kind` chooses among reviews for several kinds."""
    marks = rows.labels.take(are_marks(rows))
    if not marks:
        return None
    wanted = set(marks.kinds) - {REVIEWED}
    if len(wanted) > 1:
        if mark_for(kind) not in wanted:
            kinds = sorted(each.removeprefix(_FOR_ONE_KIND) for each in wanted)
            raise SomasoundError(
                f"{rows.place(0)}: this channel was reviewed for {' and for '.join(kinds)};"
                f" choose one, as in: somasound dataset import FOLDER --kind {kinds[0]}"
            )
        wanted = {mark_for(kind)}
    return joined(marks.spans[marks.are_of({REVIEWED, *wanted})])
