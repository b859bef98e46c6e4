"""Chooses how a spotter's frame scores become events."""

from collections.abc import Sequence

from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.i2s import Floats
from toolchain.spotting import tally
from toolchain.tracks import Track

CLEAR_F1_GAIN = 0.02  # On a few held-out minutes, less is chance.
_TRIED = (
    ("threshold", (0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9)),
    ("merge_gap_s", (0.1, 0.05, 0.0)),
    ("min_score", (0.0, 0.7, 0.9)),
)


def tuned(
    start: SpotterSpec, held_out: Sequence[Track], scores: Sequence[Floats], *, proven: bool
) -> SpotterSpec:
    """One setting at a time, where the first value wins a tie.

    A `proven` start was chosen on far more sound, so it yields only to a clear gain, and then to
    the nearest value that scores about as well as any.
    """
    spec = start if proven else start.model_copy(update={"merge_gap_s": 0.0, "min_score": 0.0})
    for key, values in _TRIED:
        if proven:
            own = getattr(start, key)
            values = tuple(sorted({own, *values}, key=lambda value: abs(value - own)))
        choices = [spec.model_copy(update={key: value}) for value in values]
        f1s = [round(tally(choice, held_out, scores).f1 or 0, 3) for choice in choices]
        enough = max(f1s) - CLEAR_F1_GAIN * proven
        spec = next(choice for choice, f1 in zip(choices, f1s, strict=True) if f1 >= enough)
    return spec
