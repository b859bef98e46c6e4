"""Makes the service's readings. With no viewer, it only looks for one once a second."""

from pathlib import Path

import numpy as np

from edge_runtime import i2s
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.belt.readings import Microphone, Reading, Spotted, send, viewers
from edge_runtime.config import Config
from edge_runtime.i2s import Gap, Words
from edge_runtime.log.records import Event
from edge_runtime.pipeline import Batch, Pipeline

_FULL_SCALE = 2**31
_STEP = 2**i2s.UNUSED_BITS
_MEDIAN_STRIDE = 47  # Prime, so that a hum is sampled at all phases.


class Monitor:
    def __init__(self, folder: BeltFolder, config: Config, pipeline: Pipeline) -> None:
        self._folder, self._config, self._pipeline = folder, config, pipeline
        self._viewers: list[Path] = []
        self._words: list[Words] = []
        self._events: list[Event] = []

    def feed(self, block: Words | Gap, batch: Batch) -> None:
        """Take a block that the pipeline was just fed, and what that gave."""
        if self._viewers:
            self._words = [] if isinstance(block, Gap) else [*self._words, block.copy()]
            self._events += [record for record in batch if isinstance(record, Event)]

    def publish(self) -> None:
        if self._viewers:
            microphones = read_microphones(self._words, self._pipeline, self._config)
            reading = Reading(microphones=microphones, events=self._spotted())
            for viewer in self._viewers:
                send(reading, viewer)
        self._viewers, self._words, self._events = viewers(self._folder), [], []

    def _spotted(self) -> list[Spotted]:
        return [
            Spotted(
                channel=event.channel,
                kind=event.kind,
                score=event.score,
                rate_bpm=event.rate_bpm,
                ago_s=round((self._pipeline.position - event.start_sample) / i2s.RATE_HZ, 1),
            )
            for event in self._events
        ]


def read_microphones(blocks: list[Words], pipeline: Pipeline, config: Config) -> list[Microphone]:
    """`blocks` are the second or so that `pipeline` was fed last."""
    microphones = []
    for channel, reading in sorted(pipeline.readings().items()):
        own = np.concatenate([words[:, channel - 1] for words in blocks])
        offset = own.mean()
        peak = max(own.max() - offset, offset - own.min(), _STEP)
        usual = max(float(np.median(np.abs(own[::_MEDIAN_STRIDE] - offset))), _STEP)
        changed_bits = int(np.bitwise_or.reduce(own ^ own[0]))
        microphones.append(
            Microphone(
                channel=channel,
                site=config.channels[channel].site,
                state=reading.state,
                on_skin=reading.on_skin,
                level_dbfs=round(reading.level_dbfs, 1),
                floor_dbfs=round(reading.floor_dbfs, 1),
                peak_dbfs=round(20 * np.log10(peak / _FULL_SCALE), 1),
                crest_db=round(20 * np.log10(peak / usual), 1),
                offset_percent=round(100 * offset / _FULL_SCALE, 1),
                lowest_bit=_lowest_set_bit(changed_bits),
            )
        )
    return microphones


def _lowest_set_bit(bits: int) -> int:
    """Counted from 0, and -1 if none is set."""
    return (bits & -bits).bit_length() - 1
