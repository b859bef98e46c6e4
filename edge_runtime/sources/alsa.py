"""The belt's sound card, through PortAudio's ALSA back end."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from edge_runtime import clock, i2s
from edge_runtime.config.boards import Board
from edge_runtime.errors import SomasoundError

# Words, the monotonic time of the first, and whether some were lost just before.
Deliver = Callable[[i2s.Words, int, bool], None]

_BUFFER_S = 0.5
_UNUSABLE_PCM = str(Path(__file__).with_name("unusable_pcm.conf"))
_HARDWARE_NAME = re.compile(r"hw:(?:CARD=)?(\w+)(?:,(?:DEV=)?(\d+))?")


class SoundCard:
    """`device` is `hw:CARD,DEVICE`, or a PCM that ALSA's configuration defines."""

    def __init__(self, board: Board, device: str | None, proc: Path = Path("/proc/asound")) -> None:
        self.name = device or f"hw:{board.card_id},0"
        self._board, self._proc = board, proc

    @contextmanager
    def capturing(self, deliver: Deliver) -> Iterator[None]:
        """Call `deliver` from PortAudio's thread for as long as the block runs."""
        portaudio = _portaudio()

        def on_block(words: i2s.Words, frames: int, times: Any, status: Any) -> None:
            age_s = max(times.currentTime - times.inputBufferAdcTime, frames / i2s.RATE_HZ)
            deliver(words, clock.monotonic_ns() - round(age_s * 1e9), status.input_overflow)

        hardware = self._hardware_address()
        try:
            stream = portaudio.InputStream(
                device=self._index(portaudio, hardware),
                samplerate=i2s.RATE_HZ,
                channels=self._board.channels,
                dtype=np.int32,
                latency=_BUFFER_S,
                callback=on_block,
            )
            with closing(stream):
                if hardware:
                    self.check_format(*hardware)
                stream.start()
                yield
        except portaudio.PortAudioError as error:
            raise SomasoundError(
                f"{self.name} cannot capture {self._board.channels} channels at 48 kHz"
                f" ({error.args[0]}); check board in the config, and the overlay in config.txt"
            ) from error

    def check_format(self, card: int, device: int) -> None:
        """PortAudio silently converts what the driver grants, so ask the kernel what that was."""
        text = (self._proc / f"card{card}/pcm{device}c/sub0/hw_params").read_text()
        granted = dict(re.findall(r"(\w+): (\w+)", text))
        wanted = {"format": "S32_LE", "rate": i2s.RATE_HZ, "channels": self._board.channels}
        for key, value in wanted.items():
            if granted.get(key) != str(value):
                raise SomasoundError(
                    f"{self.name} runs with {key} {granted.get(key)}, not {value};"
                    f" use dtoverlay={self._board.overlay} in config.txt"
                )

    def _hardware_address(self) -> tuple[int, int] | None:
        if not (match := _HARDWARE_NAME.fullmatch(self.name)):
            return None
        card = self._proc / (f"card{match[1]}" if match[1].isdigit() else match[1])
        if not card.exists():
            cards = [path.read_text().strip() for path in sorted(self._proc.glob("card*/id"))]
            raise SomasoundError(
                f"no sound card {match[1]} (found: {', '.join(cards) or 'none'}); put"
                f" dtoverlay={self._board.overlay} in config.txt, or set device in the config"
            )
        return int(card.resolve().name.removeprefix("card")), int(match[2] or 0)

    def _index(self, portaudio: Any, hardware: tuple[int, int] | None) -> int:
        # PortAudio lists devices once, and has no public way to see one that has come back.
        portaudio._terminate()
        portaudio._initialize()
        inputs = [each for each in portaudio.query_devices() if each["max_input_channels"]]
        suffix = "(hw:{},{})".format(*hardware) if hardware else None
        for each in inputs:
            if each["name"] == self.name or (suffix and each["name"].endswith(suffix)):
                return each["index"]
        names = ", ".join(each["name"] for each in inputs) or "none"
        raise SomasoundError(
            f"{self.name} is missing or busy (free inputs: {names}); stop whatever records from it,"
            " or set device in the config"
        )


def _portaudio() -> Any:
    if (configs := os.environ.get("ALSA_CONFIG_PATH")) and _UNUSABLE_PCM not in configs:
        os.environ["ALSA_CONFIG_PATH"] = f"{configs}:{_UNUSABLE_PCM}"
    try:
        import sounddevice
    except OSError as error:
        raise SomasoundError(
            "live capture needs PortAudio; run: sudo apt install libportaudio2"
        ) from error
    return sounddevice
