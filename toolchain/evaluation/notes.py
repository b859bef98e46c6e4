"""What a reader must know to weigh an evaluation's figures."""

from collections.abc import Mapping, Sequence

from edge_runtime.bundle import Bundle
from edge_runtime.spans import total_s
from toolchain.datasets.kinds import label_kinds
from toolchain.datasets.manifest import Entry, credits_of
from toolchain.evaluation.judging import Judge

_TENTATIVE = {"background": "count as background", "ignore": "are not scored", "event": "count"}


def data_notes(entries: Sequence[Entry]) -> list[str]:
    sound = " and ".join(sorted({"simulated" if entry.simulated else "real" for entry in entries}))
    people, files = len({e.person for e in entries}), len({e.audio for e in entries})
    unscored_s = sum(total_s(each.unannotated_spans) for each in entries if not each.clip_label)
    hours = max(0, sum(entry.duration_s for entry in entries) - unscored_s) / 3600
    return [
        f"Scored on {sound} sound: {hours:.3g} channel-hours in {files} recording(s)"
        f" of {people} person(s).",
        *(f"Data: {credit}" for credit in credits_of(entries)),
    ]


def span_notes(
    entries: Sequence[Entry], judge: Judge, overall: Mapping[str, float | None]
) -> list[str]:
    rules = f"Events are the labels of kind {', '.join(sorted(judge.kinds))}."
    if others := label_kinds(entries) - judge.kinds:
        rules += f" These count as background (see --kinds): {', '.join(sorted(others)):.200}."
    if any(label.tentative for entry in entries for label in entry.events):
        rules += f" Tentative labels {_TENTATIVE[judge.tentative]}."
    notes = [rules]
    if judge.min_prominence_db is not None:
        notes.append(f"Only events that stand {judge.min_prominence_db:g} dB over the floor count.")
    if reviewers := sorted({name for entry in entries for name in entry.reviewers}):
        notes.append(
            f"Reviewed by {', '.join(reviewers):.200}; only reviewed time is scored. Unless that"
            " time was drawn at random, the figures do not hold for the rest."
        )
    if hours := overall.get("unusable_hours"):
        notes.append(
            f"The runtime found {hours * 3600:.0f} s unusable (dead or clipped, say)."
            " Labels there count as missed; false events are per usable hour."
        )
    return notes


def model_notes(bundle: Bundle) -> list[str]:
    card = bundle.description.card
    origin = f"The model was trained on {bundle.summary.trained_on_with_amounts}."
    return [*([origin] if card.simulated else []), *(f"Limit: {limit}" for limit in card.limits)]
