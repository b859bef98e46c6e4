"""The pictures of `replay --plot`: a recording's spectrogram, with its events marked."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from base_station.output import below_shared_folder, private_draft
from base_station.wording import in_words
from edge_runtime import i2s
from edge_runtime.errors import SomasoundError
from edge_runtime.files import FileKind
from edge_runtime.i2s import Floats, Gap, Source
from edge_runtime.log.records import USABLE, Coverage, Event, Run, channels_in
from edge_runtime.signal.decimate import BELT_AUDIO, Decimator
from edge_runtime.signal.spectrum import Spectrum, SpectrumSpec

_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
_PICTURE = FileKind("a picture", _SUFFIXES, rb"\x89PNG|%PDF|<\?xml.*<svg|\xff\xd8\xff")
_DPI = 120
_WIDTH_IN, _PLOT_WIDTH_IN = 13, 11.7
_LEFT_IN, _TOP_IN, _BOTTOM_IN = 1.1, 0.55, 0.9  # margins
_MAX_COLUMNS = round(_PLOT_WIDTH_IN * _DPI)  # one for each pixel
_RANGE_DB = 45
_COLOURS = ("#00a6d6", "#2ca02c", "#e07b00", "#9467bd", "#d62728", "#8c564b")
_SPEC = SpectrumSpec(
    audio=BELT_AUDIO,
    frame_samples=160,
    hop_samples=40,
    fft_samples=320,
    bands=72,
    low_hz=25,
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


def draw_spectrogram(
    source: Source, duration_s: float, run: Run, records: Sequence[Event | Coverage], out: Path
) -> None:
    image_db = _image_db(source, duration_s)
    height_in = _TOP_IN + _BOTTOM_IN + max(2.6, 1.15 * source.channels)
    figure = Figure(figsize=(_WIDTH_IN, height_in))
    margins = {  # An automatic layout would draw everything twice more.
        "left": _LEFT_IN / _WIDTH_IN,
        "right": (_LEFT_IN + _PLOT_WIDTH_IN) / _WIDTH_IN,
        "top": 1 - _TOP_IN / height_in,
        "bottom": _BOTTOM_IN / height_in,
        "hspace": 0.12,
    }
    rows = figure.subplots(source.channels, sharex=True, squeeze=False, gridspec_kw=margins)[:, 0]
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
    legend = {
        label: handle
        for axes in rows
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if legend:
        figure.legend(legend.values(), legend.keys(), loc="lower center", ncols=7)
    models = "; ".join(f"{m.name} (trained on {m.trained_on})" for m in run.models.values())
    figure.suptitle(
        f"{run.recording or ''}\nModels: {models}",
        y=1 - 0.08 / height_in,
        fontsize=10,
        parse_math=False,
    )
    with private_draft(out, _PICTURE) as draft:
        if out.suffix.lower() == ".png":
            # Noise hardly compresses, and trying harder would take a third of the picture's time.
            figure.savefig(draft, dpi=_DPI, pil_kwargs={"compress_level": 1})
        else:
            figure.savefig(draft, dpi=_DPI)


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
    lost = [
        each
        for each in records
        if isinstance(each, Coverage)
        and each.state != USABLE
        and channel in channels_in(each.channel_mask)
    ]
    if lost:
        axes.broken_barh(
            starts_and_lengths_s(lost),
            (0, _SPEC.high_hz),
            label="not usable",
            facecolor="#fde9e7",
            hatchcolor="#d9a09a",
            hatch="//",
            linewidth=0,
        )


def _image_db(source: Source, duration_s: float) -> Floats:
    """[channels, columns, bands]. Each column keeps its loudest frame, so brief clicks show."""
    frames = max(1, math.ceil(duration_s / _SPEC.hop_s))
    columns = min(frames, _MAX_COLUMNS)
    image = np.full((source.channels, columns, _SPEC.bands), 1e-12, np.float32)
    done = 0
    for power in _powers(source):
        if power.shape[1]:
            column = np.minimum((done + np.arange(power.shape[1])) * columns // frames, columns - 1)
            touched, first = np.unique(column, return_index=True)
            loudest = np.maximum.reduceat(power, first, axis=1)
            image[:, touched] = np.maximum(image[:, touched], loudest)
            done += power.shape[1]
    return 10 * np.log10(image)


def _powers(source: Source) -> Iterator[Floats]:
    decimator, spectrum = Decimator(BELT_AUDIO, source.channels), Spectrum(_SPEC, source.channels)
    for block in source:
        words = (
            np.zeros((block.frames, source.channels), np.int32) if isinstance(block, Gap) else block
        )
        yield spectrum.feed(decimator.feed(words))
    yield spectrum.feed(decimator.flush())
    yield spectrum.flush()
