"""A stand-in belt that holds nothing but a given log."""

import sys
from pathlib import Path

from edge_runtime.belt.folder import BeltFolder
from edge_runtime.log.event_log import EventLog
from firmware_bridge.pairing import pair
from firmware_bridge.serving import serve


def desk_belt(log: Path, station: Path) -> BeltFolder:
    """Its identity stays in the station's folder, so serving a log again doubles nothing."""
    EventLog(log, create=False).close()
    folder = BeltFolder(station / "desk")
    folder.log = log
    pair(station, folder.keys, "desk")
    return folder


if __name__ == "__main__":
    serve(desk_belt(*map(Path, sys.argv[1:])), on_pty=lambda device: print(device, flush=True))
