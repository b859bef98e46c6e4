"""`train cough`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from somasound.commands import JsonFlag, train
from somasound.commands.convert import FineTuneOption, LabelsOption, SeedOption, StepsOption


@train.command()
def cough(
    out: Annotated[Path, Option(metavar="BUNDLE", help="The bundle to write.")],
    manifest: Annotated[
        Path | None, Argument(help="Labelled recordings. Without it, clips under airway/cough.")
    ] = None,
    interference: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Real speech, noise and mouth sounds. Repeatable."),
    ] = None,
    labels: LabelsOption = None,
    fine_tune: FineTuneOption = None,
    steps: StepsOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Train a cough model on labelled recordings, or on clips of coughs. Run it again to resume."""
    from edge_runtime.errors import SomasoundError
    from toolchain.card_text import print_outcome
    from toolchain.datasets.manifest import read_manifest
    from toolchain.spotter.options import Options
    from toolchain.spotter.simulated import train_simulated
    from toolchain.tasks.cough.recipe import RECIPE, require_coughs

    options = Options(
        kind=RECIPE.task.name,
        labels=tuple(labels or ()),
        steps=steps,
        fine_tune=fine_tune,
        interference=tuple(interference or ()),
        seed=seed,
        event_rules=RECIPE.event_rules,
    )
    if manifest:
        from toolchain.spotter.labelled import train_spotter

        bundle = train_spotter(read_manifest(manifest), out, options)
    elif labels:
        raise SomasoundError("--label names labels in a manifest; give one")
    else:
        require_coughs(options.interference)
        bundle = train_simulated(RECIPE, out, options)
    print_outcome(bundle, out, as_json)
