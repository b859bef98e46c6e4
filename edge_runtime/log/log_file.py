"""The belt's log as a file that two services share, and that either may find damaged."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from edge_runtime.errors import SomasoundError
from edge_runtime.log.database import SQLITE_ERRORS, is_damage, replace_damaged
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.salvage import salvage

DISK_ERRORS = (*SQLITE_ERRORS, SomasoundError, OSError)
_ROOM_FOR_A_JOURNAL_BYTES = 128 * 1024

_logger = logging.getLogger(__name__)
T = TypeVar("T")


class LogFile:
    def __init__(self, path: Path, corrupt_folder: Path) -> None:
        self.path, self._corrupt_folder = path, corrupt_folder
        self._id_copy = path.with_name("log-id")  # for when the log's own cannot be read

    def use(self, action: Callable[[EventLog], T]) -> T:
        """Open the log for one action. If that meets damage, mend the log and try once more."""
        with self.locked():
            try:
                with self._opened() as log:
                    return action(log)
            except DISK_ERRORS as error:
                if not self.is_damage(error):
                    raise
            self.mend()
            with self._opened() as log:
                return action(log)

    @contextmanager
    def locked(self, *, wait: bool = True) -> Iterator[None]:
        """Keep the other service from writing to a file that is about to be replaced.

        Without `wait`, raise BlockingIOError if it holds the lock.
        """
        import fcntl  # Not on Windows, where a station imports this module too.

        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = os.open(self.path.parent, os.O_RDONLY)  # A full disk has no room for a lock file.
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            yield
        finally:
            os.close(folder)

    def is_damage(self, error: BaseException) -> bool:
        """A bit in the header can make a file read-only, and one elsewhere break a constraint."""
        name = getattr(error.__cause__ or error, "sqlite_errorname", "")
        is_falsely_read_only = name == "SQLITE_READONLY" and os.access(self.path, os.W_OK)
        return is_damage(error) or is_falsely_read_only or name.startswith("SQLITE_CONSTRAINT")

    def mend(self) -> None:
        """Set the log aside, and put what can be saved of it in its place. Hold the lock."""
        aside = replace_damaged(
            self.path,
            self._corrupt_folder,
            lambda rebuilt: salvage(self.path, rebuilt, self._copied_id()),
        )
        _logger.error("The log was damaged. It is mended, and the original is kept in %s.", aside)

    def keep_copy_of_id(self, log_id: str) -> None:
        with suppress(OSError):
            if self._copied_id() != log_id:
                self._id_copy.write_text(log_id)

    @property
    def disk_is_full(self) -> bool:
        return shutil.disk_usage(self.path.parent).free < _ROOM_FOR_A_JOURNAL_BYTES

    def _opened(self) -> EventLog:
        if self.disk_is_full:
            # This fails if the recorder has it open, but then the journal's files exist.
            with suppress(*DISK_ERRORS):
                log = EventLog(self.path, disk_is_full=True)
                with suppress(*DISK_ERRORS):
                    log.write_in_place()
                return log
        return EventLog(self.path)

    def _copied_id(self) -> str:
        with suppress(OSError, ValueError):
            return bytes.fromhex(self._id_copy.read_text()).hex()
        return ""
