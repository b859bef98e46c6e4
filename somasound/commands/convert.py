"""`convert` and `inspect`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_runtime.errors import SomasoundError
from edge_runtime.progress import say
from somasound.commands import app
from somasound.commands.options import JsonFlag, LabelsOption, SpecOption


@app.command()
def convert(
    model: Annotated[Path, Argument(help="A .keras, .h5, .onnx or .tflite model.")],
    out: Annotated[Path, Option(help="The bundle to write, or a .onnx file to export to.")],
    spec: SpecOption = None,
    calibration: Annotated[
        Path | None, Option(metavar="DIR", help="Audio like the real use, rich in events.")
    ] = None,
    validation: Annotated[
        Path | None, Option(metavar="MANIFEST", help="Labelled audio to score against.")
    ] = None,
    labels: LabelsOption = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Write an HTML page with every layer.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Convert a Keras, ONNX or TFLite model to an int8 bundle."""
    from edge_runtime.files import BUNDLE, HTML, check_output

    if out.resolve() in {path.resolve() for path in (model, report) if path} or out.is_dir():
        raise SomasoundError(f"--out {out} is a folder, the model or the report; give a new name")
    if out.suffix.lower() == ".onnx":
        from toolchain.convert.from_keras import export_onnx
        from toolchain.convert.keras_file import load_keras

        export_onnx(load_keras(model), out)
        say(f"wrote {out}")
        return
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
    say(f"wrote {out}")


@app.command()
def inspect(
    bundle: Annotated[str, Argument(help="A bundle, or a shipped model such as bowel.")],
    as_json: JsonFlag = False,
) -> None:
    """Check a bundle and print its card."""
    from edge_runtime.bundle import find_bundle
    from toolchain.card_text import card_fields, card_text

    found = find_bundle(bundle)
    print(json.dumps(card_fields(found), indent=1) if as_json else card_text(found))
