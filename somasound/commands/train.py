"""The commands that train a model: `train ...` and `distill`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from edge_runtime.errors import SomasoundError
from edge_runtime.progress import say
from somasound.commands import app, train
from somasound.commands.options import JsonFlag, LabelsOption, SpecOption, TrainingSeed

if TYPE_CHECKING:
    from edge_runtime.bundle import Bundle
    from toolchain.datasets.manifest import Entry
    from toolchain.spotter.options import Options
    from toolchain.spotter.simulated import TaskRecipe

BundleOut = Annotated[Path, Option(metavar="BUNDLE", help="The bundle to write.")]
Interference = Annotated[
    list[Path] | None,
    Option(metavar="DIR", help="Real speech and noise for it to ignore. Repeatable."),
]
StepsOption = Annotated[
    int | None, Option(min=1, help="Training steps. By default, to suit the data.")
]
FineTuneOption = Annotated[
    str | None,
    Option(metavar="BUNDLE", help="Start from this bundle, or a shipped model."),
]


@train.command()
def bowel(
    out: BundleOut,
    manifest: Annotated[
        Path | None, Argument(help="Labelled recordings. Without it, simulated scenes.")
    ] = None,
    size: Annotated[str, Option(help="belt, b2 (the paper's) or window-cnn.")] = "belt",
    kind: Annotated[
        str | None,
        Option(help="The kind of event that it logs. [default: bowel, or its base's]"),
    ] = None,
    labels: LabelsOption = None,
    fine_tune: FineTuneOption = None,
    encoder: Annotated[
        Path | None, Option(metavar="FILE", help="Pretrained B2 weights, as .safetensors.")
    ] = None,
    steps: StepsOption = None,
    batch: Annotated[int | None, Option(min=1, max=1024, help="Crops in a step.")] = None,
    crop_s: Annotated[float | None, Option(min=0.01, max=60, help="A crop's seconds.")] = None,
    learning_rate: Annotated[float | None, Option(min=1e-9, max=10, help="Its peak.")] = None,
    keras_out: Annotated[
        Path | None, Option("--keras", metavar="FILE", help="Also save the float model.")
    ] = None,
    interference: Interference = None,
    trained: Annotated[
        Path | None,
        Option(metavar="FILE", help="Convert what this command trained on another machine."),
    ] = None,
    seed: TrainingSeed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Train a spotter of bowel sounds, or of any labelled event.

    Run it again to resume.
    """
    from toolchain.card_text import print_outcome
    from toolchain.datasets.manifest import read_manifest
    from toolchain.spotter.options import Options
    from toolchain.tasks.bowel.recipe import RECIPE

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
    if not manifest and (labels or options.logged_kind() != "bowel"):
        raise SomasoundError(
            "without a MANIFEST it learns bowel sounds alone, with no --kind or --label;"
            " make one with `somasound dataset import` or `somasound dataset simulate`"
        )
    entries = read_manifest(manifest) if manifest else None
    print_outcome(_train_spotter(RECIPE, entries, out, options), out, as_json)


