"""The station's side of the bench: a belt's health, errors, check-up and live readings."""

from collections.abc import Callable
from typing import TypeVar

from pydantic import ValidationError

from edge_runtime.belt.health import Health
from edge_runtime.belt.microphone_checks import Finding, TapTest
from edge_runtime.belt.readings import Reading
from edge_runtime.errors import SomasoundError
from firmware_bridge import messages
from firmware_bridge.client import Conversation, Peer
from firmware_bridge.errors import Refused

_ASK_AGAIN_S = 0.2
_MAX_EMPTY_REPLIES = 40  # about 20 s

R = TypeVar("R", bound=messages.Reply)


def ask_bench(peer: Peer, request: messages.BenchRequest, kind: type[R]) -> Conversation[R]:
    """For the first request of a conversation, which a belt of release 0.2.0 does not know."""
    try:
        return (yield from peer.ask(request, kind))
    except Refused as error:
        if "does not match any of the expected tags" in str(error):
            raise SomasoundError(
                f"{peer.name} runs software too old for this; provision its card again"
            ) from error
        raise


def get_health(peer: Peer) -> Conversation[Health]:
    status = yield from peer.ask(messages.GetStatus(), messages.Status)
    try:
        return Health.model_validate(status.health)
    except ValidationError as error:
        raise SomasoundError("its health is in an unknown form; upgrade somasound") from error


def get_errors(peer: Peer) -> Conversation[messages.Errors]:
    return ask_bench(peer, messages.GetErrors(), messages.Errors)


def follow_readings(peer: Peer, on_reading: Callable[[str, Reading], bool]) -> Conversation[None]:
    """Give `on_reading` the belt's state and each new reading, for as long as it returns True."""
    reply = yield from ask_bench(peer, messages.GetReadings(), messages.Readings)
    empty_replies = 0  # What the first reply holds was meant for an earlier viewer.
    while reply.state != "stopped" and empty_replies < _MAX_EMPTY_REPLIES:
        peer.send_later(messages.GetReadings(), _ASK_AGAIN_S)
        reply = yield from peer.expect(messages.Readings)
        empty_replies = 0 if reply.readings else empty_replies + 1
        for reading in reply.readings:
            if not on_reading(reply.problem or reply.state, reading):
                return
    cause = reply.problem or "its service is not running"
    raise SomasoundError(f"{peer.name} gives no readings ({cause}); see: somasound belt errors")


def check_up(
    peer: Peer, report: Callable[[Finding], None], prompt: Callable[[str], None] | None
) -> Conversation[None]:
    """With `prompt`, also ask for a tap on each microphone."""
    reply = yield from ask_bench(peer, messages.Examine(afresh=True), messages.Findings)
    reported = 0
    while True:
        for finding in reply.findings[reported:]:
            report(Finding(*finding))
        if reply.done:
            break
        reported = len(reply.findings)
        peer.send_later(messages.Examine(afresh=False), _ASK_AGAIN_S)
        reply = yield from peer.expect(messages.Findings)
    if prompt:
        yield from _test_taps(peer, report, TapTest(prompt))


def _test_taps(peer: Peer, report: Callable[[Finding], None], taps: TapTest) -> Conversation[None]:
    def on_reading(state: str, reading: Reading) -> bool:
        if not reading.microphones:
            raise SomasoundError(f"the belt hears no taps ({state}); mend that, and try again")
        if finding := taps.feed(reading.microphones):
            report(finding)
        return not taps.done

    return follow_readings(peer, on_reading)
