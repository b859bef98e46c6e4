"""One notification for new alerts. Mail is not private, so it names no wearer and no cause."""

from collections.abc import Sequence
from pathlib import Path

from base_station.oversight.alert_state import AlertState
from base_station.oversight.overview import BeltOverview
from edge_runtime.errors import SomasoundError


def set_up(folder: Path, urls: Sequence[str]) -> None:
    """The addresses are kept only once a test message has gone to them."""
    state = AlertState.read(folder)
    if urls:
        _send(
            urls, "somasound: notifications work", "You will be told when a belt needs attention."
        )
    state.notify_urls, state.notified = list(urls), []
    state.write(folder)


def notify(folder: Path, belts: Sequence[BeltOverview]) -> None:
    """One message for all new alerts. One that could not be sent goes next time."""
    state = AlertState.read(folder)
    alerts = [f"{belt.expected.id} {a.kind} {a.subject}" for belt in belts for a in belt.alerts]
    if not state.notify_urls or set(alerts) == set(state.notified):
        return
    if not set(alerts) <= set(state.notified):
        troubled = sum(bool(belt.alerts) for belt in belts)
        body = (
            f"Belts that need attention: {troubled}. Run `somasound fleet` to see which, and why."
        )
        _send(state.notify_urls, "somasound: a belt needs attention", body)
    state.notified = alerts
    state.write(folder)


def accept_damage(folder: Path, belts: Sequence[BeltOverview]) -> None:
    """Lost records never come back, so their alert lasts until someone has seen it."""
    state = AlertState.read(folder)
    state.seen_damage |= {belt.expected.id: belt.damage for belt in belts}
    state.write(folder)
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
