"""The pictures of `replay --plot`: a recording's spectrogram, with its events marked."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from base_station.output import below_shared_folder, private_draft
from base_station.wording import in_words
from edge_runtime import i2s
from edge_runtime.errors import SomasoundError
from edge_runtime.files import FileKind
from edge_runtime.i2s import Floats, Gap, Words
from edge_runtime.log.records import USABLE, Coverage, Event, Run, channels_in
from edge_runtime.signal.decimate import BELT_AUDIO, Decimator
from edge_runtime.signal.spectrum import Spectrum, SpectrumSpec

_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
_PICTURE = FileKind("a picture", _SUFFIXES, rb"\x89PNG|%PDF|<\?xml.*<svg|\xff\xd8\xff")
_DPI = 120
_WIDTH_IN, _PLOT_WIDTH_IN = 13, 11.7
_LEFT_IN, _TOP_IN, _BOTTOM_IN = 1.1, 0.55, 0.9  # margins
_PIXEL_COLUMNS = round(_PLOT_WIDTH_IN * _DPI)
_KEPT_COLUMNS = 4 * _PIXEL_COLUMNS
_SILENCE = 1e-12
_RANGE_DB = 45
_COLOURS = ("#00a6d6", "#2ca02c", "#e07b00", "#9467bd", "#d62728", "#8c564b")
_SPEC = SpectrumSpec(
    audio=BELT_AUDIO,
    frame_samples=160,
    hop_samples=40,
    fft_samples=200,
    bands=59,  # one for each bin
    low_hz=0,
    high_hz=2400,
    scale="linear",
)


def plot_paths(files: Sequence[str], target: Path) -> dict[str, Path]:
    """A picture's name for one file, or a folder laid out as the files are."""
    if target.suffix.lower() in _SUFFIXES:
        if len(files) > 1:
            raise SomasoundError(f"{len(files)} recordings need a folder for --plot, not {target}")
        return dict.fromkeys(files, target)
    if target.is_file() or (target.suffix and not target.is_dir()):
        raise SomasoundError(f"--plot {target}: give a folder, or end it in {', '.join(_SUFFIXES)}")
    below = below_shared_folder(map(Path, files))
    return {file: target / f"{below[Path(file)]}.png" for file in files}


def save_picture(picture: bytes, out: Path) -> None:
    with private_draft(out, _PICTURE) as draft:
        draft.write_bytes(picture)


class Spectrogram:
    """Feed it all of a source's blocks. Each column keeps its loudest frame, so clicks show.

    The length is known only at the end, so columns are merged in pairs whenever they run out.
    """

    def __init__(self, channels: int, picture_format: str) -> None:
        self._channels, self._format = channels, picture_format
        self._decimator, self._spectrum = Decimator(BELT_AUDIO, channels), Spectrum(_SPEC, channels)
        self._columns = np.zeros((channels, _KEPT_COLUMNS, _SPEC.bands), np.float32)
        self._frames, self._frames_a_column = 0, 1

    def feed(self, block: Words | Gap) -> None:
        if isinstance(block, Gap):
            block = np.zeros((block.frames, self._channels), np.int32)
        self._add(self._spectrum.feed(self._decimator.feed(block)))

    def draw(self, run: Run, records: Sequence[Event | Coverage]) -> bytes:
        figure = _figure(self.image_db(), self._frames * _SPEC.hop_s, run, records)
        # Noise hardly compresses, and trying harder would take a third of the picture's time.
        options: dict[str, Any] = (
            {"pil_kwargs": {"compress_level": 1}} if self._format == "png" else {}
        )
        picture = io.BytesIO()
        figure.savefig(picture, format=self._format, dpi=_DPI, **options)
        return picture.getvalue()

    def image_db(self) -> Floats:
        """End the sound, and return [channels, columns, bands] with at most a column a pixel."""
        self._add(self._spectrum.feed(self._decimator.flush()))
        self._add(self._spectrum.flush())
        used = math.ceil(self._frames / self._frames_a_column)
        firsts = np.linspace(0, used, min(used, _PIXEL_COLUMNS), endpoint=False, dtype=int)
        image = np.maximum.reduceat(self._columns[:, :used], firsts, axis=1)
        return 10 * np.log10(np.maximum(image, _SILENCE))

    def _add(self, power: Floats) -> None:
        columns, end = self._columns, self._frames + power.shape[1]
        while end > _KEPT_COLUMNS * self._frames_a_column:
            half = _KEPT_COLUMNS // 2
            columns[:, :half], columns[:, half:] = np.maximum(columns[:, ::2], columns[:, 1::2]), 0
            self._frames_a_column *= 2
        column_of_frame = np.arange(self._frames, end) // self._frames_a_column
        touched, firsts = np.unique(column_of_frame, return_index=True)
        loudest = np.maximum.reduceat(power, firsts, axis=1)
        columns[:, touched] = np.maximum(columns[:, touched], loudest)
        self._frames = end


