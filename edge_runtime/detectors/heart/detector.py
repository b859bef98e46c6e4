"""Grades each whole 10 s of a chest channel, and gives its heart rate."""

from collections.abc import Sequence

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.heart.clip import HeartModel
from edge_runtime.detectors.heart.finding import CLIP_S, UNCLEAR
from edge_runtime.i2s import Floats
from edge_runtime.log.records import Event
from edge_runtime.signal.spectrum import Windows


class HeartDetector:
    def __init__(self, model: HeartModel, channels: Sequence[int], model_id: str) -> None:
        spec = model.spec
        self.audio = spec.spectrum.audio
        self._spec, self._model = spec, model
        self._channels, self._model_id = channels, model_id
        self._windows = Windows(spec.spectrum, len(channels))
        self._clip_samples = CLIP_S * self.audio.rate_hz
        self._fed = self._judged = 0  # samples of `audio`

    @property
    def analysed_samples(self) -> int:
        return self._judged * self.audio.factor

    def feed(self, audio: Floats) -> list[Event]:
        self._fed += audio.shape[1]
        self._windows.feed(audio)
        return self._whole_clips()

    def finish(self) -> list[Event]:
        self._windows.end()
        events = self._whole_clips()
        if not self._judged and self._fed:  # All there is, is shorter than a clip.
            events = [event for event in self._judge(self._fed) if event.kind != UNCLEAR]
        return events

    def _whole_clips(self) -> list[Event]:
        events = []
        # The last frame of a clip ends a little after it.
        heard = min(self._fed, self._windows.frames * self._spec.spectrum.hop_samples)
        while heard - self._judged >= self._clip_samples:
            events += self._judge(self._clip_samples)
        return events

    def _judge(self, samples: int) -> list[Event]:
        spec, start = self._spec, self.analysed_samples
        powers = self._windows.at(self._judged // spec.spectrum.hop_samples, spec.clip_frames)
        self._judged += samples
        events = []
        for channel, power in zip(self._channels, powers, strict=True):
            reading = self._model.read(power)
            verdict = spec.judge(reading, whole=samples == self._clip_samples)
            mean_power = power.mean(axis=0)
            events.append(
                Event(
                    channel,
                    verdict.kind,
                    start,
                    self.analysed_samples,
                    verdict.score,
                    round(float(spec.spectrum.level_dbfs(mean_power))),
                    round(float(spec.spectrum.peak_hz(mean_power))),
                    self._model_id,
                    rate_bpm=verdict.rate_bpm,
                )
            )
        return events


def start(bundle: Bundle, channels: Sequence[int]) -> HeartDetector:
    return HeartDetector(HeartModel.of(bundle), channels, bundle.model_id)
