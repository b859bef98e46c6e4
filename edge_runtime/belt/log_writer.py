"""Keeps the log going within its quota, on a full disk, and past a corrupt file."""

import shutil
from collections.abc import Sequence
from contextlib import suppress

from edge_runtime import clock, i2s
from edge_runtime.belt.folder import BeltFolder, bytes_in
from edge_runtime.log.database import oldest_first
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.log_file import DISK_ERRORS
from edge_runtime.log.records import BATTERY, Anchor, ClockPoint, Coverage, Mark, Record, Run

AUDIO_SHARE = 0.25  # of the quota; the logs have the rest
_BALLAST_BYTES = 256 * 1024
_JOURNAL_BYTES = 256 * 1024
_MAX_MENDS = 3  # in one run; after that it is the card that needs replacing
_EVENT_SHARE = 0.9  # What is left of the log's room takes the records of the gap.
_MAX_HISTORY_BYTES = 100 * 10**6  # Uploaded records stay a while, for a station restored later.
_PRUNE_RECORDS, _PRUNES_A_WRITE = 500, 20
_GAP_RECORD_FRAMES = 600 * i2s.RATE_HZ


def battery_anchors() -> list[Anchor]:
    """A reading of the battery-backed clock, or none if the belt has none."""
    count_s = clock.battery_clock_s()
    if count_s is None:
        return []
    half_a_second_ns = 10**9 // 2  # It counts whole seconds.
    reading_ns = count_s * 10**9 + half_a_second_ns
    return [Anchor(clock.boot_id(), clock.monotonic_ns(), reading_ns, half_a_second_ns, BATTERY)]


