"""What a user may choose when training a heart model."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Options(NamedTuple):
    fine_tune: str | Path | None = None  # a bundle's path, or a shipped model's name
    interference: Sequence[Path] = ()
    steps: int | None = None  # of the marker where one is trained, and else of the graders
    seed: int = 0
    credits: Sequence[str] = ()  # of the interference
