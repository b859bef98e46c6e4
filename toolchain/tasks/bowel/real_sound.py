"""The bowel model's table of figures on real sound. No weight has learnt from any of it."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import stats

from toolchain.evaluation.real_sound import (
    Clip,
    Detect,
    Figure,
    agreement,
    clips_with_an_event,
    false_events,
    ratio,
    resampled,
    spans_of,
)
from toolchain.scoring.events import score_spans
from toolchain.simulate.interference import Interference


def figures(detect: Detect, data: Path, checks: Path) -> Iterator[Figure]:
    """Speech, noise and coughs are those of the test split of `data`."""
    yield from _against_listeners(detect, checks / "bowel-listened")
    yield from agreement(detect, _clips(checks / "bowel-listened"))
    *filtered, later = agreement(detect, _clips(checks / "bowel-stethoscope"))
    worst = min(filtered, key=lambda figure: figure.value)
    yield worst._replace(name="On a quieter stethoscope, events shared through the worst filter")
    yield later._replace(name="On a quieter stethoscope, events shared with the later start")
    yield from false_events(detect, data, checks)
    held_out = Interference([data], "test").files
    mouths = [Clip.read(path) for path in held_out["airway"] if path.parent.name != "footsteps"]
    yield clips_with_an_event("Clips of coughs and breathing with an event", detect, mouths)
    yield _kaggle_bursts(detect, data / "bowel" / "nowak")


def _clips(folder: Path) -> list[Clip]:
    """Files are named after their person, but for one person's takes."""
    return [
        Clip.read(path, path.stem.partition("_")[0] if "person" in path.stem else folder.name)
        for path in sorted(folder.glob("*.flac"))
    ]


def _against_listeners(detect: Detect, folder: Path) -> Iterator[Figure]:
    verdicts = defaultdict(list)
    with (folder / "seconds.csv").open() as table:
        for row in csv.DictReader(table):
            verdicts[row["file"]].append((int(row["second"]), row["heard"]))
    people = {}  # For each, the highest prominence in each second, by the listeners' verdict.
    for file, seconds in verdicts.items():
        events = detect(Clip.read(folder / file))
        heights_db = np.array([event.prominence_db for event in events], float)
        onsets_s, offsets_s = spans_of(events).T
        people[file] = highest_db = defaultdict[str, list[float]](list)
        for second, heard in seconds:
            inside = (onsets_s < second + 1) & (offsets_s > second)
            highest_db[heard].append(heights_db[inside].max(initial=-1))
    for heard in "present", "absent":
        parts = ((file, db >= 0, 1) for file, own in people.items() for db in own[heard])
        yield ratio(f"{heard.capitalize()} seconds with an event", parts)

    def auc(some: list[defaultdict[str, list[float]]]) -> float:
        present, absent = ([db for own in some for db in own[h]] for h in ("present", "absent"))
        ranks = stats.rankdata(present + absent)[: len(present)]
        return float((ranks.mean() - (len(present) + 1) / 2) / len(absent))

    name = "Present against absent seconds, AUC of the prominence"
    yield resampled(name, list(people.values()), auc, f"{len(people)} people")


def _kaggle_bursts(detect: Detect, folder: Path) -> Figure:
    parts = []
    for path in sorted(folder.glob("*.wav")):
        clip = Clip.read(path)
        with path.with_suffix(".csv").open() as table:
            bursts = [(float(row["start"]), float(row["end"])) for row in csv.DictReader(table)]
        whole = [burst for burst in bursts if burst[1] <= clip.duration_s]
        tally = score_spans(whole, spans_of(detect(clip)), clip.duration_s)
        parts.append((clip.person, tally.found, tally.labelled))
    return ratio("Labelled bursts found, Kaggle", parts, "clip(s)")
