"""`train bowel`."""

from pathlib import Path
from typing import Annotated

import typer

from somasound.commands import JsonFlag, train
from somasound.commands.convert import FineTuneOption, LabelsOption, SeedOption, StepsOption


@train.command()
def bowel(
    out: Annotated[Path, typer.Option(help="The bundle to write.")],
    manifest: Annotated[
        Path | None, typer.Argument(help="Labelled recordings. Without it, simulated scenes.")
    ] = None,
    size: Annotated[str, typer.Option(help="belt, b2 (the paper's) or window-cnn.")] = "belt",
    kind: Annotated[
        str | None,
        typer.Option(help="The kind of event that it logs. [default: bowel, or its base's]"),
    ] = None,
    labels: LabelsOption = None,
    fine_tune: FineTuneOption = None,
    encoder: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Pretrained B2 weights, as .safetensors.")
    ] = None,
    steps: StepsOption = None,
    batch: Annotated[int | None, typer.Option(min=1, max=1024, help="Crops in a step.")] = None,
    crop_s: Annotated[
        float | None, typer.Option(min=0.01, max=60, help="A crop's seconds.")
    ] = None,
    learning_rate: Annotated[float | None, typer.Option(min=1e-9, max=10, help="Its peak.")] = None,
    keras_out: Annotated[
        Path | None, typer.Option("--keras", metavar="FILE", help="Also save the float model.")
    ] = None,
    interference: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Real speech and noise for it to ignore. Repeatable."),
    ] = None,
    trained: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Convert what this command trained on another machine."),
    ] = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Train a spotter of bowel sounds, or of any labelled event. Run it again to resume."""
    from edge_runtime.errors import SomasoundError
    from toolchain.card_text import print_outcome
    from toolchain.datasets.manifest import read_manifest
    from toolchain.spotter.options import Options

    options = Options(
        size=size.lower(),
        kind=kind.lower() if kind else None,
        labels=tuple(labels or ()),
        steps=steps,
        batch=batch,
        crop_s=crop_s,
        learning_rate=learning_rate,
        fine_tune=fine_tune,
        interference=tuple(interference or ()),
        encoder=encoder,
        keras_out=keras_out,
        trained=trained,
        seed=seed,
    )
    if manifest:
        from toolchain.spotter.labelled import train_spotter

        bundle = train_spotter(read_manifest(manifest), out, options)
    elif options.logged_kind() == "bowel" and not labels:
        from toolchain.spotter.simulated import train_simulated
        from toolchain.tasks.bowel.recipe import RECIPE

        bundle = train_simulated(RECIPE, out, options)
    else:
        raise SomasoundError(
            "without a MANIFEST it learns bowel sounds alone, with no --kind or --label;"
            " make one with `somasound dataset import` or `somasound dataset simulate`"
        )
    print_outcome(bundle, out, as_json)
