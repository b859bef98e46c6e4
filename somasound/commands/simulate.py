from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from somasound.commands import JsonFlag, dataset


@dataset.command()
def simulate(
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for audio and manifest.")],
    scenes: Annotated[int, Option(min=1, max=100_000, help="Each counts as one person.")] = 21,
    seconds: Annotated[float, Option(min=1, max=600, help="The length of a scene.")] = 30,
    task: Annotated[
        Literal["bowel", "swallow", "meal"], Option(help="What a single channel hears.")
    ] = "bowel",
    config: Annotated[
        str | None,
        Option(metavar="FILE", help="Simulate this shirt, such as full-shirt, not one channel."),
    ] = None,
    per_minute: Annotated[
        float, Option(min=0, max=600, help="Bowel sounds a minute; 2.6 fills 0.9% of the time.")
    ] = 30,
    interference: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Real speech and noise to mix in. Repeatable."),
    ] = None,
    split: Annotated[
        Literal["train", "validation", "test"] | None,
        Option(help="Put every scene in this split, not 5:1:1 in the three."),
    ] = None,
    rate: Annotated[int, Option(metavar="HZ", min=8000, max=48_000)] = 16_000,
    seed: Annotated[int, Option(min=0)] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Make labelled scenes, from one channel to a whole shirt."""
    import json

    from edge_runtime.config import load_config
    from edge_runtime.spans import total_s
    from toolchain.simulate.dataset import simulate_dataset

    entries = simulate_dataset(
        out,
        scenes=scenes,
        duration_s=seconds,
        rate_hz=rate,
        task=task,
        per_minute=per_minute,
        sites=load_config(config).sites if config else None,
        interference=interference or [],
        split=split,
        seed=seed,
    )
    heard_s = sum(entry.duration_s for entry in entries)
    events = sum(not label.tentative for entry in entries for label in entry.events)
    ratio = sum(total_s(entry.spans()) for entry in entries) / heard_s
    figures = {"scenes": scenes, "hours": heard_s / 3600, "events": events, "event_ratio": ratio}
    print(
        json.dumps(figures)
        if as_json
        else f"{out}: {scenes} simulated scenes, {heard_s / 60:.1f} channel-minutes,"
        f" {events} events in {ratio:.1%} of the time"
    )
