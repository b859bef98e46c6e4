"""Each belt with its wearer at a glance, and what about it needs attention."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from base_station import CLINIC_KEY
from base_station.fleet.health import faults_of
from base_station.oversight.memory import Memory
from base_station.oversight.roster import Expected, expected_belts
from base_station.oversight.wear import (
    MicrophoneUse,
    WornDay,
    microphone_use,
    recent_days,
    typical_hours,
)
from base_station.store.losses import PRUNED, Loss, describe_losses
from base_station.store.selection import NothingInRange, Wanted, asked_range, select
from base_station.store.sources import Sources
from base_station.store.store import STORE_NAME, Belt, Store
from edge_runtime.errors import SomasoundError
from firmware_bridge.pairing import paired_belts, require_belts

ALERT_KINDS = ("silence", "damage", "microphone", "wear", "delivery")  # worst first
JUDGED_DAYS = 3


class Limits(NamedTuple):
    days: int = 7  # to show
    silent_hours: float = 36  # A belt that syncs each night is this late after missing one.
    min_wear_hours: float = 4  # a day
    zone: str | None = None


class Alert(NamedTuple):
    kind: str
    text: str
    subject: str = ""  # tells alerts of one kind apart, and stays the same while one lasts


@dataclass
class BeltOverview:
    expected: Expected
    last_sync: datetime | None = None
    backlog: int | None = None
    health: dict[str, Any] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)
    wearer: str | None = None
    days: list[WornDay] = field(default_factory=list)
    microphones: list[MicrophoneUse] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)

    @property
    def title(self) -> str:
        belt = f"{self.expected.name} ({self.expected.id})"
        return f"{self.expected.home}: {belt}" if self.expected.home else belt

    @property
    def damage(self) -> list[int]:
        """Records lost to damage, and corrupt logs."""
        logs = self.health.get("corrupt_logs")
        records = sum(loss.records for loss in self.losses if loss.cause != PRUNED)
        return [records, logs if isinstance(logs, int) else 0]


def survey(paths: Sequence[Path], limits: Limits | None = None) -> list[BeltOverview]:
    """Worst first."""
    limits = limits or Limits()
    now = datetime.fromtimestamp(time.time(), asked_range(Wanted(zone=limits.zone))[0])
    for path in paths:
        if paired_belts(path) and not (path / STORE_NAME).exists():
            Store(path / STORE_NAME).db.close()
    if len(paths) == 1 and not (paths[0].is_file() or any(paths[0].glob("*.db"))):
        require_belts(paths[0])
    seen_damage = Memory.read(paths[0]).seen_damage
    with Sources(paths) as sources:
        belts = [_overview(each, sources, now, limits) for each in _roster(sources)]
    for belt in belts:
        belt.alerts = list(_alerts(belt, now, limits, seen_damage.get(belt.expected.id, [0, 0])))
    return sorted(belts, key=_rank)


def _roster(sources: Sources) -> list[Expected]:
    belts: dict[str, Expected] = {}
    for path, store in zip(sources.paths, sources.stores, strict=True):
        for belt in expected_belts(path, store):
            if belt.home or belt.id not in belts:
                belts[belt.id] = belt
    if not belts:
        if (sources.paths[0] / CLINIC_KEY).exists():
            raise SomasoundError("no home is enrolled; run `somasound clinic enrol` first")
        require_belts(sources.paths[0])
    return list(belts.values())


def _overview(expected: Expected, sources: Sources, now: datetime, limits: Limits) -> BeltOverview:
    belt = BeltOverview(expected)
    known = (each for store in sources.stores for each in store.belts() if each.belt == expected.id)
    if last := max(known, key=lambda each: each.synced_utc_s, default=None):
        _add_last_sync(belt, last, sources, now)
    belt.wearer = belt.health.get("wearer") or _last_wearer(sources, expected.id)
    if belt.wearer is None or belt.wearer not in sources.wearers():
        return belt
    with sources.store_of(belt.wearer) as store:
        try:
            selection = select(store, Wanted(belt.wearer, zone=limits.zone))
        except NothingInRange:
            return belt
        belt.days = recent_days(store, selection, now, last and last.synced_utc_s, limits.days)
        belt.microphones = microphone_use(store, selection, expected.id)
    return belt


def _add_last_sync(belt: BeltOverview, last: Belt, sources: Sources, now: datetime) -> None:
    belt.last_sync = datetime.fromtimestamp(last.synced_utc_s, now.tzinfo)
    belt.backlog, belt.health = last.backlog, last.status["health"]
    # What one store has lost, another may hold.
    holders = (store for store in sources.stores if last in store.belts())
    belt.losses = min(
        ([loss for loss in store.losses() if loss.belt == last.belt] for store in holders),
        key=lambda losses: sum(loss.records for loss in losses),
    )
    belt.faults = faults_of(belt.health)
    belt.faults += [
        f"still holds {each}" for each in last.status["wearers"] if each in sources.deleted
    ]
    belt.faults += describe_losses(belt.losses)


def _last_wearer(sources: Sources, belt: str) -> str | None:
    query = (
        "SELECT received_utc_s, runs.id, wearer FROM runs JOIN logs ON log = logs.id"
        " WHERE belt = ? AND wearer NOT NULL"
    )
    runs = [row for store in sources.stores for row in store.db.execute(query, (belt,))]
    return max(runs)[-1] if runs else None


def _alerts(
    belt: BeltOverview, now: datetime, limits: Limits, seen_damage: list[int]
) -> Iterator[Alert]:
    expected, now_s = belt.expected, now.timestamp()
    heard_s = belt.last_sync.timestamp() if belt.last_sync else expected.since_utc_s
    if heard_s and (hours := (now_s - heard_s) / 3600) > limits.silent_hours:
        length = f"{hours:.0f} hours" if hours < 48 else f"{hours / 24:.0f} days"
        where = ""
        if expected.home:
            station_is_up = (expected.home_heard_utc_s or 0) > now_s - 3600 * limits.silent_hours
            where = ", but its station delivers" if station_is_up else ", and so is its station"
        yield Alert("silence", f"silent for {length}{where}")
    records, logs = belt.damage
    if records > seen_damage[0] or logs > seen_damage[1]:
        text = f"damaged log: {records:,} records lost, {logs} logs set aside"
        yield Alert("damage", text, str(belt.damage))
    for each in belt.microphones:
        if each.failing:
            text = f"{each.title} was usable for {each.usable_share:.0%} of the time worn"
            yield Alert(
                "microphone", f"{text} ({each.trouble})" if each.trouble else text, each.title
            )
    worn_h = typical_hours(belt.days, JUDGED_DAYS)
    if worn_h is not None and worn_h < limits.min_wear_hours:
        yield Alert("wear", f"worn {worn_h:.1f} h a day over the last {JUDGED_DAYS} whole days")
    if expected.delivery_problem:
        yield Alert("delivery", expected.delivery_problem)


def _rank(belt: BeltOverview) -> tuple[object, ...]:
    kinds = {alert.kind for alert in belt.alerts}
    synced_s = belt.last_sync.timestamp() if belt.last_sync else 0
    return (
        *(kind not in kinds for kind in ALERT_KINDS),
        synced_s if "silence" in kinds else 0,
        sum(day.most_h for day in belt.days) / (len(belt.days) or 1),
        belt.title,
    )
