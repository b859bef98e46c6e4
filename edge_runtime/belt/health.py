"""How a belt is doing: what its service last said, and what its folder shows."""

import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from edge_runtime import clock
from edge_runtime.belt.battery import hours_per_charge, read_gauge
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.log.event_log import EventLog
from edge_runtime.state_file import read_state, write_state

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
    take: str = ""  # the name of the take that is being written, even during a pause
    sites: tuple[str, ...] = ()  # by channel
    panel_problem: str = ""  # why the light and the button are dead
    emulated: bool = False  # A recording stands in for the microphones.


class Health(Status):
    software: str
    wearer: str | None
    backlog_records: int
    log_bytes: int
    free_bytes: int
    corrupt_logs: int
    battery_percent: int | None = None
    battery_charging: bool = False
    battery_hours: float | None = None  # that a full charge lasts


class StatusWriter:
    def __init__(self, folder: BeltFolder) -> None:
        self._path = folder.status
        self._status: Status | None = None
        for draft in folder.path.glob(".status.*"):  # left by a service that was killed
            draft.unlink(missing_ok=True)
        self._written_ns = 0
        if (last := _last_status(folder)).state != "stopped":
            same_boot = last.boot_id == clock.boot_id()
            cause = "it was killed or it hung" if same_boot else "the power went off while it ran"
            _logger.warning(cause)

    def publish(self, status: Status) -> None:
        before, self._status, now_ns = self._status, status, clock.monotonic_ns()
        _log_changes(before or Status(), status)
        if status != before or now_ns - self._written_ns > STATUS_INTERVAL_S * 1e9:
            stamp = {"boot_id": clock.boot_id(), "monotonic_ns": now_ns, "pid": os.getpid()}
            self._written_ns = 0
            with suppress(OSError):  # On a full disk, try again next time.
                write_state(self._path, status.model_copy(update=stamp))
                self._written_ns = now_ns


def read_status(folder: BeltFolder) -> Status:
    status = _last_status(folder)
    age_s = (clock.monotonic_ns() - status.monotonic_ns) / 1e9
    killed = status.pid and Path("/proc/self").exists() and not Path(f"/proc/{status.pid}").exists()
    if status.boot_id != clock.boot_id() or age_s > 2 * STATUS_INTERVAL_S or killed:
        return Status(problem=status.problem, models=status.models)
    return status


def read_health(folder: BeltFolder, log: EventLog) -> Health:
    from importlib.metadata import version

    charge = read_gauge()
    return Health(
        **read_status(folder).model_dump(),
        software=version("somasound"),
        wearer=folder.wearer(),
        backlog_records=log.backlog,
        log_bytes=log.used_bytes,
        free_bytes=shutil.disk_usage(folder.path).free,
        corrupt_logs=len(list(folder.corrupt_logs.glob("*"))),
        battery_percent=charge.percent if charge else None,
        battery_charging=bool(charge and charge.on_charger),
        battery_hours=hours_per_charge(folder),
    )


def _last_status(folder: BeltFolder) -> Status:
    return read_state(folder.status, Status) or Status()


def _log_changes(before: Status, status: Status) -> None:
    """What is logged as a warning is kept among the recent errors."""
    if (before.state, before.problem) != (status.state, status.problem):
        if status.problem:
            _logger.warning("%s: %s", status.state, status.problem)
        elif status.state in ("overrun", "overloaded"):
            _logger.warning("%s: some sound was lost", status.state)
        else:
            _logger.info("%s", status.state)
    if status.panel_problem and status.panel_problem != before.panel_problem:
        _logger.warning("%s", status.panel_problem)
    for channel, fault in status.faulty_channels.items() - before.faulty_channels.items():
        if fault not in ("off_skin", "too_noisy"):  # These are part of any day.
            _logger.warning("microphone %d is %s", channel, fault)
