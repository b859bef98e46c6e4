"""The folder that holds everything a belt remembers."""

import mmap
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from edge_runtime import clock
from edge_runtime.errors import SomasoundError
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.log_file import LogFile
from edge_runtime.state_file import read_state, write_state

DEFAULT_FOLDER = Path("/var/lib/somasound")
CONFIG_NAME = "belt.toml"
_PSEUDONYM = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}")


class _Wearer(BaseModel):
    version: Literal[1] = 1
    pseudonym: str


class BeltFolder:
    def __init__(self, path: Path = DEFAULT_FOLDER) -> None:
        self.path = path
        self.setup = path / "setup"  # the config, and TASK.soma for each model sent as an update
        self.config = self.setup / CONFIG_NAME
        self.log = path / "events.db"
        self.keys = path / "keys"
        self.status = path / "status.json"
        self.audio = path / "audio"  # one folder for each wearer
        self.corrupt_logs = path / "corrupt"
        self.ballast = path / "ballast"
        self.update_journal = path / "update.json"
        self._wearer = path / "wearer.json"
        self._paused = path / "paused"
        self._erasing = path / "erasing"  # a file for each wearer whose deletion is under way

    @property
    def log_file(self) -> LogFile:
        return LogFile(self.log, self.corrupt_logs)

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder for one service. The kernel lets go when the process dies."""
        import fcntl  # Not on Windows, where a station imports this module too.

        self.create()
        with (self.path / "service.lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SomasoundError(
                    f"{self.path} is in use by a running belt; stop it first:"
                    " sudo systemctl stop somasound-belt"
                ) from None
            yield

    @property
    def setup_target(self) -> str:
        """Where `setup` points, or where it goes at the first switch if it is a plain folder."""
        return str(self.setup.readlink()) if self.setup.is_symlink() else "setups/first"

    def switch_setup(self, target: str) -> None:
        """Point `setup` at another folder in one rename."""
        if self.setup_target == target:
            return
        (draft := self.setup.with_name(".setup")).unlink(missing_ok=True)
        draft.symlink_to(target)
        os.sync()  # The folder must be on the card before the link is.
        if self.setup.is_dir() and not self.setup.is_symlink():
            self.setup.rename(self.path / self.setup_target)
        draft.replace(self.setup)

    def is_paused(self) -> bool:
        """A pause outlasts a crash of the service, but not switching the belt off and on."""
        return self._paused.exists() and self._paused.read_bytes() == clock.boot_id().encode()

    def set_paused(self, paused: bool) -> None:
        self._paused.write_text(clock.boot_id() if paused else "")

    def wearer(self) -> str | None:
        saved = read_state(self._wearer, _Wearer)
        return saved.pseudonym if saved else None

    def wearers(self) -> set[str]:
        """Everyone of whom the belt holds anything."""
        found = {run.wearer for run in self.log_file.use(EventLog.runs).values()}
        found.add(self.wearer() or "")
        found.update(path.name for path in self._erasing.glob("*"))
        found.update(path.name for path in self.audio.glob("*/"))
        found.update(*map(_wearers_in, self.corrupt_logs.glob("*/")))
        return found - {""}

    def assign_wearer(self, pseudonym: str | None = None) -> str:
        """Give the belt to another person, under a random pseudonym unless one is given."""
        pseudonym = valid_pseudonym(pseudonym)
        self.create()
        write_state(self._wearer, _Wearer(pseudonym=pseudonym))
        return pseudonym

    def delete_wearer(self, pseudonym: str) -> int:
        """Erase a wearer's records and audio. Return how many records went."""
        if not _PSEUDONYM.fullmatch(pseudonym):
            return 0
        if self.wearer() == pseudonym:
            self.assign_wearer()
        if (self.audio / pseudonym).exists():
            shutil.rmtree(self.audio / pseudonym)
        # Once their runs are gone, only this tells that old bytes may be left to overwrite.
        self._erasing.mkdir(exist_ok=True)
        (self._erasing / pseudonym).touch()
        deleted = self.log_file.use(lambda log: log.delete_wearer(pseudonym, clock.boot_id()))
        # Nothing can be cut out of a corrupt log, so one that names the wearer goes whole.
        for aside in self.corrupt_logs.glob("*/"):
            if pseudonym in _wearers_in(aside):
                shutil.rmtree(aside)
        (self._erasing / pseudonym).unlink()
        return deleted


def bytes_in(directory: Path) -> int:
    total = 0
    for file in directory.rglob("*"):
        with suppress(FileNotFoundError):
            total += file.stat().st_size
    return total


def _wearers_in(corrupt_log: Path) -> set[str]:
    found: set[str] = set()
    for path in corrupt_log.iterdir():
        stat = path.stat()
        found |= _wearers_named_in(path, stat.st_size, stat.st_mtime_ns)
    return found


@lru_cache
def _wearers_named_in(path: Path, size: int, _changed_ns: int) -> frozenset[str]:
    """Cached until the file changes: every sync asks, and a large file takes many seconds."""
    if not size:
        return frozenset()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return frozenset(name.decode() for name in re.findall(rb'"wearer":"([\w-]+)"', content))


def valid_pseudonym(pseudonym: str | None) -> str:
    """The given one, or a random one."""
    if pseudonym is None:
        pseudonym = f"w-{secrets.token_hex(5)}"
    if not _PSEUDONYM.fullmatch(pseudonym):
        raise SomasoundError(
            f"{pseudonym!r} cannot be a pseudonym; use a code of up to 32 letters, digits,"
            " - and _, and never a name"
        )
    return pseudonym
