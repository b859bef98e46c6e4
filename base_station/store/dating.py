"""Deciding which anchors to believe, and so when each boot of a belt began.

A station's clock can be wrong, and it stays wrong until someone sets it, so syncs are never
simply counted. What decides is, in this order: a clock that its system calls synchronised; a belt's
own counters, where they tie a sync before a wrong one to a sync after it; and that boots neither
overlap nor change order. A boot that stays in doubt gets no date.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from base_station.store.timing import MAX_DRIFT, BootClock
from edge_runtime.log.records import BATTERY, SYNCHRONISED, Anchor

_TOLERANCE_S = 60  # Clocks that differ by less are both near enough.
_EARLIEST_UTC_NS = 10**18  # in 2001: a clock that has lost its time starts in 1970 or 2000
_BATTERY_STEP_S = 2  # Two readings in whole seconds can differ by this much.
# A counter that stops with the power still sees this much of a shutdown and a start.
_LEAST_TIME_OFF_S = 120
_WEIGHT_SYNCHRONISED, _WEIGHT_PLAIN, _WEIGHT_OUTVOTED = 10**6, 2, 1


class Boot(NamedTuple):
    boot_id: str
    uptime_s: float  # as far as is known
    anchors: Sequence[Anchor]  # in the order of their monotonic times


class Dates(NamedTuple):
    clocks: dict[str, BootClock]  # by boot id, for the boots that are dated
    doubted: set[str]  # boots with a sync that is not believed, and those that it may have fetched

    def disbelieve(self, anchor: Anchor) -> bool:
        clock = self.clocks.get(anchor.boot_id)
        if clock is None:
            return anchor.boot_id in self.doubted
        return bool(
            abs(clock.utc_s(anchor.monotonic_ns / 1e9) - anchor.utc_ns / 1e9) > _TOLERANCE_S
        )


class _Reading(NamedTuple):
    """What a sync says that one of the belt's counters is behind UTC."""

    counter_s: float
    offset_s: float
    is_synchronised: bool

    def agrees_with(self, other: "_Reading") -> bool:
        drift_s = MAX_DRIFT * abs(self.counter_s - other.counter_s)
        return abs(self.offset_s - other.offset_s) <= _TOLERANCE_S + drift_s


class _Claim(NamedTuple):
    """Syncs of one boot that agree on when it began."""

    boot: int  # its place among the boots
    anchors: list[Anchor]
    start_utc_s: float
    weight: int

    @property
    def is_synchronised(self) -> bool:
        return self.weight == _WEIGHT_SYNCHRONISED


class _Chain(NamedTuple):
    """Boots in a row across which the battery-backed clock never went back."""

    starts_s: dict[int, float]  # when each began, on that clock
    unproven: set[int]  # those before which it may have stopped or stepped

    def reading(self, claim: _Claim) -> _Reading:
        start_s = self.starts_s[claim.boot]
        counter_s = start_s + claim.anchors[-1].monotonic_ns / 1e9
        return _Reading(counter_s, claim.start_utc_s - start_s, claim.is_synchronised)


def date_boots(boots: Sequence[Boot]) -> Dates:
    """`boots` are those of one log, in the order in which they happened."""
    claims = [claim for index, boot in enumerate(boots) for claim in _claims_of(index, boot)]
    chains = list(_chains(boots))
    claims = _not_overruled_by_battery(claims, chains)
    uptime_before_s = [0.0, *accumulate(boot.uptime_s for boot in boots)]
    believed = {claim.boot: claim for claim in _in_order(claims, uptime_before_s)}
    clocks = {boots[index].boot_id: BootClock(claim.anchors) for index, claim in believed.items()}
    for chain in chains:
        for index in chain.starts_s.keys() - believed.keys():
            anchor = _anchor_by_battery(index, chain, believed, claims)
            if anchor and _fits_between(index, anchor.utc_ns / 1e9, believed, uptime_before_s):
                clocks[boots[index].boot_id] = BootClock([anchor])

    doubted, next_sync_is_doubted = set(), False
    for index in reversed(range(len(boots))):
        if syncs := [anchor for anchor in boots[index].anchors if anchor.source != BATTERY]:
            believed_syncs = believed[index].anchors if index in believed else []
            next_sync_is_doubted = len(believed_syncs) < len(syncs)
        if next_sync_is_doubted:
            doubted.add(boots[index].boot_id)
    return Dates(clocks, doubted)


