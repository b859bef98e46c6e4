"""An update as one signed string of bytes."""

import hashlib
from pathlib import Path
from typing import Annotated, Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pydantic import Field, TypeAdapter

from edge_runtime.errors import SomasoundError
from firmware_bridge import pairing
from firmware_bridge.messages import Message, Offer, unpack

MAX_PACKAGE_BYTES = 64 * 2**20
_FileName = Annotated[str, Field(pattern=r"^(belt\.toml|[a-z][a-z0-9_]{0,39}\.soma)$")]


class Package(Message):
    version: Literal[1] = 1
    files: dict[_FileName, bytes] = Field(min_length=1)


def read_package(path: Path) -> Package:
    return unpack(path.read_bytes(), TypeAdapter(Package))


def sign(content: bytes, belt_id: str, station: Path, nonce: str | None) -> Offer:
    """`nonce` is the belt's, or None for a belt of release 0.2.0, which gives none."""
    key = load_pem_private_key((station / pairing.STATION_KEY).read_bytes(), None)
    assert isinstance(key, Ed25519PrivateKey)
    sha256 = hashlib.sha256(content).hexdigest()
    signature = key.sign(_statement(belt_id, len(content), sha256, nonce))
    return Offer(sha256=sha256, size=len(content), signature=signature)


def check_offer(offer: Offer, keys: Path, nonce: str) -> None:
    key = pairing.read_certificate(keys / pairing.STATION_CERTIFICATE).public_key()
    assert isinstance(key, Ed25519PublicKey)
    belt_id = pairing.identity_of(keys / pairing.BELT_CERTIFICATE)
    try:
        key.verify(offer.signature, _statement(belt_id, offer.size, offer.sha256, nonce))
    except InvalidSignature as error:
        raise SomasoundError(
            "the update is not signed for this belt by its station, or is an earlier one played"
            " again; send it anew with somasound belt update"
        ) from error
    check_size(offer.size)


def check_size(size: int) -> None:
    if size > MAX_PACKAGE_BYTES:
        raise SomasoundError(f"too large: an update has at most {MAX_PACKAGE_BYTES // 2**20} MiB")


def _statement(belt_id: str, size: int, sha256: str, nonce: str | None) -> bytes:
    if nonce is None:
        return f"somasound update 1 {belt_id} {size} {sha256}".encode()
    return f"somasound update 2 {belt_id} {size} {sha256} {nonce}".encode()
