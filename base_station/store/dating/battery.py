"""The belt's battery-backed clock, as a counter that ties one boot to the next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from base_station.store.dating.claims import (
    TOLERANCE_S,
    Boot,
    Claim,
    Reading,
    credible_groups,
    offset_s,
)
from base_station.store.timing import MAX_DRIFT
from edge_runtime.log.records import BATTERY, Anchor

_STEP_S = 2  # Two readings in whole seconds can differ by this much.
# A clock that stops with the power still counts this much of a shutdown and a start.
_LEAST_TIME_OFF_S = 120


@dataclass
class Chain:
    """Boots in a row across which the battery clock never went back. Each is known by its index."""

    starts_s: dict[int, float] = field(default_factory=dict)  # when each began, on that clock
    # The boots just before which the clock may have stopped or jumped.
    weak_links: set[int] = field(default_factory=set)

    def overruled(self, claims: Sequence[Claim]) -> list[Claim]:
        """The claims that this clock shows to be wrong.

        It overrules no synchronised clock, and nothing beyond a weak link.
        """
        own = self._own(claims)
        groups = credible_groups([self._reading(claim) for claim in own])
        credible = {index for group in groups for index in group}
        if not credible:
            return []
        reach = self._reach_from([own[index].boot for index in credible])
        others = (claim for index, claim in enumerate(own) if index not in credible)
        return [claim for claim in others if claim.boot in reach and not claim.is_synchronised]

    def date(
        self, boot: int, neighbours: Sequence[Claim], claims: Sequence[Claim]
    ) -> Anchor | None:
        """The start of a boot, counted from the nearest believed claims before and after it."""
        sources = self._own(neighbours)
        if not self._can_count_to(boot, sources, claims):
            return None
        readings, start_s = [self._reading(claim) for claim in sources], self.starts_s[boot]
        counters_s = [reading.counter_s for reading in readings]
        start_utc_s = start_s + np.interp(start_s, counters_s, [each.offset_s for each in readings])
        error_s = _STEP_S + MAX_DRIFT * min(abs(counter_s - start_s) for counter_s in counters_s)
        return Anchor(
            boot_id="",
            monotonic_ns=0,
            utc_ns=round(start_utc_s * 1e9),
            error_ns=round(error_s * 1e9),
        )

    def _can_count_to(self, boot: int, sources: Sequence[Claim], claims: Sequence[Claim]) -> bool:
        """Two sources must agree. A single one must not be contradicted on the boot's side."""
        match sources:
            case [before, after]:
                return self._agree(before, after)
            case [source]:
                if boot > source.boot:
                    on_its_side = [claim for claim in claims if claim.boot > source.boot]
                else:
                    on_its_side = [claim for claim in claims if claim.boot < source.boot]
                all_agree = all(self._agree(claim, source) for claim in self._own(on_its_side))
                return all_agree and boot in self._reach_from([source.boot])
        return False

    def _reach_from(self, boots: Sequence[int]) -> range:
        """From the first of these boots to the last, and outwards up to the next weak links."""
        first, last = min(boots), max(boots)
        while first - 1 in self.starts_s and first not in self.weak_links:
            first -= 1
        while last + 1 in self.starts_s and last + 1 not in self.weak_links:
            last += 1
        return range(first, last + 1)

    def _own(self, claims: Sequence[Claim]) -> list[Claim]:
        return [claim for claim in claims if claim.boot in self.starts_s]

    def _agree(self, one: Claim, other: Claim) -> bool:
        return self._reading(one).agrees_with(self._reading(other))

    def _reading(self, claim: Claim) -> Reading:
        start_s = self.starts_s[claim.boot]
        last_sync_s = start_s + claim.anchors[-1].monotonic_ns / 1e9
        return Reading(last_sync_s, claim.start_utc_s - start_s, claim.is_synchronised)


def chains_of(boots: Sequence[Boot]) -> Iterator[Chain]:
    chain, previous_start_s = Chain(), 0.0
    for index, boot in enumerate(boots):
        readings = [anchor for anchor in boot.anchors if anchor.source == BATTERY]
        if not readings:
            continue
        since_previous_start_s = offset_s(readings[0]) - previous_start_s
        time_off_s = since_previous_start_s - boots[index - 1].uptime_s
        if index - 1 in chain.starts_s and time_off_s >= -TOLERANCE_S:
            chain.starts_s[index] = chain.starts_s[index - 1] + since_previous_start_s
        else:
            yield chain
            chain = Chain(starts_s={index: 0.0})
        if time_off_s < _LEAST_TIME_OFF_S:
            chain.weak_links.add(index)
        if any(_jumps(earlier, later) for earlier, later in pairwise(readings)):
            chain.weak_links.update((index, index + 1))
        previous_start_s = offset_s(readings[-1])
    yield chain


def _jumps(earlier: Anchor, later: Anchor) -> bool:
    drift_s = MAX_DRIFT * (later.monotonic_ns - earlier.monotonic_ns) / 1e9
    return abs(offset_s(later) - offset_s(earlier)) > _STEP_S + drift_s
