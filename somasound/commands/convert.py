"""`convert`, `inspect` and `distill`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from somasound.commands import JsonFlag, app

LabelsOption = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="NAME", help="A label that counts as an event. Repeatable."),
]
SpecOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The model's front end and kind: TOML, or a bundle's."),
]
StepsOption = Annotated[
    int | None, typer.Option(min=1, help="Training steps. By default, to suit the data.")
]
FineTuneOption = Annotated[
    str | None,
    typer.Option(metavar="BUNDLE", help="Start from this bundle, or shipped model such as bowel."),
]
SeedOption = Annotated[int, typer.Option(min=0, max=2**31, help="Seeds all that is random.")]


@app.command()
def convert(
    model: Annotated[Path, typer.Argument(help="A .keras, .h5, .onnx or .tflite model.")],
    out: Annotated[Path, typer.Option(help="The bundle to write, or a .onnx file to export to.")],
    spec: SpecOption = None,
    calibration: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Audio like the real use, rich in events.")
    ] = None,
    validation: Annotated[
        Path | None, typer.Option(metavar="MANIFEST", help="Labelled audio to score against.")
    ] = None,
    labels: LabelsOption = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an HTML page with every layer.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Convert a Keras, ONNX or TFLite model to a verified int8 bundle."""
    from edge_runtime.errors import SomasoundError
    from edge_runtime.files import BUNDLE, HTML, check_output
    from edge_runtime.progress import say

    if out.resolve() in {path.resolve() for path in (model, report) if path} or out.is_dir():
        raise SomasoundError(f"--out {out} is a folder, the model or the report; give a new name")
    if out.suffix.lower() == ".onnx":
        from toolchain.convert.from_keras import export_onnx, load_keras

        export_onnx(load_keras(model), out)
        return say(f"wrote {out}")
    if spec is None or calibration is None:
        raise SomasoundError("a bundle needs --spec FILE and --calibration DIR")
    check_output(out, BUNDLE)
    if report:
        check_output(report, HTML)
    from toolchain.convert.gate import RefusedError
    from toolchain.convert.model_file import convert_file
    from toolchain.convert.report import details, measure, summary
    from toolchain.convert.spec_file import read_spec
    from toolchain.page import as_text, write_page

    refusal = None
    try:
        bundle, conversion = convert_file(
            model, read_spec(spec), calibration, validation, labels or ()
        )
    except RefusedError as error:
        refusal, conversion = SomasoundError(error.advised(validation is not None)), error.best
    figures = {"passed": not refusal, **measure(conversion)}
    print(json.dumps(figures, indent=1) if as_json else as_text(summary(figures)))
    if report:
        write_page(
            report, f"Conversion of {model.name}", [str(refusal or "Passed."), *details(figures)]
        )
    if refusal:
        raise refusal
    bundle.save(out)
    return say(f"wrote {out}")


@app.command()
def inspect(
    bundle: Annotated[str, typer.Argument(help="A bundle, or a shipped model such as bowel.")],
    as_json: JsonFlag = False,
) -> None:
    """Check a bundle and print its card."""
    from edge_runtime.bundle import find_bundle
    from toolchain.card_text import card_fields, card_text

    found = find_bundle(bundle)
    print(json.dumps(card_fields(found), indent=1) if as_json else card_text(found))


@app.command()
def distill(
    teacher: Annotated[str, typer.Argument(help="A spotting bundle, or a model file with --spec.")],
    audio: Annotated[list[Path], typer.Argument(help="Unlabelled recordings, or folders of them.")],
    out: Annotated[Path, typer.Option(help="The bundle to write.")],
    spec: SpecOption = None,
    steps: StepsOption = None,
    fine_tune: FineTuneOption = None,
    seed: SeedOption = 0,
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
