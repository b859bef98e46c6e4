"""A reliable stream of bytes over frames that may be lost or doubled.

Links keep their order. Every transmission carries a rising stamp, and an acknowledgement repeats
the newest stamp seen, so whatever was stamped earlier and is still missing was lost. Nothing is
sent again on a timer, which makes the stream indifferent to the link's speed.
"""

from functools import partial

from firmware_bridge.frames import MAX_PAYLOAD_BYTES, VERSION, Frame, Kind

WINDOW_FRAMES = 32
POLL_INTERVAL_S = 0.5
_IDLE_POLL_INTERVAL_S = 3
_LOST = 0  # in place of a stamp


class Stream:
    def __init__(self, session: int, *, on_belt: bool, now_s: float) -> None:
        self._frame = partial(Frame, VERSION, on_belt, session=session)
        self._on_belt = on_belt
        self._unsent = bytearray()
        self._in_flight: dict[int, tuple[int, bytes]] = {}  # stamp and payload, by number
        self._next_to_send = self._stamp = 0
        self._out_of_order: dict[int, bytes] = {}
        self._next_to_deliver = self._peer_stamp = 0
        self._owes_ack = False
        self._quiet_since_s = self._advanced_s = now_s

    @property
    def unsent_bytes(self) -> int:
        return len(self._unsent)

    def stalled_for_s(self, now_s: float) -> float:
        """A bad link can pass every short POLL and ACK, and yet never a whole DATA frame."""
        return now_s - self._advanced_s if self._in_flight else 0

    def write(self, data: bytes) -> None:
        self._unsent += data

    def receive(self, frame: Frame, now_s: float) -> bytes:
        """Return the bytes that this frame makes deliverable."""
        if frame.kind == Kind.ACK:
            self._acknowledge(frame, now_s)
            self._quiet_since_s = now_s
            return b""
        self._peer_stamp, self._owes_ack = max(self._peer_stamp, frame.stamp), True
        if frame.kind == Kind.DATA and 0 <= frame.number - self._next_to_deliver < WINDOW_FRAMES:
            self._out_of_order[frame.number] = frame.payload
        delivered = []
        while self._next_to_deliver in self._out_of_order:
            delivered.append(self._out_of_order.pop(self._next_to_deliver))
            self._next_to_deliver += 1
        return b"".join(delivered)

    def outgoing(self, now_s: float) -> bytes:
        frames = [self._ack()] if self._owes_ack else []
        self._owes_ack = False
        if not self._in_flight:
            self._advanced_s = now_s
        oldest = next(iter(self._in_flight), self._next_to_send)
        while self._unsent and self._next_to_send < oldest + WINDOW_FRAMES:
            self._in_flight[self._next_to_send] = _LOST, bytes(self._unsent[:MAX_PAYLOAD_BYTES])
            del self._unsent[:MAX_PAYLOAD_BYTES]
            self._next_to_send += 1
        for number, (stamp, payload) in self._in_flight.items():
            if stamp == _LOST:
                frames.append(self._stamped(Kind.DATA, number, payload, now_s))
                self._in_flight[number] = self._stamp, payload
        # The station polls even with nothing in flight, to learn of a belt that restarted.
        poll_after_s = POLL_INTERVAL_S if self._in_flight else _IDLE_POLL_INTERVAL_S
        if now_s - self._quiet_since_s >= poll_after_s and (self._in_flight or not self._on_belt):
            frames.append(self._stamped(Kind.POLL, oldest, b"", now_s))
        return b"".join(frame.encode() for frame in frames)

    def close(self) -> bytes:
        return self._frame(Kind.CLOSE).encode()

    def _stamped(self, kind: Kind, number: int, payload: bytes, now_s: float) -> Frame:
        self._stamp += 1
        self._quiet_since_s = now_s
        return self._frame(kind, stamp=self._stamp, number=number, payload=payload)

    def _ack(self) -> Frame:
        held = sum(1 << (number - self._next_to_deliver) for number in self._out_of_order)
        return self._frame(
            Kind.ACK,
            stamp=self._peer_stamp,
            number=self._next_to_deliver,
            payload=held.to_bytes(WINDOW_FRAMES // 8) if held else b"",
        )

    def _acknowledge(self, ack: Frame, now_s: float) -> None:
        held = int.from_bytes(ack.payload)
        for number, (stamp, payload) in list(self._in_flight.items()):
            if number < ack.number or held >> (number - ack.number) & 1:
                del self._in_flight[number]
                self._advanced_s = now_s
            elif stamp <= ack.stamp:
                self._in_flight[number] = _LOST, payload
