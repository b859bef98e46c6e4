"""The belt's log as a file: held within its room, and replaced when it is found damaged."""

import logging
import secrets
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from edge_runtime.belt.folder import BeltFolder, bytes_in
from edge_runtime.errors import SomasoundError
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.salvage import salvage

DISK_ERRORS = (sqlite3.Error, SomasoundError, OSError)
_JOURNAL_BYTES = 256 * 1024
_CORRUPTION = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")  # the last for a lost table
_MAX_SET_ASIDE = 3  # in one run, so that a failing card is not filled with broken logs

_logger = logging.getLogger(__name__)


class LogFile:
    """`room_bytes` is for the log, its journal, and the logs that were set aside."""

    def __init__(self, folder: BeltFolder, room_bytes: int) -> None:
        self._folder, self._room_bytes = folder, room_bytes - _JOURNAL_BYTES
        self._id_copy = folder.path / "log-id"  # for when the log's own cannot be read
        self._log: EventLog | None = None
        self._set_aside_count = 0
        self.limit_bytes = 0

    def opened(self) -> EventLog:
        if self._log is None:
            self._log = EventLog(self._folder.log)
            self.limit_bytes = self._room_bytes - bytes_in(self._folder.corrupt_logs)
            self._log.keep_within(self.limit_bytes, _JOURNAL_BYTES)
            with suppress(OSError):
                if self._copied_id() != self._log.log_id:
                    self._id_copy.write_text(self._log.log_id)
        return self._log

    def shrink(self) -> None:
        """Give back the space of pruned records, after the quota was lowered."""
        self.opened().compact()
        self.close()  # SQLite's own limit could not be set below the file's size.

    def close(self) -> None:
        if self._log:
            self._log.close()
        self._log = None

    def set_aside(self) -> bool:
        """Move the log away untouched, and put what can be saved of it in its place."""
        self._set_aside_count += 1
        if self._set_aside_count > _MAX_SET_ASIDE:
            return False
        log, aside = self._folder.log, self._folder.corrupt_logs / secrets.token_hex(4)
        # Among the corrupt logs, so that deleting a wearer finds what a power cut leaves of it.
        scratch = self._folder.corrupt_logs / "salvage"
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            rebuilt = self._salvaged(scratch)
            aside.mkdir(parents=True)
            # The journal goes first: SQLite would apply it to a new log of the same name.
            for suffix in ("-wal", "-shm", ""):
                with suppress(FileNotFoundError):
                    (file := Path(f"{log}{suffix}")).rename(aside / file.name)
            if rebuilt:
                rebuilt.replace(log)
        except OSError:
            return False
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        self.close()
        _logger.error("The log was corrupt. It is kept in %s, and recording goes on.", aside)
        return True

    def _salvaged(self, scratch: Path) -> Path | None:
        with suppress(*DISK_ERRORS):
            # The damaged log, a copy to read from, and the new log.
            needed_bytes = 3 * (self._folder.log.stat().st_size + _JOURNAL_BYTES)
            if needed_bytes + bytes_in(self._folder.corrupt_logs) < self._room_bytes:
                return salvage(self._folder.log, scratch, self._copied_id())
        _logger.error("There was no room to save the corrupt log's unsent records.")
        return None

    def _copied_id(self) -> str:
        with suppress(OSError, ValueError):
            return bytes.fromhex(self._id_copy.read_text()).hex()
        return ""


def is_corruption(error: BaseException) -> bool:
    cause = error.__cause__ or error
    # A damaged header reads as a database of another kind or version.
    return isinstance(cause, SomasoundError) or getattr(cause, "sqlite_errorname", "").startswith(
        _CORRUPTION
    )
