"""Saving a take's audio. Only sound that was made while the light showed it is saved."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from edge_runtime import i2s
from edge_runtime.belt.folder import BeltFolder, bytes_in
from edge_runtime.belt.panel import Light, Panel, Press
from edge_runtime.belt.takes import consent_to, stop_takes, take_state
from edge_runtime.sources.live import Captured, to_frames

if TYPE_CHECKING:
    import soundfile

_MIN_FREE_BYTES = 50 * 10**6  # The log must never lose its room to audio.

_logger = logging.getLogger(__name__)


class TakeWriter:
    """Writes each unbroken stretch of a requested take as one FLAC file, bit for bit."""

    def __init__(self, folder: BeltFolder, wearer: str, limit_bytes: int) -> None:
        self._folder, self._wearer, self._limit_bytes = folder, wearer, limit_bytes
        self._file: soundfile.SoundFile | None = None
        self.take: Path | None = None
        self.asking: Path | None = None  # a take that waits for the wearer's consent

    def look_for_request(self, panel: Panel) -> None:
        takes = {take_state(each): each for each in (self._folder.audio / self._wearer).glob("*/")}
        if takes.get("recording") != self.take:
            self.close()
        self.take, self.asking = takes.get("recording"), takes.get("asking")
        if panel.problem and (self.take or self.asking):
            self._give_up("the light is dead")
        elif self.take and not self._has_room():
            self._give_up("there is no room for more audio")

    def answer(self, press: Press, panel: Panel) -> bool:
        """Take a press as the wearer's answer, if it began after the light asked."""
        asked_ns = panel.shown_since_ns(Light.ASKING)
        if self.asking is None or asked_ns is None or press.monotonic_ns < asked_ns:
            return False
        with suppress(OSError):  # On a full disk, the request lapses.
            if press.kind == "tap":
                consent_to(self.asking)
            else:
                stop_takes(self._folder)
        self.asking = None
        return True

    def write(self, captured: Captured, panel: Panel) -> None:
        lit_ns = panel.shown_since_ns(Light.SAVING_AUDIO)
        if self.take is None or lit_ns is None or isinstance(captured.block, i2s.Gap):
            self.close()
            return
        import soundfile  # Most belts never need it.

        words = captured.block[max(0, to_frames(lit_ns - captured.start_ns)) :]
        if not len(words):
            return
        try:
            if self._file is None:
                path = self.take / f"part-{len(list(self.take.glob('*.flac'))) + 1:03}.flac"
                self._file = soundfile.SoundFile(path, "w", i2s.RATE_HZ, words.shape[1], "PCM_24")
            self._file.write(words)
        except (soundfile.SoundFileError, AssertionError) as error:  # It asserts on short writes.
            self._give_up(str(error))

    def close(self) -> None:
        if self._file is not None:
            file, self._file = self._file, None
            with suppress(RuntimeError):  # the base of libsndfile's errors
                file.close()

    def _has_room(self) -> bool:
        next_seconds_bytes = 2 * i2s.RATE_HZ * i2s.MAX_CHANNELS * 3
        return (
            bytes_in(self._folder.audio) + next_seconds_bytes < self._limit_bytes
            and shutil.disk_usage(self._folder.path).free > _MIN_FREE_BYTES
        )

    def _give_up(self, cause: str) -> None:
        _logger.error("saving audio has stopped early: %s", cause)
        self.close()
        self.take = self.asking = None
        with suppress(OSError):
            stop_takes(self._folder)
