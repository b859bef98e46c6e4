"""Whose a recording is, going by its path. Imports, replays and reports share this rule."""

import os
import re
import unicodedata
from collections.abc import Collection
from enum import StrEnum
from pathlib import Path

from edge_runtime.errors import SomasoundError


class PersonFrom(StrEnum):
    FOLDER = "folder"  # p01/visit/a.wav
    PREFIX = "prefix"  # p01_a.wav
    FILE = "file"  # p01.wav


def person_id(text: str) -> str:
    """P01 and p01 must be one person, or they could land in two splits."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def person_in_path(below: Path, rule: str | None) -> str | None:
    """`below` is the recording's path from the study's folder."""
    match rule:
        case PersonFrom.FOLDER if len(below.parts) > 1:
            return person_id(below.parts[0])
        case PersonFrom.FOLDER:
            raise SomasoundError(f"{below} is in no person's folder; move it into one")
        case PersonFrom.PREFIX:
            return person_id(re.split(r"[_ .-]", below.name)[0]) or None
        case PersonFrom.FILE:
            return person_id(below.with_suffix("").as_posix())
    return None


def people_of(files: Collection[str], rule: str | None) -> dict[str, str]:
    """The person of each file that `rule` names one for.

    The study's folder is the deepest that holds them all, or else the one above their only folder.
    """
    if not files or rule is None:
        return {}
    paths = {file: Path(os.path.abspath(file)) for file in files}  # noqa: PTH100
    folders = {path.parent for path in paths.values()}
    top = Path(os.path.commonpath(folders))
    if rule == PersonFrom.FOLDER and len(folders) == 1:
        top = top.parent
    people = {file: person_in_path(path.relative_to(top), rule) for file, path in paths.items()}
    return {file: person for file, person in people.items() if person}