def _claims_of(index: int, boot: Boot) -> list[_Claim]:
    """Ordered by their latest syncs."""
    anchors = [a for a in boot.anchors if a.source != BATTERY and a.utc_ns >= _EARLIEST_UTC_NS]
    readings = [
        _Reading(a.monotonic_ns / 1e9, _offset_s(a), a.source == SYNCHRONISED) for a in anchors
    ]
    groups = _standing_groups(readings)
    claims = []
    for group in groups:
        if any(readings[each].is_synchronised for each in group):
            weight = _WEIGHT_SYNCHRONISED
        else:  # Only the latest can outvote others: it may be the clock that was set right.
            weight = _WEIGHT_OUTVOTED if len(group) < len(groups[-1]) else _WEIGHT_PLAIN
        start_utc_s = median(readings[each].offset_s for each in group)
        claims.append(_Claim(index, [anchors[each] for each in group], start_utc_s, weight))
    return claims


def _standing_groups(readings: Sequence[_Reading]) -> list[list[int]]:
    """The indices of readings that agree, less the groups that another one overrules."""
    groups: list[list[int]] = []
    for index, reading in enumerate(readings):
        agreeing = (group for group in reversed(groups) if reading.agrees_with(readings[group[-1]]))
        if group := next(agreeing, None):
            group.append(index)
        else:
            groups.append([index])
    synchronised = [group for group in groups if any(readings[i].is_synchronised for i in group)]
    groups = sorted(synchronised or groups, key=lambda group: group[-1])
    return [
        group
        for group in groups
        if not any(other[0] < group[0] and group[-1] < other[-1] for other in groups)
    ]


def _chains(boots: Sequence[Boot]) -> Iterator[_Chain]:
    chain, last_offset_s = _Chain({}, set()), 0.0
    for index, boot in enumerate(boots):
        readings = [anchor for anchor in boot.anchors if anchor.source == BATTERY]
        if not readings:
            continue
        since_last_start_s = _offset_s(readings[0]) - last_offset_s
        time_off_s = since_last_start_s - boots[index - 1].uptime_s
        if index - 1 in chain.starts_s and time_off_s >= -_TOLERANCE_S:
            chain.starts_s[index] = chain.starts_s[index - 1] + since_last_start_s
        else:
            yield chain
            chain = _Chain({index: 0.0}, set())
        if time_off_s < _LEAST_TIME_OFF_S:
            chain.unproven.add(index)
        if not all(_counts_steadily(*pair) for pair in pairwise(readings)):
            chain.unproven.update((index, index + 1))
        last_offset_s = _offset_s(readings[-1])
    yield chain


def _counts_steadily(earlier: Anchor, later: Anchor) -> bool:
    drift_s = MAX_DRIFT * (later.monotonic_ns - earlier.monotonic_ns) / 1e9
    return abs(_offset_s(later) - _offset_s(earlier)) <= _BATTERY_STEP_S + drift_s


def _not_overruled_by_battery(claims: list[_Claim], chains: Sequence[_Chain]) -> list[_Claim]:
    overruled: set[int] = set()
    for chain in chains:
        its = [place for place, claim in enumerate(claims) if claim.boot in chain.starts_s]
        groups = _standing_groups([chain.reading(claims[place]) for place in its])
        standing = {its[index] for group in groups for index in group}
        # The battery clock overrules no synchronised clock, and nothing where it may have stopped.
        proven = _proven_between(chain, [claims[place].boot for place in sorted(standing)])
        overruled.update(
            place
            for place in set(its) - standing
            if claims[place].boot in proven and not claims[place].is_synchronised
        )
    return [claim for place, claim in enumerate(claims) if place not in overruled]


