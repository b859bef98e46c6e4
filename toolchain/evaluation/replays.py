"""What the runtime emits for a data set's recordings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from edge_runtime import i2s
from edge_runtime.bundle import Bundle
from edge_runtime.log.records import USABLE, Event, channels_in, is_prominent
from edge_runtime.pipeline import Assignment, Batch, listen
from edge_runtime.replay import Player
from edge_runtime.sources.emulator import EmulatedSource
from edge_runtime.sources.recording import FileRecording
from edge_runtime.spans import Spans, as_spans, total_s, without
from toolchain.datasets.manifest import Entry, recording_of
from toolchain.page import Block

HIGHER_IS_BETTER, LOWER_IS_BETTER = 1, -1


class Replayed(NamedTuple):
    entry: Entry
    events: list[Event]
    unusable_s: float  # annotated time that the runtime declined to analyse

    @property
    def spans(self) -> Spans:
        samples = [(event.start_sample, event.end_sample) for event in self.events]
        return as_spans(samples) / i2s.RATE_HZ

    @property
    def scores(self) -> np.ndarray:
        """Rows of onset and score."""
        return np.column_stack([self.spans[:, 0], [event.score for event in self.events]])

    def prominent(self, min_db: float | None) -> "Replayed":
        return self._replace(events=[event for event in self.events if is_prominent(event, min_db)])


class Section(NamedTuple):
    """What a task adds to an evaluation."""

    figures: dict[str, float | None]
    blocks: Sequence[Block]
    guarded: dict[str, int]  # the figures that `--baseline` checks, and which way is better


def replay_entry(bundle: Bundle, entry: Entry) -> Replayed:
    return replay_file(bundle, [entry])[0]


def replay_file(bundle: Bundle, same_file: Sequence[Entry]) -> list[Replayed]:
    """Play the entries' channels together, through the belt's own pipeline."""
    rows = dict(enumerate(same_file, 1))
    source = EmulatedSource(recording_of(same_file))
    return _by_entry(listen(source, [Assignment(bundle, tuple(rows))]), bundle, rows)


def replay_shirt(player: Player, bundle: Bundle, same_file: Sequence[Entry]) -> list[Replayed]:
    """Play the whole file with a config, whose rules compare all the channels."""
    recording_of(same_file)  # It refuses a file that no longer fits its entries.
    audio = same_file[0].audio
    _, batches = player.start(FileRecording(audio), str(audio))
    return _by_entry(batches, bundle, {entry.channel: entry for entry in same_file})


def _by_entry(
    batches: Iterable[Batch], bundle: Bundle, entries: Mapping[int, Entry]
) -> list[Replayed]:
    """`entries` are by the channel on which the pipeline heard them."""
    events, unusable = defaultdict(list), defaultdict(list)
    for record in chain.from_iterable(batches):
        if isinstance(record, Event):
            if record.model == bundle.model_id and record.channel in entries:
                entry = entries[record.channel]
                events[record.channel].append(record._replace(channel=entry.channel))
        elif record.state != USABLE:
            for row in channels_in(record.channel_mask):
                unusable[row].append((record.start_sample, record.end_sample))
    replays = []
    for row, entry in entries.items():
        lost = without(as_spans(unusable[row]) / i2s.RATE_HZ, entry.unannotated, entry.duration_s)
        replays.append(Replayed(entry, events[row], total_s(lost)))
    return replays
