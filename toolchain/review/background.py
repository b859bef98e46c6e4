"""Long work in a process of its own, so that it never holds up a key press."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from edge_runtime.errors import SomasoundError

Send = Callable[[Any], None]
_GRACE_S = 5


class Background:
    """Runs `work(send)`. A thread here gives each message to `receive`, and then calls `ended`.

    `ended` gets the cause of a failure, or None.
    """

    def __init__(
        self,
        work: Callable[[Send], None],
        receive: Callable[[Any], None],
        ended: Callable[[str | None], None],
    ) -> None:
        context = multiprocessing.get_context("spawn")
        self._messages, sender = context.Pipe(duplex=False)
        self._process = context.Process(target=_run, args=(work, sender))
        self._process.start()
        sender.close()
        self._stopped = False
        self._thread = threading.Thread(target=self._listen, args=(receive, ended), daemon=True)
        self._thread.start()

    def join(self) -> None:
        self._thread.join()

    def stop(self) -> None:
        self._stopped = True
        self._process.terminate()
        self._thread.join(_GRACE_S)
        self._process.kill()

    def _listen(self, receive: Callable[[Any], None], ended: Callable[[str | None], None]) -> None:
        failure = None
        try:
            with self._messages, suppress(EOFError):
                while not isinstance(message := self._messages.recv(), SomasoundError):
                    receive(message)
                failure = str(message)
        except OSError as error:  # such as a full disk
            failure = str(error)
        finally:
            self._process.join()
            if failure is None and self._process.exitcode and not self._stopped:
                failure = f"it stopped with status {self._process.exitcode}; see the terminal"
            ended(failure)


def _run(work: Callable[[Send], None], sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The workbench gets it too, and stops us.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that temporary files are removed
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(BrokenPipeError):
        try:
            work(sender.send)
        except SomasoundError as error:
            sender.send(SomasoundError(str(error)))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    wait([parent.sentinel])
    os.kill(os.getpid(), signal.SIGTERM)
