"""Runs the service as a process.

A belt starts it from here, which spares it the memory of the command line's libraries.
"""

import logging
import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path


def do_without_openssl() -> None:
    """The service only hashes its models, for which Python's own SHA-256 needs 4 MB less.

    Call this before anything imports `hashlib`, as pydantic does.
    """
    if find_spec("_sha2"):  # Some builds of Python lack it.
        sys.modules.setdefault("_hashlib", None)  # type: ignore[arg-type]


def run_service(
    state: Path | None,
    *,
    config: str | None = None,
    recording: Path | None = None,
    fast: bool = False,
    loop: bool = False,
    terminal_panel: bool = False,
) -> int:
    """Return the status that the process should exit with."""
    from edge_runtime.belt.folder import DEFAULT_FOLDER, BeltFolder
    from edge_runtime.belt.recent_errors import keeping_errors

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    folder = BeltFolder(state or DEFAULT_FOLDER)
    with keeping_errors(folder, "service"):  # A broken installation fails at these imports.
        from edge_runtime.belt.capture import start_capture
        from edge_runtime.belt.header_panel import HeaderPanel
        from edge_runtime.belt.panel import TerminalPanel
        from edge_runtime.belt.service import Service
        from edge_runtime.config import find_config

        service = Service(
            folder,
            lambda config: start_capture(config, recording, real_time=not fast, loop=loop),
            config_file=find_config(config) if config else None,
            recording=str(recording) if recording else None,
            open_panel=(lambda _: TerminalPanel()) if terminal_panel else HeaderPanel,
            in_real_time=not fast,
        )
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: service.stop())
        return service.run()


if __name__ == "__main__":
    do_without_openssl()
    named_state = os.environ.get("SOMASOUND_STATE")
    sys.exit(run_service(Path(named_state) if named_state else None))
