"""Live words on an unbroken timeline: whatever was not captured is a gap of its true length."""

import queue
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import numpy as np

from edge_runtime import clock, i2s
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Gap, Words
from edge_runtime.sources.alsa import Deliver

SETTLE_FRAMES = i2s.RATE_HZ  # Microphones wake with a thump whenever their clock starts.
BLOCK_FRAMES = i2s.RATE_HZ
MAX_BACKLOG_BLOCKS = 8
STALL_S = 4.0
RETRY_S = 1.0
_MAX_OVERRUNS_A_MINUTE = 5
_MAX_DRIFT = 0.001  # far beyond any crystal's
_MAX_JITTER_NS = 750_000_000  # more than the card's buffer could explain


class Captured(NamedTuple):
    block: Words | Gap
    start_ns: int  # monotonic
    problem: str = ""

    @property
    def frames(self) -> int:
        return self.block.frames if isinstance(self.block, Gap) else len(self.block)

    @property
    def end_ns(self) -> int:
        return self.start_ns + to_ns(self.frames)


Capture = Generator[Captured, None, None]


class Card(Protocol):
    def capturing(self, deliver: Deliver) -> AbstractContextManager[None]: ...


def to_ns(frames: int) -> int:
    return frames * 10**9 // i2s.RATE_HZ


def to_frames(duration_ns: int) -> int:
    return round(duration_ns * i2s.RATE_HZ / 10**9)


def live_capture(card: Card, channels: int) -> Capture:
    """Yields at least every few seconds, and never ends. Words are valid until the next block.

    A lost or stalled card is reopened, and so is one that overran: the Pi 5's receiver can come
    out of an overrun with channels lost or swapped, and only closing the card stops it.
    """
    end_ns, reason = clock.monotonic_ns(), "starting"
    overruns_ns: deque[int] = deque(maxlen=_MAX_OVERRUNS_A_MINUTE)
    while True:
        inbox, problem = _Inbox(channels, reason), ""
        try:
            with card.capturing(inbox.deliver):
                for words, start_ns, gap_reason in inbox.until_overrun():
                    if gap_reason and (frames := to_frames(start_ns - end_ns)) > 0:
                        yield Captured(Gap(frames, gap_reason), end_ns)
                    elif not gap_reason:
                        # A reading is never early and often late, so follow the earliest.
                        start_ns = min(start_ns, end_ns + round(to_ns(len(words)) * _MAX_DRIFT))
                    end_ns = start_ns + to_ns(len(words))
                    yield Captured(words, start_ns)
            reason = "overrun"
            overruns_ns.append(clock.monotonic_ns())
            if len(overruns_ns) == overruns_ns.maxlen and overruns_ns[-1] - overruns_ns[0] < 60e9:
                problem = "the sound card keeps overrunning; stop pigpio and other heavy programs"
        except (SomasoundError, OSError) as error:
            reason, problem = "no_device", str(error)
        if problem:
            time.sleep(RETRY_S)
        gap = Gap(max(1, to_frames(clock.monotonic_ns() - end_ns)), reason)
        yield Captured(gap, end_ns, problem)
        end_ns += to_ns(gap.frames)


def emulated_capture(source: Iterable[Words | Gap]) -> Capture:
    """A source in the card's place. It ends when the source does."""
    started_ns, position = clock.monotonic_ns(), 0
    for block in source:
        captured = Captured(block, started_ns + to_ns(position))
        position += captured.frames
        yield captured


class _Block(NamedTuple):
    words: Words
    start_ns: int
    gap_reason: str  # why some words before these are missing; empty if none are


class _Inbox:
    """Hands words from the card's thread, which never waits for the reader, to the service's.

    It hands them over a second at a time, so that the service wakes no more often than that.
    """

    def __init__(self, channels: int, gap_reason: str) -> None:
        self._channels, self._gap_reason = channels, gap_reason
        self._queue: queue.SimpleQueue[_Block | None] = queue.SimpleQueue()
        self._overran = False
        self._unsettled_frames = SETTLE_FRAMES
        self._expected_ns = self._earliest_ns = 0
        self._spare: deque[Words] = deque(maxlen=1)  # Two blocks take turns, unless some wait.
        self._block = self._empty_block()
        self._filled_frames = self._block_start_ns = 0

    def deliver(self, words: Words, start_ns: int, overrun: bool) -> None:
        late_ns = start_ns - self._expected_ns if self._expected_ns else 0
        if self._overran:
            return
        if overrun or late_ns > _MAX_JITTER_NS:
            self._overran = True
            self._queue.put(None)
            return
        if (early_ns := self._earliest_ns - start_ns) > _MAX_JITTER_NS:
            # No card runs ahead of time, but ALSA's file plug-in does. Hold it to real time.
            time.sleep((early_ns - _MAX_JITTER_NS) / 1e9)
            start_ns = self._earliest_ns
        duration_ns = to_ns(len(words))
        self._expected_ns = start_ns + duration_ns
        self._earliest_ns = max(self._earliest_ns, start_ns) + round(duration_ns * (1 - _MAX_DRIFT))

        used = min(len(words), self._unsettled_frames)
        self._unsettled_frames -= used
        while used < len(words):
            used += self._fill(words[used:], start_ns + to_ns(used))

    def until_overrun(self) -> Iterator[_Block]:
        try:
            while block := self._queue.get(timeout=STALL_S):
                yield block
                self._spare.append(block.words)
        except queue.Empty:
            raise SomasoundError(
                "the sound card has stopped sending; check the overlay, and restart the belt"
            ) from None

    def _fill(self, words: Words, start_ns: int) -> int:
        """Add what fits to the block, and return how many frames that was."""
        filled, frames = self._filled_frames, min(len(words), BLOCK_FRAMES - self._filled_frames)
        self._block[filled : filled + frames] = words[:frames, : self._channels]
        start_ns -= to_ns(filled)
        self._block_start_ns = min(self._block_start_ns, start_ns) if filled else start_ns
        self._filled_frames = (filled + frames) % BLOCK_FRAMES
        if not self._filled_frames:
            self._hand_over()
        return frames

    def _hand_over(self) -> None:
        # Drop blocks until the reader has caught up, as short pieces would cost it the most.
        allowed_backlog = 0 if self._gap_reason == "overloaded" else MAX_BACKLOG_BLOCKS
        if self._queue.qsize() > allowed_backlog:
            self._gap_reason = "overloaded"
        else:
            self._queue.put(_Block(self._block, self._block_start_ns, self._gap_reason))
            self._block, self._gap_reason = self._empty_block(), ""

    def _empty_block(self) -> Words:
        if self._spare:
            return self._spare.pop()
        return np.empty((BLOCK_FRAMES, self._channels), np.int32)
