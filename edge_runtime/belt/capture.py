"""The words that a config asks for, from its sound card or from a recording."""

from pathlib import Path

from edge_runtime.config import Config
from edge_runtime.config.boards import BOARDS
from edge_runtime.sources.alsa import SoundCard
from edge_runtime.sources.emulator import EmulatedSource, Emulation
from edge_runtime.sources.live import Capture, emulated_capture, live_capture
from edge_runtime.sources.recording import FileRecording, RawFormat


def capture_from_card(config: Config) -> Capture:
    return live_capture(SoundCard(BOARDS[config.board], config.device), len(config.sites))


def capture_from_file(path: Path, config: Config, real_time: bool) -> Capture:
    recording = FileRecording(path, RawFormat(len(config.sites)))
    config.check_channels(recording.channels, recording.name)
    return emulated_capture(EmulatedSource(recording, Emulation(real_time=real_time)))
