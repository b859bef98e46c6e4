"""What a tester reads after each replayed file."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from base_station.wording import in_words
from edge_runtime import i2s
from edge_runtime.detectors.heart.finding import KIND_WORDS
from edge_runtime.log.records import USABLE, Event, channels_in
from edge_runtime.pipeline import Batch


class Totals:
    """What a run's batches add up to, in memory that does not grow with its length."""

    def __init__(self) -> None:
        self.duration_s = 0.0
        self.events: Counter[str] = Counter()  # by kind
        self.unusable_s: dict[tuple[int, str], float] = defaultdict(float)  # by channel and reason
        # For each channel, how many heart clips got each kind and score.
        self.clips: dict[int, Counter[tuple[str, float]]] = defaultdict(Counter)

    def add(self, batch: Batch) -> None:
        for record in batch:
            if isinstance(record, Event):
                self.events[record.kind] += 1
                if record.kind in KIND_WORDS:
                    self.clips[record.channel][record.kind, record.score] += 1
                continue
            self.duration_s = max(self.duration_s, record.end_sample / i2s.RATE_HZ)
            if record.state != USABLE:
                seconds = (record.end_sample - record.start_sample) / i2s.RATE_HZ
                for channel in channels_in(record.channel_mask):
                    self.unusable_s[channel, record.state] += seconds


def summary_lines(totals: Totals) -> Iterator[str]:
    counts = ", ".join(
        f"{in_words(kind)}: {count:,}" for kind, count in totals.events.most_common()
    )
    yield f"{totals.duration_s:,.1f} s; {counts or 'no events'}"

    channels_by_loss = defaultdict(list)
    for (channel, state), seconds in sorted(totals.unusable_s.items()):
        channels_by_loss[f"{seconds:,.2f} s ({in_words(state)})"].append(channel)
    for loss, channels in channels_by_loss.items():
        yield f"{channels_in_words(channels)}: unusable for {loss}"


def channels_in_words(channels: Sequence[int]) -> str:
    noun = "channel" if len(channels) == 1 else "channels"
    return f"{noun} {', '.join(map(str, channels))}"
