"""The files that `evaluate --out` writes."""

import os
from collections.abc import Sequence
from pathlib import Path

from edge_runtime.errors import SomasoundError
from edge_runtime.files import HTML, check_output, replacing
from toolchain.evaluation import report
from toolchain.evaluation.result import Evaluation, read_result
from toolchain.page import write_page


def check_outputs(outputs: Sequence[Path], baseline: Path | None) -> None:
    """Refuse now what would fail, or destroy an input, after the work is done."""
    for path in outputs:
        if path.suffix.lower() not in (".json", ".html"):
            raise SomasoundError(f"--out {path}: end the name in .json or .html")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if path.is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise SomasoundError(f"--out {path} cannot be written; choose another place")
        if baseline and path.exists() and path.samefile(baseline):
            raise SomasoundError(f"--out {path} would overwrite the baseline; choose another name")
        if path.suffix.lower() == ".html":
            check_output(path, HTML)
        elif path.exists():
            try:
                read_result(path)
            except SomasoundError as error:
                raise SomasoundError(
                    f"--out {path} exists and is no earlier evaluation; choose another name"
                ) from error


def write_outputs(evaluation: Evaluation, outputs: Sequence[Path]) -> None:
    for path in outputs:
        if path.suffix.lower() == ".html":
            title = report.title(evaluation.result)
            write_page(path, title, report.page_blocks(evaluation))
        else:
            with replacing(path) as draft:
                draft.write_text(evaluation.result.model_dump_json(indent=1) + "\n", "utf-8")
