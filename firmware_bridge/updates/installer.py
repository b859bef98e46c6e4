"""Switching a belt to an update, and back if it does not listen with it.

`setup` is a symbolic link, so a switch is one rename. Each step is written down before it is
taken, and a belt that loses power carries on from there.
"""

import secrets
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Literal, NoReturn

from edge_runtime.belt.folder import BeltFolder
from edge_runtime.belt.health import read_status
from edge_runtime.errors import SomasoundError
from edge_runtime.log.records import USABLE, Coverage
from edge_runtime.state_file import read_state, write_state
from firmware_bridge.messages import Update

TRIAL_LIMIT_S = 90
_STEP_S = 1
_SELF_TEST_LIMIT_S = 300
_RECENT_RECORDS = 200


class _Journal(Update):
    version: Literal[1] = 1
    package: str = ""
    # Setup folders, written as the target of the link `setup`.
    target: str = ""  # of the newest update
    on_trial: str = ""  # stays on trial if a later update is refused
    previous: str = ""  # the last that is known to work, for a rollback
    state_before: str = ""
    seq_before: int = 0


class Installer:
    def __init__(self, folder: BeltFolder) -> None:
        self._folder, self._path = folder, folder.update_journal
        self._lock = threading.Lock()
        self._begun = threading.Event()
        self._failing_s = 0.0
        self._journal = read_state(self._path, _Journal) or _Journal(state="none")

    @property
    def update(self) -> Update:
        return Update(**self._journal.model_dump())

    def has(self, sha256: str) -> bool:
        """Whether this update is in place or on its way there."""
        journal = self._journal
        in_place = self._folder.setup_target == journal.target
        return journal.sha256 == sha256 and (journal.state == "testing" or in_place)

    def require_idle(self) -> None:
        if self._journal.state == "testing":
            raise SomasoundError("it is still testing another update; try again in a minute")

    def begin(self, sha256: str, package: Path) -> None:
        with self._lock:
            is_proven = not self._journal.on_trial
            self._note(
                state="testing",
                sha256=sha256,
                problem="",
                package=str(package.relative_to(self._folder.path)),
                target=f"setups/update-{secrets.token_hex(6)}",
                previous=self._folder.setup_target if is_proven else self._journal.previous,
            )
        self._begun.set()

    def run(self) -> NoReturn:
        """See each update through, and sleep between updates."""
        while True:
            self._begun.clear()
            self.step(_STEP_S)
            if self._journal.on_trial:
                time.sleep(_STEP_S)
            else:
                self._begun.wait()

    def step(self, elapsed_s: float) -> None:
        with self._lock:
            if self._journal.state == "testing":
                self._test()
                (self._folder.path / self._journal.package).unlink(missing_ok=True)
            if self._journal.on_trial:
                self._judge(elapsed_s)

    def _test(self) -> None:
        journal, root = self._journal, self._folder.path
        paths = root / journal.package, self._folder.setup, root / journal.target
        command = [sys.executable, "-m", "firmware_bridge.updates.staging", *map(str, paths)]
        if given_config := read_status(self._folder).config:
            command.append(given_config)
        try:
            test = subprocess.run(
                command, capture_output=True, text=True, timeout=_SELF_TEST_LIMIT_S
            )
            last_line = test.stderr.strip().rpartition("\n")[2] if test.returncode == 1 else ""
            problem = (last_line or "it crashed") if test.returncode else ""
        except subprocess.TimeoutExpired:
            problem = "it hung"
        if problem:
            self._end("refused", f"the self-test failed: {problem}")
            return
        self._failing_s = 0
        self._note(
            state="trial",
            on_trial=journal.target,
            state_before=read_status(self._folder).state,
            seq_before=self._folder.log_file.use(lambda log: log.last_seq),
        )

    def _judge(self, elapsed_s: float) -> None:
        journal = self._journal
        self._folder.switch_setup(journal.on_trial)
        status = read_status(self._folder)
        taken_up = Path(status.setup) == self._folder.setup.resolve()
        if taken_up and status.state == "listening" and self._has_analysed_sound():
            self._end("installed")
        elif self._would_not_listen_anyway(status.state):
            if journal.state == "trial":
                self._note(state="waiting")
        else:
            self._failing_s += elapsed_s
            loaded_before = journal.state_before != "bad_setup"
            did_not_load = loaded_before and status.state == "bad_setup"
            if did_not_load or self._failing_s > TRIAL_LIMIT_S:
                self._folder.switch_setup(journal.previous)
                self._end("rolled_back", status.problem or "the belt did not listen with it")

    def _would_not_listen_anyway(self, state: str) -> bool:
        """Then its silence says nothing against the update."""
        if state == "stopped" and self._journal.state_before == "stopped":
            newest_run = max(self._folder.log_file.use(lambda log: log.runs()), default=0)
            return newest_run <= self._journal.seq_before  # Otherwise it ran, and died.
        lasting = state in ("no_device", "storage_full") and state == self._journal.state_before
        return lasting or state == "paused"

    def _has_analysed_sound(self) -> bool:
        # It loads NumPy, which syncing does not need.
        from edge_runtime.signal.quality import CHANNEL_FAULTS

        recent = self._folder.log_file.use(
            lambda log: list(log.entries(log.last_seq - _RECENT_RECORDS))
        )
        if not recent or (newest_run := recent[-1].run) <= self._journal.seq_before:
            return False
        return any(
            isinstance(entry.record, Coverage) and entry.record.state in (USABLE, *CHANNEL_FAULTS)
            for entry in recent
            if entry.run == newest_run
        )

    def _end(self, state: str, problem: str = "") -> None:
        on_trial = self._journal.on_trial if state == "refused" else ""
        self._note(state=state, problem=problem, on_trial=on_trial)
        for folder in self._folder.path.glob("setups/update-*"):
            if f"setups/{folder.name}" not in (self._folder.setup_target, self._journal.previous):
                shutil.rmtree(folder)

    def _note(self, **changes: object) -> None:
        journal = self._journal.model_copy(update=changes)
        write_state(self._path, journal)
        self._journal = journal
