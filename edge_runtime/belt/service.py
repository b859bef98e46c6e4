"""The belt's service: listens until it is stopped or the battery is low."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from threadpoolctl import threadpool_limits

from edge_runtime import clock, i2s
from edge_runtime.belt.current_setup import CurrentSetup
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.belt.health import Status, StatusWriter
from edge_runtime.belt.live_run import LiveRun
from edge_runtime.belt.panel import Light, Panel
from edge_runtime.belt.storage import AUDIO_SHARE
from edge_runtime.belt.takes import TakeWriter, age_takes
from edge_runtime.belt.watchdog import notify_systemd
from edge_runtime.config import Config
from edge_runtime.i2s import Gap
from edge_runtime.sources.live import Capture

LOW_BATTERY_EXIT = 75  # The unit powers the belt off on this status.
_AGEING_S = 60
_CHECK_FRAMES = i2s.RATE_HZ

_logger = logging.getLogger(__name__)


class Service:
    def __init__(
        self,
        folder: BeltFolder,
        start_capture: Callable[[Config], Capture],
        config_file: Path | None = None,
        recording: str | None = None,  # the file that stands in for the microphones
    ) -> None:
        self._folder, self._start_capture = folder, start_capture
        self._current, self._recording = CurrentSetup(folder, config_file), recording
        self._gaps: Counter[str] = Counter()
        self._aged_ns = clock.monotonic_ns()
        self._paused = False
        self._exit_status: int | None = None

    def run(self) -> int:
        """Return the status that the process should exit with."""
        with self._folder.claimed(), threadpool_limits(1, "blas"):
            self._status, self._paused = StatusWriter(self._folder), self._folder.is_paused()
            try:
                while self._exit_status is None:
                    self._listen()
            finally:
                notify_systemd("STOPPING=1")
                self._age_takes()
                low = self._exit_status == LOW_BATTERY_EXIT
                self._status.publish(Status(problem="the battery is low; charge it" if low else ""))
        return self._exit_status

    def stop(self, exit_status: int = 0) -> None:
        self._exit_status = self._exit_status or exit_status

    def _listen(self) -> None:
        """One run. It ends on a stop, or when the wearer or the setup changes."""
        setup, wearer = self._current.setup, self._wearer()
        run = LiveRun(self._folder, setup, wearer, self._recording, self._gaps)
        takes = TakeWriter(self._folder, wearer, int(setup.config.quota_mb * 1e6 * AUDIO_SHARE))
        with (
            closing(Panel(setup.config.pins)) as panel,
            closing(run),
            closing(takes),
            closing(self._start_capture(setup.config)) as capture,
        ):
            if panel.problem:
                _logger.warning("Note: %s", panel.problem)
            notify_systemd("READY=1")
            unchecked_frames = _CHECK_FRAMES
            for captured in capture:
                if self._paused:
                    captured = captured._replace(block=Gap(captured.frames, "paused"))
                takes.write(captured.block)
                run.feed(captured)
                unchecked_frames += captured.frames
                if self._take_presses(panel, run) or unchecked_frames >= _CHECK_FRAMES:
                    unchecked_frames = 0
                    if self._wearer() != wearer or self._current.reload():
                        return
                    self._keep_house(panel, run, takes, captured.problem)
                if self._exit_status is not None:
                    return
            self.stop()

    def _wearer(self) -> str:
        if not (wearer := self._folder.wearer()):
            wearer = self._folder.assign_wearer()
            _logger.warning("Note: no pseudonym could be read, so the wearer is now %s", wearer)
        return wearer

    def _take_presses(self, panel: Panel, run: LiveRun) -> bool:
        if not panel.presses:
            return False
        press = panel.presses.popleft()
        if press.action == "meal":
            run.mark("meal", press.monotonic_ns)
            panel.acknowledge()
        else:
            self._paused = not self._paused
            with suppress(OSError):
                self._folder.set_paused(self._paused)
        return True

    def _keep_house(
        self, panel: Panel, run: LiveRun, takes: TakeWriter, capture_problem: str
    ) -> None:
        notify_systemd("WATCHDOG=1")
        if panel.battery_is_low():
            self.stop(LOW_BATTERY_EXIT)
        if clock.monotonic_ns() - self._aged_ns >= _AGEING_S * 1e9:
            self._age_takes()
        takes.look_for_request()
        if self._current.problem:
            state = "bad_setup"
        elif self._paused:
            state = "paused"
        elif run.storage.problem:
            state = "storage_full"
        else:
            state = run.gap_reason or "listening"
        status = Status(
            state=state,
            problem=self._current.problem or run.storage.problem or capture_problem,
            setup=self._current.directory,
            config=self._current.config_file,
            models=self._current.models,
            faulty_channels=run.faulty_channels,
            gaps=self._gaps,
            saving_audio=takes.take is not None and not self._paused,
        )
        panel.show(_light_for(status, self._paused))
        self._status.publish(status)

    def _age_takes(self) -> None:
        before_ns, self._aged_ns = self._aged_ns, clock.monotonic_ns()
        age_takes(self._folder, (self._aged_ns - before_ns) / 1e9)


def _light_for(status: Status, paused: bool) -> Light:
    if status.saving_audio:
        return Light.SAVING_AUDIO
    if paused:
        return Light.PAUSED
    return Light.ATTENTION if status.problem or status.faulty_channels else Light.LISTENING
