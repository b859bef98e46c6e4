"""How a belt is doing: what its service last said, and what its folder shows."""

import logging
import os
import shutil
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from edge_runtime import clock
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.files import replacing
from edge_runtime.log.event_log import EventLog

STATUS_INTERVAL_S = 60

_logger = logging.getLogger(__name__)


class Status(BaseModel):
    """Written by the service when something changes, and once a minute."""

    version: Literal[1] = 1
    boot_id: str = ""
    monotonic_ns: int = 0
    pid: int = 0
    state: str = "stopped"  # "starting", "listening", or the reason why not
    problem: str = ""  # one line: the cause, then the mend
    setup: str = ""  # the folder that the running config came from, with links resolved
    config: str = ""  # the file given with --config, while that one is in force
    models: dict[str, str] = {}  # model id by task
    faulty_channels: dict[int, str] = {}
    gaps: dict[str, int] = {}  # how many of each kind since the service started
    saving_audio: bool = False


class Health(Status):
    software: str
    wearer: str | None
    backlog_records: int
    log_bytes: int
    free_bytes: int
    corrupt_logs: int


class StatusWriter:
    def __init__(self, folder: BeltFolder) -> None:
        self._path = folder.status
        self._status: Status | None = None
        for draft in folder.path.glob(".status.*"):  # left by a service that was killed
            draft.unlink(missing_ok=True)
        self._written_ns = 0

    def publish(self, status: Status) -> None:
        before, self._status, now_ns = self._status, status, clock.monotonic_ns()
        if not before or (before.state, before.problem) != (status.state, status.problem):
            _logger.info("%s%s", status.state, status.problem and f": {status.problem}")
        if status != before or now_ns - self._written_ns > STATUS_INTERVAL_S * 1e9:
            stamp = {"boot_id": clock.boot_id(), "monotonic_ns": now_ns, "pid": os.getpid()}
            self._written_ns = 0
            with suppress(OSError):  # On a full disk, try again next time.
                with replacing(self._path) as draft:
                    draft.write_text(status.model_copy(update=stamp).model_dump_json())
                self._written_ns = now_ns


def read_status(folder: BeltFolder) -> Status:
    try:
        status = Status.model_validate_json(folder.status.read_bytes())
    except (FileNotFoundError, ValidationError):
        return Status()
    age_s = (clock.monotonic_ns() - status.monotonic_ns) / 1e9
    killed = status.pid and Path("/proc/self").exists() and not Path(f"/proc/{status.pid}").exists()
    if status.boot_id != clock.boot_id() or age_s > 2 * STATUS_INTERVAL_S or killed:
        return Status(problem=status.problem, models=status.models)
    return status


def read_health(folder: BeltFolder, log: EventLog) -> Health:
    return Health(
        **read_status(folder).model_dump(),
        software=version("somasound"),
        wearer=folder.wearer(),
        backlog_records=log.backlog,
        log_bytes=log.used_bytes,
        free_bytes=shutil.disk_usage(folder.path).free,
        corrupt_logs=len(list(folder.corrupt_logs.glob("*"))),
    )
