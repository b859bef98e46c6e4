"""The belt's service: listens until it is stopped or the battery is low."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from threadpoolctl import threadpool_limits

from edge_runtime import clock, i2s
from edge_runtime.belt.battery import BatteryWatch
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.belt.header_panel import HeaderPanel
from edge_runtime.belt.health import Status, StatusWriter
from edge_runtime.belt.live_run import LiveRun
from edge_runtime.belt.log_writer import AUDIO_SHARE
from edge_runtime.belt.monitor import Monitor
from edge_runtime.belt.panel import Light, Panel
from edge_runtime.belt.setup import CurrentSetup
from edge_runtime.belt.take_writer import TakeWriter
from edge_runtime.belt.takes import age_takes
from edge_runtime.belt.watchdog import notify_systemd
from edge_runtime.config import Config, Pins
from edge_runtime.i2s import Gap
from edge_runtime.sources.live import Capture, Captured

LOW_BATTERY_EXIT = 75  # The unit powers the belt off on this status.
_CHECK_FRAMES = i2s.RATE_HZ
_UPKEEP_EVERY_S = 60

_logger = logging.getLogger(__name__)


class Service:
    def __init__(
        self,
        folder: BeltFolder,
        start_capture: Callable[[Config], Capture],
        config_file: Path | None = None,
        recording: str | None = None,  # the file that stands in for the microphones
        open_panel: Callable[[Pins], Panel] = HeaderPanel,
        in_real_time: bool = False,  # Then a recording is dated, as microphones are.
    ) -> None:
        self._folder, self._start_capture, self._open_panel = folder, start_capture, open_panel
        self._current, self._recording = CurrentSetup(folder, config_file), recording
        self._in_real_time = in_real_time
        self._battery = BatteryWatch(folder)
        self._gaps: Counter[str] = Counter()
        self._upkeep_ns = clock.monotonic_ns()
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
        if self._exit_status != LOW_BATTERY_EXIT:  # A later signal must not keep the power on.
            self._exit_status = exit_status

    def _listen(self) -> None:
        """One run. It ends on a stop, or when the wearer or the setup changes."""
        setup, wearer = self._current.setup, self._wearer()
        audio_bytes = int(setup.config.quota_mb * 10**6 * AUDIO_SHARE)
        as_if_live = self._recording is not None and self._in_real_time
        recording = None if as_if_live else self._recording
        self._run = LiveRun(self._folder, setup, wearer, recording, self._gaps, emulated=as_if_live)
        self._takes = TakeWriter(self._folder, wearer, audio_bytes)
        self._monitor = Monitor(self._folder, setup.config, self._run.pipeline)
        self._panel = self._open_panel(setup.config.pins)
        try:
            with (
                closing(self._run),
                closing(self._takes),
                closing(self._start_capture(setup.config)) as capture,
            ):
                notify_systemd("READY=1")
                self._process_blocks(capture, wearer)
        finally:
            self._panel.close()

    def _process_blocks(self, capture: Capture, wearer: str) -> None:
        unchecked_frames = _CHECK_FRAMES
        for number, captured in enumerate(capture):
            was_pressed = self._process_block(captured)
            if number == 0:
                self._note_charge()
            unchecked_frames += captured.frames
            if was_pressed or unchecked_frames >= _CHECK_FRAMES:
                unchecked_frames = 0
                if self._wearer() != wearer or self._current.reload():
                    return
                self._check_and_publish(captured.problem)
            if self._exit_status is not None:
                return
        self.stop()

    def _process_block(self, captured: Captured) -> bool:
        """Take a block, and the presses made during it. Return whether there were any."""
        presses, meals_ns = self._panel.take_presses(), []
        for press in presses:
            is_answer = self._takes.answer(press, self._panel)
            if press.kind == "hold":
                self._toggle_pause()
            elif not is_answer:
                meals_ns.append(press.monotonic_ns)
        if self._paused:
            captured = captured._replace(block=Gap(captured.frames, "paused"))
        self._takes.write(captured, self._panel)
        batch = self._run.feed(captured)
        self._monitor.feed(captured.block, batch)
        for meal_ns in meals_ns:
            self._run.mark("meal", meal_ns)
        return bool(presses)

    def _toggle_pause(self) -> None:
        self._paused = not self._paused
        with suppress(OSError):
            self._folder.set_paused(self._paused)

    def _wearer(self) -> str:
        if not (wearer := self._folder.wearer()):
            wearer = self._folder.assign_wearer()
            _logger.info("No wearer is assigned, so the belt records for %s", wearer)
        return wearer

    def _check_and_publish(self, capture_problem: str) -> None:
        notify_systemd("WATCHDOG=1")
        if self._panel.battery_is_low():
            self.stop(LOW_BATTERY_EXIT)
        if clock.monotonic_ns() - self._upkeep_ns >= _UPKEEP_EVERY_S * 1e9:
            self._do_upkeep()
        self._takes.look_for_request(self._panel)
        problem = self._current.problem or self._run.writer.problem or capture_problem
        self._panel.show(self._light(problem))
        take = self._takes.take
        status = Status(
            state=self._state(),
            problem=problem,
            setup=self._current.directory,
            config=self._current.config_file,
            models=self._current.models,
            faulty_channels=self._run.faulty_channels,
            gaps=self._gaps,
            saving_audio=self._panel.shown_since_ns(Light.SAVING_AUDIO) is not None,
            take=take.name if take else "",
            sites=self._current.setup.config.sites,
            panel_problem=self._panel.problem,
            emulated=self._recording is not None,
        )
        self._status.publish(status)
        self._monitor.publish()

    def _state(self) -> str:
        if self._current.problem:
            return "bad_setup"
        if self._paused:
            return "paused"
        if self._run.writer.problem:
            return "storage_full"
        return self._run.gap_reason or "listening"

    def _light(self, problem: str) -> Light:
        if self._paused:
            return Light.PAUSED
        if self._takes.take:
            return Light.SAVING_AUDIO
        if self._takes.asking:
            return Light.ASKING
        return Light.ATTENTION if problem or self._run.faulty_channels else Light.LISTENING

    def _do_upkeep(self) -> None:
        self._age_takes()
        self._note_charge()
        if self._panel.problem:
            self._panel.close()
            self._panel = self._open_panel(self._current.setup.config.pins)

    def _note_charge(self) -> None:
        if charge := self._battery.read_if_changed():
            self._run.note_charge(charge.percent, charge.state)

    def _age_takes(self) -> None:
        before_ns, self._upkeep_ns = self._upkeep_ns, clock.monotonic_ns()
        age_takes(self._folder, (self._upkeep_ns - before_ns) / 1e9)
