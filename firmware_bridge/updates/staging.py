"""Building a new setup folder and trying it out.

This runs as a process of its own, because a bad network can crash or hang the one that loads it.
"""

import sys
from pathlib import Path

from edge_runtime.belt.folder import CONFIG_NAME
from edge_runtime.belt.setup import load_setup, measure_load
from edge_runtime.bundle import SUFFIX
from edge_runtime.config import fit_to_board, load_config, parse_config
from edge_runtime.config.boards import BoardName
from edge_runtime.errors import SomasoundError
from edge_runtime.files import replacing
from firmware_bridge.updates.package import read_package

_MAX_LOAD = 0.8  # of one core


def stage(package: Path, current: Path, target: Path, given_config: Path | None = None) -> None:
    """Fill `target` with the current setup, overlaid with the package.

    `given_config` is the file that `belt run --config` puts before the setup's own.
    """
    sent = dict(read_package(package).files)
    files = {path.name: path.read_bytes() for path in current.glob("*") if path.is_file()}
    in_force = given_config or current / CONFIG_NAME
    if CONFIG_NAME in sent:
        if board := _board_of(in_force):
            sent[CONFIG_NAME] = fit_to_board(sent[CONFIG_NAME], board)
        config, given_config = parse_config(sent[CONFIG_NAME]), None
        for task in config.models:  # The new config's choice of model overrules earlier updates.
            files.pop(f"{task}{SUFFIX}", None)
    elif in_force.exists():
        config = load_config(in_force)
    else:
        raise SomasoundError("this belt has no config of its own; start it, or send one along")
    sent_tasks = {Path(name).stem for name in sent if name != CONFIG_NAME}
    if unused := sent_tasks - config.tasks.keys():
        task = min(unused)
        raise SomasoundError(f"no channel has the task {task!r}; send a config that gives it one")
    for name, content in (files | sent).items():
        with replacing(target / name) as draft:
            draft.write_bytes(content)
    if (load := measure_load(load_setup(target, given_config))) > _MAX_LOAD:
        raise SomasoundError(f"these models need {load:.0%} of a core here; choose smaller ones")


def _board_of(config: Path) -> BoardName | None:
    try:
        return load_config(config).board
    except SomasoundError:
        return None  # A missing or broken config must be replaceable.


if __name__ == "__main__":
    try:
        stage(*map(Path, sys.argv[1:]))
    except (SomasoundError, OSError) as error:
        sys.exit(str(error))
