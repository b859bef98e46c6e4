"""One wearer's runs in a range of dates."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from functools import cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from tzlocal import get_localzone

from base_station.store.runs import StoredRun
from base_station.store.store import Store
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import RATE_HZ

_YEAR_FIRST = re.compile(r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)")


class Wanted(NamedTuple):
    """What the user asked for, as they typed it. A day given as an end is in the range."""

    wearer: str | None = None
    since: str | None = None
    until: str | None = None
    zone: str | None = None
    min_prominence_db: float | None = None  # An event with no prominence always counts.


class Excerpt(NamedTuple):
    """The samples of a run that lie in the range."""

    stored: StoredRun
    first_sample: int
    end_sample: int
    surely_in_range: bool = True  # An undated run's bounds may reach beyond it.

    @property
    def dated(self) -> bool:
        return self.stored.timing.start_utc_s is not None

    @property
    def name(self) -> str:
        return f"run-{self.stored.id}"

    @property
    def title(self) -> str:
        return self.stored.run.recording or self.name

    @property
    def query_values(self) -> dict[str, int]:
        return {"run": self.stored.id, "first": self.first_sample, "end": self.end_sample}


@dataclass(frozen=True)
class Selection:
    wearer: str
    zone: ZoneInfo
    start_s: float  # of the range, in UTC; infinite where it is open
    end_s: float
    excerpts: list[Excerpt]  # dated ones first, in time order
    min_prominence_db: float | None = None
    all_runs: Sequence[StoredRun] = ()  # of the wearer, in the range or not

    def of_range(self, start_s: float, end_s: float) -> "Selection":
        """The same wearer in another range, which may hold nothing."""
        excerpts = _excerpts(self.all_runs, start_s, end_s)
        return replace(self, start_s=start_s, end_s=end_s, excerpts=excerpts)

    def dated_in(self, start_s: float, end_s: float) -> "Selection":
        """Like `of_range`, without the undated runs."""
        part = self.of_range(start_s, end_s)
        return replace(part, excerpts=[each for each in part.excerpts if each.dated])

    @cached_property
    def dated_times_s(self) -> list[float]:
        """The start and the end of each dated excerpt in turn."""
        # Rounding keeps a range that starts at midnight from touching the day before.
        return [
            round(float(each.stored.timing.utc_s(min(sample, each.stored.end_sample))), 3)
            for each in self.excerpts
            if each.dated
            for sample in (each.first_sample, each.end_sample)
        ]

    @property
    def dated_extent(self) -> tuple[float, float] | None:
        return (min(times_s), max(times_s)) if (times_s := self.dated_times_s) else None

    def local(self, utc_s: float | None) -> datetime | None:
        return None if utc_s is None else datetime.fromtimestamp(utc_s, self.zone)


class NothingInRange(SomasoundError):
    """A mistake for one wearer, but usual for some among many."""


def select(store: Store, wanted: Wanted) -> Selection:
    zone, start_s, end_s = asked_range(wanted)
    wearer = choose_wearer(store.wearers(), store.deleted_wearers(), wanted.wearer)
    runs = [stored for stored in store.runs(wearer) if stored.end_sample]
    excerpts = _excerpts(runs, start_s, end_s)
    if not any(each.surely_in_range or each.stored.timing.latest_utc_s for each in excerpts):
        raise NothingInRange(_why_empty(runs, zone))
    return Selection(wearer, zone, start_s, end_s, excerpts, wanted.min_prominence_db, runs)


def asked_range(wanted: Wanted) -> tuple[ZoneInfo, float, float]:
    """The zone, and the start and the end in UTC. Mistakes in the options are refused here."""
    zone = _zone(wanted.zone)
    start_s = -math.inf if wanted.since is None else _moment_s(wanted.since, zone, days_on=0)
    end_s = math.inf if wanted.until is None else _moment_s(wanted.until, zone, days_on=1)
    if start_s >= end_s:
        raise SomasoundError(f"--from {wanted.since} is not before --to {wanted.until}")
    if not math.isfinite(wanted.min_prominence_db or 0):
        raise SomasoundError("--min-prominence takes a number of decibels, such as 20")
    return zone, start_s, end_s


def _zone(name: str | None) -> ZoneInfo:
    try:
        return get_localzone() if name is None else ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        alike = [known for known in available_timezones() if known.lower() == str(name).lower()]
        problem = "cannot tell this computer's time zone" if name is None else f"no zone {name!r}"
        example = alike[0] if alike else "Europe/Berlin"
        raise SomasoundError(f"{problem}; give one such as --zone {example}") from error


def _moment_s(text: str, zone: ZoneInfo, days_on: int) -> float:
    iso = _YEAR_FIRST.sub(lambda day: f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}", text.strip())
    try:
        try:
            moment = datetime.combine(date.fromisoformat(iso) + timedelta(days_on), time())
        except ValueError:
            moment = datetime.fromisoformat(iso)
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError) as error:
        raise SomasoundError(
            f"cannot read {text!r} as a date; write the year first: 2026-03-28 or 2026-03-28T14:30"
        ) from error


def choose_wearer(known: list[str], deleted: Collection[str], wanted: str | None) -> str:
    choices = ", ".join(map(repr, known))
    if wanted in known:
        return str(wanted)
    if wanted in deleted:
        raise SomasoundError(f"the data of wearer {wanted!r} was deleted")
    if not known:
        raise SomasoundError("nothing is recorded here yet; sync a belt, or replay with --log")
    if wanted is not None:
        mend = "leave out --wearer" if known == [""] else f"choose from {choices}"
        raise SomasoundError(f"no wearer {wanted!r}; {mend}")
    if len(known) > 1:
        raise SomasoundError(f"there are several wearers; choose one with --wearer: {choices}")
    return known[0]


def _excerpts(runs: Sequence[StoredRun], start_s: float, end_s: float) -> list[Excerpt]:
    excerpts = [excerpt for run in runs if (excerpt := _excerpt(run, start_s, end_s))]
    return sorted(excerpts, key=lambda each: (not each.dated, each.stored.timing.start_utc_s or 0))


def _excerpt(stored: StoredRun, start_s: float, end_s: float) -> Excerpt | None:
    timing, beyond = stored.timing, stored.end_sample + 1  # A mark may sit on the last sample.
    if timing.start_utc_s is None:
        earliest = -math.inf if timing.earliest_utc_s is None else timing.earliest_utc_s
        latest = math.inf if timing.latest_utc_s is None else timing.latest_utc_s
        latest += stored.end_sample / RATE_HZ
        if latest <= start_s or earliest >= end_s:
            return None
        return Excerpt(stored, 0, beyond, surely_in_range=start_s <= earliest and latest <= end_s)
    if timing.start_utc_s >= end_s or (last_s := timing.utc_s(stored.end_sample)) <= start_s:
        return None
    first = round(timing.sample_at(start_s)) if start_s > timing.start_utc_s else 0
    end = round(timing.sample_at(end_s)) if end_s < last_s else beyond
    return Excerpt(stored, first, end) if first < min(end, stored.end_sample) else None


def _why_empty(runs: list[StoredRun], zone: ZoneInfo) -> str:
    if not runs:
        return "nothing is recorded for this wearer yet"
    dated = [run for run in runs if run.timing.start_utc_s is not None]
    if not dated:
        return "these recordings have no date, so no range holds them; leave out --from and --to"
    times = [run.timing.utc_s(sample) for run in dated for sample in (0, run.end_sample)]
    first, last = (datetime.fromtimestamp(end(times), zone) for end in (min, max))
    undated = len(runs) - len(dated)
    return (
        f"nothing {'with a date ' if undated else ''}was recorded in that range;"
        f" this wearer's data runs from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} ({zone})"
        + (f", and {undated} undated runs show without --from and --to" if undated else "")
    )
