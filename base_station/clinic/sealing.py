"""Signing and encrypting: a JWS (RFC 7515) inside a JWE (RFC 7516), as joserfc makes them."""

from typing import Any, Self

from joserfc import jwe, jws
from joserfc.errors import JoseError
from joserfc.jwk import OKPKey
from pydantic import BaseModel, field_validator

# The largest update has 64 MiB, and each of the two layers adds a third.
MAX_SEALED_BYTES = 128 * 2**20
_SIGNATURE = {"alg": "Ed25519"}
_ENCRYPTION = {"alg": "ECDH-ES", "enc": "A256GCM"}

_SIGNING = jws.JWSRegistry(algorithms=[*_SIGNATURE.values()])
_SIGNING.max_payload_length = MAX_SEALED_BYTES
_ENCRYPTING = jwe.JWERegistry(algorithms=[*_ENCRYPTION.values()])
_ENCRYPTING.max_ciphertext_length = MAX_SEALED_BYTES


class NotAuthentic(Exception):
    """It was changed on the way, or is from someone else, or for someone else."""


class Keys(BaseModel):
    """One party's two JSON Web Keys, with or without their private halves."""

    signing: dict[str, Any]
    encryption: dict[str, Any]

    @classmethod
    def generate(cls) -> Self:
        return cls(
            signing=OKPKey.generate_key("Ed25519").as_dict(private=True),
            encryption=OKPKey.generate_key("X25519").as_dict(private=True),
        )

    def public(self) -> "Keys":
        return Keys(**{use: OKPKey.import_key(key).as_dict(private=False) for use, key in self})

    @field_validator("signing", "encryption")
    @classmethod
    def _is_a_key(cls, key: Any) -> Any:
        try:
            OKPKey.import_key(key)
        except (JoseError, KeyError) as error:
            raise ValueError("not a key") from error
        return key


def seal(content: bytes, sender: Keys, recipient: Keys) -> bytes:
    signing, encryption = _keys(sender, recipient)
    signed = jws.serialize_compact(dict(_SIGNATURE), content, signing, registry=_SIGNING)
    return jwe.encrypt_compact(dict(_ENCRYPTION), signed, encryption, registry=_ENCRYPTING).encode()


def unseal(sealed: bytes, sender: Keys, recipient: Keys) -> bytes:
    signing, encryption = _keys(sender, recipient)
    try:
        signed = jwe.decrypt_compact(sealed, encryption, registry=_ENCRYPTING).plaintext
        return jws.deserialize_compact(signed or b"", signing, registry=_SIGNING).payload
    # The header is read before anything is verified, and can break the library in many ways.
    except Exception as error:
        raise NotAuthentic from error


def _keys(sender: Keys, recipient: Keys) -> tuple[OKPKey, OKPKey]:
    return OKPKey.import_key(sender.signing), OKPKey.import_key(recipient.encryption)
