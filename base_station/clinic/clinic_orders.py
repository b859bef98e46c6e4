"""Sending homes orders for their belts. Deletions are passed on by each collection."""

from collections.abc import Sequence
from pathlib import Path

from base_station.clinic.collecting import collect_from
from base_station.clinic.registry import Clinic
from base_station.fleet.updating import build_package
from edge_runtime.belt.folder import valid_pseudonym
from edge_runtime.errors import SomasoundError


def order_assignment(clinic: Clinic, home_name: str, wearer: str | None, belt: str | None) -> str:
    home, wearer = clinic.home(home_name), valid_pseudonym(wearer)
    if wearer in {*clinic.store.deleted_wearers(), *clinic.registry.deleted_wearers}:
        raise SomasoundError(f"{wearer} was deleted and cannot be used again; choose another")
    for other in clinic.registry.homes:
        if other is home or other.revoked:
            continue
        wearing = {each.health.get("wearer") for each in clinic.status_of(other).belts}
        due = {order.subject for order in other.open_orders if order.kind == "assign"}
        if wearer in wearing | due:
            raise SomasoundError(
                f"{wearer} has a belt at {other.name}, and two people must not share a pseudonym;"
                " choose another, or give that belt to someone else first"
            )
    clinic.order(home, "assign", wearer, belt)
    collect_from(clinic, home)
    return wearer


def order_update(
    clinic: Clinic, home_names: Sequence[str], files: Sequence[str], belt: str | None
) -> None:
    homes = [clinic.home(name) for name in dict.fromkeys(home_names)]
    content, subject = build_package(files), ", ".join(Path(file).name for file in files)
    for order in [clinic.order(home, "update", subject, belt) for home in homes]:
        clinic.ledger.add_package(order.id, content)
    clinic.save()
    for home in homes:
        collect_from(clinic, home)
