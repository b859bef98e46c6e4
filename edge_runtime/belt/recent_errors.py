"""The last errors of the belt's programs, kept in its folder so that they outlast a reboot."""

import logging
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from edge_runtime import clock
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.errors import SomasoundError
from edge_runtime.state_file import read_state, write_state

_KEPT = 30  # of each program
_MAX_CHARACTERS = 3000


class RecentError(BaseModel):
    """An error that comes again is counted, so that a restart loop cannot push the others out."""

    program: str
    message: str
    traceback: str = ""
    times: int = 1
    boot_id: str  # of the last time that it happened
    uptime_s: float  # likewise


class _File(BaseModel):
    version: Literal[1] = 1
    errors: list[RecentError] = []


def read_errors(folder: BeltFolder) -> list[RecentError]:
    """Each program's errors, the oldest first."""
    return [error for path in sorted(folder.path.glob("errors-*.json")) for error in _read(path)]


@contextmanager
def keeping_errors(folder: BeltFolder, program: str) -> Iterator[None]:
    """Keep every warning that is logged within, and the exception that ends the block."""
    keeper = _Keeper(folder, program)
    logging.getLogger().addHandler(keeper)
    try:
        yield
    except Exception as error:
        if isinstance(error, SomasoundError):
            keeper.keep(f"it stopped: {error}")
        else:
            keeper.keep(f"it crashed: {type(error).__name__}: {error}", traceback.format_exc())
        raise
    finally:
        logging.getLogger().removeHandler(keeper)


class _Keeper(logging.Handler):
    def __init__(self, folder: BeltFolder, program: str) -> None:
        super().__init__(logging.WARNING)
        self._path, self._program = folder.path / f"errors-{program}.json", program
        # A take's path holds a pseudonym, which must not outlive `forget`.
        self._wearer_folder = re.compile(re.escape(f"{folder.audio}/") + r"[\w-]+")

    def emit(self, record: logging.LogRecord) -> None:
        self.keep(record.getMessage())

    def keep(self, message: str, trace: str = "") -> None:
        if not self._path.parent.is_dir():
            return
        error = RecentError(
            program=self._program,
            message=self._wearer_folder.sub("audio/WEARER", message)[:_MAX_CHARACTERS],
            traceback=self._wearer_folder.sub("audio/WEARER", trace)[-_MAX_CHARACTERS:],
            boot_id=clock.boot_id(),
            uptime_s=round(clock.monotonic_ns() / 1e9),
        )
        with suppress(OSError, ValueError):
            earlier = _read(self._path)
            error.times += sum(each.times for each in earlier if each.message == error.message)
            others = [each for each in earlier if each.message != error.message]
            write_state(self._path, _File(errors=[*others, error][-_KEPT:]))


def _read(path: Path) -> list[RecentError]:
    return (read_state(path, _File) or _File()).errors
