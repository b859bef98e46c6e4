"""Which label files a manifest was made from, so that a later correction is never overlooked."""

import hashlib
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

from edge_runtime.errors import SomasoundError
from toolchain.datasets.reviewed import SUFFIX, reviewed_path


@dataclass(frozen=True)
class Imported:
    """Paths count from the manifest's folder, so they still hold once it is copied or moved."""

    source: str
    path_options: dict[str, str]
    other_options: list[str]
    digests: dict[str, str]

    @classmethod
    def of(
        cls,
        manifest: Path,
        source: Path,
        path_options: Mapping[str, Path | None],
        other_options: Sequence[str],
        tables: Iterable[Path],
    ) -> Self:
        folder = manifest.resolve().parent
        return cls(
            source=relative(source, folder),
            path_options={
                option: relative(path, folder) for option, path in path_options.items() if path
            },
            other_options=list(other_options),
            digests={relative(table, folder): _digest(table) for table in tables},
        )

    def check_unchanged(
        self, manifest: Path, recordings: Iterable[Path], *, reviews_ok: bool
    ) -> None:
        """A missing file is no fault: a manifest may travel without its label files."""
        folder = manifest.resolve().parent
        for name, digest in self.digests.items():
            if reviews_ok and name.endswith(SUFFIX):
                continue
            if (folder / name).is_file() and _digest(folder / name) != digest:
                raise SomasoundError(
                    f"{name} has changed since the import; import again: {self._command(manifest)}"
                )
        # With --labels, the import does not look beside the recordings.
        if reviews_ok or "--labels" in self.path_options:
            return
        for path in filter(Path.is_file, map(reviewed_path, recordings)):
            if relative(path, folder) not in self.digests:
                raise SomasoundError(
                    f"{path.name} is newer than the import; import again: {self._command(manifest)}"
                )

    def _command(self, manifest: Path) -> str:
        def found(name: str) -> str:
            return os.path.normpath(manifest.resolve().parent / name)

        words = ["somasound", "dataset", "import", found(self.source), *self.other_options]
        for option, name in self.path_options.items():
            words += [option, found(name)]
        return shlex.join([*words, "--out", str(manifest.resolve())])


def relative(path: Path, folder: Path) -> str:
    """A linked recording keeps its own name, which its label files go by."""
    if path.is_dir():
        return _relative_folder(path.absolute(), folder).as_posix()
    return (_relative_folder(path.absolute().parent, folder) / path.name).as_posix()


@lru_cache(100)
def _relative_folder(parent: Path, folder: Path) -> Path:
    return Path(os.path.relpath(parent.resolve(), folder))


def _digest(path: Path) -> str:
    """Of the lines, since a checkout on another system may change how they end."""
    lines = path.read_bytes().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return hashlib.sha256(lines.removesuffix(b"\n")).hexdigest()[:16]
