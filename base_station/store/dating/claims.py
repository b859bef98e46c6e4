"""What the syncs of one boot say about when it began."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from base_station.store.timing import MAX_DRIFT
from edge_runtime.log.records import BATTERY, SYNCHRONISED, Anchor

TOLERANCE_S = 60  # Clocks that differ by less are both near enough.
_EARLIEST_UTC_NS = 10**18  # in 2001: a clock that has lost its time starts in 1970 or 2000


class Boot(NamedTuple):
    boot_id: str
    uptime_s: float  # as far as is known
    anchors: Sequence[Anchor]  # in the order of their monotonic times

    @property
    def syncs(self) -> list[Anchor]:
        return [anchor for anchor in self.anchors if anchor.source != BATTERY]


class Reading(NamedTuple):
    """A station's clock against a counter of the belt: its monotonic or its battery clock."""

    counter_s: float
    offset_s: float  # UTC less the counter
    is_synchronised: bool

    def agrees_with(self, other: "Reading") -> bool:
        drift_s = MAX_DRIFT * abs(self.counter_s - other.counter_s)
        return abs(self.offset_s - other.offset_s) <= TOLERANCE_S + drift_s


class Claim(NamedTuple):
    """Syncs of one boot that agree on when it began."""

    boot: int  # its index among the boots
    anchors: list[Anchor]
    start_utc_s: float
    is_synchronised: bool
    is_outvoted: bool  # by more syncs, later in the same boot


def claims_of(index: int, boot: Boot) -> list[Claim]:
    """Ordered by their latest syncs."""
    syncs = [sync for sync in boot.syncs if sync.utc_ns >= _EARLIEST_UTC_NS]
    readings = [
        Reading(sync.monotonic_ns / 1e9, offset_s(sync), sync.source == SYNCHRONISED)
        for sync in syncs
    ]
    groups = credible_groups(readings)
    return [
        Claim(
            boot=index,
            anchors=[syncs[each] for each in group],
            start_utc_s=median(readings[each].offset_s for each in group),
            is_synchronised=any(readings[each].is_synchronised for each in group),
            # Only the latest can outvote others: it may be the clock that was set right.
            is_outvoted=len(group) < len(groups[-1]),
        )
        for group in groups
    ]


def credible_groups(readings: Sequence[Reading]) -> list[list[int]]:
    """The indices of readings that agree with each other, ordered by each group's latest.

    A synchronised clock overrules all others, and a group overrules any that lies within it.
    """
    groups: list[list[int]] = []
    for index, reading in enumerate(readings):
        for group in reversed(groups):
            if reading.agrees_with(readings[group[-1]]):
                group.append(index)
                break
        else:
            groups.append([index])
    synchronised = [group for group in groups if any(readings[i].is_synchronised for i in group)]
    groups = sorted(synchronised or groups, key=lambda group: group[-1])

    def lies_within_another(group: list[int]) -> bool:
        return any(other[0] < group[0] and group[-1] < other[-1] for other in groups)

    return [group for group in groups if not lies_within_another(group)]


def offset_s(anchor: Anchor) -> float:
    """When its boot began, on the clock that the anchor was read from."""
    return (anchor.utc_ns - anchor.monotonic_ns) / 1e9
