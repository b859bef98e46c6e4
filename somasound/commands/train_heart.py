"""`train heart`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from somasound.commands import JsonFlag, train


@train.command()
def heart(
    manifest: Annotated[
        Path, Argument(metavar="MANIFEST", help="Recordings labelled with or without a murmur.")
    ],
    out: Annotated[Path, Option(metavar="BUNDLE", help="The .soma file to write.")],
    fine_tune: Annotated[
        str | None,
        Option(metavar="BUNDLE", help="Adapt this bundle, or the shipped model `heart`."),
    ] = None,
    interference: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Real speech and noise for it to reject. Repeatable."),
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, help="Batches to learn from. By default, to suit the job.")
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Train the belt's heart model. Run it again to resume."""
    from edge_runtime.progress import say
    from toolchain.card_text import print_outcome
    from toolchain.datasets.manifest import read_manifest

    entries = read_manifest(manifest)
    from toolchain.tasks.heart.options import Options
    from toolchain.tasks.heart.recipe import train_heart

    bundle = train_heart(entries, out, Options(fine_tune, interference or (), steps, seed))
    print_outcome(bundle, out, as_json)
    say(bundle.description.card.limits[0])
