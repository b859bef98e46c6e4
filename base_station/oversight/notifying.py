"""Telling someone, once, that a look is due. Mail is not private, so it says no more than that."""

from collections.abc import Sequence
from pathlib import Path

from base_station.oversight.memory import Memory
from base_station.oversight.overview import BeltOverview
from edge_runtime.errors import SomasoundError


def set_up(folder: Path, urls: Sequence[str]) -> None:
    """The addresses are kept only once a test message has gone to them."""
    memory = Memory.read(folder)
    if urls:
        _send(
            urls, "somasound: notifications work", "You will be told when a belt needs attention."
        )
    memory.notify_urls, memory.notified = list(urls), []
    memory.write(folder)


def notify(folder: Path, belts: Sequence[BeltOverview]) -> None:
    """One message for all new alerts. One that could not be sent goes next time."""
    memory = Memory.read(folder)
    alerts = [f"{belt.expected.id} {a.kind} {a.subject}" for belt in belts for a in belt.alerts]
    if not memory.notify_urls or set(alerts) == set(memory.notified):
        return
    if not set(alerts) <= set(memory.notified):
        troubled = sum(bool(belt.alerts) for belt in belts)
        body = (
            f"Belts that need attention: {troubled}. Run `somasound fleet` to see which, and why."
        )
        _send(memory.notify_urls, "somasound: a belt needs attention", body)
    memory.notified = alerts
    memory.write(folder)


def accept_damage(folder: Path, belts: Sequence[BeltOverview]) -> None:
    """Lost records never come back, so their alert lasts until someone has seen it."""
    memory = Memory.read(folder)
    memory.seen_damage |= {belt.expected.id: belt.damage for belt in belts}
    memory.write(folder)
    for belt in belts:
        belt.seen_damage = belt.damage
        belt.alerts = [alert for alert in belt.alerts if alert.kind != "damage"]


def _send(urls: Sequence[str], title: str, body: str) -> None:
    import apprise

    sender = apprise.Apprise()
    for number, url in enumerate(urls, 1):
        if not sender.add(url):
            raise SomasoundError(
                f"Apprise cannot read address {number}; for mail, write it as"
                " mailtos://USER:PASSWORD@SERVER?to=ADDRESS"
            )
    if not sender.notify(body, title):
        raise SomasoundError("the notification was not sent; check its address, and the network")
