"""One stream of words in every audio format that someone listens to."""

from collections.abc import Collection, Sequence

import numpy as np

from edge_runtime.i2s import Floats, Words
from edge_runtime.signal.decimate import AudioFormat, Decimator

Audio = dict[AudioFormat, Floats]  # each as [rows, samples]


class Formats:
    """Each format is made once, for the range of channels that its listeners want."""

    def __init__(self, listeners: Sequence[tuple[AudioFormat, Sequence[int]]]) -> None:
        self._channels: dict[AudioFormat, range] = {}
        for form in dict(listeners):
            wanted = [channel for other, own in listeners if other == form for channel in own]
            self._channels[form] = range(min(wanted), max(wanted) + 1)
        self._decimators = {form: Decimator(form, len(own)) for form, own in self._channels.items()}
        self._muted_levels: dict[int, float] = {}  # by channel

    def feed(self, words: Words) -> Audio:
        return {
            form: self._decimators[form].feed(words[:, own.start - 1 : own.stop - 1])
            for form, own in self._channels.items()
        }

    def flush(self) -> Audio:
        return {form: decimator.flush() for form, decimator in self._decimators.items()}

    def pick(self, audio: Audio, form: AudioFormat, channels: Sequence[int]) -> Floats:
        own = self._channels[form]
        if list(channels) == list(own):
            return audio[form]
        return audio[form][[own.index(channel) for channel in channels]]

    def muted(self, audio: Audio, channels: Collection[int]) -> Audio:
        """With these channels flat. Each keeps one level for as long as it stays muted."""
        levels = {channel: x for channel, x in self._muted_levels.items() if channel in channels}
        self._muted_levels = levels
        if not channels:
            return audio
        audio = {form: samples.copy() for form, samples in audio.items()}
        for form, own in self._channels.items():
            for channel, samples in zip(own, audio[form], strict=True):
                if channel in channels and len(samples):
                    if channel not in levels:
                        levels[channel] = samples.mean()
                    samples[:] = levels[channel]
        return audio


def concatenated(pieces: Sequence[Audio]) -> Audio:
    return {form: np.hstack([piece[form] for piece in pieces]) for form in pieces[0]}
