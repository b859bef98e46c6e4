"""`train swallow` and `train enrol`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from somasound.commands import JsonFlag, train

OutOption = Annotated[Path, Option(metavar="BUNDLE", help="The bundle to write.")]


@train.command()
def swallow(
    out: OutOption,
    manifest: Annotated[
        Path | None, Argument(help="Labelled recordings. Without it, simulated swallows.")
    ] = None,
    interference: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Real speech and noise. Repeatable.")
    ] = None,
    method: Annotated[
        Literal["lfcc-gmm", "spotter"], Option(help="The paper's, or the belt-sized network.")
    ] = "lfcc-gmm",
    labels: Annotated[
        list[str] | None,
        Option("--label", metavar="NAME", help="A kind of swallow, such as water. Repeatable."),
    ] = None,
    features: Annotated[Literal["lfcc", "mfcc"], Option(help="For the GMM.")] = "lfcc",
    gaussians: Annotated[int, Option(min=1, max=256, help="For each class, at most.")] = 32,
    false_alarm_class: Annotated[
        bool, Option("--false-alarm-class", help="Give unlabelled sounds a class of their own.")
    ] = False,
    steps: Annotated[int, Option(min=1, help="The spotter's training steps.")] = 4000,
    minutes: Annotated[float, Option(min=2, max=10_000, help="How much to simulate.")] = 300,
    seed: Annotated[int, Option(min=0, max=2**31)] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Train a swallow model on your recordings, or on simulated swallows."""
    from edge_runtime.errors import SomasoundError
    from edge_runtime.files import BUNDLE, check_output
    from toolchain.card_text import print_outcome
    from toolchain.datasets.manifest import read_manifest
    from toolchain.tasks.swallow_gmm.job import labelled_job, simulated_job, swallow_labels

    check_output(out, BUNDLE)
    if method == "spotter" and (features != "lfcc" or false_alarm_class):
        raise SomasoundError("--features and --false-alarm-class are for --method lfcc-gmm")
    if labels and not manifest:
        raise SomasoundError("--label names labels in a manifest; give one")
    check_output(out, BUNDLE)
    name, folders = out.stem[:100], interference or []
    entries = read_manifest(manifest) if manifest else None
    if method == "spotter":
        from toolchain.spotter.labelled import train_spotter
        from toolchain.spotter.options import Options
        from toolchain.spotter.simulated import train_simulated
        from toolchain.tasks.swallow.recipe import RECIPE

        kinds = swallow_labels(entries, labels or []) if entries else ()
        chosen = Options(
            kind="swallow",
            labels=kinds,
            steps=steps,
            interference=tuple(folders),
            seed=seed,
            event_rules=RECIPE.event_rules,
        )
        if entries:
            bundle = train_spotter(entries, out, chosen)
        else:
            bundle = train_simulated(RECIPE, out, chosen, minutes=minutes)
    else:
        from toolchain.tasks.swallow_gmm.gmm import GmmOptions, train_gmm

        if entries:
            job = labelled_job(name, entries, labels or [], folders, seed, every_class=True)
        else:
            job = simulated_job(name, folders, minutes, seed)
        options = GmmOptions(
            "mel" if features == "mfcc" else "linear", gaussians, false_alarm_class
        )
        bundle = train_gmm(job, options)
        bundle.save(out)
    print_outcome(bundle, out, as_json)


@train.command()
def enrol(
    swallows: Annotated[
        Path,
        Argument(help="A recording of about ten swallows with NAME.txt beside it; or a folder."),
    ],
    talking: Annotated[Path, Option(metavar="FILE", help="About a minute of the wearer's talk.")],
    out: OutOption,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="The swallows' labels, if not beside them.")
    ] = None,
    channel: Annotated[int | None, Option(min=1, max=8, help="The neck's channel.")] = None,
    model: Annotated[str, Option(metavar="BUNDLE", help="The model to adapt.")] = "swallow-gmm",
    as_json: JsonFlag = False,
) -> None:
    """Adapt the swallow LFCC-GMM to one wearer."""
    from edge_runtime.bundle import find_bundle
    from edge_runtime.files import BUNDLE, check_output
    from toolchain.card_text import print_outcome
    from toolchain.tasks.swallow_gmm import enrolment

    check_output(out, BUNDLE)
    session = enrolment.read_session(swallows, labels, talking, channel)
    bundle = enrolment.enrol(find_bundle(model), session)
    bundle.save(out)
    print_outcome(bundle, out, as_json)
