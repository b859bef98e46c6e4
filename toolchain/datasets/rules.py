"""A study's labelling rules, and the checks that turn rows into one channel's labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from edge_runtime.errors import SomasoundError
from edge_runtime.spans import EPSILON_S, as_spans, complement, merged, overlap_s
from toolchain.datasets.label_files import LabelRow
from toolchain.datasets.label_text import UNANNOTATED
from toolchain.datasets.labels import Label, describe, misplaced, overlapping
from toolchain.datasets.matching import Warn
from toolchain.datasets.names import normal_name
from toolchain.datasets.reviewed import is_mark, reviewed_spans


@dataclass(frozen=True)
class LabelRules:
    kind: str = "bowel"  # of labels that have no text
    merge_gap_s: float | None = None  # Closer labels are one event. None refuses overlaps.
    min_duration_s: float = 0.0  # Shorter events become tentative.

    def apply(
        self, rows: Sequence[LabelRow], duration_s: float, warn: Warn
    ) -> tuple[tuple[Label, ...], tuple[tuple[float, float], ...]]:
        """The events and the unannotated stretches."""
        placed = self._placed(rows, duration_s, warn)
        unannotated = merged([label[:2] for label, _ in placed if label.kind == UNANNOTATED])
        events = [label for label, _ in placed if label.kind != UNANNOTATED]
        if (reviewed := reviewed_spans(rows, normal_name(self.kind))) is not None:
            unannotated = merged([*unannotated, *complement(reviewed, duration_s)])
            inside = overlap_s(as_spans([label[:2] for label in events]), reviewed) > EPSILON_S
            if outside := int((~inside).sum()):
                warn(
                    f"{rows[0].place}: left out {outside} label(s) outside reviewed time;"
                    " if they were checked, add a label `reviewed` over them"
                )
            events = list(compress(events, inside))
        if self.merge_gap_s is not None:
            events = _joined(events, self.merge_gap_s)
        for earlier, later in overlapping(events):
            raise SomasoundError(
                f"{dict(placed)[later]}: {describe(later)} overlaps {describe(earlier)};"
                " move an edge, or import with --merge-gap 0 to join them"
            )
        shortest_s = self.min_duration_s - EPSILON_S
        events = [
            label._replace(tentative=True) if label.offset_s - label.onset_s < shortest_s else label
            for label in events
        ]
        return tuple(sorted(events)), tuple((start, end) for start, end in unannotated.tolist())

    def _placed(
        self, rows: Sequence[LabelRow], duration_s: float, warn: Warn
    ) -> list[tuple[Label, str]]:
        placed, points = [], []
        for row in rows:
            place, label = row.place, row.label
            if label is None or is_mark(label.kind):
                continue
            label = label if label.kind else label._replace(kind=normal_name(self.kind))
            if label.kind == UNANNOTATED and 0 <= label.onset_s < duration_s:
                label = label._replace(offset_s=min(label.offset_s, duration_s))  # "to the end"
            if problem := misplaced(label, duration_s):
                raise SomasoundError(f"{place}: {problem}")
            if label.onset_s == label.offset_s:
                points.append(place)
            else:
                placed.append((label, place))
        if points:
            warn(f"{points[0]}: left out {len(points)} point label(s), as an event needs a length")
        return placed


def _joined(events: list[Label], gap_s: float) -> list[Label]:
    return [
        Label(onset_s, offset_s, *sort)
        for sort in {(label.kind, label.tentative) for label in events}
        for onset_s, offset_s in merged(
            [label[:2] for label in events if label[2:] == sort], gap_s
        ).tolist()
    ]
