"""The tables of Khlaifi et al. (2019), for `somasound evaluate`."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.lfcc_gmm.classifier import (
    FALSE_ALARM,
    METHOD,
    OTHER,
    SPEECH,
    Classifier,
)
from edge_runtime.spans import Spans, merged, overlap_s
from toolchain.datasets.kinds import target_kinds
from toolchain.datasets.labels import Labels
from toolchain.datasets.manifest import Entry
from toolchain.evaluation.replays import HIGHER_IS_BETTER, LOWER_IS_BETTER, Replayed, Section
from toolchain.evaluation.swallow.examples import SWALLOW, Example, firm_labels
from toolchain.evaluation.swallow.outcome import (
    FALSE,
    FALSE_IN_OTHER,
    FALSE_IN_SPEECH,
    FOUND,
    judge_events,
    overall,
)
from toolchain.evaluation.swallow.segments import (
    FULL_SHARE,
    LabelledSegment,
    detected_segments,
    given_segments,
    seconds,
)
from toolchain.page import Block, Heading, Table
from toolchain.scoring.classes import confusion, recalls, uar
from toolchain.scoring.events import share

_DETECTION_HEADER = ("", "References", "Full", "Partial", "Missed", "False alarms")
_PAPER_DETECTION = ("The paper's detector, on its own data", 3501, 0.2219, 0.639, 0.1391, 0.2497)
_PAPER_RECOGNITION = {"given": 0.9549, "full": 0.876, "partial": 0.7159}
_SEGMENTS = {
    "given": "Segments as labelled",
    "full": "Full detections",
    "partial": "Partial detections",
    "all": "All detections, with false alarms",
}


def task_section(bundle: Bundle, replays: Sequence[Replayed]) -> Section:
    kinds = target_kinds([each.entry for each in replays], {*bundle.description.kinds, SWALLOW})
    outcome = overall(
        judge_events(*firm_labels(each.entry), kinds, each.events) for each in replays
    )
    figures = outcome.figures()
    held = [_held(_swallows(each.entry, kinds), each.spans) for each in replays]
    shares = _detection_shares(np.concatenate(held))
    figures |= {f"swallows_{name}": value for name, value in shares.items()}
    rows: list[Sequence[object]] = [
        ("Swallows logged", outcome.swallows, *shares.values(), figures[FALSE])
    ]

    tables: list[Block] = ["A spotter knows swallows alone, so it has no confusion matrices."]
    if bundle.description.method == METHOD:
        stages = _Stages(Classifier(bundle), kinds)
        for each in replays:
            stages.add(Example.of_entry(each.entry))
        rows.append(stages.detection_row())
        figures |= stages.recognition_rates()
        tables = list(stages.confusion_tables())
    blocks = [
        Heading("Swallows"),
        f"A detection is full when it holds {FULL_SHARE:.0%} of a labelled reference. False alarms"
        " are a share of the detections, and a second event on one swallow is among them."
        " The paper's figures come from its own data and cannot be compared directly with these.",
        Table("Detection", _DETECTION_HEADER, [*rows, _PAPER_DETECTION]),
        Table(
            "False swallows an hour",
            ("In labelled speech", "In other labelled sounds"),
            [[figures[FALSE_IN_SPEECH], figures[FALSE_IN_OTHER]]],
        ),
        *tables,
    ]
    return Section(figures, blocks, {FOUND: HIGHER_IS_BETTER, FALSE: LOWER_IS_BETTER})


class _Stages:
    """The wavelet detector and the classifier, each judged alone."""

    def __init__(self, classifier: Classifier, kinds: Collection[str]) -> None:
        self._classifier, self._kinds = classifier, kinds
        # A model's own kinds are told apart only if the labels use them too.
        own = classifier.spec.swallow_kinds
        swallows = own if set(kinds) <= set(own) else (SWALLOW,)
        self._classes = (*swallows, SPEECH, OTHER, FALSE_ALARM)
        self._named: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._held: list[np.ndarray] = []

    def add(self, example: Example) -> None:
        wavelet = self._classifier.spec.wavelet
        self._named["given"] += map(self._name, given_segments(wavelet, example, self._kinds))
        detected = list(detected_segments(wavelet, example, self._kinds))
        for each in detected:
            pair = self._name(each)
            self._named["all"].append(pair)
            if each.truth != FALSE_ALARM:
                self._named["full" if each.share >= FULL_SHARE else "partial"].append(pair)
        references = Labels.of(example.labels).spans
        self._held.append(_held(references, seconds([each.segment for each in detected])))

    def detection_row(self) -> Sequence[object]:
        held, truths = np.concatenate(self._held), [truth for truth, _ in self._named["all"]]
        full, partial, missed = _detection_shares(held).values()
        false_alarms = share(truths.count(FALSE_ALARM), len(truths))
        return "The wavelet detector, on all sounds", len(held), full, partial, missed, false_alarms

    def recognition_rates(self) -> dict[str, float | None]:
        return {f"recognition_rate_{name}": uar(matrix) for name, _, matrix in self._matrices()}

    def confusion_tables(self) -> Iterator[Table]:
        for name, classes, matrix in self._matrices():
            caption = f"{_SEGMENTS[name]}: recognition rate {uar(matrix):.1%}"
            if name in _PAPER_RECOGNITION:
                caption += f" (the paper, on its own data: {_PAPER_RECOGNITION[name]:.1%})"
            rows = zip(classes, matrix[:, :-1].tolist(), recalls(matrix).tolist(), strict=True)
            header = ("True class", *(f"As {each}" for each in classes), "Recall")
            yield Table(caption, header, [(each, *counts, recall) for each, counts, recall in rows])

    def _matrices(self) -> Iterator[tuple[str, Sequence[str], np.ndarray]]:
        for name in _SEGMENTS:
            pairs = np.array(self._named[name], object).reshape(-1, 2)
            classes = self._classes
            if name != "all" or FALSE_ALARM not in self._classifier.spec.classes:
                pairs[pairs == FALSE_ALARM], classes = OTHER, classes[:-1]
            if len(pairs):
                yield name, classes, confusion(pairs[:, 0], pairs[:, 1], classes)

    def _name(self, labelled: LabelledSegment) -> tuple[str, str]:
        """Its true class, and the classifier's."""
        names = labelled.truth, self._classifier.name(labelled.segment)[0]
        truth, guess = (each if each in self._classes else SWALLOW for each in names)
        return truth, guess


def _swallows(entry: Entry, kinds: Collection[str]) -> Spans:
    labels = Labels.of(entry.events)
    return labels.spans[labels.are_of(kinds) & ~labels.tentative]


def _held(references: Spans, detected: Spans) -> np.ndarray:
    """The share of each reference that was detected."""
    return overlap_s(references, merged(detected)) / np.maximum(np.diff(references)[:, 0], 1e-9)


def _detection_shares(held: np.ndarray) -> dict[str, float | None]:
    full, missed = int((held >= FULL_SHARE).sum()), int((held <= 0).sum())
    counts = {"full": full, "partial": len(held) - full - missed, "missed": missed}
    return {name: share(count, len(held)) for name, count in counts.items()}
