"""Checks a belt from its sound card to its clock, and says how to mend each failure."""

import shutil
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

from edge_runtime import clock, i2s
from edge_runtime.belt.capture import start_capture
from edge_runtime.belt.folder import BeltFolder, bytes_in
from edge_runtime.belt.header_panel import HeaderPanel
from edge_runtime.belt.health import Status, read_status
from edge_runtime.belt.microphone_checks import Finding, Second, TapTest, check_microphones
from edge_runtime.belt.monitor import read_microphones
from edge_runtime.belt.readings import Viewer
from edge_runtime.belt.setup import Setup, load_setup, measure_load
from edge_runtime.config import Config
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Gap
from edge_runtime.log.log_file import DISK_ERRORS
from edge_runtime.pipeline import Pipeline
from edge_runtime.sources.folders import RAW_SUFFIXES
from edge_runtime.sources.live import Capture

Prompt = Callable[[str], None]
Seconds = Generator[Second, None, None]

_LISTEN_S, _MIN_LISTEN_S = 6, 3  # Skin contact takes five seconds to judge.
_SERVICE_SILENT_S = 20
_MAX_LOAD = 0.5  # of one core
_MIN_CELL_V = 2.4
_CLOCK_TICK_S = 1.2


def examine(
    folder: BeltFolder,
    config_file: Path | None,
    recording: Path | None,
    prompt: Prompt | None,
    check_links: Callable[[Config | None], Iterator[Finding]],
) -> Iterator[Finding]:
    """With `prompt`, also ask for a tap on each microphone.

    A running service goes on, and its readings are used. Where a recording stands in for the
    microphones, the pins, the clock and the links are left out.
    """
    with ExitStack() as stack:
        service: Status | None = None
        try:
            stack.enter_context(folder.claimed())
        except SomasoundError:
            if config_file or recording:
                raise
            service = read_status(folder)
            config_file = Path(service.config) if service.config else None
        is_emulated = recording is not None or (service is not None and service.emulated)
        config = None
        try:
            setup = load_setup(folder.setup, config_file)
        except SomasoundError as error:
            yield failure("config and models", str(error), "correct the config")
        else:
            config = setup.config
            seconds = _from_service(folder) if service else _from_source(config, recording)
            # The bits of an ordinary sound file say nothing about wiring.
            is_dump = recording is not None and recording.suffix.lower() in RAW_SUFFIXES
            check_bits = is_dump or not is_emulated
            yield from check_sound(seconds, prompt, check_bits=check_bits, is_emulated=is_emulated)
            if not is_emulated:
                yield check_pins(config, service)
            yield from check_models(setup)
            yield from check_storage(folder, config)
        if not is_emulated:
            yield check_clock()
            yield from check_links(config)


def check_sound(
    seconds: Seconds, prompt: Prompt | None, *, check_bits: bool = True, is_emulated: bool = False
) -> Iterator[Finding]:
    ended_early = SomasoundError("the recording ended early; give a longer one")
    try:
        with closing(seconds):
            if len(first := list(islice(seconds, _LISTEN_S))) < _MIN_LISTEN_S:
                raise ended_early
            detail = "a recording stands in" if is_emulated else "delivers 32-bit words at 48 kHz"
            yield Finding("sound card", detail)
            yield from check_microphones(first, check_bits)
            taps = TapTest(prompt) if prompt else None
            while taps and not taps.done:
                if (second := next(seconds, None)) is None:
                    raise ended_early
                if finding := taps.feed(second):
                    yield finding
    except SomasoundError as error:
        yield failure("sound card", str(error), "check the sound card")


def check_models(setup: Setup) -> Iterator[Finding]:
    for job in setup.assignments:  # Loading has run the check.
        name = f"{job.bundle.description.name} {job.bundle.model_id}"
        yield Finding(f"{job.bundle.description.task} model", f"{name} gives its reference output")
    load = measure_load(setup)
    mend = "give fewer channels a task, use a smaller model, or check for overheating"
    detail = f"listening takes {load:.1%} of one core"
    yield Finding("headroom", detail, mend if load > _MAX_LOAD else "")


