"""What may be said about a person from their heart clips, and in which words."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from edge_runtime.log.records import ModelSummary

GRADES = NO_MURMUR, SOFT, LOUD = "heart_normal", "murmur_soft", "murmur_loud"
MURMUR = "murmur"  # from a model that learnt no grades
CLEAR_KINDS = (*GRADES, MURMUR)
UNCLEAR = "heart_unclear"
# Hearing no murmur says nothing else about a heart, so people never read the kind's own name.
KIND_WORDS = {
    NO_MURMUR: "no murmur heard",
    SOFT: "soft murmur",
    LOUD: "loud murmur",
    MURMUR: "ungraded murmur",
    UNCLEAR: "no clear heartbeat",
}
CAVEAT = "Not validated on a shirt"
CLIP_S = 10
MIN_BEATS = 5  # in a recording shorter than a clip
MIN_CLIPS = 2  # clear ones, before anything is said about a person
# A model's card holds its rule for people, under these names. One that has no threshold for a
# site's score may have one for its share of murmur clips.
SITE_THRESHOLD_FIGURE = "murmur_site_threshold"
THRESHOLD_FIGURE, MIN_CLIPS_FIGURE = "murmur_share_threshold", "murmur_min_clips"
# A site starts as if it had this many clips of even odds, so that one clip must be very sure.
_UNDECIDED_CLIPS = 0.5

# One site's clips, counted by kind and score. Scores are in hundredths, so this stays small.
SiteClips = Mapping[tuple[str, float], int]


class Finding(NamedTuple):
    raised: bool | None  # None when nothing can be said
    share: float | None  # of the clear clips at all sites, those with a murmur
    clear_clips: int
    headline: str
    text: str  # the headline with its numbers and the caveat
    site: str | None = None  # the one that sounds most like a murmur


def murmur_share(counts: Mapping[str, int]) -> tuple[float | None, int]:
    """The share of clear clips that hold a murmur, and the number of clear clips."""
    clear = sum(counts.get(kind, 0) for kind in CLEAR_KINDS)
    return ((clear - counts.get(NO_MURMUR, 0)) / clear if clear else None), clear


def site_score(clips: SiteClips) -> float:
    """From 0 to 1: the confidence in a murmur, averaged as log odds over a site's clear clips."""
    evidence, clear = 0.0, 0
    for (kind, score), count in clips.items():
        if kind in CLEAR_KINDS:
            bounded = min(max(score, 0.01), 0.99)
            log_odds = math.log(bounded / (1 - bounded))
            evidence += count * (-log_odds if kind == NO_MURMUR else log_odds)
            clear += count
    return 1 / (1 + math.exp(-evidence / (clear + _UNDECIDED_CLIPS)))


def judge_person(sites: Mapping[str, SiteClips], model: ModelSummary) -> Finding:
    """Judge each named site, and the person by the worst: a murmur is often heard at one alone."""
    kinds = {site: _by_kind(clips) for site, clips in sites.items()}
    share, clear = murmur_share(sum(kinds.values(), Counter()))
    needed = round(model.figures.get(MIN_CLIPS_FIGURE, MIN_CLIPS))

    def finding(raised: bool | None, headline: str, why: str, site: str | None = None) -> Finding:
        return Finding(raised, share, clear, headline, f"{headline}: {why}. {CAVEAT}.", site)

    if share is None or clear < needed:
        return finding(
            None, "Too few clear heart clips to judge", f"{clear} of the {needed} needed"
        )
    shares = {site: murmur_share(counts) for site, counts in kinds.items()}
    heard = {site: own for site, (own, _) in shares.items() if own is not None}
    if SITE_THRESHOLD_FIGURE in model.figures:
        threshold, measure = model.figures[SITE_THRESHOLD_FIGURE], "murmur score"
        values = {site: site_score(sites[site]) for site in heard}
    elif THRESHOLD_FIGURE in model.figures:
        threshold, measure, values = model.figures[THRESHOLD_FIGURE], "share", heard
    else:
        why = f"{share:.0%} of {clear:,} clear clips sounded like a murmur"
        return finding(None, "This model has no threshold for judging a person", why)
    worst = max(values, key=values.__getitem__)
    raised, clips = values[worst] > threshold, shares[worst][1]
    where = f"at {worst}, the highest of {len(heard)} sites, " if len(heard) > 1 else ""
    why = (
        f"{where}{round(heard[worst] * clips):,} of {clips:,} clear clips sounded like one;"
        f" the {measure} is {values[worst]:.2f}, and it takes more than {threshold:.2f}"
    )
    return finding(raised, "Murmur heard" if raised else "No murmur heard", why, worst)


def too_short(duration_s: float) -> str | None:
    """Why a recording gave no heart event, if its length is the cause."""
    if duration_s >= CLIP_S:
        return None
    return (
        f"too short for heart analysis: fewer than {MIN_BEATS} clear beats in {duration_s:.3g} s;"
        f" record {CLIP_S} s or more"
    )


def _by_kind(clips: SiteClips) -> Counter[str]:
    counts: Counter[str] = Counter()
    for (kind, _), count in clips.items():
        counts[kind] += count
    return counts
