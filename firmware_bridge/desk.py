"""A stand-in belt that holds nothing but a given log."""

import sys
from pathlib import Path

from edge_runtime.belt.folder import BeltFolder
from edge_runtime.errors import SomasoundError
from firmware_bridge.link_service import serve
from firmware_bridge.pairing import pair


def desk_belt(log: Path, station: Path) -> BeltFolder:
    """Its identity stays in the station's folder, so serving a log again doubles nothing."""
    if not log.is_file():
        raise SomasoundError(f"{log}: no such event log")
    folder = BeltFolder(station / "desk")
    folder.log, folder.corrupt_logs = log, log.with_name(f"{log.name}.corrupt")
    folder.log_file.use(lambda opened: opened.log_id)
    pair(station, folder.keys, "desk")
    return folder


if __name__ == "__main__":
    serve(desk_belt(*map(Path, sys.argv[1:])), on_pty=lambda device: print(device, flush=True))
