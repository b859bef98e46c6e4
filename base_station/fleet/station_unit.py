"""A systemd unit that starts a bedside station at boot."""

import json
import sys

from base_station.fleet.routes import Search

_UNIT = """\
[Unit]
Description=somasound bedside station

[Service]
ExecStart={command}
Restart=always
RestartSec=10
UMask=0077
NoNewPrivileges=yes

[Install]
WantedBy=default.target
"""


def systemd_unit(search: Search, interval_s: float) -> str:
    """A unit for the user's own systemd, since the station's keys are the user's."""
    search.wanted()
    words = [sys.executable, "-m", "somasound", "sync", "--watch", f"--every={interval_s:g}"]
    words += [f"--station={search.station.resolve()}", f"--baud={search.baud}"]
    words += [f"--port={port}" for port in search.ports]
    words += [f"--belt={search.belt}"] if search.belt else []
    words += {True: ["--bluetooth"], False: ["--no-bluetooth"], None: []}[search.bluetooth]
    command = " ".join(json.dumps(word, ensure_ascii=False) for word in words)
    return _UNIT.format(command=command.replace("%", "%%").replace("$", "$$"))
