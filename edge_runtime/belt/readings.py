"""What the service tells whoever watches it, once a second: a few numbers, and never audio.

Each viewer reads a named pipe of its own in the belt's folder. So nothing is written to the card,
and the kernel tells the service when a viewer has gone.
"""

import errno
import os
import secrets
import select
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from edge_runtime.belt.folder import BeltFolder

_PIPES = "viewers"
_PIPE_BYTES = 2**16  # what a pipe holds


class Microphone(BaseModel):
    channel: int
    site: str
    state: str  # "usable", or its fault
    on_skin: bool | None  # None until it is judged
    level_dbfs: float
    floor_dbfs: float
    peak_dbfs: float
    crest_db: float  # the peak over the median swing, which a tap raises
    offset_percent: float
    lowest_bit: int  # that changed in its words; -1 if none did


class Spotted(BaseModel):
    channel: int
    kind: str
    score: float
    rate_bpm: int | None
    ago_s: float


class Reading(BaseModel):
    microphones: list[Microphone]  # none while the belt is not listening
    events: list[Spotted]  # since the reading before


class Viewer:
    """Receives readings from when it is made until it is closed."""

    def __init__(self, folder: BeltFolder) -> None:
        (pipes := folder.path / _PIPES).mkdir(mode=0o700, exist_ok=True)
        draft, self._path = pipes / f".{secrets.token_hex(4)}", pipes / secrets.token_hex(4)
        os.mkfifo(draft, 0o600)
        # As a writer too, or it would read an end of file between readings.
        self._pipe = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
        draft.rename(self._path)  # The service removes a pipe that has no reader.

    def read(self, wait_s: float = 0) -> list[Reading]:
        readings = []
        if select.select([self._pipe], [], [], wait_s)[0]:
            for line in os.read(self._pipe, _PIPE_BYTES).splitlines():
                with suppress(ValidationError):  # It was cut, because the pipe was full.
                    readings.append(Reading.model_validate_json(line))
        return readings

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._pipe)


def viewers(folder: BeltFolder) -> list[Path]:
    pipes = folder.path / _PIPES
    return list(pipes.glob("[!.]*")) if pipes.exists() else []


def send(reading: Reading, viewer: Path) -> None:
    """Never waits: a viewer that does not keep up misses readings."""
    try:
        pipe = os.open(viewer, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:  # Its reader was killed.
            viewer.unlink(missing_ok=True)
        return
    with suppress(OSError):
        os.write(pipe, reading.model_dump_json().encode() + b"\n")
    os.close(pipe)
