"""What the belt does for each request of the bench. Every answer comes at once."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock, Thread, Timer

from edge_runtime import clock
from edge_runtime.belt import takes
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.belt.health import read_status
from edge_runtime.belt.readings import Reading, Viewer
from edge_runtime.belt.recent_errors import read_errors
from edge_runtime.errors import SomasoundError
from firmware_bridge import messages

VIEWER_LEASE_S = 10
_CHECK_UP_LIMIT_S = 300


class Bench:
    def __init__(self, folder: BeltFolder) -> None:
        self._folder = folder
        self._viewer = _LeasedViewer(folder)
        self._check_up: _CheckUp | None = None

    def answer(self, request: messages.BenchRequest) -> messages.Reply:
        match request:
            case messages.GetReadings():
                status = read_status(self._folder)
                return messages.Readings(
                    state=status.state, problem=status.problem, readings=self._viewer.read()
                )
            case messages.GetErrors():
                return messages.Errors(boot_id=clock.boot_id(), errors=read_errors(self._folder))
            case messages.Examine():
                if self._check_up is None or (request.afresh and self._check_up.done):
                    self._check_up = _CheckUp(self._folder)
                return self._check_up.so_far()
            case messages.Record():
                self._record(request)
            case messages.StopRecording():
                takes.stop_takes(self._folder)
            case messages.ReadTake():
                with (self._finished_take(request) / request.part).open("rb") as part:
                    part.seek(request.offset)
                    return messages.Audio(data=part.read(messages.AUDIO_BYTES))
            case messages.DeleteTake():
                shutil.rmtree(self._finished_take(request))
        return messages.Takes(takes=self._takes())

    def close(self) -> None:
        self._viewer.close()

    def _record(self, request: messages.Record) -> None:
        """The station names the take, so a request that is repeated asks the wearer only once."""
        if request.take not in (take.name for take in takes.all_takes(self._folder)):
            takes.request_take(
                self._folder, request.duration_s, request.keep_s, name=request.take, ask_wearer=True
            )

    def _takes(self) -> list[messages.Take]:
        found = []
        for take in takes.all_takes(self._folder):
            if (terms := takes.read_terms(take)) and (state := self._state(take)) != "declined":
                found.append(
                    messages.Take(
                        wearer=take.parent.name,
                        take=take.name,
                        state=state,
                        keep_s=terms.keep_s,
                        sites=list(terms.sites),
                        parts={part.name: part.stat().st_size for part in take.glob("part-*.flac")},
                    )
                )
        return found

    def _state(self, take: Path) -> takes.TakeState:
        state = takes.take_state(take)
        is_still_open = state == "finished" and read_status(self._folder).take == take.name
        return "recording" if is_still_open else state

    def _finished_take(self, request: messages.ReadTake | messages.DeleteTake) -> Path:
        take = self._folder.audio / request.wearer / request.take
        if self._state(take) != "finished":
            raise SomasoundError(f"{request.take} has expired, or is not finished")
        return take


class _LeasedViewer:
    """Closes itself when no station asks any more, even one that vanished without a word."""

    def __init__(self, folder: BeltFolder) -> None:
        self._folder, self._lock = folder, Lock()
        self._viewer: Viewer | None = None
        self._lease: Timer | None = None

    def read(self) -> list[Reading]:
        with self._lock:
            if self._lease:
                self._lease.cancel()
            self._viewer = self._viewer or Viewer(self._folder)
            self._lease = Timer(VIEWER_LEASE_S, self.close)
            self._lease.daemon = True
            self._lease.start()
            return self._viewer.read()

    def close(self) -> None:
        with self._lock:
            if self._viewer:
                self._viewer.close()
                self._viewer = None


class _CheckUp:
    def __init__(self, folder: BeltFolder) -> None:
        self._findings: list[list[str]] = []
        self.done = False
        Thread(target=self._run, args=[folder], name="check-up", daemon=True).start()

    def so_far(self) -> messages.Findings:
        done = self.done  # Read first, or the last finding could be missed.
        return messages.Findings(findings=list(self._findings), done=done)

    def _run(self, folder: BeltFolder) -> None:
        command = [sys.executable, "-m", "firmware_bridge.bench.checkup", str(folder.path)]
        try:
            with (
                TemporaryFile("w+") as stderr,
                subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr) as process,
            ):
                (limit := Timer(_CHECK_UP_LIMIT_S, process.kill)).start()
                for line in process.stdout or ():
                    self._findings.append(json.loads(line))
                limit.cancel()
                if process.wait():
                    stderr.seek(0)
                    self._fail(stderr.read().strip().rpartition("\n")[2] or "it hung or crashed")
        except (OSError, ValueError) as error:
            self._fail(str(error))
        self.done = True

    def _fail(self, cause: str) -> None:
        self._findings.append(["check-up", cause, "image and provision the card again"])
