"""Writing a file whole or not at all, and never over a file of another kind."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from edge_runtime.errors import SomasoundError

_START_BYTES = 512
# Other programs choose how to open these by their name. Any other name may hold any kind.
_TELLING_SUFFIXES = {
    *(".aif", ".aiff", ".flac", ".m4a", ".mp3", ".ogg", ".opus", ".wav"),
    *(".doc", ".docx", ".htm", ".html", ".odt", ".pdf", ".xls", ".xlsx"),
    *(".jpeg", ".jpg", ".png", ".svg"),
    *(".csv", ".db", ".edf", ".json", ".parquet", ".toml", ".zip"),
    *(".keras", ".onnx", ".soma", ".tflite"),
}


class FileKind(NamedTuple):
    name: str  # for messages, such as "an HTML page"
    suffixes: tuple[str, ...]  # the usual one first
    start: bytes  # a regular expression for how such a file begins


HTML = FileKind("an HTML page", (".html", ".htm"), rb"\s*<!doctype html")
BUNDLE = FileKind("a model bundle", (".soma", ".zip"), rb"PK\x03\x04.{26}bundle\.json")


def check_output(path: Path, kind: FileKind) -> None:
    """Refuse a name of another kind, or a file of another kind. Call it before long work."""
    _check_place(path)
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(_START_BYTES)
        if start and not re.match(kind.start, start, re.DOTALL | re.IGNORECASE):
            raise SomasoundError(
                f"{path} exists and is not {kind.name}, so it is left as it is; choose another name"
            )
    suffix = path.suffix.lower()
    if suffix in _TELLING_SUFFIXES and suffix not in kind.suffixes:
        raise SomasoundError(
            f"{path}: this writes {kind.name}, not {suffix}; end the name in {kind.suffixes[0]}"
        )


@contextmanager
def replacing(path: Path, kind: FileKind | None = None) -> Iterator[Path]:
    """Yield a draft path that becomes `path` only if the block succeeds.

    Give `kind` whenever a user chose the path.
    """
    if kind:
        check_output(path, kind)
    else:
        _check_place(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.stem}.{os.getpid()}.part{path.suffix}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _check_place(path: Path) -> None:
    if path.is_dir():
        raise SomasoundError(f"{path} is a folder; give a file name")
    if parent := next(filter(Path.is_file, path.parents), None):
        raise SomasoundError(f"cannot write {path}: {parent} is a file; choose another folder")
