"""What a tester reads after each replayed file, and about each person at the end."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from base_station.wording import in_words
from edge_runtime import i2s
from edge_runtime.detectors.heart.finding import KIND_WORDS, SiteClips, judge_person, too_short
from edge_runtime.log.records import USABLE, Event, ModelSummary, Run, channels_in
from edge_runtime.pipeline import Batch
from edge_runtime.tasks import HEART


class Totals:
    """What a run's batches add up to, in memory that does not grow with its length."""

    def __init__(self) -> None:
        self.duration_s = 0.0
        self.events: Counter[tuple[int, str]] = Counter()  # by channel and kind
        self.unusable_s: dict[tuple[int, str], float] = {}  # by channel and reason
        self.clips: dict[int, Counter[tuple[str, float]]] = defaultdict(Counter)  # by channel

    def add(self, batch: Batch) -> None:
        for record in batch:
            if isinstance(record, Event):
                self.events[record.channel, record.kind] += 1
                if record.kind in KIND_WORDS:
                    self.clips[record.channel][record.kind, record.score] += 1
                continue
            self.duration_s = max(self.duration_s, record.end_sample / i2s.RATE_HZ)
            if record.state != USABLE:
                seconds = (record.end_sample - record.start_sample) / i2s.RATE_HZ
                for channel in channels_in(record.channel_mask):
                    key = channel, record.state
                    self.unusable_s[key] = self.unusable_s.get(key, 0) + seconds

    def kinds(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for (_, kind), count in sorted(self.events.items()):
            counts[kind] += count
        return counts


def summary_lines(totals: Totals) -> Iterator[str]:
    counts = ", ".join(f"{in_words(kind)}: {count:,}" for kind, count in totals.kinds().items())
    yield f"{totals.duration_s:,.1f} s; {counts or 'no events'}"

    alike = defaultdict(list)
    for (channel, state), seconds in sorted(totals.unusable_s.items()):
        alike[f"{seconds:,.2f} s ({in_words(state)})"].append(str(channel))
    for loss, channels in alike.items():
        yield f"channel{'s' * (len(channels) > 1)} {', '.join(channels)}: unusable for {loss}"


class Hearts:
    """Each heart channel of each file is a site. A file with no known person is judged alone."""

    def __init__(self) -> None:
        self.people: dict[str, str] = {}  # by file
        self._sites: dict[str, dict[str, SiteClips]] = defaultdict(dict)  # by person
        self._model: ModelSummary | None = None
        self._judged_alone = 0

    def add(self, file: str, run: Run, totals: Totals) -> Iterator[str]:
        """Take a file's clips, and give the lines that need not wait for other files."""
        model = next((each for each in run.models.values() if each.task == HEART.name), None)
        channels = [number for number, tasks in enumerate(run.tasks, 1) if HEART.name in tasks]
        if model is None or not channels:
            return
        self._model = model
        named = f"channel{'s' * (len(channels) > 1)} {', '.join(map(str, channels))}"
        sites = {f"channel {channel}": totals.clips[channel] for channel in channels}
        if not any(sites.values()) and (short := too_short(totals.duration_s)):
            yield f"{named}: {short}"
        elif file in self.people:
            self._sites[self.people[file]] |= {
                f"{file} {site}" if len(sites) > 1 else file: clips for site, clips in sites.items()
            }
        else:
            self._judged_alone += 1
            yield f"{named}: {judge_person(sites, model).text}"

    def closing_lines(self) -> Iterator[str]:
        for person, sites in sorted(self._sites.items()):
            assert self._model
            yield f"person {person}: {judge_person(sites, self._model).text}"
        if self._judged_alone > 1:
            yield (
                f"{self._judged_alone} files were each judged alone; to judge a person's files"
                " together, give --person-from or --people"
            )
