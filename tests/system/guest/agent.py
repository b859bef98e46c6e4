"""The virtual machine's first process: runs what the host asks for on the second serial port."""

import json
import os
import subprocess
import tty
from pathlib import Path


def perform(command=None, timeout_s=None, first_process=None):
    if first_process:
        if os.fork():
            os.execve(first_process, [first_process], {})
        return {}
    if timeout_s is None:
        return {"pid": subprocess.Popen(command, stdin=subprocess.DEVNULL).pid}
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout_s)
    except (OSError, subprocess.TimeoutExpired) as error:
        return {"status": -1, "stdout": "", "stderr": f"{error} {getattr(error, 'stderr', '')}"}
    return {"status": done.returncode, "stdout": done.stdout, "stderr": done.stderr}


with Path("/dev/ttyS1").open() as requests, Path("/dev/ttyS1").open("w") as replies:
    tty.setraw(requests)
    print("{}", file=replies, flush=True)
    for request in requests:
        print(json.dumps(perform(**json.loads(request))), file=replies, flush=True)
