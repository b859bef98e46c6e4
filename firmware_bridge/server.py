"""The belt's end of one link: bytes in, bytes out."""

from collections.abc import Callable
from pathlib import Path

from edge_runtime.errors import SomasoundError
from firmware_bridge.frames import VERSION, Frame, FrameReader, Kind
from firmware_bridge.pairing import BELT_CERTIFICATE, BELT_KEY, STATION_CERTIFICATE
from firmware_bridge.session import MAX_MESSAGE_BYTES, Credentials, Session

_MAX_HANDSHAKES = 8
_MAX_UNSENT_BYTES = 4 * MAX_MESSAGE_BYTES


def belt_credentials(keys: Path) -> Credentials:
    if not (keys / STATION_CERTIFICATE).exists():
        raise SomasoundError(
            f"{keys}: this belt is not paired; run `somasound belt provision` or `belt pair`"
        )
    return Credentials(
        keys / BELT_CERTIFICATE, keys / BELT_KEY, [keys / STATION_CERTIFICATE], on_belt=True
    )


class Server:
    """Handshakes go on side by side, so a peer that never finishes one blocks nobody."""

    def __init__(self, keys: Path, answer: Callable[[bytes], bytes]) -> None:
        self._keys, self._answer = keys, answer
        self._reader = FrameReader()
        self._sessions: dict[int, Session] = {}

    @property
    def is_idle(self) -> bool:
        """Then nothing is due until bytes arrive."""
        return not self._sessions

    @property
    def has_station(self) -> bool:
        return any(session.peer_id for session in self._sessions.values())

    def exchange(self, data: bytes, now_s: float) -> bytes:
        output = [self._receive(frame, now_s) for frame in self._reader.feed(data)]
        self._sessions = {
            number: session
            for number, session in self._sessions.items()
            if not session.expired(now_s) and session.stream.unsent_bytes < _MAX_UNSENT_BYTES
        }
        return b"".join(output + [session.outgoing(now_s) for session in self._sessions.values()])

    def _receive(self, frame: Frame, now_s: float) -> bytes:
        if frame.from_belt:
            return b""
        closing = Frame(VERSION, from_belt=True, kind=Kind.CLOSE, session=frame.session)
        if frame.version != VERSION:
            return closing.encode()
        if frame.session not in self._sessions:
            if frame.number or frame.kind not in (Kind.DATA, Kind.POLL):
                return closing.encode() if frame.kind == Kind.POLL else b""
            self._open(frame.session, now_s)
        session = self._sessions[frame.session]
        try:
            for request in session.receive(frame, now_s):
                self._sessions = {frame.session: session}  # Any older session is a dead one.
                session.send(self._answer(request))
        except SomasoundError:
            del self._sessions[frame.session]
            if frame.kind != Kind.CLOSE:
                return session.outgoing(now_s) + closing.encode()  # TLS's alert says why.
        return b""

    def _open(self, number: int, now_s: float) -> None:
        handshakes = [key for key, session in self._sessions.items() if session.peer_id is None]
        if len(handshakes) >= _MAX_HANDSHAKES:
            del self._sessions[handshakes[0]]
        # Read each time, so that a new pairing takes effect at once.
        self._sessions[number] = Session(number, belt_credentials(self._keys), now_s)
