"""Where the pictures of `replay --plot` go."""

from collections.abc import Sequence
from pathlib import Path

from base_station.output import below_shared_folder
from edge_runtime.errors import SomasoundError
from edge_runtime.files import FileKind

_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
PICTURE = FileKind("a picture", _SUFFIXES, rb"\x89PNG|%PDF|<\?xml.*<svg|\xff\xd8\xff")


def plot_paths(files: Sequence[str], target: Path) -> dict[str, Path]:
    """A picture's name for one file, or a folder laid out as the files are."""
    if target.suffix.lower() in _SUFFIXES:
        if len(files) > 1:
            raise SomasoundError(f"{len(files)} recordings need a folder for --plot, not {target}")
        return dict.fromkeys(files, target)
    if target.is_file() or (target.suffix and not target.is_dir()):
        raise SomasoundError(f"--plot {target}: give a folder, or end it in {', '.join(_SUFFIXES)}")
    below = below_shared_folder(map(Path, files))
    return {file: target / f"{below[Path(file)]}.png" for file in files}
