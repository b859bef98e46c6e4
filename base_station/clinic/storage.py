"""The clinic's storage, through fsspec: a folder, an SFTP server or an S3 bucket."""

import io
import logging
import posixpath
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from base_station.clinic.sealing import MAX_SEALED_BYTES
from edge_runtime.errors import SomasoundError

DRAFT_SUFFIX = ".part"
_CONNECT_S, _SILENCE_S = 20, 60
_MAX_SETTINGS_BYTES = 2**20


class StorageError(SomasoundError):
    """The storage cannot be used just now. Nothing is lost by trying again later."""


class StorageSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: str  # an absolute folder, sftp://user@host/folder or s3://bucket/folder
    password: str | None = None
    private_key: str | None = None  # The settings file names a file; this is its text.
    host_key: str | None = None  # the SFTP server's fingerprint
    endpoint: str | None = None
    region: str = "us-east-1"
    access_key_id: str | None = None
    secret_access_key: str | None = None
    machine_role: bool = False  # allows asking the cloud's metadata service for credentials

    @property
    def scheme(self) -> str:
        return self.url.partition("://")[0].lower() if "://" in self.url else ""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        address = urlsplit(self.url)
        if self.scheme not in ("", "sftp", "s3"):
            raise ValueError("url must be a folder, or begin with sftp:// or s3://")
        if self.scheme and address.password:
            raise ValueError("url is shown in messages, so put the password under `password`")
        if self.scheme and not (address.hostname and address.port != 0):
            raise ValueError("url names no server or bucket")
        if self.scheme == "sftp" and not (address.username and (self.password or self.private_key)):
            raise ValueError("SFTP needs user@ in the url, and a password or a private_key")
        has_keys = self.access_key_id and self.secret_access_key
        if self.scheme == "s3" and not (has_keys or self.machine_role):
            raise ValueError("S3 needs access_key_id and secret_access_key")
        return self


def read_settings(given: str) -> StorageSettings:
    """`given` is a folder, or a TOML file of settings."""
    path = Path(given).expanduser()
    if "://" in given:
        raise SomasoundError("a server needs credentials; put them with its url in a .toml file")
    if not path.is_file():
        if path.suffix.lower() == ".toml":
            raise SomasoundError(f"{path}: no such file")
        return StorageSettings(url=str(path.resolve()))
    try:
        with path.open("rb") as file:
            table = tomllib.loads(file.read(_MAX_SETTINGS_BYTES).decode("utf-8-sig"))
        settings = StorageSettings.model_validate(table)
    except ValidationError as error:  # The values may be secrets, so none is shown.
        problems = (
            ": ".join([*map(str, each["loc"]), each["msg"].removeprefix("Value error, ")])
            for each in error.errors()
        )
        raise SomasoundError(f"{path}: {'; '.join(problems)}") from error
    except ValueError as error:
        raise SomasoundError(f"{path} is not TOML in UTF-8: {error}") from error
    if not settings.scheme:
        settings.url = str((path.parent / Path(settings.url).expanduser()).resolve())
    if settings.private_key:
        key_file = path.parent / Path(settings.private_key).expanduser()
        settings.private_key = key_file.read_text("ascii", "replace")
    return settings


