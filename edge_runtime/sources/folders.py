"""The sound files in a folder."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from edge_runtime.errors import SomasoundError
from edge_runtime.progress import say

RAW_SUFFIXES = {".raw", ".pcm"}
_PLAIN_SUFFIXES = {".wav", ".wave", ".rf64", ".flac", ".ogg", ".oga", ".opus", *RAW_SUFFIXES}
AUDIO_SUFFIXES = {
    *_PLAIN_SUFFIXES,
    *(".aif", ".aiff", ".aifc", ".w64", ".bwf", ".caf", ".au", ".snd", ".sph", ".wv", ".ape"),
    *(".mp3", ".mp2", ".m4a", ".m4b", ".qta", ".aac", ".ac3", ".wma", ".mka", ".weba", ".spx"),
    *(".amr", ".awb", ".3gp", ".3ga", ".3gpp", ".3g2", ".gsm", ".dss"),
    *(".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".wmv", ".ogv", ".mpg", ".mts", ".flv"),
}
# Formats of field recorders, dictaphones, stethoscopes and editors that only their makers read.
_UNREAD_SUFFIXES = {".wac", ".w4v", ".sud", ".ds2", ".dvf", ".msv", ".zsa", ".aup3"}


def find_recordings(paths: Iterable[str | Path]) -> list[str]:
    """Keep files as they were given, and expand folders to the sound files below them."""
    found: list[str] = []
    for path in map(str, paths):
        found += _recordings_below(path) if Path(path).is_dir() else [path]
    return list(dict.fromkeys(found))


def _recordings_below(folder: str) -> list[str]:
    files = [(file, Path(file)) for file in sorted(_files_below(folder))]
    # An original with a converted copy beside it is the same recording.
    converted = {path.with_suffix("") for _, path in files if _is(path, _PLAIN_SUFFIXES)}
    files = [
        (file, path)
        for file, path in files
        if _is(path, _PLAIN_SUFFIXES) or path.with_suffix("") not in converted
    ]
    if unread := [file for file, path in files if _is(path, _UNREAD_SUFFIXES)]:
        say(
            f"warning: left out {len(unread)} sound file(s) such as {unread[0]};"
            " convert them to WAV or FLAC"
        )
    if recordings := [file for file, path in files if _is(path, AUDIO_SUFFIXES)]:
        return recordings
    raise SomasoundError(f"{folder}: no sound files, such as WAV, FLAC or MP3, in this folder")


def _is(path: Path, suffixes: set[str]) -> bool:
    return path.suffix.lower() in suffixes


def _files_below(top: str) -> Iterator[str]:
    """Linked folders count too, but each folder only once."""

    def skip(error: OSError) -> None:
        say(f"warning: left out {error.filename}: {error.strerror}")

    seen = set()
    for folder, subfolders, names in os.walk(top, onerror=skip, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders.sort(key=lambda name: (Path(folder, name).is_symlink(), name))
        for name in names:
            if not name.startswith("."):
                yield os.path.join(folder, name)  # noqa: PTH118 - pathlib would respell the path
