"""What the heart clips of a period say: for each site, and then for the person."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from base_station.report.detections import Events, median
from base_station.report.hearing import Hearing, Parts
from edge_runtime.detectors.heart.finding import judge_person, murmur_share

Findings = dict[str, dict[str, Any]]  # a `Finding` for each model's id


@dataclass(frozen=True)
class HeartSite:
    site: str  # a microphone of a shirt, or a channel of a replayed file
    clips: int
    clear_clips: int
    murmur_share: float | None
    median_bpm: float | None
    findings: Findings


@dataclass(frozen=True)
class Heart:
    """For the files of several people it holds only the numbers of clips."""

    clips: int
    clear_clips: int
    murmur_share: float | None
    median_bpm: float | None
    findings: Findings
    sites: list[HeartSite]

    @property
    def murmur_heard(self) -> bool | None:
        """By any model. None where none could judge."""
        verdicts = {finding["raised"] for finding in self.findings.values()} - {None}
        return any(verdicts) if verdicts else None


class _Site(NamedTuple):
    name: str
    clips: Events


def measure_heart(hearing: Hearing, parts: Parts, *, one_person: bool, judged: bool) -> Heart:
    """`parts` must not reach across replayed files. Unless `judged`, there are no findings."""
    clips = np.concatenate([hearing.by_task["heart"].during(*part) for part in parts])
    share, clear = _murmur_share(hearing, clips)
    if not one_person:
        return Heart(len(clips), clear, murmur_share=None, median_bpm=None, findings={}, sites=[])
    sites = list(_sites(hearing, parts)) if judged else []
    return Heart(
        clips=len(clips),
        clear_clips=clear,
        murmur_share=share,
        median_bpm=median_bpm(clips),
        findings=_findings(hearing, sites),
        sites=[_measure_site(hearing, site) for site in sites],
    )


def median_bpm(clips: Events) -> float | None:
    rates = clips["rate_bpm"]
    return median(rates[rates > 0])


def _murmur_share(hearing: Hearing, clips: Events) -> tuple[float | None, int]:
    return murmur_share(sum(hearing.kinds_by_model(clips).values(), Counter()))


def _sites(hearing: Hearing, parts: Parts) -> Iterator[_Site]:
    microphones, found = hearing.by_microphone["heart"], defaultdict(list)
    for start_s, end_s in parts:
        file = hearing.file_at(start_s) if len(parts) > 1 else None
        for microphone, detections in microphones.items():
            name = microphone.title
            if file:
                name = f"{file.file}, {name}" if len(microphones) > 1 else str(file.file)
            if len(clips := detections.during(start_s, end_s)):
                found[name].append(clips)
    return (_Site(name, np.concatenate(clips)) for name, clips in found.items())


def _measure_site(hearing: Hearing, site: _Site) -> HeartSite:
    share, clear = _murmur_share(hearing, site.clips)
    return HeartSite(
        site=site.name,
        clips=len(site.clips),
        clear_clips=clear,
        murmur_share=share,
        median_bpm=median_bpm(site.clips),
        findings=_findings(hearing, [site]),
    )


def _findings(hearing: Hearing, sites: list[_Site]) -> Findings:
    by_model: dict[str, dict[str, dict[tuple[str, float], int]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for name, clips in sites:
        for label in np.flatnonzero(np.bincount(clips["label"])).tolist():
            model, kind = hearing.labels[label]
            counts = np.bincount(clips["score_percent"][clips["label"] == label])
            for percent in np.flatnonzero(counts).tolist():
                by_model[model][name][kind, percent / 100] = int(counts[percent])
    return {
        model: judge_person(its_sites, hearing.models[model])._asdict()
        for model, its_sites in by_model.items()
    }
