"""Finding and reading a config."""

import re
import tomllib
from pathlib import Path

from pydantic import ValidationError

from edge_runtime.bundle import shipped_names
from edge_runtime.config.boards import BoardName
from edge_runtime.config.schema import Config, choose
from edge_runtime.errors import SomasoundError, describe_invalid

FORMAT_VERSION = 1
MAX_CONFIG_BYTES = 64 * 1024
_MAX_DOTS_A_LINE = 500  # tomllib needs gigabytes for a key with thousands of dots.
PRESET_FOLDER = Path(__file__).parents[1] / "presets"


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESET_FOLDER.glob("*.toml"))


def find_config(path_or_preset: str | Path) -> Path:
    if Path(path_or_preset).is_file():
        return Path(path_or_preset)
    if str(path_or_preset) in preset_names():
        return PRESET_FOLDER / f"{path_or_preset}.toml"
    raise SomasoundError(
        f"{path_or_preset}: no such config; give a TOML file or {choose(preset_names())}"
    )


def load_config(path_or_preset: str | Path) -> Config:
    """Read a file or a preset. Paths to models count from the file's folder."""
    path = find_config(path_or_preset)
    with path.open("rb") as file:
        content = file.read(MAX_CONFIG_BYTES + 1)
    try:
        config = parse_config(content)
    except SomasoundError as error:
        raise SomasoundError(f"{path}: {error}") from error
    models = {
        task: name if name in shipped_names() else str(path.parent / name)
        for task, name in config.models.items()
    }
    return config.model_copy(update={"models": models})


def parse_config(content: bytes) -> Config:
    if len(content) > MAX_CONFIG_BYTES:
        raise SomasoundError(f"too large: a config has at most {MAX_CONFIG_BYTES // 1024} KiB")
    for number, line in enumerate(content.split(b"\n"), 1):
        if line.count(b".") > _MAX_DOTS_A_LINE:
            raise SomasoundError(f"line {number} has over {_MAX_DOTS_A_LINE} dots; split it")
    try:
        table = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise SomasoundError("not UTF-8 text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise SomasoundError(f"not valid TOML: {error}") from error
    if isinstance(table.get("version"), int) and table["version"] > FORMAT_VERSION:
        raise SomasoundError(
            f"version = {table['version']} is newer than this program's {FORMAT_VERSION};"
            " upgrade somasound"
        )
    try:
        return Config.model_validate(table)
    except ValidationError as error:
        raise SomasoundError(describe_invalid(error)) from error


def fit_to_board(content: bytes, board: BoardName) -> bytes:
    """A preset, or a config that names no board, serves any board that has its channels."""
    config, line = parse_config(content), f'board = "{board}"'.encode()
    if "board" not in config.model_fields_set:
        content = line + b"\n" + content.removeprefix("\ufeff".encode())
    elif config in map(load_config, PRESET_FOLDER.glob("*.toml")):
        content = re.sub(rb'board = "\w+"', line, content)
    if (named := parse_config(content).board) != board:
        raise SomasoundError(f"board = {named!r}, but this belt is a {board}; correct the config")
    return content
