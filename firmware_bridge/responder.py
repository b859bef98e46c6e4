"""What the belt does for each request of its station."""

import sqlite3
import threading
from bisect import bisect
from operator import itemgetter

from edge_runtime import clock
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.belt.health import read_health
from edge_runtime.errors import SomasoundError
from edge_runtime.log.event_log import EventLog
from firmware_bridge import batches, messages
from firmware_bridge.updates.inbox import Inbox
from firmware_bridge.updates.installer import Installer


class Responder:
    """Shared by all links. The log is open only during a request, so no link can hold it."""

    def __init__(self, folder: BeltFolder) -> None:
        self._folder = folder
        self._inbox = Inbox(folder)
        self._lock = threading.Lock()
        self.installer = Installer(folder)

    def __call__(self, request: bytes) -> bytes:
        try:
            with self._lock:
                return self._answer(messages.parse_request(request)).encode()
        except (SomasoundError, OSError, sqlite3.DatabaseError) as error:
            return messages.Refusal(problem=str(error)).encode()

    def _answer(self, request: messages.Request) -> messages.Reply:
        match request:
            case messages.GetClock():
                return messages.Clock(boot_id=clock.boot_id(), monotonic_ns=clock.monotonic_ns())
            case messages.GetStatus():
                return self._status()
            case messages.Fetch() | messages.Commit():
                with EventLog(self._folder.log, create=False) as log:
                    return _upload(log, request)
            case messages.Assign():
                return messages.Wearer(wearer=self._folder.assign_wearer(request.wearer))
            case messages.Forget():
                self._folder.delete_wearer(request.wearer)
                return messages.Wearer(wearer=self._folder.wearer())
            case messages.Offer() if self.installer.has(request.sha256):
                return messages.Received(size=request.size)
            case messages.Offer():
                self.installer.require_idle()
                return messages.Received(size=self._inbox.accept(request))
            case messages.Chunk():
                return messages.Received(size=self._inbox.append(request))
            case messages.Install() if not self.installer.has(request.sha256):
                self.installer.begin(request.sha256, self._inbox.take(request.sha256))
        return self.installer.update

    def _status(self) -> messages.Status:
        with EventLog(self._folder.log) as log:
            health = read_health(self._folder, log).model_dump(mode="json")
            if self._folder.log.parent != self._folder.path:
                health["state"] = "desk"  # No service is meant to listen behind a borrowed log.
            return messages.Status(
                log_id=log.log_id,
                last_seq=log.last_seq,
                uploaded_seq=log.uploaded_seq,
                pruned_seq=log.pruned_seq,
                wearers=sorted(self._folder.wearers()),
                health=health | {"update": self.installer.update.model_dump(exclude={"type"})},
            )


def _upload(log: EventLog, request: messages.Fetch | messages.Commit) -> messages.Reply:
    if request.log_id != log.log_id:
        raise SomasoundError("its log was replaced a moment ago; sync again")
    if isinstance(request, messages.Commit):
        log.mark_uploaded(request.seq)
        return messages.Committed(pruned_seq=log.pruned_seq)
    count, last_seq = request.through_seq - request.after_seq, log.last_seq
    if not 0 < count <= batches.MAX_RECORDS or request.through_seq > last_seq:
        raise SomasoundError(f"ask for 1 to {batches.MAX_RECORDS} records, up to {last_seq}")
    rows = log.rows(request.after_seq, count + 1)
    within = bisect(rows, request.through_seq, key=itemgetter(0))
    next_seq = rows[within][0] if within < len(rows) else last_seq + 1
    return batches.pack(rows[:within]).model_copy(update={"next_seq": next_seq})
