"""The belt's link process. It shares nothing with capture but files, so it cannot delay it."""

import logging
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from functools import partial
from threading import Thread
from typing import NoReturn

from edge_runtime.belt.folder import BeltFolder
from edge_runtime.errors import SomasoundError
from firmware_bridge.links import Link, serve_once
from firmware_bridge.links.serial_port import DEFAULT_BAUD, open_serial
from firmware_bridge.request_handler import RequestHandler
from firmware_bridge.server import Server, belt_credentials

_FIRST_RETRY_S, _LONGEST_RETRY_S = 2, 32

_logger = logging.getLogger(__name__)


def serve(
    folder: BeltFolder,
    ports: Sequence[str] = (),
    baud: int = DEFAULT_BAUD,
    *,
    bluetooth: bool = False,
    on_pty: Callable[[str], None] | None = None,
) -> None:
    """Answer the paired station on every link, until the process is ended.

    With `on_pty`, a pseudo-terminal is made as well, and its name passed to that function.
    """
    belt_credentials(folder.keys)
    handler = RequestHandler(folder)
    new_server = partial(Server, folder.keys, handler)
    jobs: dict[str, Callable[[], object]] = {
        port: partial(_serve_port, port, baud, new_server) for port in ports
    }
    jobs["update"] = handler.installer.run
    if bluetooth:
        from firmware_bridge.links.peripheral import serve_bluetooth

        jobs["bluetooth"] = partial(serve_bluetooth, folder.keys, new_server)
    with ExitStack() as stack:
        if on_pty:
            from firmware_bridge.links.pseudo_terminal import open_pty

            link = stack.enter_context(open_pty())
            jobs[link.device] = partial(_serve_link, link, new_server)
            on_pty(link.device)
        # A fault of ours in any thread ends the process, which systemd then starts afresh.
        crashed, _ = wait([_start(*job) for job in jobs.items()], return_when=FIRST_COMPLETED)
        crashed.pop().result()


def _serve_link(link: Link, new_server: Callable[[], Server]) -> NoReturn:
    server = new_server()
    while True:
        serve_once(link, server)


def _serve_port(port: str, baud: int, new_server: Callable[[], Server]) -> NoReturn:
    with open_serial(port, baud) as link:
        _serve_link(link, new_server)


def _start(name: str, job: Callable[[], object]) -> Future[None]:
    """Run `job` again whenever its device fails, and say so once for each new cause."""
    crash: Future[None] = Future()

    def keep_running() -> None:
        last_problem, retry_s = "", _FIRST_RETRY_S
        while True:
            started_s = time.monotonic()
            try:
                job()
            except (SomasoundError, OSError, sqlite3.DatabaseError) as error:
                if str(error) != last_problem:
                    last_problem = str(error)
                    _logger.warning("%s: %s", name, last_problem)
            except Exception as error:
                crash.set_exception(error)
                return
            if time.monotonic() - started_s > _FIRST_RETRY_S:  # It had worked for a while.
                retry_s = _FIRST_RETRY_S
            time.sleep(retry_s)
            # A device that is missing for good must not cost battery all day.
            retry_s = min(2 * retry_s, _LONGEST_RETRY_S)

    Thread(target=keep_running, name=name, daemon=True).start()
    return crash
