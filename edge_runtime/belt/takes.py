"""Audio for labelling: saved only on request, for a stated time, and deleted when it expires.

A take is a folder with its terms and one FLAC file for each unbroken stretch. Whoever asks for it
writes the terms, and the service does the rest.
"""

import secrets
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from edge_runtime import clock
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.belt.health import read_status
from edge_runtime.errors import SomasoundError
from edge_runtime.state_file import read_state, write_state

MAX_MINUTES, MAX_KEEP_HOURS = 60, 720
CONSENT_S = 60  # for the wearer to press the button
_TERMS = "take.json"

TakeState = Literal["asking", "recording", "finished", "declined"]


class Terms(BaseModel):
    version: Literal[1] = 1
    boot_id: str
    record_until_ns: int  # 0 until the wearer has agreed
    keep_s: float  # of the service's running time, since the wall clock cannot be trusted
    duration_s: float = 0
    ask_until_ns: int = 0
    sites: tuple[str, ...] = ()  # by channel


def new_take_name() -> str:
    """Random, so that a station can never resume one take with the bytes of another."""
    return f"take-{secrets.token_hex(4)}"


def check_length(duration_s: float, keep_s: float) -> None:
    if not (0 < duration_s <= MAX_MINUTES * 60 and 0 < keep_s <= MAX_KEEP_HOURS * 3600):
        raise SomasoundError(
            f"say how long: --minutes up to {MAX_MINUTES}, and --keep-hours up to {MAX_KEEP_HOURS}"
        )


def request_take(
    folder: BeltFolder,
    duration_s: float,
    keep_s: float,
    *,
    name: str | None = None,
    ask_wearer: bool = False,
) -> Path:
    """Ask the running service for a take, and return the folder that will hold it."""
    check_length(duration_s, keep_s)
    wearer, status = folder.wearer(), read_status(folder)
    if wearer is None or status.state != "listening":
        raise SomasoundError(
            f"the belt is not listening ({status.state}); see: somasound belt status"
        )
    if status.panel_problem:
        raise SomasoundError(f"no audio is saved without the light, and {status.panel_problem}")
    stop_takes(folder)
    folder.audio.mkdir(mode=0o700, exist_ok=True)  # The state folder may be open to others.
    take, now_ns = folder.audio / wearer / (name or new_take_name()), clock.monotonic_ns()
    terms = Terms(
        boot_id=clock.boot_id(),
        record_until_ns=0 if ask_wearer else now_ns + round(duration_s * 1e9),
        keep_s=duration_s + keep_s,
        duration_s=duration_s,
        ask_until_ns=now_ns + CONSENT_S * 10**9 if ask_wearer else 0,
        sites=status.sites,
    )
    write_state(take / _TERMS, terms)
    return take


def consent_to(take: Path) -> None:
    if (terms := read_terms(take)) and take_state(take) == "asking":
        terms.record_until_ns = clock.monotonic_ns() + round(terms.duration_s * 1e9)
        write_state(take / _TERMS, terms)


def stop_takes(folder: BeltFolder) -> None:
    for take in all_takes(folder):
        if take_state(take) in ("asking", "recording"):
            (take / "stopped").touch()


def age_takes(folder: BeltFolder, elapsed_s: float) -> None:
    for take in all_takes(folder):
        with suppress(OSError):  # A full disk only delays it.
            terms = read_terms(take)
            if terms is None or terms.keep_s <= elapsed_s or take_state(take) == "declined":
                shutil.rmtree(take)
            else:
                terms.keep_s -= elapsed_s
                write_state(take / _TERMS, terms)


def all_takes(folder: BeltFolder) -> list[Path]:
    return sorted(folder.audio.glob("*/*/"))


def take_state(take: Path) -> TakeState:
    if (terms := read_terms(take)) is None:
        return "declined"
    is_open = terms.boot_id == clock.boot_id() and not (take / "stopped").exists()
    now_ns = clock.monotonic_ns()
    if terms.record_until_ns:
        return "recording" if is_open and now_ns < terms.record_until_ns else "finished"
    return "asking" if is_open and now_ns < terms.ask_until_ns else "declined"


def read_terms(take: Path) -> Terms | None:
    return read_state(take / _TERMS, Terms)
