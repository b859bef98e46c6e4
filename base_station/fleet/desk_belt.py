"""A belt on the desk: a replay's log, served to this station as a belt would serve it."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from base_station.fleet.connections import sync_all
from base_station.fleet.routes import Search
from base_station.fleet.sync import SyncResult
from edge_runtime.errors import SomasoundError
from firmware_bridge.desk import desk_belt


@contextmanager
def served_port(log: Path, station: Path) -> Iterator[str]:
    """Serve `log` from a process of its own, and yield the port at which it answers."""
    desk_belt(log, station)  # Mistakes are better told from here.
    command = [sys.executable, "-m", "firmware_bridge.desk", str(log), str(station)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            if not (port := process.stdout.readline().strip()):
                raise SomasoundError(f"{log}: the process that should serve it did not start")
            yield port
        finally:
            process.kill()


def upload_over_pty(log: Path, station: Path) -> SyncResult:
    """Pair, and sync `log` into the station's store over a pseudo-terminal."""
    with served_port(log, station) as port:
        (outcome,) = sync_all(Search(station, [port]))
    if isinstance(outcome, SomasoundError):
        raise outcome
    return outcome
