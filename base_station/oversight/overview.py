"""Each belt with its wearer at a glance, and what about it needs attention."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from base_station import CLINIC_KEY
from base_station.fleet.health import corrupt_logs_in, faults_of
from base_station.oversight.alert_state import AlertState, Damage
from base_station.oversight.roster import ExpectedBelt, expected_belts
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
    expected: ExpectedBelt
    last_sync: datetime | None = None
    backlog: int | None = None
    health: dict[str, Any] = field(default_factory=dict)
    deleted_wearers_held: list[str] = field(default_factory=list)
    seen_damage: Damage = field(default_factory=Damage)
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
    def damage(self) -> Damage:
        records = sum(loss.records for loss in self.losses if loss.cause != PRUNED)
        return Damage(records, corrupt_logs_in(self.health))

    @property
    def faults(self) -> list[str]:
        return [
            *faults_of(self.health, self.seen_damage.corrupt_logs),
            *(f"still holds {wearer}" for wearer in self.deleted_wearers_held),
            *describe_losses(self.losses),
        ]


def survey(paths: Sequence[Path], limits: Limits | None = None) -> list[BeltOverview]:
    """Worst first."""
    limits = limits or Limits()
    zone, _, _ = asked_range(Wanted(zone=limits.zone))
    now = datetime.fromtimestamp(time.time(), zone)
    for path in paths:
        if paired_belts(path) and not (path / STORE_NAME).exists():
            Store(path / STORE_NAME).db.close()
    if len(paths) == 1 and not (paths[0].is_file() or any(paths[0].glob("*.db"))):
        require_belts(paths[0])
    with Sources(paths) as sources:
        belts = [_overview(each, sources, now, limits) for each in _roster(sources)]
    _recall_seen_damage(paths[0], belts)
    for belt in belts:
        belt.alerts = list(_alerts(belt, now, limits))
    return sorted(belts, key=_rank)


def _recall_seen_damage(folder: Path, belts: Sequence[BeltOverview]) -> None:
    """Damage shrinks when records come back or a corrupt log goes. New damage must then show."""
    state, has_shrunk = AlertState.read(folder), False
    for belt in belts:
        if seen := state.seen_damage.get(belt.expected.id):
            belt.seen_damage = Damage(
                lost_records=min(seen.lost_records, belt.damage.lost_records),
                corrupt_logs=min(seen.corrupt_logs, belt.damage.corrupt_logs),
            )
            state.seen_damage[belt.expected.id] = belt.seen_damage
            has_shrunk |= belt.seen_damage != seen
    if has_shrunk:
        with suppress(OSError):  # The folder may be a read-only copy.
            state.write(folder)


def _roster(sources: Sources) -> list[ExpectedBelt]:
    belts: dict[str, ExpectedBelt] = {}
    for path, store in zip(sources.paths, sources.stores, strict=True):
        for belt in expected_belts(path, store):
            if belt.home or belt.id not in belts:
                belts[belt.id] = belt
    if not belts:
        if (sources.paths[0] / CLINIC_KEY).exists():
            raise SomasoundError("no home is enrolled; run `somasound clinic enrol` first")
        require_belts(sources.paths[0])
    return list(belts.values())


def _overview(
    expected: ExpectedBelt, sources: Sources, now: datetime, limits: Limits
) -> BeltOverview:
    belt = BeltOverview(expected)
    known = filter(None, (store.belt(expected.id) for store in sources.stores))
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
    holders = (store for store in sources.stores if store.belt(last.belt) == last)
    belt.losses = min(
        ([loss for loss in store.losses() if loss.belt == last.belt] for store in holders),
        key=lambda losses: sum(loss.records for loss in losses),
    )
    belt.deleted_wearers_held = [each for each in last.status["wearers"] if each in sources.deleted]


def _last_wearer(sources: Sources, belt: str) -> str | None:
    query = (
        "SELECT received_utc_s, runs.id, wearer FROM runs JOIN logs ON log = logs.id"
        " WHERE belt = ? AND wearer NOT NULL"
    )
    runs = [row for store in sources.stores for row in store.db.execute(query, (belt,))]
    *_, wearer = max(runs, default=[None])
    return wearer


def _alerts(belt: BeltOverview, now: datetime, limits: Limits) -> Iterator[Alert]:
    expected, now_s = belt.expected, now.timestamp()
    overdue_before_s = now_s - 3600 * limits.silent_hours
    heard_s = belt.last_sync.timestamp() if belt.last_sync else expected.since_utc_s
    if heard_s and heard_s < overdue_before_s:
        hours = (now_s - heard_s) / 3600
        length = f"{hours:.0f} hours" if hours < 48 else f"{hours / 24:.0f} days"
        where = ""
        if expected.home:
            station_is_up = (expected.home_heard_utc_s or 0) > overdue_before_s
            where = ", but its station delivers" if station_is_up else ", and so is its station"
        yield Alert("silence", f"silent for {length}{where}")
    if belt.damage != belt.seen_damage:
        records, logs = belt.damage
        text = f"damaged log: {records:,} records lost, {logs} logs set aside"
        yield Alert("damage", text, f"{records} {logs}")
    for each in belt.microphones:
        if each.failing:
            text = f"{each.title} was usable for {each.usable_share:.0%} of the time worn"
            yield Alert(
                "microphone", f"{text} ({each.trouble})" if each.trouble else text, each.title
            )
    worn_h = typical_hours(belt.days, JUDGED_DAYS)
    if worn_h is not None and worn_h < limits.min_wear_hours:
        yield Alert("wear", f"worn {worn_h:.1f} h a day over the last {JUDGED_DAYS} whole days")
    is_new = (expected.since_utc_s or 0) > overdue_before_s
    has_records = bool(belt.days or belt.microphones)
    if belt.health.get("state") == "stopped" and not (has_records or is_new):
        yield Alert("wear", "nothing is recorded, and the belt's service is not running")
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