def check_storage(folder: BeltFolder, config: Config) -> Iterator[Finding]:
    free_mb, quota_mb = shutil.disk_usage(folder.path).free / 1e6, config.quota_mb
    has_room = free_mb + bytes_in(folder.path) / 1e6 >= quota_mb
    mend = "" if has_room else "free some space, use a larger card, or lower quota_mb"
    yield Finding("disk", f"{free_mb:,.0f} MB free for a quota of {quota_mb:,} MB", mend)
    try:
        is_intact, backlog = folder.log_file.use(lambda log: (log.is_intact(), log.backlog))
    except DISK_ERRORS as error:
        yield failure("log", str(error), "free some space, or replace the card")
        return
    if not is_intact:
        yield Finding("log", "it is damaged", "restart the belt, which saves what can be saved")
    elif any(folder.corrupt_logs.glob("*")):
        mend = "sync the belt, and give it a new card"
        yield Finding("log", "it was damaged, and has been mended", mend)
    else:
        yield Finding("log", f"intact, with {backlog:,} records to send")


def check_pins(config: Config, service: Status | None) -> Finding:
    if service:
        problem = service.panel_problem
    else:
        with closing(HeaderPanel(config.pins)) as panel:
            problem = panel.problem
    return failure("pins", problem, "check the wiring") if problem else Finding("pins", "ready")


def check_clock() -> Finding:
    """Without it, a day that ends with a flat battery before a sync has no date."""
    if (device := clock.battery_clock()) is None:
        mend = "wire a DS3231, and provision the card with --clock ds3231"
        return Finding("clock", "no battery-backed clock", mend)
    before_s = clock.battery_clock_s()
    time.sleep(_CLOCK_TICK_S)
    if before_s is None or clock.battery_clock_s() in (None, before_s):
        return Finding("clock", "it does not count", "renew its cell, and restart the belt")
    if not (cell := device / "battery_voltage").exists():  # Only the Pi 5's own tells it.
        return Finding("clock", "it counts")
    volts = int(cell.read_text()) / 1e6
    mend = "" if volts >= _MIN_CELL_V else "put a charged cell on the BAT connector"
    return Finding("clock", f"it counts, and its cell has {volts:.1f} V", mend)


def failure(subject: str, problem: str, fallback_mend: str) -> Finding:
    cause, _, mend = problem.partition("; ")
    return Finding(subject, cause, mend or fallback_mend)


def seconds_of(capture: Capture, config: Config) -> Seconds:
    """The readings that the service would make of `capture`."""
    pipeline, blocks = Pipeline(len(config.sites), [], config.shirt_rules), []
    with closing(capture):
        for captured in capture:
            if captured.problem:
                raise SomasoundError(captured.problem)
            if isinstance(captured.block, Gap):
                if captured.block.reason != "starting":
                    raise SomasoundError("it lost sound to an overrun; stop other heavy programs")
                continue
            pipeline.feed(captured.block)
            blocks.append(captured.block.copy())
            if sum(map(len, blocks)) >= i2s.RATE_HZ:
                yield read_microphones(blocks, pipeline, config)
                blocks = []


def _from_source(config: Config, recording: Path | None) -> Seconds:
    yield from seconds_of(start_capture(config, recording), config)  # It may fail, so start late.


def _from_service(folder: BeltFolder) -> Seconds:
    with closing(Viewer(folder)) as viewer:
        heard_s = time.monotonic()
        while time.monotonic() - heard_s < _SERVICE_SILENT_S:
            for reading in viewer.read(wait_s=1):
                if reading.microphones:
                    yield reading.microphones
                    heard_s = time.monotonic()
                elif (status := read_status(folder)).state == "paused":
                    raise SomasoundError("the belt is paused; hold the button for 2 seconds")
                elif status.problem:
                    raise SomasoundError(status.problem)
    raise SomasoundError("the service hears nothing; see: somasound belt errors")
