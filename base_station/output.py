"""Where a report or an export may be written."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from edge_runtime.errors import SomasoundError
from edge_runtime.files import FileKind, replacing

# SQLite keeps committed records beside a database until its next checkpoint.
_COMPANIONS = ("", "-wal", "-shm")


def files_behind(sources: Path | Iterable[Path]) -> list[Path]:
    """A store or a log; or for a station's folder, its store and keys."""
    return [
        file
        for source in ([sources] if isinstance(sources, Path) else sources)
        for file in (*source.glob("*.db"), *source.rglob("*.key"), *source.rglob("*.crt"), source)
    ]


def refuse_to_overwrite(out: Path, inputs: Iterable[Path]) -> None:
    target = out.resolve()
    for given in inputs:
        source = given.resolve()
        if any(str(target) == f"{source}{ending}" for ending in _COMPANIONS) or (
            target.exists() and source.exists() and target.samefile(source)
        ):
            raise SomasoundError(f"writing {out} would overwrite the input {given}; change --out")


def below_shared_folder(paths: Iterable[Path]) -> dict[Path, Path]:
    """Each path from the deepest folder that holds them all, to lay outputs out alike."""
    absolute = {path: Path(os.path.normpath(path.absolute())) for path in paths}
    top = os.path.commonpath([path.parent for path in absolute.values()]) if absolute else ""
    return {given: path.relative_to(top) for given, path in absolute.items()}


def is_stream(path: Path) -> bool:
    """A pipe or a device such as /dev/null, which is written to and never replaced."""
    return path.is_fifo() or path.is_char_device()


@contextmanager
def private_draft(path: Path, kind: FileKind) -> Iterator[Path]:
    """Like `replacing`, for health data: the file is readable by its owner alone."""
    if is_stream(path):
        yield path
        return
    with replacing(path.resolve() if path.is_symlink() else path, kind) as draft:
        draft.touch(0o600)
        yield draft
