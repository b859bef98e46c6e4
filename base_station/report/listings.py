"""Each replayed file's events, and the commands that open them in the workbench."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from base_station.report.hearing import Hearing, Undated
from base_station.store.columns import MISSING
from edge_runtime.tasks import TASKS

_MOST_ROWS, _LEAST_ROWS_A_FILE = 10_000, 10  # These keep a page of many files quick to open.


class ListedEvent(NamedTuple):
    onset_s: float  # from the file's start
    duration_s: float
    channel: int
    kind: str
    score: float
    prominence_db: int | None


class Listing(NamedTuple):
    file: str
    commands: list[str]
    total: int
    events: list[ListedEvent]  # the first of them


def list_files(hearing: Hearing) -> list[Listing]:
    files = [each for each in hearing.undated if each.file is not None]
    sites = [site for own in hearing.by_microphone.values() for site in own.values()]
    if not (files and sites):
        return []
    by_file = [np.concatenate([site.during(*file.place) for site in sites]) for file in files]
    most = max(_MOST_ROWS // len(files), _LEAST_ROWS_A_FILE)
    if sum(map(len, by_file)) <= _MOST_ROWS:
        most = _MOST_ROWS
    listings = []
    for file, events in zip(files, by_file, strict=True):
        first = events[np.lexsort([events["channel"], events["onset_s"]])[:most]]
        listed = [
            ListedEvent(
                onset_s=float(event["onset_s"]) - file.start_s,
                duration_s=float(event["duration_s"]),
                channel=int(event["channel"]),
                kind=hearing.labels[event["label"]].kind,
                score=int(event["score_percent"]) / 100,
                prominence_db=None if (db := int(event["prominence_db"])) == MISSING else db,
            )
            for event in first
        ]
        listings.append(Listing(str(file.file), list(_commands(file)), len(events), listed))
    return listings


def _commands(file: Undated) -> Iterator[str]:
    path = str(file.file)
    path = f"./{path}" if path.startswith("-") else path
    for run in (each.stored.run for each in file.runs):
        for task in dict.fromkeys(task for tasks in run.tasks for task in tasks):
            words = ["somasound", "review", path]
            words += ["--task", task] if task in TASKS else ["--model", "BUNDLE"]
            channels = [str(number) for number, own in enumerate(run.tasks, 1) if task in own]
            if len(channels) < len(run.tasks):
                words += ["--channels", ",".join(channels)]
            yield shlex.join(words)
