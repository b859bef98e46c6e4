"""`bench`."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from somasound.commands import app
from somasound.commands.options import (
    JsonFlag,
    SeedOption,
)


@app.command()
def bench(
    baseline: Annotated[
        Path | None,
        Option(metavar="FILE", help="The paper's network as stock int8 .tflite or .tflite.xz."),
    ] = None,
    speech: Annotated[
        Path | None, Option(metavar="FILE", help="Real speech for the swallow channel.")
    ] = None,
    rounds: Annotated[int, Option(min=1, help="Timings of each path.")] = 3,
    memory_minutes: Annotated[
        list[float] | None,
        Option(min=0.5, help="Measure memory over this much sound. Repeatable. [default: 10]"),
    ] = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Time the belt's paths from I2S words to the log."""

    from base_station.fleet.link_benchmark import measure_link
    from toolchain.bench.measure import load_baseline, measure_memory, measure_speed
    from toolchain.page import Table, as_text

    figures = measure_speed(load_baseline(baseline) if baseline else None, rounds, seed, speech)
    on_linux = sys.platform == "linux"
    figures["peak_memory_mb"] = measure_memory(memory_minutes or [10], seed) if on_linux else {}
    figures["link"] = measure_link()
    if as_json:
        print(json.dumps(figures, indent=1))
        return
    speed = Table(
        "Measured on this machine, on one thread, with simulated sound",
        ["Path", "CPU ms per channel and 10 s", "Times cheaper", "Events a minute"],
        [[name, *row.values()] for name, row in figures["paths"].items()],
    )
    against = (
        f"The baseline takes {figures['baseline_ms']:.1f} ms for 10 s of one channel."
        if baseline
        else "Give --baseline for the ratios."
    )
    memory = Table(
        "Bowel path, 8 channels", ["Sound", "Peak MB"], [*figures["peak_memory_mb"].items()]
    )
    link = Table(
        "Upload of a day's events on a simulated 115,200-baud line",
        ["Line", *(key.replace("_", " ") for key in figures["link"]["clean"])],
        [[line, *row.values()] for line, row in figures["link"].items()],
    )
    print(as_text([speed, against, memory, link]))
