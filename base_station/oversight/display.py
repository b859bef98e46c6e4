"""The overview in the terminal, as JSON, as a page, and as a page for the wearer."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from base_station.export.cells import one_line
from base_station.oversight.overview import BeltOverview
from base_station.pages import write_page
from edge_runtime.belt.wording import describe_battery
from edge_runtime.errors import SomasoundError

_ADVICE = {
    "silence": "The box has not been in touch for a while. Charge it, switch it on, and put it near"
    " the base station. Check that the base station is on too.",
    "damage": "The box had trouble saving. Please tell your study team.",
    "microphone": "A microphone is not picking up well. Check that the shirt fits closely, on bare"
    " skin, and that its cable is plugged in. If this message stays, tell your study team.",
    "wear": "The shirt was worn only a little in the last days. If it is uncomfortable, your study"
    " team would like to know.",
}


def as_json(belt: BeltOverview) -> dict[str, Any]:
    return {
        "name": belt.expected.name,
        "id": belt.expected.id,
        "last_sync": _last_sync(belt),
        "backlog": belt.backlog,
        "faults": belt.faults,
        "health": belt.health,
        "home": belt.expected.home,
        "wearer": belt.wearer,
        "alerts": [{"kind": alert.kind, "text": alert.text} for alert in belt.alerts],
        "days": {
            str(day.day): {
                "least_wear_h": round(day.least_h, 3),
                "most_wear_h": round(day.most_h, 3),
                "complete": day.complete,
            }
            for day in belt.days
        },
        "usable_while_worn": {each.title: each.usable_share for each in belt.microphones},
        "lost_records": sum(loss.records for loss in belt.losses),
    }


def describe(belts: Sequence[BeltOverview]) -> str:
    lines = []
    for belt in belts:
        rows = [("ATTENTION", alert.text) for alert in belt.alerts]
        rows += _facts(belt).items()
        if belt.days:
            rows.append(("worn", ", ".join(f"{day.day:%a} {day.amount}" for day in belt.days)))
        if belt.microphones:
            shares = (f"{each.title} {each.usable_share:.0%}" for each in belt.microphones)
            rows.append(("usable", ", ".join(shares)))
        lines += [belt.title, *(f"  {name:11}{value}" for name, value in rows)]
    return "\n".join(map(one_line, lines))  # Names come from homes, and may hold control codes.


def write_fleet_page(belts: Sequence[BeltOverview], out: Path) -> None:
    write_page(out, "fleet.html", belts=belts, facts=_facts, now=_now())


def write_wearer_page(belts: Sequence[BeltOverview], wearer: str | None, out: Path) -> None:
    wearers = sorted({belt.wearer for belt in belts if belt.wearer})
    choices = ", ".join(wearers) or "none"
    if wearer is None and len(wearers) > 1:
        raise SomasoundError(f"choose who it is for with --wearer: {choices}")
    if wearer is None and wearers:  # A spare belt may have synced later than theirs.
        wearer = wearers[0]
    own = [belt for belt in belts if wearer in (None, belt.wearer)]
    if not own:
        raise SomasoundError(f"no belt is assigned to {wearer!r} now; the wearers are: {choices}")
    belt = max(own, key=lambda each: each.last_sync.timestamp() if each.last_sync else 0)
    kinds = {alert.kind for alert in belt.alerts}
    advice = [sentence for kind, sentence in _ADVICE.items() if kind in kinds]
    if belt.health.get("problem") or belt.health.get("panel_problem"):
        advice.append("The box has a fault. Please tell your study team.")
    write_page(out, "wearer.html", belt=belt, advice=advice, now=_now())


def _facts(belt: BeltOverview) -> dict[str, str]:
    if belt.last_sync is None:
        return {"last sync": "never synced"}
    health = belt.health
    facts = {
        "last sync": str(_last_sync(belt)),
        "backlog": f"{belt.backlog:,} records",
        "wearer": belt.wearer or "none",
    }
    if (percent := health.get("battery_percent")) is not None:
        charging, hours = health.get("battery_charging", False), health.get("battery_hours")
        facts["battery"] = describe_battery(percent, charging, hours)
    if "free_bytes" in health:
        facts["free"] = f"{health['free_bytes'] / 1e9:.1f} GB"
    versions = {"somasound": health.get("software", "unknown"), **health.get("models", {})}
    facts["versions"] = ", ".join(f"{name} {version}" for name, version in versions.items())
    facts["faults"] = "; ".join(belt.faults) or "none at the last sync"
    return facts


def _last_sync(belt: BeltOverview) -> str | None:
    return belt.last_sync.isoformat(" ", "seconds") if belt.last_sync else None


def _now() -> str:
    return f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}"
