"""A cough model's table of figures on real sound. No weight has learnt from any of it."""

from collections.abc import Iterator
from pathlib import Path

from toolchain.evaluation.real_sound import (
    Detect,
    Figure,
    agreement,
    clips_with_an_event,
    false_events,
)
from toolchain.evaluation.swallow.real_clips import (
    airway_clips,
    muffled,
    neck_clips,
)


def figures(detect: Detect, data: Path, checks: Path) -> Iterator[Figure]:
    """Speech, noise and coughs are those of the test split of `data`."""
    coughs, other_sounds = airway_clips(data)
    yield clips_with_an_event("Clips of coughs with a cough", detect, coughs)
    yield clips_with_an_event("Muffled coughs with a cough", detect, map(muffled, coughs))
    yield clips_with_an_event("Other mouth sounds with a cough", detect, other_sounds)
    yield clips_with_an_event("Mouthfuls, sips and rests with a cough", detect, neck_clips(checks))
    yield from false_events(detect, data, checks)
    yield from agreement(detect, coughs)
