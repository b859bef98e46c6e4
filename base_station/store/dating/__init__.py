"""Deciding which anchors to believe, and so when each boot of a belt began.

A station's clock can be wrong, and it stays wrong until someone sets it, so syncs are never
simply counted. What decides is, in this order: a clock that its system calls synchronised; a belt's
own counters, where they tie a sync before a wrong one to a sync after it; and that boots neither
overlap nor change order. A boot that stays in doubt gets no date.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from base_station.store.dating.battery import chains_of
from base_station.store.dating.claims import TOLERANCE_S, Boot, Claim, claims_of
from base_station.store.timing import BootClock
from edge_runtime.log.records import Anchor

__all__ = ["Boot", "Dates", "date_boots"]

_WEIGHT_SYNCHRONISED, _WEIGHT_PLAIN, _WEIGHT_OUTVOTED = 10**6, 2, 1


class Dates(NamedTuple):
    clocks: dict[str, BootClock]  # by boot id, for the boots that are dated
    doubted: set[str]  # boots with a sync that is not believed, and those that it may have fetched

    def disbelieve(self, anchor: Anchor) -> bool:
        clock = self.clocks.get(anchor.boot_id)
        if clock is None:
            return anchor.boot_id in self.doubted
        believed_utc_s = float(clock.utc_s(anchor.monotonic_ns / 1e9))
        return abs(believed_utc_s - anchor.utc_ns / 1e9) > TOLERANCE_S


def date_boots(boots: Sequence[Boot]) -> Dates:
    """`boots` are those of one log, in the order in which they happened."""
    claims = [claim for index, boot in enumerate(boots) for claim in claims_of(index, boot)]
    chains = list(chains_of(boots))
    overruled = [claim for chain in chains for claim in chain.overruled(claims)]
    claims = [claim for claim in claims if claim not in overruled]
    order = _BootOrder(boots)
    believed = {claim.boot: claim for claim in _believed(claims, order)}
    clocks = {boots[index].boot_id: BootClock(claim.anchors) for index, claim in believed.items()}

    for chain in chains:
        for index in chain.starts_s.keys() - believed.keys():
            neighbours = _neighbours(index, believed)
            start = chain.date(index, neighbours, claims)
            if start and all(order.allows(index, start.utc_ns / 1e9, each) for each in neighbours):
                clocks[boots[index].boot_id] = BootClock([start])
    return Dates(clocks, _doubted(boots, believed))


class _BootOrder:
    """Boots neither overlap nor change order. So a start, less all uptime before it, only rises."""

    def __init__(self, boots: Sequence[Boot]) -> None:
        self._uptime_before_s = [0.0, *accumulate(boot.uptime_s for boot in boots)]

    def less_uptime_s(self, boot: int, start_utc_s: float) -> float:
        return start_utc_s - self._uptime_before_s[boot]

    def allows(self, boot: int, start_utc_s: float, claim: Claim) -> bool:
        """Whether a boot can have begun then, if the claim about another boot is right."""
        own_s = self.less_uptime_s(boot, start_utc_s)
        other_s = self.less_uptime_s(claim.boot, claim.start_utc_s)
        earlier_s, later_s = (own_s, other_s) if boot < claim.boot else (other_s, own_s)
        return earlier_s <= later_s + TOLERANCE_S


def _believed(claims: Sequence[Claim], order: _BootOrder) -> list[Claim]:
    """Of all sequences of claims that keep the boots' order, take the heaviest ones.

    A claim is believed if it is in one of them, and conflicts with no claim of any.
    """
    if not claims:
        return []
    boots = np.array([claim.boot for claim in claims])
    starts_s = np.array([order.less_uptime_s(claim.boot, claim.start_utc_s) for claim in claims])
    # At [a, b], whether a sequence can hold claim a before claim b.
    may_precede = (boots[:, None] < boots) & (starts_s[:, None] <= starts_s + TOLERANCE_S)
    conflict = ~(may_precede | may_precede.T | np.eye(len(claims), dtype=bool))

    weights = np.array([_weight(claim) for claim in claims])
    heaviest_up_to, heaviest_from = weights.copy(), weights.copy()  # each with the claim itself
    for index in range(len(claims)):
        heaviest_up_to[index] += heaviest_up_to[may_precede[:, index]].max(initial=0)
    for index in reversed(range(len(claims))):
        heaviest_from[index] += heaviest_from[may_precede[index]].max(initial=0)
    heaviest_through = heaviest_up_to + heaviest_from - weights
    is_in_heaviest = heaviest_through == heaviest_through.max()
    believed = is_in_heaviest & ~conflict[:, is_in_heaviest].any(axis=1)

    # The latest sync may be the first with a clock that was set right. No majority overrules it.
    against_latest = np.flatnonzero(believed & conflict[-1])
    if not any(claims[index].is_synchronised for index in against_latest):
        believed[against_latest] = False
    return [claims[index] for index in np.flatnonzero(believed)]


def _weight(claim: Claim) -> int:
    if claim.is_synchronised:
        return _WEIGHT_SYNCHRONISED
    return _WEIGHT_OUTVOTED if claim.is_outvoted else _WEIGHT_PLAIN


def _neighbours(index: int, believed: Mapping[int, Claim]) -> list[Claim]:
    """The nearest believed claim before a boot, and the nearest after it, as far as there are."""
    before = max((boot for boot in believed if boot < index), default=None)
    after = min((boot for boot in believed if boot > index), default=None)
    return [believed[boot] for boot in (before, after) if boot is not None]


def _doubted(boots: Sequence[Boot], believed: Mapping[int, Claim]) -> set[str]:
    """A boot without a sync shares the doubt of the next that has one, which fetched its runs."""
    doubted, next_sync_is_doubted = set(), False
    for index, boot in reversed(list(enumerate(boots))):
        if boot.syncs:
            believed_syncs = believed[index].anchors if index in believed else []
            next_sync_is_doubted = len(believed_syncs) < len(boot.syncs)
        if next_sync_is_doubted:
            doubted.add(boot.boot_id)
    return doubted
