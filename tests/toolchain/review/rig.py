"""A workbench in this process, and the real command in its own."""

import json
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.toolchain.evaluation.stand_ins import record_bursts
from toolchain.review.opening import open_workbench


def unlabelled(path, channels=1, seed=0):
    record_bursts(path, channels, seed).with_suffix(".txt").unlink()
    return path


@contextmanager
def detected(*paths, model, warn=print, **options):
    workbench = open_workbench(paths, warn, model=str(model), reviewer="ann", **options)
    with closing(workbench):
        workbench.wait_for_detection()
        yield workbench


class Served:
    def __init__(self, *arguments):
        command = [sys.executable, "-m", "somasound", "review", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = subprocess.Popen([*command, "--reviewer", "ann"], text=True, **pipes)
        self.link = self.process.stdout.readline().strip()
        assert self.link, self.process.stderr.read()
        self.port, self.prefix = urlsplit(self.link).port, urlsplit(self.link).path

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        assert "Traceback" not in (said := self.process.communicate()[1]), said

    def request(self, method, path, body=None, **headers):
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def ask(self, name, **body):
        return json.loads(self.request("POST", f"{self.prefix}api/{name}", json.dumps(body))[1])

    def wait_for_detection(self):
        while self.ask("status")["detecting"]:
            time.sleep(0.1)
