"""Sound, and a belt on the desk, for the belt's tests."""

from functools import cache

import numpy as np

from edge_runtime import clock, i2s
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.belt.panel import Panel, Press
from edge_runtime.belt.service import Service
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import Coverage
from edge_runtime.sources.emulator import EmulatedSource
from edge_runtime.sources.live import Captured, to_ns
from edge_runtime.sources.recording import ArrayRecording
from toolchain.simulate.shapes import band_noise, coloured_noise

RATE = i2s.RATE_HZ
AUDIO_HZ = 8000
TWO_BOWEL_MICS = """
board = "zero2w"
[channels]
1 = { site = "stomach" }
2 = { site = "lower_right" }
"""


def background(duration_s, channels, seed=0):
    rng = np.random.default_rng(seed)
    noises = [coloured_noise(rng, duration_s * AUDIO_HZ, AUDIO_HZ, -4) for _ in range(channels)]
    rumbles = [2 * band_noise(rng, len(each), AUDIO_HZ, 10, 30) for each in noises]  # as on skin
    return 0.003 * (np.stack(noises, axis=1) + np.stack(rumbles, axis=1))


def add_burst(audio, at_s, gains, hz=280):
    """A struck resonance, as a bowel sound is, with one gain for each channel."""
    time_s = np.arange(AUDIO_HZ // 20) / AUDIO_HZ
    burst = 0.08 * np.sin(2 * np.pi * hz * time_s) * np.exp(-time_s * hz / 1.6)
    audio[round(at_s * AUDIO_HZ) :][: len(burst)] += np.outer(burst, gains)


def words_of(audio):
    return np.concatenate(list(EmulatedSource(ArrayRecording(audio, AUDIO_HZ))))


@cache
def bowel_words(channels=2):
    """Twelve seconds in which the channels take turns to make a bowel sound."""
    audio = background(12, channels)
    for turn, at_s in enumerate([0.6, 1.7, 3.3, 4.2, 5.9, 7.4, 8.3, 9.9, 11.2]):
        add_burst(audio, at_s, np.eye(channels)[turn % channels], 230 + 25 * turn)
    return words_of(audio)


def new_belt(path, config=TWO_BOWEL_MICS):
    folder = BeltFolder(path / "belt")
    folder.setup.mkdir(parents=True)
    folder.config.write_text(config)
    return folder


class ScriptedPanel(Panel):
    def __init__(self):
        super().__init__()
        self.lights, self.battery_low = [], False

    def tap(self, at_ns=None):
        self._presses.append(Press("tap", at_ns or clock.monotonic_ns()))

    def hold(self):
        self._presses.append(Press("hold", clock.monotonic_ns()))

    def battery_is_low(self):
        return self.battery_low

    def _light_changed(self, light):
        self.lights.append(light)


def run_belt(folder, duration_s, actions=None, config_file=None, panel=None):
    """Run the service on looped sound, calling `actions[second]()` before that second."""
    seconds = iter(range(duration_s))

    def capture(config):
        words = bowel_words(len(config.sites))
        for second in seconds:
            (actions or {}).get(second, lambda: None)()
            yield Captured(words[second % 12 * RATE :][:RATE], to_ns(second * RATE))

    return Service(
        folder, capture, config_file, open_panel=lambda _: panel or ScriptedPanel()
    ).run()


def logged(folder, kind=object):
    with EventLog(folder.log, create=False) as log:
        return [entry.record for entry in log.entries() if isinstance(entry.record, kind)]


def timeline(records, channel=1):
    """A channel's coverage as (state, start, end) in seconds, with equal neighbours joined."""
    spans = []
    for record in records:
        if isinstance(record, Coverage) and record.channel_mask >> (channel - 1) & 1:
            start, end = record.start_sample / RATE, record.end_sample / RATE
            if spans and spans[-1][::2] == (record.state, start):
                start = spans.pop()[1]
            spans.append((record.state, start, end))
    return spans