class Storage:
    """Files below the study's folder. A reader never sees one that is half written.

    An SFTP server that has no `host_key` in the settings yet gets its own put there.
    """

    def __init__(self, settings: StorageSettings) -> None:
        self.url, self._scheme = settings.url, settings.scheme
        connect = {"": _folder, "sftp": _sftp, "s3": _s3}[self._scheme]
        with self._errors():
            self._files, self._root = connect(settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._scheme == "sftp":
            self._files.client.close()

    def sizes(self, folder: str = "") -> dict[str, int]:
        with self._errors():
            try:
                entries = self._files.ls(self._path(folder), detail=True)
            except FileNotFoundError:
                return {}
        return {posixpath.basename(each["name"].rstrip("/")): each["size"] for each in entries}

    def read(self, name: str, listed_bytes: int | None) -> bytes:
        """Empty if the file is missing, or larger than any that we write."""
        if not listed_bytes or listed_bytes > MAX_SEALED_BYTES:
            return b""
        with self._errors(), suppress(FileNotFoundError):
            return self._files.cat_file(self._path(name), 0, MAX_SEALED_BYTES)
        return b""

    def write(self, name: str, content: bytes) -> None:
        path = self._path(name)
        with self._errors():
            if self._scheme == "s3":  # An object appears whole or not at all.
                self._files.pipe_file(path, content)
                return
            if not self._files.exists(posixpath.dirname(path)):
                self._files.makedirs(posixpath.dirname(path), exist_ok=True)
            self._files.pipe_file(path + DRAFT_SUFFIX, content)
            self._files.mv(path + DRAFT_SUFFIX, path)

    def remove(self, name: str) -> None:
        with self._errors(), suppress(FileNotFoundError):
            self._files.rm_file(self._path(name))

    def _path(self, name: str) -> str:
        return f"{self._root.rstrip('/')}/{name}".rstrip("/") or "/"

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (SomasoundError, ImportError):
            raise
        except Exception as error:  # Each library has errors of its own, and a server is foreign.
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise StorageError(
                f"cannot use the storage {self.url}: {cause:.300};"
                " check the network and the credentials"
            ) from error


def _folder(settings: StorageSettings) -> tuple[Any, str]:
    from fsspec.implementations.local import LocalFileSystem

    return LocalFileSystem(), Path(settings.url).as_posix()


def _sftp(settings: StorageSettings) -> tuple[Any, str]:
    import paramiko
    from fsspec.implementations.sftp import SFTPFileSystem

    logging.getLogger("paramiko").addHandler(logging.NullHandler())  # It logs what it raises.

    class Pinned(paramiko.MissingHostKeyPolicy):
        def missing_host_key(self, client: Any, hostname: str, key: paramiko.PKey) -> None:
            settings.host_key = settings.host_key or key.fingerprint
            if key.fingerprint != settings.host_key:
                client.close()
                raise StorageError(
                    f"{settings.url} shows the host key {key.fingerprint}, not"
                    f" {settings.host_key}; ask its administrator whether it was changed"
                )

    address = urlsplit(settings.url)
    files = SFTPFileSystem(
        address.hostname,
        port=address.port or 22,
        username=unquote(address.username or ""),
        password=settings.password,
        pkey=_ssh_key(settings.private_key) if settings.private_key else None,
        host_key_policy=Pinned(),
        look_for_keys=False,
        allow_agent=False,
        timeout=_CONNECT_S,
        skip_instance_cache=True,
    )
    files.ftp.get_channel().settimeout(_SILENCE_S)
    return files, unquote(address.path) or files.ftp.normalize(".")


def _ssh_key(text: str) -> Any:
    import paramiko

    for kind in (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey):
        with suppress(paramiko.SSHException, ValueError, IndexError):
            return kind.from_private_key(io.StringIO(text))
    raise SomasoundError("private_key must name an OpenSSH private key that has no passphrase")


def _s3(settings: StorageSettings) -> tuple[Any, str]:
    from obstore.fsspec import FsspecStore

    # Given both keys, obstore looks nowhere else for credentials.
    fields = {"endpoint", "region", "access_key_id", "secret_access_key"}
    options: dict[str, Any] = {
        "config": settings.model_dump(include=fields, exclude_none=True),
        "client_options": {
            "allow_http": (settings.endpoint or "").startswith("http://"),
            "connect_timeout": f"{_CONNECT_S}s",
            "read_timeout": f"{_SILENCE_S}s",
            "timeout": "1h",  # for an update over a slow line
        },
        "retry_config": {"max_retries": 2},
        "skip_instance_cache": True,
    }
    files = FsspecStore("s3", **options)
    return files, settings.url.partition("://")[2]
