"""A spotter's settings: its front end, its windows and its rules for events."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.network import Runner
from edge_runtime.signal.features import Scaling, rises, scale
from edge_runtime.signal.spectrum import SpectrumSpec
from edge_runtime.spans import EPSILON_S

_BACKGROUND_OVER_FLOOR = 1.5


class Window(NamedTuple):
    """One run of the network, in frames."""

    start: int
    fresh: slice  # the part that it decides, counted from `start`
    last: bool = False


class SpotterSpec(BaseModel):
    """The belt and the toolchain both take their windows and their event rules from here."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    spectrum: SpectrumSpec
    scaling: Scaling
    window_frames: int = Field(ge=1, le=10_000)  # frames of sound in a window
    input_frames: int = Field(le=10_000)  # the network's length; zeros fill what is left
    margin_frames: int = Field(default=32, ge=0)  # at each inner edge, context only
    # For a network that answers less often than once a frame: 1 if it classifies the whole window.
    output_frames: int | None = Field(default=None, ge=1)
    input_order: Literal["frames_bands", "bands_frames"] = "frames_bands"
    output_order: Literal["frames_classes", "classes_frames"] = "frames_classes"
    event_class: int = Field(default=0, ge=0)  # the output that is the event's probability
    # By band. A frame that does not rise so far over the floor scores 0; see `features.rises`.
    min_rise_db: tuple[FiniteFloat, ...] | None = None
    threshold: float = Field(default=0.5, gt=0, lt=1)  # a frame is in an event from here
    # A burst peaks as it starts, often late in a frame that it hardly fills. So the frame just
    # before an event joins it from this lower probability.
    onset_threshold: float = Field(default=1.0, gt=0, le=1)
    min_score: float = Field(default=0.0, ge=0, lt=1)  # an event's best frame must reach this
    min_prominence_db: int | None = Field(default=None, ge=0)  # and its prominence this
    merge_gap_s: float = Field(default=0.1, ge=0, le=5)  # closer sounds are one event
    min_duration_s: float = Field(default=0.0, ge=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 2 * self.margin_frames < self.window_frames <= self.input_frames:
            raise ValueError("2 * margin_frames < window_frames <= input_frames must hold")
        if self.output_frames and self.output_frames > self.input_frames:
            raise ValueError("output_frames may not exceed input_frames")
        if self.min_rise_db is not None and len(self.min_rise_db) != self.spectrum.bands:
            raise ValueError("min_rise_db needs one value for each band")
        return self

    @property
    def input_columns(self) -> int:
        return self.spectrum.bands + self.scaling.floor_columns

    @property
    def min_gap_frames(self) -> int:
        """Runs of event frames that are closer than this are one event."""
        return max(1, round(self.merge_gap_s / self.spectrum.hop_s))

    def windows(self, decided: int, frames: int, *, ended: bool) -> Iterator[Window]:
        """Those that are due in a stream of `frames`, of which the first `decided` are done."""
        size, margin = self.window_frames, self.margin_frames
        while (start := max(0, decided - margin)) + size <= frames:
            yield Window(start, slice(decided - start, size - margin))
            decided = start + size - margin
        if ended and frames:
            start = max(0, frames - size)  # It reaches back, so the end has full context too.
            yield Window(start, slice(decided - start, frames - start), last=True)

    def event_frames(self, scores: Floats) -> np.ndarray:
        """Which of [..., frames] lie in an event."""
        inside = scores >= self.threshold
        inside[..., :-1] |= inside[..., 1:] & (scores[..., :-1] >= self.onset_threshold)
        return inside

    def worth_logging(self, length_frames: np.ndarray, best_score: np.ndarray) -> np.ndarray:
        long_enough = length_frames * self.spectrum.hop_s >= self.min_duration_s - EPSILON_S
        return long_enough & (best_score >= self.min_score)

    def network_input(self, power: Floats, floor: Floats | None = None) -> Floats:
        """Features for windows of [..., frames, bands], which may be short."""
        silence = self.scaling.log_offset
        if self.scaling.reference in ("floor", "level") and power[..., 0].min() < silence:
            # Digital silence makes a network doubt the whole window, so it hears background.
            floor = self.scaling.floor_of(power) if floor is None else floor
            silent = power.max(axis=-1, keepdims=True) < silence
            power = np.where(silent, _BACKGROUND_OVER_FLOOR * floor[..., None, :], power)
        features = scale(power, self.scaling, floor)
        if missing := self.input_frames - power.shape[-2]:
            zeros = np.zeros((*power.shape[:-2], missing, self.input_columns), np.float32)
            features = np.concatenate([features, zeros], axis=-2)
        return features.mT if self.input_order == "bands_frames" else features

    def window_scores(self, run: Runner, power: Floats, floor: Floats) -> Floats:
        """From a window's [channels, frames, bands] to [channels, frames].

        The network does not run for a channel that is digital silence, or never rises enough.
        """
        scores = np.zeros(power.shape[:2], np.float32)
        risen = None if self.min_rise_db is None else rises(power, floor, self.min_rise_db)
        wanted = power.max(axis=(1, 2)) > 0 if risen is None else risen.any(axis=1)
        for row in np.flatnonzero(wanted):
            output = run(self.network_input(power[row], floor[row]))
            scores[row] = self._frame_scores(output)[: power.shape[1]]
        return scores if risen is None else np.where(risen, scores, 0)

    def _frame_scores(self, output: Floats) -> Floats:
        """The event's probability in each input frame, from one run's output."""
        answers = self.output_frames or self.input_frames
        if self.output_order == "classes_frames":
            scores = output.reshape(-1, answers)[self.event_class]
        else:
            scores = output.reshape(answers, -1)[:, self.event_class]
        if answers == self.input_frames:
            return scores
        stride, left_over = divmod(self.input_frames, answers)
        if left_over and math.ceil(self.input_frames / (stride + 1)) == answers:
            stride, left_over = stride + 1, 0  # Its last pool was padded.
        # Convolutions without padding give no answers for either end.
        places = (np.arange(self.input_frames) - left_over // 2) // stride
        return scores[places.clip(0, answers - 1)]

    def check_shapes(self, input_shape: Sequence[int], output_shape: Sequence[int]) -> None:
        expected = [self.input_frames, self.input_columns]
        if self.input_order == "bands_frames":
            expected.reverse()
        if [size for size in input_shape if size != 1] != [size for size in expected if size != 1]:
            raise SomasoundError(
                f"the network's input shape is {list(input_shape)}, but the spec's front end gives"
                f" {expected} ({self.input_order}); correct bands, input_frames or input_order"
            )
        sizes = [size for size in output_shape if size != 1] or [1]
        answers = self.output_frames or self.input_frames
        if answers == 1:
            sizes = [1, *sizes] if self.output_order == "frames_classes" else [*sizes, 1]
        frames = sizes[-1 if self.output_order == "classes_frames" else 0]
        if frames != answers or self.event_class >= math.prod(sizes) // frames:
            raise SomasoundError(
                f"the network's output shape is {list(output_shape)}, but the spec wants class"
                f" {self.event_class} for {answers} frame(s) ({self.output_order});"
                " correct event_class, output_order or output_frames"
            )
