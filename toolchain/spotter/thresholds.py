"""Chooses how a spotter's frame scores become events."""

from collections.abc import Collection, Mapping, Sequence

from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.i2s import Floats
from toolchain.spotting import spotted, tally
from toolchain.tracks import Track

CLEAR_F1_GAIN = 0.02  # On a few held-out minutes, less is chance.
_MOST_F1_FOR_BUDGET = 0.05  # No more is given up to keep false events within their budget.
_MIN_SCORES = (0.0, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95)
_TRIED = {
    "threshold": (0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9),
    "merge_gap_s": (0.1, 0.05, 0.0, 0.3, 0.6),
    "min_score": _MIN_SCORES,
}


class Scored:
    """Tracks with a network's scores, on which settings are tried without running it again."""

    def __init__(self, tracks: Sequence[Track], scores: Sequence[Floats]) -> None:
        self.tracks, self.scores = tracks, scores

    def f1(self, spec: SpotterSpec) -> float:
        """The mean over samples and over events, so that neither edges nor counts are neglected."""
        figures = tally(spec, self.tracks, self.scores).figures()
        return round(((figures["f1"] or 0) + (figures["event_f1"] or 0)) / 2, 3)

    def events_per_hour(self, spec: SpotterSpec) -> float:
        events = sum(len(spotted(spec, scores)) for scores in self.scores)
        return 3600 * events / sum(track.duration_s for track in self.tracks)


def tuned(
    start: SpotterSpec, labelled: Scored, fixed: Collection[str] = (), *, proven: bool
) -> SpotterSpec:
    """One setting at a time, where the first value wins a tie.

    A `proven` start was chosen on far more sound, so it yields only to a clear gain, and then to
    the nearest value that scores about as well as any.
    """
    spec = start
    for key, values in _TRIED.items():
        if key in fixed:
            continue
        if proven:
            own = getattr(start, key)
            if key == "merge_gap_s":  # On sparse labels, joining events would only hide false ones.
                values = tuple(value for value in values if value <= own)
            values = tuple(sorted({own, *values}, key=lambda value: abs(value - own)))
        choices = [spec.model_copy(update={key: value}) for value in values]
        f1s = [labelled.f1(choice) for choice in choices]
        enough = max(f1s) - CLEAR_F1_GAIN if proven else max(f1s)
        spec = next(choice for choice, f1 in zip(choices, f1s, strict=True) if f1 >= enough)
    return spec


def within_budget(
    spec: SpotterSpec,
    labelled: Scored,
    eventless: Mapping[str, Scored],
    false_per_hour: Mapping[str, float],
) -> SpotterSpec:
    """Raise the least score until each sort of eventless sound is within its budget."""
    least_f1 = labelled.f1(spec) - _MOST_F1_FOR_BUDGET
    for min_score in (score for score in _MIN_SCORES if score > spec.min_score):
        if all(
            own.events_per_hour(spec) <= false_per_hour[sort] for sort, own in eventless.items()
        ):
            break
        stricter = spec.model_copy(update={"min_score": min_score})
        if labelled.f1(stricter) < least_f1:
            break
        spec = stricter
    return spec
