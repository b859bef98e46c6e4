"""A swallow model's table of figures on real sound. No weight has learnt from any of it."""

from collections.abc import Iterator
from pathlib import Path

from toolchain.evaluation.real_sound import (
    Detect,
    Figure,
    agreement,
    clips_with_an_event,
    false_events,
    ratio,
    spans_of,
)
from toolchain.evaluation.swallow.real_clips import (
    airway_clips,
    muffled,
    neck_clips,
)


def figures(detect: Detect, data: Path, checks: Path) -> Iterator[Figure]:
    """Speech, noise and coughs are those of the test split of `data`."""
    coughs, other_sounds = airway_clips(data)
    yield clips_with_an_event("Clips of coughs with a swallow", detect, coughs)
    yield clips_with_an_event("Muffled coughs with a swallow", detect, map(muffled, coughs))
    yield clips_with_an_event("Other mouth sounds with a swallow", detect, other_sounds)

    meals = [(clip, spans_of(detect(clip))) for clip in neck_clips(checks, "food")]
    yield ratio("Mouthfuls with a swallow", ((c.person, len(s) > 0, 1) for c, s in meals))
    yield ratio("Swallows for one mouthful", ((c.person, len(s), 1) for c, s in meals))
    # These recordings have no event times, but the first third of each is plainly chewing.
    early = ((c.person, (s[:, 0] < c.duration_s / 3).sum(), 1) for c, s in meals)
    yield ratio("Swallows in the first third of a mouthful", early)
    for task, name in ("sip", "Swallows for one sip"), ("rest", "Swallows in a take at rest"):
        yield ratio(name, ((c.person, len(detect(c)), 1) for c in neck_clips(checks, task)))
    yield from false_events(detect, data, checks)
    yield from agreement(detect, neck_clips(checks))
