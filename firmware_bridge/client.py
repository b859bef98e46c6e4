"""The station's end of one link: bytes in, bytes out.

What to say is written as a generator, which yields whenever it waits for the belt's next reply.
"""

import secrets
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Generic, TypeVar

from firmware_bridge.errors import BadMessage, LinkDropped, NoAnswer, Refused
from firmware_bridge.frames import VERSION, FrameReader
from firmware_bridge.messages import Refusal, Reply, Request, parse_reply
from firmware_bridge.pairing import STATION_CERTIFICATE, STATION_KEY, PairedBelt, require_belts
from firmware_bridge.session import Credentials, Session

FIRST_ANSWER_LIMIT_S = 8

T = TypeVar("T")
R = TypeVar("R", bound=Reply)
Conversation = Generator[None, Reply, T]


class Peer:
    """A belt that has proved who it is."""

    def __init__(self, belt: PairedBelt, session: Session) -> None:
        self.belt_id, self.name, self._session = belt.belt_id, belt.name, session
        self._now_s = 0.0
        self._postponed: Request | None = None
        self._postponed_until_s = 0.0

    def send(self, request: Request) -> None:
        self._session.send(request.encode())

    def send_later(self, request: Request, delay_s: float) -> None:
        self._postponed, self._postponed_until_s = request, self._now_s + delay_s

    def tick(self, now_s: float) -> None:
        self._now_s = now_s
        if self._postponed and now_s >= self._postponed_until_s:
            self.send(self._postponed)
            self._postponed = None

    def expect(self, kind: type[R]) -> Conversation[R]:
        reply = yield
        if isinstance(reply, Refusal):
            raise Refused(f"{self.name} refused: {reply.problem}")
        if not isinstance(reply, kind):
            raise BadMessage(f"{self.name} answered with an unexpected {reply.type!r}")
        return reply

    def ask(self, request: Request, kind: type[R]) -> Conversation[R]:
        self.send(request)
        return (yield from self.expect(kind))


class Client(Generic[T]):
    result: T  # set once `done`

    def __init__(
        self, station: Path, talk: Callable[[Peer], Conversation[T]], now_s: float
    ) -> None:
        self._belts = {belt.belt_id: belt for belt in require_belts(station)}
        pinned = [belt.certificate for belt in self._belts.values()]
        credentials = Credentials(
            station / STATION_CERTIFICATE, station / STATION_KEY, pinned, on_belt=False
        )
        self._id = secrets.randbits(32)
        self.session = Session(self._id, credentials, now_s)
        self._reader = FrameReader()
        self._talk = talk
        self._conversation: Conversation[T] | None = None
        self._peer: Peer | None = None
        self._answer_by_s: float | None = now_s + FIRST_ANSWER_LIMIT_S
        self.done = False
        self.wire_bytes = 0  # in both directions

    def exchange(self, data: bytes, now_s: float) -> bytes:
        if self._peer:
            self._peer.tick(now_s)
        for frame in self._reader.feed(data):
            if not frame.from_belt or frame.session != self._id or self.done:
                continue
            if frame.version != VERSION:
                raise BadMessage(
                    f"the belt speaks wire version {frame.version} and this station {VERSION};"
                    " upgrade the older one"
                )
            self._answer_by_s = None
            self._advance(self.session.receive(frame, now_s))
        if self._answer_by_s is not None and now_s > self._answer_by_s:
            raise NoAnswer("no belt answered; check that it is switched on and has started")
        if self.session.expired(now_s):
            raise LinkDropped("nothing gets through any more; check the cable, or come nearer")
        output = self.close() if self.done else self.session.outgoing(now_s)
        self.wire_bytes += len(data) + len(output)
        return output

    def close(self) -> bytes:
        """End a conversation that was broken off, so that it lets go of what it holds."""
        if self._conversation:
            self._conversation.close()
        return self.session.stream.close()

    def _advance(self, replies: list[bytes]) -> None:
        if self.session.peer_id is None:
            return
        try:
            if self._conversation is None:
                self._peer = Peer(self._belts[self.session.peer_id], self.session)
                self._conversation = self._talk(self._peer)
                next(self._conversation)
            for reply in replies:
                self._conversation.send(parse_reply(reply))
        except StopIteration as end:
            self.result, self.done = end.value, True