def _proven_between(chain: _Chain, boots: Sequence[int]) -> range:
    """The boots from the first to the last of these, and on as far as the chain is proven."""
    if not boots:
        return range(0)
    first, last = boots[0], boots[-1]
    while first - 1 in chain.starts_s and first not in chain.unproven:
        first -= 1
    while last + 1 in chain.starts_s and last + 1 not in chain.unproven:
        last += 1
    return range(first, last + 1)


def _in_order(claims: Sequence[_Claim], uptime_before_s: Sequence[float]) -> list[_Claim]:
    """The claims to believe, given that boots neither overlap nor change order.

    Of all sequences of claims that keep that order, take those with the greatest total weight.
    A claim is believed if it is in one of them, and conflicts with no claim of any.
    """
    if not claims:
        return []
    boots, weights = np.array([(claim.boot, claim.weight) for claim in claims]).T
    # With the time that the belt was on taken out, starts can only rise.
    off_s = np.array([claim.start_utc_s - uptime_before_s[claim.boot] for claim in claims])
    may_precede = (boots[:, None] < boots) & (off_s[:, None] <= off_s + _TOLERANCE_S)
    conflict = ~(may_precede | may_precede.T | np.eye(len(claims), dtype=bool))

    up_to, from_on = weights.copy(), weights.copy()  # of the heaviest sequence on each side
    for index in range(len(claims)):
        up_to[index] += up_to[may_precede[:, index]].max(initial=0)
    for index in reversed(range(len(claims))):
        from_on[index] += from_on[may_precede[index]].max(initial=0)
    in_a_best = up_to + from_on - weights == up_to.max()
    believed = in_a_best & ~conflict[:, in_a_best].any(axis=1)

    # The latest sync may be the first with a clock that was set right. No majority overrules it.
    against_latest = believed & conflict[-1]
    if not (weights[against_latest] == _WEIGHT_SYNCHRONISED).any():
        believed &= ~against_latest
    return [claim for claim, is_believed in zip(claims, believed, strict=True) if is_believed]


def _anchor_by_battery(
    index: int, chain: _Chain, believed: dict[int, _Claim], claims: Sequence[_Claim]
) -> Anchor | None:
    """The start of a boot that has no believed sync of its own."""
    nearest = [claim for claim in _neighbours(index, believed) if claim.boot in chain.starts_s]
    readings = [chain.reading(claim) for claim in nearest]
    if len(nearest) == 2:
        is_trusted = readings[0].agrees_with(readings[1])
    elif len(nearest) == 1:
        source = nearest[0].boot
        if index > source:
            on_this_side = [claim for claim in claims if claim.boot > source]
        else:
            on_this_side = [claim for claim in claims if claim.boot < source]
        is_disputed = any(
            claim.boot in chain.starts_s and not chain.reading(claim).agrees_with(readings[0])
            for claim in on_this_side
        )
        is_trusted = index in _proven_between(chain, [source]) and not is_disputed
    else:
        is_trusted = False
    if not is_trusted:
        return None
    start_s, (counters_s, offsets_s, _) = chain.starts_s[index], np.array(readings, float).T
    start_utc_s = start_s + np.interp(start_s, counters_s, offsets_s)
    error_s = _BATTERY_STEP_S + MAX_DRIFT * np.abs(counters_s - start_s).min()
    return Anchor(
        boot_id="", monotonic_ns=0, utc_ns=round(start_utc_s * 1e9), error_ns=round(error_s * 1e9)
    )


def _fits_between(
    index: int, start_utc_s: float, believed: dict[int, _Claim], uptime_before_s: Sequence[float]
) -> bool:
    off_s = start_utc_s - uptime_before_s[index]
    for claim in _neighbours(index, believed):
        later_s = claim.start_utc_s - uptime_before_s[claim.boot] - off_s
        if (later_s if claim.boot > index else -later_s) < -_TOLERANCE_S:
            return False
    return True


def _neighbours(index: int, believed: dict[int, _Claim]) -> list[_Claim]:
    before = max((boot for boot in believed if boot < index), default=None)
    after = min((boot for boot in believed if boot > index), default=None)
    return [believed[boot] for boot in (before, after) if boot is not None]


def _offset_s(anchor: Anchor) -> float:
    return (anchor.utc_ns - anchor.monotonic_ns) / 1e9
