"""`study`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from somasound.commands import JsonFlag, app


class Method(StrEnum):
    FUNCTIONALS = "functionals"
    AUDIO_WORDS = "audio_words"
    DEEP_SPECTRUM = "deep_spectrum"
    AUTOENCODER = "autoencoder"
    END_TO_END = "end_to_end"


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
        str, Option(metavar="NAME", help="A timm ResNet on Hugging Face, or a folder with one.")
    ] = "timm/resnet50.a1_in1k",
    negative: Annotated[
        str, Option(metavar="LABEL", help="The two-class task sets it against the other labels.")
    ] = "heart_normal",
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Compare five published ways to classify 10 s clips. Run it again to resume."""
    from edge_runtime.progress import say
    from toolchain.datasets.manifest import read_manifest
    from toolchain.page import as_text
    from toolchain.tasks.heart_study.cache import Cache
    from toolchain.tasks.heart_study.clips import Clips
    from toolchain.tasks.heart_study.plan import BUDGETS, Plan
    from toolchain.tasks.heart_study.run import run_study

    clips = Clips(read_manifest(manifest), negative)
    out.mkdir(parents=True, exist_ok=True)
    plan = Plan(clips, Cache(out / "cache"), BUDGETS[budget], image_network, seed)
    figures, summary = run_study(plan, method or [], out)
    print(json.dumps(figures) if as_json else as_text(summary))
    say(f"wrote {out / 'study.html'}")
