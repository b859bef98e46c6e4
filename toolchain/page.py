"""Tables and plots, as one self-contained HTML page or as text for a terminal."""

import base64
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from edge_runtime.files import HTML, replacing

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.axes import Axes


class Heading(NamedTuple):
    text: str


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]  # Floats are rounded; None and NaN show as a dash.


class Plot(NamedTuple):
    caption: str
    axes: "Axes"  # Its whole figure is drawn.


class Terms(NamedTuple):
    meanings: Mapping[str, str]


class Strip(NamedTuple):
    """Rows of spans on one time axis, under a picture of the sound."""

    caption: str
    start_s: float
    end_s: float
    rows: Mapping[str, Sequence[tuple[float, float]]]
    picture: "np.ndarray | None"  # brightness from 0 to 255, top row first

    def percent(self, time_s: float) -> float:
        return round(100 * min(max((time_s - self.start_s) / (self.end_s - self.start_s), 0), 1), 2)


Block = str | Heading | Table | Plot | Terms | Strip  # A string is a paragraph.


def new_axes(x_label: str = "", y_label: str = "", height_in: float = 3.2) -> "Axes":
    from matplotlib.figure import Figure

    axes = Figure(figsize=(6.4, height_in), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.9")
    return axes


def write_page(path: Path, title: str, blocks: Iterable[Block]) -> None:
    """Write a page that needs no network and no script. All text is escaped."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True
    )
    environment.filters.update(cell=cell, data_url=_data_url, picture_url=_picture_url)
    html = environment.get_template("page.html").render(
        title=title, blocks=[(type(block).__name__, block) for block in blocks]
    )
    with replacing(path, HTML) as draft:
        draft.write_text(html, "utf-8")


def as_text(blocks: Iterable[Block]) -> str:
    """The same blocks without plots, strips and terms."""
    parts = []
    for block in blocks:
        if isinstance(block, Table):
            parts.append(_table_text(block))
        elif isinstance(block, str | Heading):
            parts.append(block if isinstance(block, str) else block.text.upper())
    return "\n\n".join(parts)


def cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) < 10 else f"{value:.1f}"
    return str(value)


def _table_text(table: Table) -> str:
    rows = [[cell(value) for value in row] for row in (table.header, *table.rows)]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)
    return "\n  ".join([table.caption, *map(str.rstrip, lines)])


def _picture_url(brightness: "np.ndarray") -> str:
    from matplotlib.image import imsave

    picture = io.BytesIO()
    imsave(picture, brightness, vmin=0, vmax=255, cmap="magma", format="png")
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()


def _data_url(axes: "Axes") -> str:
    import matplotlib
    from matplotlib.text import Text

    figure, picture = axes.get_figure(root=True), io.BytesIO()
    assert figure is not None
    # A user's $ must not start a formula, so logarithmic axes have to do without them too.
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    for axis in (axis for each in figure.axes for axis in (each.xaxis, each.yaxis)):
        if axis.get_scale() == "log":
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
    with matplotlib.rc_context({"text.parse_math": False, "svg.hashsalt": "page"}):
        figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
