"""Which belts should be heard from: a station's paired ones, and those of a clinic's homes."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from base_station import CLINIC_KEY
from base_station.store.store import Store
from firmware_bridge.pairing import STATION_CERTIFICATE, paired_belts

_NOTICES_COUNT_FOR_S = 24 * 3600


class ExpectedBelt(NamedTuple):
    id: str
    name: str
    since_utc_s: float | None = None  # when it was paired or its home enrolled
    home: str | None = None
    home_heard_utc_s: float | None = None
    delivery_problem: str = ""


def expected_belts(source: Path, store: Store) -> list[ExpectedBelt]:
    if not any((source / name).exists() for name in (STATION_CERTIFICATE, CLINIC_KEY)):
        names = {belt: belt for (belt,) in store.db.execute("SELECT belt FROM logs")}
        names |= {belt.belt: belt.name for belt in store.belts()}
        return [ExpectedBelt(*pair) for pair in names.items()]
    at_homes = list(_at_homes(source)) if (source / CLINIC_KEY).exists() else []
    paired = [
        ExpectedBelt(belt.belt_id, belt.name, belt.certificate.stat().st_mtime)
        for belt in paired_belts(source)
    ]
    return paired + at_homes


def _at_homes(folder: Path) -> Iterator[ExpectedBelt]:
    """A home that has named no belt yet stands for one."""
    from base_station.clinic.ledger import Ledger
    from base_station.clinic.registry import ClinicState

    with Ledger(folder) as ledger:
        clinic = ClinicState(ledger)
        for home in (each for each in clinic.registry.homes if not each.revoked):
            problem = ""
            if wanted := clinic.instructions_for(home).wanted:
                problem = f"parcels missing from the storage: {len(wanted):,}"
            elif clinic.notices_since(time.time() - _NOTICES_COUNT_FOR_S, home):
                problem = "files were changed in the storage; see `somasound clinic status`"
            belts = [(belt.id, belt.name) for belt in clinic.status_of(home).belts]
            for belt_id, name in belts or [(home.id, "no belt yet")]:
                yield ExpectedBelt(
                    belt_id,
                    name,
                    since_utc_s=home.enrolled_utc_s,
                    home=home.name,
                    home_heard_utc_s=clinic.heard(home),
                    delivery_problem=problem,
                )
