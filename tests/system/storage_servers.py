"""OpenSSH and MinIO on the loopback address, each with credentials made for one test."""

import getpass
import os
import secrets
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.firmware_bridge.processes import wait_for

LOOPBACK = "127.0.0.1"
_PLACES = os.pathsep.join([str(Path(__file__).parents[2] / ".tools/bin"), "/usr/sbin", os.defpath])


class Server:
    """`settings` is the text of a clinic's storage.toml."""

    def __init__(self, name, arguments, settings, is_ready, environment=None):
        if not (program := shutil.which(name) or shutil.which(name, path=_PLACES)):
            pytest.skip(f"{name} is not installed; see .ci/run")
        self._command, self._environment = [program, *map(str, arguments)], environment
        self.settings, self._is_ready = settings, is_ready

    @contextmanager
    def running(self):
        def is_ready():
            assert process.poll() is None, f"{self._command[0]} did not start"
            with suppress(OSError):
                return self._is_ready()

        with subprocess.Popen(self._command, env=self._environment) as process:
            try:
                wait_for(is_ready)
                yield
            finally:
                process.kill()


def sftp(folder):
    port = _free_port()
    if not shutil.which("ssh-keygen"):
        pytest.skip("OpenSSH is not installed; see .ci/run")
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-ted25519", "-N", "", "-f", folder / name], check=True)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # Its service would make this.
    (folder / "sshd_config").write_text(
        f"ListenAddress {LOOPBACK}:{port}\nHostKey {folder}/host\nPidFile none\n"
        f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nAuthenticationMethods publickey\n"
        "Subsystem sftp internal-sftp\nForceCommand internal-sftp\nDisableForwarding yes\n"
    )

    def is_ready():
        with socket.create_connection((LOOPBACK, port)) as connection:
            return connection.recv(4) == b"SSH-"

    url = f"sftp://{getpass.getuser()}@{LOOPBACK}:{port}{folder}/study"
    settings = f'url = "{url}"\nprivate_key = "{folder}/user"\n'
    return Server("sshd", ["-D", "-q", "-f", folder / "sshd_config"], settings, is_ready)


def s3(folder):
    port, user, secret = _free_port(), "clinic", secrets.token_hex(16)
    (folder / "data/bucket").mkdir(parents=True)
    environment = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": secret, "HOME": str(folder)}
    environment |= dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")

    def is_ready():
        connection = HTTPConnection(LOOPBACK, port)
        try:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        finally:
            connection.close()

    settings = (
        f'url = "s3://bucket/study"\nendpoint = "http://{LOOPBACK}:{port}"\n'
        f'access_key_id = "{user}"\nsecret_access_key = "{secret}"\n'
    )
    arguments = ["server", folder / "data", "--quiet", "--address", f"{LOOPBACK}:{port}"]
    return Server("minio", arguments, settings, is_ready, environment)


def _free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]
