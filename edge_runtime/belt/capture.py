"""The words that a config asks for, from its sound card or from a recording."""

from itertools import chain, repeat
from pathlib import Path

from edge_runtime.config import Config
from edge_runtime.config.boards import BOARDS
from edge_runtime.sources.alsa import SoundCard
from edge_runtime.sources.live import Capture, emulated_capture, live_capture


def start_capture(
    config: Config, path: Path | None, *, real_time: bool = False, loop: bool = False
) -> Capture:
    if path is None:
        return live_capture(SoundCard(BOARDS[config.board], config.device), len(config.sites))
    # A worn belt is spared the memory of the decoders.
    from edge_runtime.sources.emulator import EmulatedSource, Emulation
    from edge_runtime.sources.recording import FileRecording, RawFormat

    recording = FileRecording(path, RawFormat(len(config.sites)))
    config.check_channels(recording.channels, recording.name)
    source = EmulatedSource(recording, Emulation(real_time=real_time))
    return emulated_capture(chain.from_iterable(repeat(source)) if loop else source)
