"""What the belt does for each request of its station."""

import threading
from bisect import bisect
from contextlib import suppress
from operator import itemgetter

from edge_runtime import clock
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.belt.health import read_health
from edge_runtime.belt.log_writer import battery_anchors
from edge_runtime.errors import SomasoundError
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.log_file import DISK_ERRORS
from edge_runtime.log.records import SEQ, STATION, SYNCHRONISED, Anchor
from firmware_bridge import batches, messages
from firmware_bridge.bench.requests import Bench
from firmware_bridge.updates.inbox import Inbox
from firmware_bridge.updates.installer import Installer


class RequestHandler:
    """Shared by all links. The log is open only during a request, so no link can hold it."""

    def __init__(self, folder: BeltFolder) -> None:
        self._folder = folder
        self._inbox = Inbox(folder)
        self._bench = Bench(folder)
        self._lock = threading.Lock()
        self.installer = Installer(folder)

    def __call__(self, request: bytes) -> bytes:
        try:
            with self._lock:
                return self._answer(messages.parse_request(request)).encode()
        except DISK_ERRORS as error:
            return messages.Refusal(problem=str(error)).encode()

    def _answer(self, request: messages.Request) -> messages.Reply:
        if isinstance(request, messages.BenchRequest):
            return self._bench.answer(request)
        match request:
            case messages.GetClock():
                return messages.Clock(boot_id=clock.boot_id(), monotonic_ns=clock.monotonic_ns())
            case messages.KeepAnchor():
                self._keep_anchor(request)
                return self._answer(messages.GetClock())
            case messages.GetStatus():
                return self._status()
            case messages.Fetch():
                return self._folder.log_file.use(lambda log: _fetch(log, request))
            case messages.Commit():
                return self._folder.log_file.use(lambda log: self._commit(log, request))
            case messages.GetNonce():
                return messages.Nonce(nonce=self._inbox.nonce)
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

    @property
    def _is_desk_belt(self) -> bool:
        """It only serves a given log: nothing records, and this computer's clock cannot date it."""
        return self._folder.log.parent != self._folder.path

    def _keep_anchor(self, request: messages.KeepAnchor) -> None:
        source = SYNCHRONISED if request.synchronised else STATION
        anchor = Anchor(**request.model_dump(exclude={"type", "synchronised"}), source=source)
        if not self._is_desk_belt:
            self._folder.log_file.use(lambda log: log.add_anchors([*battery_anchors(), anchor]))

    def _status(self) -> messages.Status:
        wearers = sorted(self._folder.wearers())
        update = self.installer.update.model_dump(exclude={"type"})

        def status(log: EventLog) -> messages.Status:
            health = read_health(self._folder, log).model_dump(mode="json")
            if self._is_desk_belt:
                health["state"] = "desk"
            return messages.Status(
                log_id=log.log_id,
                last_seq=log.last_seq,
                uploaded_seq=log.uploaded_seq,
                pruned_seq=log.pruned_seq,
                wearers=wearers,
                health=health | {"update": update},
            )

        return self._folder.log_file.use(status)

    def _commit(self, log: EventLog, request: messages.Commit) -> messages.Committed:
        _require_same_log(log, request.log_id)
        if self._folder.log_file.disk_is_full and not self._is_desk_belt:
            # Nothing that fails here may stop the sync, which is what frees a full disk.
            with suppress(*DISK_ERRORS):
                log.mark_uploaded(request.seq)
                if request.seq == log.last_seq and log.prune(request.seq):
                    log.compact()
        else:
            log.mark_uploaded(request.seq)
        return messages.Committed(pruned_seq=log.pruned_seq)


def _require_same_log(log: EventLog, log_id: str) -> None:
    if log_id != log.log_id:
        raise SomasoundError("its log was replaced a moment ago; sync again")


def _fetch(log: EventLog, request: messages.Fetch) -> messages.Batch:
    _require_same_log(log, request.log_id)
    count, last_seq = request.through_seq - request.after_seq, log.last_seq
    if not 0 < count <= batches.MAX_RECORDS or request.through_seq > last_seq:
        raise SomasoundError(f"ask for 1 to {batches.MAX_RECORDS} records, up to {last_seq}")
    rows = log.rows(request.after_seq, count + 1)
    within = bisect(rows, request.through_seq, key=itemgetter(SEQ))
    next_seq = rows[within][SEQ] if within < len(rows) else last_seq + 1
    return batches.pack(rows[:within]).model_copy(update={"next_seq": next_seq})
