"""Checks a belt from its sound card to its links, and says how to mend each failure."""

import shutil
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from edge_runtime import i2s
from edge_runtime.belt.capture import capture_from_card, capture_from_file
from edge_runtime.belt.folder import BeltFolder, bytes_in
from edge_runtime.belt.header_panel import HeaderPanel
from edge_runtime.belt.microphone_checks import Finding, check_microphones, check_tap
from edge_runtime.belt.setup import Setup, load_setup, measure_load
from edge_runtime.config import Config
from edge_runtime.config.boards import BOARDS, Board
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Gap
from edge_runtime.log.event_log import EventLog
from edge_runtime.sources.folders import RAW_SUFFIXES
from edge_runtime.sources.live import Capture

_LISTEN_S = 3
_REACH_S = 2  # for the hand to move to the next microphone
_MAX_LOAD = 0.5  # of one core


def examine(
    folder: BeltFolder,
    config_file: Path | None,
    recording: Path | None,
    prompt: Callable[[str], None] | None,
) -> Iterator[Finding]:
    """With `prompt`, also ask for a tap on each microphone.

    A `recording` stands in for all of the hardware, so pins and links are left out.
    """
    with folder.claimed():
        try:
            setup = load_setup(folder.setup, config_file)
        except SomasoundError as error:
            yield _failure("config and models", error, "correct the config")
            boards = list(BOARDS.values())
        else:
            config, boards = setup.config, [BOARDS[setup.config.board]]
            if recording:
                play = partial(capture_from_file, recording, real_time=False)
                # The bits of an ordinary sound file say nothing about wiring.
                yield from check_sound(
                    config, play, prompt, recording.suffix.lower() in RAW_SUFFIXES
                )
            else:
                yield from check_sound(config, capture_from_card, prompt)
                yield from check_pins(config)
            yield from check_models(setup)
            yield from check_storage(folder, config)
        if not recording:
            yield from check_links(folder, boards)


def check_sound(
    config: Config,
    start_capture: Callable[[Config], Capture],
    prompt: Callable[[str], None] | None,
    check_bits: bool = True,
) -> Iterator[Finding]:
    channels = sorted(config.channels)
    try:
        with closing(start_capture(config)) as capture:
            words = _listen(capture)
            yield Finding("sound card", "delivers 32-bit words at 48 kHz")
            yield from check_microphones(words, config, check_bits)
            if prompt:
                for channel in channels:
                    prompt(f"Tap microphone {channel} ({config.sites[channel - 1]}) a few times.")
                    _listen(capture, _REACH_S)
                    yield check_tap(_listen(capture), channel, channels)
    except SomasoundError as error:
        yield _failure("sound card", error, "check the sound card")


def check_models(setup: Setup) -> Iterator[Finding]:
    for bundle, _ in setup.assignments:  # Loading has run the check.
        name = f"{bundle.description.name} {bundle.model_id}"
        yield Finding(f"{bundle.description.task} model", f"{name} gives its reference output")
    load = measure_load(setup)
    mend = "give fewer channels a task, use a smaller model, or check for overheating"
    yield Finding("headroom", f"listening takes {load:.1%} of one core", mend * (load > _MAX_LOAD))


def check_storage(folder: BeltFolder, config: Config) -> Iterator[Finding]:
    free_mb, quota_mb = shutil.disk_usage(folder.path).free / 1e6, config.quota_mb
    short = free_mb + bytes_in(folder.path) / 1e6 < quota_mb
    mend = "free some space, use a larger card, or lower quota_mb"
    yield Finding("disk", f"{free_mb:,.0f} MB free for a quota of {quota_mb:,} MB", mend * short)
    try:
        with EventLog(folder.log) as log:
            if not log.is_intact():
                raise SomasoundError("it is corrupt; start the service, which will set it aside")
            yield Finding("log", f"intact, with {log.backlog:,} records to send")
    except (SomasoundError, sqlite3.DatabaseError) as error:
        yield _failure("log", error, "start the service, which sets a corrupt log aside")


def check_pins(config: Config) -> Iterator[Finding]:
    with closing(HeaderPanel(config.pins)) as panel:
        yield _failure("pins", panel.problem, "") if panel.problem else Finding("pins", "ready")


def check_links(
    folder: BeltFolder, boards: Sequence[Board], root: Path = Path("/")
) -> Iterator[Finding]:
    """`boards` are those that this one may be."""

    def text(path: str) -> str:
        return "".join(file.read_text(errors="replace") for file in root.glob(path))

    def found(subject: str, good: bool, detail: str, mend: str) -> Finding:
        return Finding(subject, "ready") if good else Finding(subject, detail, mend)

    again = "run belt provision on the card again"
    paired = all((folder.keys / name).exists() for name in ("belt.key", "station.crt"))
    yield found("pairing", paired, "the belt has no key or no station", again)
    yield found("USB link", (root / "dev/ttyGS0").exists(), "no /dev/ttyGS0", again)
    has_uart = any((root / board.uart[1:]).exists() for board in boards)
    yield found("UART link", has_uart, f"no {boards[0].uart}", again)
    consoles = text("proc/consoles")
    yield found(
        "serial console",
        not any(port in consoles for port in ("ttyS", "ttyAMA0", "ttyGS")),
        "a console shares a link's port",
        "remove console=serial0 from cmdline.txt",
    )
    if not any(root.glob("sys/class/bluetooth/hci*")):
        yield Finding("Bluetooth", "no adapter", "remove dtoverlay=disable-bt from config.txt")
    elif "1" in text("sys/class/bluetooth/hci*/rfkill*/soft"):
        yield Finding("Bluetooth", "blocked", "run: sudo rfkill unblock bluetooth")
    else:
        le_only = "\nControllerMode = le" in text("etc/bluetooth/main.conf")
        yield found("Bluetooth", le_only, "not limited to LE", again)


def _failure(subject: str, error: Exception | str, fallback_mend: str) -> Finding:
    cause, _, mend = str(error).partition("; ")
    return Finding(subject, cause, mend or fallback_mend)


def _listen(capture: Capture, duration_s: int = _LISTEN_S) -> i2s.Words:
    blocks, frames = [], 0
    for captured in capture:
        if captured.problem:
            raise SomasoundError(captured.problem)
        if isinstance(captured.block, Gap):
            if captured.block.reason != "starting":
                raise SomasoundError("it lost sound to an overrun; stop other heavy programs")
            continue
        blocks.append(captured.block.copy())
        frames += captured.frames
        if frames >= duration_s * i2s.RATE_HZ:
            return np.concatenate(blocks)
    raise SomasoundError("the recording ended early; give a longer one")
