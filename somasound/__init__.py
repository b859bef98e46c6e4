"""A body-sound monitor. `somasound.replay(path)` lists the events in a recording."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from somasound.api import Emulation, Fault, RawFormat, Replay, SomasoundError, replay

__all__ = ["Emulation", "Fault", "RawFormat", "Replay", "SomasoundError", "replay"]


def __getattr__(name: str) -> Any:
    # Importing on first use keeps NumPy and LiteRT out of `somasound --help`.
    if name in __all__:
        return getattr(importlib.import_module("somasound.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
