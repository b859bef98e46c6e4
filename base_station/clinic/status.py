"""The clinic's homes, orders and notices, as its last collection left them."""

import time
from datetime import datetime
from pathlib import Path
from typing import Any

from base_station.clinic.documents import EnrolledHome, Order, Progress
from base_station.clinic.ledger import Ledger
from base_station.clinic.registry import ClinicState, require_clinic
from base_station.export.cells import one_line

_NOTICES_SHOWN_FOR_S = 30 * 86_400


def clinic_status(folder: Path) -> dict[str, Any]:
    require_clinic(folder)
    with Ledger(folder) as ledger:
        clinic = ClinicState(ledger)
        names = {home.id: home.name for home in clinic.registry.homes}
        notices = clinic.notices_since(time.time() - _NOTICES_SHOWN_FOR_S)
        return {
            "collected": _moment(ledger.get("collected_utc_s")),
            "homes": [_home(clinic, home) for home in clinic.registry.homes],
            "notices": [
                {"time": _moment(utc_s), "home": names.get(home), "text": text}
                for utc_s, home, text in notices
            ],
        }


def describe_status(status: dict[str, Any]) -> str:
    lines = [f"Last collection: {status['collected'] or 'none'}"]
    for home in status["homes"]:
        state = f"last delivered {home['heard']}" if home["heard"] else "has not delivered yet"
        lines.append(f"{home['name']}: {'revoked' if home['revoked'] else state}")
        if home["missing_parcels"]:
            lines.append(f"  parcels missing: {home['missing_parcels']:,}")
        for order in home["orders"]:
            state = " ".join(filter(None, [order["state"], order["reached"]]))
            detail = f" ({order['detail']})" if order["detail"] else ""
            lines.append(f"  {order['kind']} {order['subject']}: {state}{detail}")
    for notice in status["notices"]:
        lines.append(f"Notice, {notice['time']}, {notice['home'] or 'clinic'}: {notice['text']}")
    return "\n".join(map(one_line, lines))


def _home(clinic: ClinicState, home: EnrolledHome) -> dict[str, Any]:
    status = clinic.status_of(home)
    progress = status.progress | home.outcomes
    unreached = Progress()
    if home.revoked:
        unreached = Progress(state="failed", detail="the home is revoked; see to its belts by hand")
        progress = home.outcomes
    return {
        "name": home.name,
        "revoked": home.revoked,
        "heard": _moment(clinic.heard(home)),
        "belts": [belt.name for belt in status.belts],
        "missing_parcels": len(clinic.instructions_for(home).wanted),
        "orders": [_order(order, progress.get(order.id, unreached)) for order in home.orders],
    }


def _order(order: Order, progress: Progress) -> dict[str, Any]:
    return {
        **order.model_dump(include={"kind", "subject", "belt"}),
        "made": _moment(order.made_utc_s),
        "state": progress.state,
        "detail": progress.detail,
        "reached": _moment(progress.utc_s),
    }


def _moment(utc_s: float | None) -> str | None:
    return datetime.fromtimestamp(utc_s).astimezone().isoformat(" ", "seconds") if utc_s else None
