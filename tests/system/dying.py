"""Work in a process that the kernel ends, without warning, once it has used some CPU time.

CPU time, unlike the clock's, reaches the same stages of the work on a busy machine.
"""

import multiprocessing
import signal
import time

from base_station.clinic import collecting, home

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([__name__, "fsspec.implementations.sftp", "obstore.fsspec"])


def _work(end, folder, limit_s, used_s):
    started_s = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, limit_s)  # Unhandled, its signal kills at once.
    if end == "home":
        assert home.deliver(folder).warnings == []
    else:
        assert collecting.collect(folder)[1] == []
    used_s.value = time.process_time() - started_s


def run(end, folder, limit_s):
    """The CPU time that it took, or None if it was killed. A limit of 0 is none."""
    used_s = _PROCESSES.RawValue("d")
    process = _PROCESSES.Process(target=_work, args=(end, folder, limit_s, used_s))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGPROF)
    return used_s.value or None
