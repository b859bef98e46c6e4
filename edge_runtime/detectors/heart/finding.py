"""What may be said about a person from their heart clips, and in which words."""

from collections.abc import Mapping
from typing import NamedTuple

from edge_runtime.log.records import ModelSummary

GRADES = NO_MURMUR, SOFT, LOUD = "heart_normal", "murmur_soft", "murmur_loud"
UNCLEAR = "heart_unclear"
# Hearing no murmur says nothing else about a heart, so people never read the kind's own name.
KIND_WORDS = {
    NO_MURMUR: "no murmur heard",
    SOFT: "soft murmur",
    LOUD: "loud murmur",
    UNCLEAR: "no clear heartbeat",
}
CAVEAT = "Not validated on a shirt or on adults"
CLIP_S = 10
MIN_BEATS = 5  # in a recording shorter than a clip
MIN_CLIPS = 3  # clear ones, before anything is said about a person
THRESHOLD_FIGURE, MIN_CLIPS_FIGURE = "murmur_share_threshold", "murmur_min_clips"


class Finding(NamedTuple):
    raised: bool | None  # None when nothing can be said
    share: float | None  # of the clear clips, those with a murmur
    clear_clips: int
    headline: str
    text: str  # the headline with its numbers and the caveat


def murmur_share(counts: Mapping[str, int]) -> tuple[float | None, int]:
    """The share of clear clips that hold a murmur, and the number of clear clips."""
    clear = sum(counts.get(kind, 0) for kind in GRADES)
    return ((clear - counts.get(NO_MURMUR, 0)) / clear if clear else None), clear


def murmur_finding(counts: Mapping[str, int], model: ModelSummary) -> Finding:
    """Judge one person's clips, counted by kind. Single murmur clips are often false."""
    share, clear = murmur_share(counts)
    threshold = model.figures.get(THRESHOLD_FIGURE)
    needed = round(model.figures.get(MIN_CLIPS_FIGURE, MIN_CLIPS))
    raised = None
    if share is None or clear < needed:
        headline = "Too few clear heart clips to judge"
        numbers = f"{clear} of the {needed} needed"
    elif threshold is None:
        headline = "This model has no threshold for judging a person"
        numbers = f"{share:.0%} of {clear:,} clear clips sounded like a murmur"
    else:
        raised = share > threshold
        headline = "Murmur heard" if raised else "No murmur heard"
        numbers = (
            f"{share:.0%} of {clear:,} clear clips sounded like one,"
            f" and it takes more than {threshold:.0%}"
        )
    return Finding(raised, share, clear, headline, f"{headline}: {numbers}. {CAVEAT}.")


def too_short(duration_s: float) -> str | None:
    """Why a recording gave no heart event, if its length is the cause."""
    if duration_s >= CLIP_S:
        return None
    return (
        f"too short for heart analysis: fewer than {MIN_BEATS} clear beats in {duration_s:.3g} s;"
        f" record {CLIP_S} s or more"
    )