class LogWriter:
    """Writes one run. No failure of the disk stops it: the time lost becomes a logged gap."""

    def __init__(self, folder: BeltFolder, quota_bytes: int) -> None:
        self._folder, self._file = folder, folder.log_file
        # For the log, and for the damaged logs that were set aside.
        self._room_bytes = int(quota_bytes * (1 - AUDIO_SHARE)) - _BALLAST_BYTES - _JOURNAL_BYTES
        self._limit_bytes = 0
        self._log: EventLog | None = None
        self._inode = 0  # of the open log
        self._mends = 0
        self._run_id: int | None = None
        self._waiting: list[Record] = []  # while the link's service has the log
        self._gap: Coverage | None = None  # not yet logged
        self._marks: list[Mark] = []  # likewise
        self.run: Run | None = None
        self.problem = ""

    def check(self) -> None:
        """Mend the log if it is damaged. It takes a while, so do it before capture starts."""
        with suppress(OSError), self._file.locked():
            try:
                self._update_ballast()
                if not self._opened().is_intact():
                    self._mend()
            except DISK_ERRORS as error:
                if self._file.is_damage(error):  # `write` will meet any other again.
                    self._mend()

    def write(self, records: Sequence[Record]) -> None:
        """Never waits for the link's service: the records then go with the next ones."""
        self._waiting += records
        try:
            with self._file.locked(wait=False):
                self._write_waiting()
        except BlockingIOError:
            pass
        except OSError:  # The folder itself is failing, and this reports it.
            self._write_waiting()

    def close(self) -> None:
        with suppress(OSError), self._file.locked():
            if self._waiting:
                self._write_waiting()
            if self._gap or self._marks:
                self._commit_held()
        self._close_log()

    def _write_waiting(self) -> None:
        had_no_problem, stored = not self.problem, False
        try:
            if self._make_room():
                self._commit(self._waiting)
                self.problem, stored = "", True
            else:
                self.problem = "the storage is full, so no events are added; sync with the station"
        except DISK_ERRORS as error:
            self._close_log()  # That frees its journal, and lets a sync have it on a full disk.
            if self._file.is_damage(error) and self._mend():
                return self._write_waiting()
            self.problem = f"the log cannot be written ({error}); free space, or replace the card"
        records, self._waiting = self._waiting, []
        if not stored:
            self._hold(records)
            gap_frames = self._gap.end_sample - self._gap.start_sample if self._gap else 0
            if had_no_problem or self._marks or gap_frames >= _GAP_RECORD_FRAMES:
                self._commit_held()
        return None

    def _opened(self) -> EventLog:
        if self._log and self._log.path.exists() and self._log.path.stat().st_ino == self._inode:
            return self._log
        self._close_log()  # The link's service may have mended it.
        asides = oldest_first(self._folder.corrupt_logs)
        while bytes_in(self._folder.corrupt_logs) > self._room_bytes // 2 and asides:
            shutil.rmtree(asides.pop(0))
        self._limit_bytes = self._room_bytes - bytes_in(self._folder.corrupt_logs)
        self._log = log = EventLog(self._folder.log)
        self._inode = log.path.stat().st_ino
        log.keep_within(self._limit_bytes, _JOURNAL_BYTES)
        self._file.keep_copy_of_id(log.log_id)
        # A run starts again if damage took its record, but not if its wearer was deleted.
        wearer = self._folder.wearer()
        wearer_has_changed = self.run and wearer and wearer != self.run.wearer
        if self._run_id and self._run_id not in log.runs() and not wearer_has_changed:
            self._run_id = None
        return log

    def _close_log(self) -> None:
        if self._log:
            self._log.close()
        self._log = None

    def _hold(self, records: Sequence[Record]) -> None:
        """Of records that found no room, keep the marks, and their time as one gap."""
        for record in records:
            if isinstance(record, Mark):
                self._marks.append(record)
            elif isinstance(record, Coverage):
                gap = self._gap or record._replace(state="storage_full")
                self._gap = gap._replace(
                    channel_mask=gap.channel_mask | record.channel_mask,
                    end_sample=record.end_sample,
                )

    def _commit_held(self) -> None:
        try:
            self._commit([])
        except DISK_ERRORS:  # Then it stays held.
            self._close_log()

    def _commit(self, records: Sequence[Record]) -> None:
        assert self.run
        log = self._opened()
        is_first = self._run_id is None
        if self._run_id is None:
            self._run_id = log.start_run(self.run)
        log.append(self._run_id, [*([self._gap] if self._gap else []), *self._marks, *records])
        self._gap, self._marks = None, []
        if is_first or any(isinstance(record, ClockPoint) for record in records):
            with suppress(*DISK_ERRORS):  # The records are safe, and must not be written again.
                log.add_anchors(battery_anchors() if self.run.recording is None else [])

    def _make_room(self) -> bool:
        """Prune what the station has, a little at a time. True if events may be added."""
        free_bytes = self._update_ballast()
        log, limit_bytes = self._opened(), self._limit_bytes
        history_bytes = min(_MAX_HISTORY_BYTES, limit_bytes // 2)
        for _ in range(_PRUNES_A_WRITE):
            file_bytes, used_bytes = log.sizes()
            disk_has_room = free_bytes + file_bytes - used_bytes > 2 * _BALLAST_BYTES
            if (disk_has_room and used_bytes < history_bytes) or not log.prune(_PRUNE_RECORDS):
                break
        quota_was_lowered = file_bytes > limit_bytes
        has_room_to_compact = free_bytes > 3 * used_bytes
        if quota_was_lowered and used_bytes < history_bytes and has_room_to_compact:
            log.compact()
            self._close_log()  # SQLite's own limit could not be set below the file's size.
        return disk_has_room and used_bytes < limit_bytes * _EVENT_SHARE

    def _update_ballast(self) -> int:
        """Hold some space back, so that a full disk can still be reported. Return what is free."""
        ballast, free_bytes = self._folder.ballast, shutil.disk_usage(self._folder.path).free
        if free_bytes < _BALLAST_BYTES:
            ballast.unlink(missing_ok=True)
        elif free_bytes > 4 * _BALLAST_BYTES and not ballast.exists():
            ballast.write_bytes(bytes(_BALLAST_BYTES))
        return free_bytes

    def _mend(self) -> bool:
        self._mends += 1
        if self._mends > _MAX_MENDS:
            return False
        try:
            self._file.mend()
        except DISK_ERRORS:
            return False
        finally:
            self._close_log()
        return True
