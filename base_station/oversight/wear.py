"""How long a shirt was worn lately, and how well each microphone did meanwhile."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import NamedTuple

from base_station.cohort.days import keep, recorded_days, summarise
from base_station.report.hearing import Hearing
from base_station.report.units import brief_day
from base_station.store.selection import Excerpt, Selection
from base_station.store.store import Store
from base_station.wording import in_words
from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.records import USABLE

FAILING_SHARE = 0.5
_LATEST_SAMPLES = 24 * 3600 * RATE_HZ
_MIN_WORN_S = 5


class WornDay(NamedTuple):
    day: date
    least_h: float  # They differ where a run without a date may lie in the day.
    most_h: float
    complete: bool  # The belt has synced since the day ended.

    @property
    def title(self) -> str:
        return brief_day(self.day)

    @property
    def amount(self) -> str:
        least, most = f"{self.least_h:.1f}", f"{self.most_h:.1f}"
        hours = f"{least} h" if least == most else f"{least} to {most} h"
        if self.complete:
            return hours
        return f"{hours} so far" if self.most_h else "not in yet"


class MicrophoneUse(NamedTuple):
    title: str
    usable_share: float  # of the time worn
    trouble: str  # its most common other state

    @property
    def failing(self) -> bool:
        return self.usable_share < FAILING_SHARE


def recent_days(
    store: Store, selection: Selection, now: datetime, synced_utc_s: float | None, count: int
) -> list[WornDay]:
    """Up to today, but not from before the wearer's first record."""
    if not (recorded := recorded_days(selection)):
        return []
    days = [now.date() - timedelta(back) for back in reversed(range(count))]
    summaries = summarise(store, selection, [day for day in days if day >= recorded[0]])
    keep(store, selection.wearer, summaries)
    synced_on = (
        datetime.fromtimestamp(synced_utc_s, now.tzinfo).date() if synced_utc_s else date.min
    )
    return [
        WornDay(each.day, row["least_wear_h"], row["most_wear_h"], complete=each.day < synced_on)
        for each in summaries
        for row in each.rows["day"]
    ]


def microphone_use(store: Store, selection: Selection, belt: str) -> list[MicrophoneUse]:
    """Over the last 24 hours that the belt has recorded, dated or not."""
    own = [run for run in selection.all_runs if run.belt == belt]
    excerpts: list[Excerpt] = []
    left = _LATEST_SAMPLES
    for run in reversed(own):
        if left <= 0 or (run.run.sites, run.run.tasks) != (own[-1].run.sites, own[-1].run.tasks):
            break  # Under another config, a microphone was not even meant to listen.
        excerpts.insert(0, Excerpt(run, max(run.end_sample - left, 0), run.end_sample + 1))
        left -= run.end_sample
    hearing = Hearing(store, replace(selection, excerpts=excerpts), counted=True)
    if (worn_s := hearing.worn.total_s) < _MIN_WORN_S:
        return []
    uses = []
    for microphone, states in hearing.states.items():
        while_worn_s = {
            state: float(cover.between(hearing.worn.spans).sum()) for state, cover in states.items()
        }
        share = min(while_worn_s.pop(USABLE) / worn_s, 1)
        trouble = max(while_worn_s, key=while_worn_s.__getitem__, default="")
        uses.append(MicrophoneUse(microphone.title, round(share, 3), in_words(trouble)))
    return uses


def typical_hours(days: Sequence[WornDay], count: int) -> float | None:
    """The most that the last complete days can average. None until there are so many."""
    last = [day.most_h for day in days if day.complete][-count:]
    return sum(last) / count if len(last) == count else None
