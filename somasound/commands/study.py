"""`study`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from edge_runtime.progress import say
from somasound.commands import app
from somasound.commands.options import (
    JsonFlag,
    TrainingSeed,
)

_IMAGE_NETWORK = "timm/resnet50.a1_in1k"


class Method(StrEnum):
    FUNCTIONALS = "functionals"
    AUDIO_WORDS = "audio_words"
    DEEP_SPECTRUM = "deep_spectrum"
    AUTOENCODER = "autoencoder"
    END_TO_END = "end_to_end"
    BELT = "belt"


@app.command()
def study(
    manifest: Annotated[Path, Argument(metavar="MANIFEST", help="A data set with clip labels.")],
    out: Annotated[Path, Option(metavar="DIR", help="For study.html, study.json and the cache.")],
    method: Annotated[
        list[Method] | None, Option(help="Run only this. Repeatable. By default, all installed.")
    ] = None,
    budget: Annotated[
        Literal["small", "full"], Option(help="Small takes minutes; full takes many hours.")
    ] = "small",
    image_network: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A timm ResNet or VGG on Hugging Face, or a folder with one. Repeatable."
            f" [default: {_IMAGE_NETWORK}]",
        ),
    ] = None,
    model: Annotated[
        str, Option(metavar="BUNDLE", help="The belt's model, to score beside the methods.")
    ] = "heart",
    negative: Annotated[
        str, Option(metavar="LABEL", help="The two-class task sets it against the other labels.")
    ] = "heart_normal",
    seed: TrainingSeed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Compare five published ways to classify heart sounds. Run it again to resume."""
    from edge_runtime.bundle import find_bundle
    from toolchain.datasets.manifest import read_manifest
    from toolchain.page import as_text
    from toolchain.tasks.heart_study.cache import Cache
    from toolchain.tasks.heart_study.clips import Clips
    from toolchain.tasks.heart_study.plan import BUDGETS, Plan
    from toolchain.tasks.heart_study.run import run_study

    find_bundle(model)  # A wrong name must not show only after hours of work.
    clips = Clips(read_manifest(manifest), negative)
    out.mkdir(parents=True, exist_ok=True)
    networks = image_network or [_IMAGE_NETWORK]
    plan = Plan(clips, Cache(out / "cache"), BUDGETS[budget], networks, seed, model)
    figures, summary = run_study(plan, method or [], out)
    print(json.dumps(figures) if as_json else as_text(summary))
    say(f"wrote {out / 'study.html'}")
