"""The audio that a station has fetched: takes/WEARER/BELT-TAKE/, each with the day it expires."""

import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from edge_runtime.errors import SomasoundError
from edge_runtime.state_file import read_state, write_state

FOLDER_NAME = "takes"
_TERMS = "take.json"


class KeptTake(BaseModel):
    version: Literal[1] = 1
    expires_utc_s: float
    sites: list[str]  # by channel
    whole: bool = False


def open_take(
    station: Path, belt_id: str, wearer: str, name: str, keep_s: float, sites: Sequence[str]
) -> Path:
    """The take's folder. Opening it again, to resume, never extends its time."""
    (station / FOLDER_NAME).mkdir(mode=0o700, exist_ok=True)
    folder = station / FOLDER_NAME / wearer / f"{belt_id[:6]}-{name}"
    if _read(folder) is None:
        write_state(
            folder / _TERMS, KeptTake(expires_utc_s=time.time() + keep_s, sites=list(sites))
        )
    return folder


def finish_take(folder: Path) -> None:
    """Make the take last through a power cut, since the belt's copy goes next."""
    if (terms := _read(folder)) is None:
        raise SomasoundError(f"{folder.name} expired while it was fetched; use a cable next time")
    write_state(folder / _TERMS, terms.model_copy(update={"whole": True}))
    if hasattr(os, "sync"):  # not on Windows
        os.sync()


def kept_takes(station: Path) -> dict[Path, KeptTake]:
    folders = sorted((station / FOLDER_NAME).glob("*/*/"))
    return {folder: terms for folder in folders if (terms := _read(folder))}


def expire_takes(station: Path) -> None:
    """Delete the audio of takes whose time is up. Labels that were saved beside it stay."""
    for folder in list((station / FOLDER_NAME).glob("*/*-take-*/")):
        terms = _read(folder)
        if terms and terms.expires_utc_s > time.time():
            continue
        for audio in [*folder.glob("part-*.flac"), *folder.glob("part-*.part")]:
            audio.unlink(missing_ok=True)
        if terms:
            (folder / _TERMS).unlink(missing_ok=True)
            with suppress(OSError):  # They hold other files.
                folder.rmdir()
                folder.parent.rmdir()


def wearers_with_takes(station: Path) -> set[str]:
    return {folder.name for folder in (station / FOLDER_NAME).glob("*/")}


def delete_takes(station: Path, wearer: str) -> None:
    if wearer in wearers_with_takes(station):
        shutil.rmtree(station / FOLDER_NAME / wearer)


def _read(folder: Path) -> KeptTake | None:
    return read_state(folder / _TERMS, KeptTake)
