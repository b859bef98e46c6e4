"""What a tester reads after each replayed file."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from base_station.wording import in_words
from edge_runtime import i2s
from edge_runtime.detectors.heart.finding import murmur_finding, too_short
from edge_runtime.log.records import USABLE, Event, Run, channels_in
from edge_runtime.pipeline import Batch


class Totals:
    """What a run's batches add up to, in memory that does not grow with its length."""

    def __init__(self) -> None:
        self.duration_s = 0.0
        self.events: Counter[tuple[int, str]] = Counter()  # by channel and kind
        self.unusable_s: dict[tuple[int, str], float] = {}  # by channel and reason

    def add(self, batch: Batch) -> None:
        for record in batch:
            if isinstance(record, Event):
                self.events[record.channel, record.kind] += 1
                continue
            self.duration_s = max(self.duration_s, record.end_sample / i2s.RATE_HZ)
            if record.state != USABLE:
                seconds = (record.end_sample - record.start_sample) / i2s.RATE_HZ
                for channel in channels_in(record.channel_mask):
                    key = channel, record.state
                    self.unusable_s[key] = self.unusable_s.get(key, 0) + seconds

    def kinds(self, channel: int | None = None) -> Counter[str]:
        counts: Counter[str] = Counter()
        for (own, kind), count in sorted(self.events.items()):
            if channel in (None, own):
                counts[kind] += count
        return counts


def summary_lines(run: Run, totals: Totals) -> Iterator[str]:
    counts = ", ".join(f"{in_words(kind)}: {count:,}" for kind, count in totals.kinds().items())
    yield f"{totals.duration_s:,.1f} s; {counts or 'no events'}"

    alike = defaultdict(list)
    for (channel, state), seconds in sorted(totals.unusable_s.items()):
        alike[f"{seconds:,.2f} s ({in_words(state)})"].append(str(channel))
    for loss, channels in alike.items():
        yield f"channel{'s' * (len(channels) > 1)} {', '.join(channels)}: unusable for {loss}"

    for model in run.models.values():
        for channel, tasks in enumerate(run.tasks, 1):
            if model.task == "heart" and model.task in tasks:
                clips = totals.kinds(channel)
                short = None if clips.keys() & set(model.kinds) else too_short(totals.duration_s)
                yield f"channel {channel}: {short or murmur_finding(clips, model).text}"
