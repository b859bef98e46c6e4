"""The one signal path: I2S words in, events and coverage out."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from edge_runtime import clock, i2s
from edge_runtime.detectors.methods import Assignment
from edge_runtime.i2s import Gap, Source, Words
from edge_runtime.log.records import Coverage, Run, mask_of
from edge_runtime.shirt import ShirtRules
from edge_runtime.shirt.levels import ChannelReading
from edge_runtime.stretch import Batch, Stretch

# Work is done in ticks counted from a stretch's start, so block sizes cannot change a result.
TICK_FRAMES = i2s.RATE_HZ
_GAP_RECORD_FRAMES = 10 * i2s.RATE_HZ


def describe_run(
    assignments: Sequence[Assignment],
    sites: Sequence[str],
    wearer: str = "",
    recording: str | None = None,
) -> Run:
    """The record of a run that starts now, with one site for each channel."""
    return Run(
        boot_id=clock.boot_id(),
        monotonic_start_ns=clock.monotonic_ns(),
        wearer=wearer,
        sites=tuple(sites),
        tasks=tuple(
            tuple(job.bundle.description.task for job in assignments if channel in job.channels)
            for channel in range(1, len(sites) + 1)
        ),
        models={job.bundle.model_id: job.bundle.summary for job in assignments},
        recording=recording,
    )


def listen(
    source: Source, assignments: Sequence[Assignment], rules: ShirtRules | None = None
) -> Iterator[Batch]:
    """Yield records in batches that belong in one commit: coverage with the events in it."""
    pipeline = Pipeline(source.channels, assignments, rules)
    with _blas().limit(limits=1):  # The products are too small to repay a thread pool.
        try:
            for block in source:
                if batch := pipeline.feed(block):
                    yield batch
        except Exception:
            # What was heard before a source failed is still good.
            if batch := pipeline.finish():
                yield batch
            raise
        if batch := pipeline.finish():
            yield batch


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class Pipeline:
    """One run. A gap ends the current stretch, so nothing is analysed across it."""

    def __init__(
        self, channels: int, assignments: Sequence[Assignment], rules: ShirtRules | None = None
    ) -> None:
        self._channels, self._assignments, self._rules = channels, assignments, rules
        self._stretch: Stretch | None = None
        self._gap: Coverage | None = None  # still growing
        self._partial_tick: Words = np.empty((0, channels), np.int32)
        self._partial_frames = 0
        self.position = 0  # samples since the run began

    def feed(self, block: Words | Gap) -> Batch:
        if isinstance(block, Gap):
            return self._skip(block)
        batch = []
        if self._stretch is None:
            batch = self.finish()
            self._stretch = Stretch(self.position, self._channels, self._assignments, self._rules)
        self.position += len(block)
        while len(block):
            room = TICK_FRAMES - self._partial_frames
            piece, block = block[:room], block[room:]
            if len(piece) < TICK_FRAMES:
                if not len(self._partial_tick):  # A live belt's blocks are whole ticks.
                    # Laid out as the blocks are, so that filling it is a plain copy.
                    self._partial_tick = np.empty_like(piece, shape=(TICK_FRAMES, self._channels))
                self._partial_tick[self._partial_frames :][: len(piece)] = piece
                self._partial_frames = (self._partial_frames + len(piece)) % TICK_FRAMES
                if self._partial_frames:
                    break
                piece = self._partial_tick
            batch += self._stretch.feed(piece)
        return batch

    def finish(self) -> Batch:
        """Settle everything heard so far. Feeding may go on afterwards."""
        stretch, rest, gap = self._stretch, self._partial_tick[: self._partial_frames], self._gap
        self._stretch, self._partial_frames, self._gap = None, 0, None
        if stretch is None:
            return [gap] if gap else []
        return (stretch.feed(rest) if len(rest) else []) + stretch.finish()

    def readings(self) -> dict[int, ChannelReading]:
        """How each microphone of a shirt is doing now. There are none during a gap."""
        return self._stretch.readings() if self._stretch else {}

    def _skip(self, gap: Gap) -> Batch:
        """Gaps of one kind are joined, so that a long pause takes few records."""
        batch = [] if self._gap and self._gap.state == gap.reason else self.finish()
        start = self._gap.start_sample if self._gap else self.position
        self.position += gap.frames
        channels = self._rules.channels if self._rules else range(1, self._channels + 1)
        self._gap = Coverage(mask_of(channels), gap.reason, start, self.position)
        return batch + self.finish() if self.position - start >= _GAP_RECORD_FRAMES else batch
