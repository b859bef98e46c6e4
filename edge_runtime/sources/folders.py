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
    *(".mpeg", ".mpga", ".m2ts", ".ts", ".asf", ".m4r", ".eac3", ".tta", ".voc"),
    *(".mpa", ".adts", ".ogx", ".ogm", ".amb", ".bw64", ".3gp2"),
}
# Formats of field recorders, dictaphones, stethoscopes and editors that we cannot decode.
_UNREAD_SUFFIXES = {
    *(".wac", ".w4v", ".sud", ".ds2", ".dvf", ".msv", ".zsa", ".aup3", ".vox", ".act"),
    *(".mxf", ".ra", ".silk", ".qcp", ".lbc", ".dsf", ".tak", ".mpc", ".shn", ".dts", ".m4p"),
}


def find_recordings(paths: Iterable[str | Path]) -> list[str]:
    """Keep files as they were given, and expand folders to the sound files below them."""
    found: list[str] = []
    for path in map(str, paths):
        found += _recordings_below(path) if Path(path).is_dir() else [path]
    return list(dict.fromkeys(found))


def _recordings_below(folder: str) -> list[str]:
    files = sorted(_files_below(folder))
    converted = {file.rpartition(".")[0] for file in files if _ends_in(file, _PLAIN_SUFFIXES)}
    recordings, originals, unread = [], [], []
    for file in files:
        if _ends_in(file, _PLAIN_SUFFIXES):
            recordings.append(file)
        elif not _ends_in(file, AUDIO_SUFFIXES | _UNREAD_SUFFIXES):
            continue
        elif file.rpartition(".")[0] in converted:
            originals.append(file)
        elif _ends_in(file, _UNREAD_SUFFIXES):
            unread.append(file)
        else:
            recordings.append(file)
    _warn_of(originals, "each has a WAV, FLAC or Ogg copy; rename any that is another recording")
    _warn_of(unread, "convert them to WAV or FLAC")
    if not recordings:
        raise SomasoundError(f"{folder}: no sound files, such as WAV, FLAC or MP3, in this folder")
    return recordings


def _ends_in(file: str, suffixes: set[str]) -> bool:
    return file[file.rfind(".") :].lower() in suffixes


def _warn_of(left_out: list[str], advice: str) -> None:
    if left_out:
        say(f"warning: left out {len(left_out)} sound file(s) such as {left_out[0]}; {advice}")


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