def _figure(
    image_db: Floats, duration_s: float, run: Run, records: Sequence[Event | Coverage]
) -> Figure:
    height_in = _TOP_IN + _BOTTOM_IN + max(2.6, 1.15 * len(image_db))
    figure = Figure(figsize=(_WIDTH_IN, height_in))
    margins = {  # An automatic layout would draw everything twice more.
        "left": _LEFT_IN / _WIDTH_IN,
        "right": (_LEFT_IN + _PLOT_WIDTH_IN) / _WIDTH_IN,
        "top": 1 - _TOP_IN / height_in,
        "bottom": _BOTTOM_IN / height_in,
        "hspace": 0.12,
    }
    rows = figure.subplots(len(image_db), sharex=True, squeeze=False, gridspec_kw=margins)[:, 0]
    kinds = sorted({record.kind for record in records if isinstance(record, Event)})
    for channel, (axes, image) in enumerate(zip(rows, image_db, strict=True), 1):
        low_db = float(np.quantile(image, 0.2))
        extent = (0, duration_s, _SPEC.low_hz, _SPEC.high_hz)
        axes.imshow(
            image.T,
            origin="lower",
            aspect="auto",
            extent=extent,
            cmap="Greys",
            vmin=low_db,
            vmax=low_db + _RANGE_DB,
            interpolation="none",
        )
        axes.set_ylim(0, 1.15 * _SPEC.high_hz)
        site = in_words(run.sites[channel - 1])
        axes.set_ylabel("\n".join(filter(None, [f"Ch {channel}", site, "Hz"])), fontsize=9)
        _mark(axes, channel, kinds, records)
    rows[-1].set_xlabel("Seconds")
    legend = {marks.get_label(): marks for axes in rows for marks in axes.collections}
    if legend:
        figure.legend(legend.values(), legend.keys(), loc="lower center", ncols=7)
    models = "; ".join(f"{m.name} (trained on {m.trained_on})" for m in run.models.values())
    figure.suptitle(
        f"{run.recording or ''}\nModels: {models}",
        y=1 - 0.08 / height_in,
        fontsize=10,
        parse_math=False,
    )
    return figure


def _mark(
    axes: Axes, channel: int, kinds: Sequence[str], records: Sequence[Event | Coverage]
) -> None:
    def starts_and_lengths_s(chosen: Sequence[Event | Coverage]) -> list[tuple[float, float]]:
        return [
            (each.start_sample / i2s.RATE_HZ, (each.end_sample - each.start_sample) / i2s.RATE_HZ)
            for each in chosen
        ]

    events = [each for each in records if isinstance(each, Event) and each.channel == channel]
    strip = (1.03 * _SPEC.high_hz, 0.1 * _SPEC.high_hz)
    for index, kind in enumerate(kinds):
        if found := starts_and_lengths_s([event for event in events if event.kind == kind]):
            colour = _COLOURS[index % len(_COLOURS)]
            label = in_words(kind).replace("$", r"\$")
            axes.broken_barh(found, strip, color=colour, linewidth=1, label=label)
    unusable = [each for each in records if isinstance(each, Coverage) and each.state != USABLE]
    if lost := [span for span in unusable if channel in channels_in(span.channel_mask)]:
        axes.broken_barh(
            starts_and_lengths_s(lost),
            (0, _SPEC.high_hz),
            label="not usable",
            facecolor="#fde9e7",
            hatchcolor="#d9a09a",
            hatch="//",
            linewidth=0,
        )
