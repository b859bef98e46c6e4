"""Receiving an update piece by piece, across any number of connections."""

import hashlib
import secrets
import shutil
from pathlib import Path

from edge_runtime.belt.folder import BeltFolder
from edge_runtime.errors import SomasoundError
from firmware_bridge.messages import Chunk, Offer
from firmware_bridge.updates.package import check_offer

_SPARE_BYTES = 16 * 2**20  # The log must not be crowded out.


class Inbox:
    def __init__(self, folder: BeltFolder) -> None:
        self._folder = folder
        self._directory = folder.path / "incoming"
        self._offer: Offer | None = None
        self.nonce = secrets.token_hex(16)  # A signature over it serves for one update only.

    def accept(self, offer: Offer) -> int:
        """Return how many of its bytes are here already."""
        check_offer(offer, self._folder.keys, self.nonce)
        self._directory.mkdir(exist_ok=True)
        for other in self._directory.iterdir():
            if other.name != offer.sha256:
                other.unlink()
        if shutil.disk_usage(self._directory).free < 2 * offer.size + _SPARE_BYTES:
            raise SomasoundError("too little free space for the update; free some on the card")
        self._offer = offer
        (path := self._directory / offer.sha256).touch()
        return path.stat().st_size

    def append(self, chunk: Chunk) -> int:
        path, size = self._offered(chunk.sha256)
        if chunk.offset != path.stat().st_size or chunk.offset + len(chunk.data) > size:
            raise SomasoundError("a piece of the update is out of place; send it again")
        with path.open("ab") as file:
            file.write(chunk.data)
        return chunk.offset + len(chunk.data)

    def take(self, sha256: str) -> Path:
        """The file, if it is whole and as signed."""
        path, size = self._offered(sha256)
        if path.stat().st_size < size:
            raise SomasoundError("only part of the update has arrived; send it again")
        with path.open("rb") as file:
            intact = hashlib.file_digest(file, "sha256").hexdigest() == sha256
        self._offer, self.nonce = None, secrets.token_hex(16)
        if not intact:
            path.unlink()
            raise SomasoundError("the update is not the one that was signed; send it again")
        return path

    def _offered(self, sha256: str) -> tuple[Path, int]:
        if self._offer is None or self._offer.sha256 != sha256:
            raise SomasoundError("no signed offer came before this update")
        return self._directory / sha256, self._offer.size