@train.command()
def swallow(
    out: BundleOut,
    manifest: Annotated[
        Path | None,
        Argument(help="Labelled recordings. Without it, simulated swallows amid --interference."),
    ] = None,
    interference: Interference = None,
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
    seed: TrainingSeed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Train a swallow model on your recordings, or simulated ones."""
    from edge_runtime.files import BUNDLE, check_output
    from toolchain.card_text import print_outcome
    from toolchain.datasets.manifest import read_manifest
    from toolchain.tasks.swallow_gmm.job import labelled_job, simulated_job, swallow_labels

    check_output(out, BUNDLE)
    if method == "spotter" and (features != "lfcc" or false_alarm_class):
        raise SomasoundError("--features and --false-alarm-class are for --method lfcc-gmm")
    if labels and not manifest:
        raise SomasoundError("--label names labels in a manifest; give one")
    name, folders = out.stem[:100], interference or []
    entries = read_manifest(manifest) if manifest else None
    if method == "spotter":
        from toolchain.spotter.options import Options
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
        bundle = _train_spotter(RECIPE, entries, out, chosen, minutes)
    else:
        from toolchain.tasks.swallow_gmm.gmm import GmmOptions, train_gmm

        if entries:
            job = labelled_job(name, entries, labels or [], folders, seed)
        else:
            job = simulated_job(name, folders, minutes, seed)
        scale: Literal["mel", "linear"] = "mel" if features == "mfcc" else "linear"
        options = GmmOptions(scale, gaussians, false_alarm_class)
        bundle = train_gmm(job, options)
        bundle.save(out)
    print_outcome(bundle, out, as_json)


@train.command()
def cough(
    out: BundleOut,
    manifest: Annotated[
        Path | None, Argument(help="Labelled recordings. Without it, clips under airway/cough.")
    ] = None,
    interference: Interference = None,
    labels: LabelsOption = None,
    fine_tune: FineTuneOption = None,
    steps: StepsOption = None,
    seed: TrainingSeed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Train a cough model on labelled recordings, or on clips.

    Run it again to resume.
    """
    from toolchain.card_text import print_outcome
    from toolchain.datasets.manifest import read_manifest
    from toolchain.spotter.options import Options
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
    if labels and not manifest:
        raise SomasoundError("--label names labels in a manifest; give one")
    if not manifest:
        require_coughs(options.interference)
    entries = read_manifest(manifest) if manifest else None
    print_outcome(_train_spotter(RECIPE, entries, out, options), out, as_json)


@train.command()
def heart(
    manifest: Annotated[
        Path, Argument(metavar="MANIFEST", help="Recordings labelled with or without a murmur.")
    ],
    out: BundleOut,
    fine_tune: FineTuneOption = None,
    interference: Interference = None,
    steps: StepsOption = None,
    seed: TrainingSeed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Train the belt's heart model. Run it again to resume."""
    from toolchain.card_text import print_outcome
    from toolchain.datasets.manifest import read_manifest

    entries = read_manifest(manifest)  # A mistake in it need not wait for Keras to load.
    from toolchain.tasks.heart.options import Options
    from toolchain.tasks.heart.recipe import train_heart

    options = Options(fine_tune=fine_tune, interference=interference or (), steps=steps, seed=seed)
    bundle = train_heart(entries, out, options)
    print_outcome(bundle, out, as_json)
    say(bundle.description.card.limits[0])


@train.command()
def enrol(
    swallows: Annotated[
        Path,
        Argument(help="A recording of about ten swallows with NAME.txt beside it; or a folder."),
    ],
    talking: Annotated[Path, Option(metavar="FILE", help="About a minute of the wearer's talk.")],
    out: BundleOut,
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


@app.command()
def distill(
    teacher: Annotated[str, Argument(help="A spotting bundle, or a model file with --spec.")],
    audio: Annotated[list[Path], Argument(help="Unlabelled recordings, or folders of them.")],
    out: BundleOut,
    spec: SpecOption = None,
    steps: StepsOption = None,
    fine_tune: FineTuneOption = None,
    seed: TrainingSeed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Teach a belt-sized model what a larger one hears."""
    from edge_runtime.files import BUNDLE, check_output
    from toolchain.card_text import print_outcome
    from toolchain.spotter.distill import distill
    from toolchain.spotter.options import Options

    check_output(out, BUNDLE)
    options = Options(steps=steps, fine_tune=fine_tune, seed=seed)
    print_outcome(distill(teacher, audio, out, options, spec), out, as_json)


def _train_spotter(
    recipe: "TaskRecipe",
    entries: "list[Entry] | None",
    out: Path,
    options: "Options",
    minutes: float | None = None,
) -> "Bundle":
    """On labelled recordings if there are any, or else on the recipe's own scenes."""
    from toolchain.spotter.labelled import train_spotter
    from toolchain.spotter.simulated import train_simulated

    if entries is None:
        return train_simulated(recipe, out, options, minutes=minutes)
    return train_spotter(entries, out, options)
