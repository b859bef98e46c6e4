"""A study's labelling rules, and the checks that turn rows into one channel's labels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from edge_runtime.errors import SomasoundError
from edge_runtime.spans import EPSILON_S, Spans, as_spans, complement, merged, overlap_s, without
from edge_runtime.tasks import TASK_OF_KIND
from toolchain.datasets.label_rows import LabelRow, LabelRows
from toolchain.datasets.labels import UNANNOTATED, Labels, SpanArray, describe, groups, normal_name
from toolchain.datasets.matching import Warn
from toolchain.datasets.reviewed import are_marks, reviewed_spans

_ECHO_MARGIN_S = 0.05  # A neighbour's copy of a sound may start and end a few frames apart.


@dataclass(frozen=True)
class LabelRules:
    kind: str = "bowel"  # of labels that have no text
    merge_gap_s: float | None = None  # Closer labels are one event. None refuses overlaps.
    min_duration_s: float = 0.0  # Shorter events become tentative.

    def apply(
        self, rows: Iterable[LabelRow], duration_s: float, warn: Warn
    ) -> tuple[Labels, SpanArray]:
        """The events and the unannotated stretches."""
        rows = LabelRows.of(rows)
        placed = self._placed(rows, duration_s, warn)
        unannotated = as_spans([])
        if (is_unannotated := placed.labels.kinds == UNANNOTATED).any():
            unannotated = merged(placed.labels.spans[is_unannotated])
            placed = placed.take(~is_unannotated)
        if (reviewed := reviewed_spans(rows, normal_name(self.kind))) is not None:
            unannotated = merged(np.vstack([unannotated, complement(reviewed, duration_s)]))
            inside = overlap_s(placed.labels.spans, reviewed) > EPSILON_S
            if outside := int((~inside).sum()):
                warn(
                    f"{rows.place(0)}: left out {outside} label(s) outside reviewed time;"
                    " if they were checked, add a label `reviewed` over them"
                )
            placed = placed.take(inside)
        events = placed.labels
        if self.merge_gap_s is not None:
            events = _joined(events, self.merge_gap_s)
        elif overlap := events.first_overlap():
            earlier, later = overlap
            raise SomasoundError(
                f"{placed.place(later)}: {describe(events[later])} overlaps"
                f" {describe(events[earlier])}; move an edge, or import with --merge-gap 0 to join"
                " them"
            )
        too_short = events.lengths_s < self.min_duration_s - EPSILON_S
        events = replace(events, tentative=events.tentative | too_short)
        return events.in_order(), SpanArray(unannotated)

    def _placed(self, rows: LabelRows, duration_s: float, warn: Warn) -> LabelRows:
        """The rows that cover some time, each with a kind."""
        rows = rows.take(rows.labelled & ~are_marks(rows))
        labels = rows.labels
        if (has_no_text := labels.kinds == "").any():
            kind = np.array(normal_name(self.kind), object)
            labels = replace(labels, kinds=np.where(has_no_text, kind, labels.kinds))
        onsets, offsets = labels.spans.T
        runs_over = (offsets > duration_s) & (onsets < duration_s)
        if runs_over.any():  # People mark "from here on" with any late time.
            offsets = np.where(runs_over & (labels.kinds == UNANNOTATED), duration_s, offsets)
            labels = replace(labels, spans=np.column_stack([onsets, offsets]))
        if misplaced := labels.first_misplaced(duration_s):
            index, problem = misplaced
            raise SomasoundError(f"{rows.place(index)}: {problem}")
        if (is_point := onsets == offsets).any():
            warn(
                f"{rows.place(is_point.argmax())}: left out {is_point.sum()} point label(s), as an"
                " event needs a length"
            )
        return replace(rows, labels=labels).take(~is_point)


def heard_from_neighbours(events: Mapping[int, Labels], duration_s: float) -> dict[int, Spans]:
    """For each channel, when it may hold a sound that is labelled on another channel only.

    Some tasks log a sound on its strongest channel alone. Taken as background, its copies would
    teach a model to miss the very sounds that it is for.
    """
    heard: dict[int, list[Spans]] = {channel: [as_spans([])] for channel in events}
    tasks = {
        channel: {TASK_OF_KIND[kind].name for kind in set(labels.kinds) if kind in TASK_OF_KIND}
        for channel, labels in events.items()
    }
    for kind, task in TASK_OF_KIND.items():
        listening = [
            channel for channel in events if task.name in tasks[channel] or not tasks[channel]
        ]
        if task.repeats != "strongest" or len(listening) < 2:
            continue
        widened = {
            channel: events[channel].spans[events[channel].kinds == kind]
            + [-_ECHO_MARGIN_S, _ECHO_MARGIN_S]
            for channel in listening
        }
        for channel in listening:
            heard[channel] += [spans for other, spans in widened.items() if other != channel]
    return {
        channel: without(np.vstack(parts), events[channel].spans, duration_s).round(6)
        for channel, parts in heard.items()
    }


def _joined(events: Labels, gap_s: float) -> Labels:
    parts = []
    for tentative in (False, True):
        alike = events.take(events.tentative == tentative)
        for kind, which in groups(alike.kinds).items():
            spans = merged(alike.spans[which], gap_s)
            parts.append(Labels.of_kind(kind, spans, tentative=tentative))
    return Labels.joined(parts)
