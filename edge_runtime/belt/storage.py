"""Keeps the log going within its quota, on a full disk, and past a corrupt file."""

import shutil
from collections.abc import Sequence
from contextlib import suppress

from edge_runtime import i2s
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.log.log_file import DISK_ERRORS, LogFile, is_corruption
from edge_runtime.log.records import Coverage, Mark, Record, Run

AUDIO_SHARE = 0.25  # of the quota; the logs have the rest
_BALLAST_BYTES = 256 * 1024
_EVENT_SHARE = 0.9  # What is left of the log's room takes the records of the gap.
_MAX_HISTORY_BYTES = 100 * 10**6  # Uploaded records stay a while, for a station restored later.
_PRUNE_RECORDS, _PRUNES_A_WRITE = 500, 20
_GAP_RECORD_FRAMES = 600 * i2s.RATE_HZ


class Storage:
    """Writes one run. No failure of the disk stops it: the time lost becomes a logged gap."""

    def __init__(self, folder: BeltFolder, quota_bytes: int) -> None:
        self._folder = folder
        self._file = LogFile(folder, int(quota_bytes * (1 - AUDIO_SHARE)) - _BALLAST_BYTES)
        self._run_id: int | None = None
        self._gap: Coverage | None = None  # not yet logged
        self._marks: list[Mark] = []  # likewise
        self.run: Run | None = None
        self.problem = ""

    def check(self) -> None:
        """Look the log over. It takes a while, so do it before capture starts."""
        try:
            self._tend_ballast()
            if not self._file.opened().is_intact():
                self._recover()
        except DISK_ERRORS as error:
            if is_corruption(error):  # `write` will meet any other again.
                self._recover()

    def write(self, records: Sequence[Record]) -> None:
        newly_full, stored = not self.problem, False
        try:
            if self._make_room():
                self._commit(records)
                self.problem, stored = "", True
            else:
                self.problem = "the storage is full, so no events are added; sync with the station"
        except DISK_ERRORS as error:
            if is_corruption(error) and self._recover():
                return self.write(records)
            self.problem = f"the log cannot be written ({error}); free space, or replace the card"
        if not stored:
            self._hold(records)
            gap_frames = self._gap.end_sample - self._gap.start_sample if self._gap else 0
            if newly_full or self._marks or gap_frames >= _GAP_RECORD_FRAMES:
                self._commit_held()
        return None

    def close(self) -> None:
        if self._gap or self._marks:
            self._commit_held()
        self._file.close()

    def _hold(self, records: Sequence[Record]) -> None:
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
        with suppress(*DISK_ERRORS):  # Then it stays held.
            self._commit([])

    def _commit(self, records: Sequence[Record]) -> None:
        log = self._file.opened()
        if self._run_id is None:
            assert self.run
            self._run_id = log.start_run(self.run)
        log.append(self._run_id, [*([self._gap] if self._gap else []), *self._marks, *records])
        self._gap, self._marks = None, []

    def _make_room(self) -> bool:
        """Prune what the station has, a little at a time. True if events may be added."""
        free_bytes = self._tend_ballast()
        log, limit_bytes = self._file.opened(), self._file.limit_bytes
        history_bytes = min(_MAX_HISTORY_BYTES, limit_bytes // 2)
        for _ in range(_PRUNES_A_WRITE):
            file_bytes, used_bytes = log.sizes()
            disk_has_room = free_bytes + file_bytes - used_bytes > 2 * _BALLAST_BYTES
            if (disk_has_room and used_bytes < history_bytes) or not log.prune(_PRUNE_RECORDS):
                break
        if used_bytes < history_bytes < limit_bytes < file_bytes and free_bytes > 3 * used_bytes:
            self._file.shrink()
        return disk_has_room and used_bytes < limit_bytes * _EVENT_SHARE

    def _tend_ballast(self) -> int:
        """Hold some space back, so that a full disk can still be reported. Return what is free."""
        ballast, free_bytes = self._folder.ballast, shutil.disk_usage(self._folder.path).free
        if free_bytes < _BALLAST_BYTES:
            ballast.unlink(missing_ok=True)
        elif free_bytes > 4 * _BALLAST_BYTES and not ballast.exists():
            ballast.write_bytes(bytes(_BALLAST_BYTES))
        return free_bytes

    def _recover(self) -> bool:
        """Replace a corrupt log. The run keeps its number if its record was saved."""
        if not self._file.set_aside():
            return False
        run_id, self._run_id = self._run_id, None
        with suppress(*DISK_ERRORS):
            if run_id in self._file.opened().runs():
                self._run_id = run_id
        return True
