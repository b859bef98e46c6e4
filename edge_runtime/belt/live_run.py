"""One run on the belt: one wearer and one setup, from captured words to the log."""

from collections import Counter

from edge_runtime import i2s
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.belt.log_writer import LogWriter
from edge_runtime.belt.setup import Setup
from edge_runtime.i2s import Gap
from edge_runtime.log.records import USABLE, Charge, ClockPoint, Coverage, Mark, channels_in
from edge_runtime.pipeline import Batch, Pipeline, describe_run
from edge_runtime.signal.quality import CHANNEL_FAULTS
from edge_runtime.sources.live import Captured, to_frames

_CLOCK_POINT_FRAMES = 600 * i2s.RATE_HZ
_FAULT_FRAMES = 20 * i2s.RATE_HZ  # A channel that stays unusable for this long needs attention.


class LiveRun:
    def __init__(
        self,
        folder: BeltFolder,
        setup: Setup,
        wearer: str,
        recording: str | None,
        gaps: Counter,
        *,
        emulated: bool = False,
    ) -> None:
        config, quota_bytes = setup.config, setup.config.quota_mb * 10**6
        run = describe_run(setup.assignments, config.sites, wearer, recording)
        self._run = run.model_copy(update={"emulated": emulated})
        self.pipeline = Pipeline(len(config.sites), setup.assignments, config.shirt_rules)
        self._gaps = gaps
        self._latest = self._logged = ClockPoint(0, 0)
        self._usable_until = dict.fromkeys(config.channels, 0)
        self.writer = LogWriter(folder, quota_bytes)
        self.writer.check()
        self.faulty_channels: dict[int, str] = {}
        self.gap_reason: str | None = "starting"

    def feed(self, captured: Captured) -> Batch:
        """Return the records that this block has settled."""
        if self.writer.run is None:
            self._run = self._run.model_copy(update={"monotonic_start_ns": captured.start_ns})
            self.writer.run = self._run
            self.writer.write([])
        block = captured.block
        reason = block.reason if isinstance(block, Gap) else None
        if reason and reason != self.gap_reason:
            self._gaps[reason] += 1
        self.gap_reason = reason
        batch = self.pipeline.feed(block)
        elapsed = to_frames(captured.end_ns - self._run.monotonic_start_ns)
        self._latest = ClockPoint(self.pipeline.position, elapsed)
        if batch:
            clock_is_due = self._latest.sample - self._logged.sample >= _CLOCK_POINT_FRAMES
            self._store(batch, with_clock=clock_is_due)
        return batch

    def mark(self, kind: str, monotonic_ns: int) -> None:
        elapsed = to_frames(monotonic_ns - self._run.monotonic_start_ns)
        sample = self._latest.sample + elapsed - self._latest.monotonic_sample
        self.writer.write([Mark(kind, max(0, sample))])

    def note_charge(self, percent: int, state: str) -> None:
        if self.writer.run:
            self.writer.write([Charge(percent, state, self._latest.sample)])

    def close(self) -> None:
        try:
            if self.writer.run:
                self._store(self.pipeline.finish(), with_clock=True)
        finally:
            self.writer.close()

    def _store(self, batch: Batch, with_clock: bool) -> None:
        self.writer.write([*batch, self._latest] if with_clock else batch)
        if with_clock:
            self._logged = self._latest
        for record in batch:
            if isinstance(record, Coverage):
                self._note_faults(record)

    def _note_faults(self, coverage: Coverage) -> None:
        for channel in channels_in(coverage.channel_mask):
            if coverage.state not in CHANNEL_FAULTS:
                self._usable_until[channel] = coverage.end_sample
                if coverage.state == USABLE:
                    self.faulty_channels.pop(channel, None)
            elif coverage.end_sample - self._usable_until[channel] >= _FAULT_FRAMES:
                self.faulty_channels[channel] = coverage.state
