"""Whole messages over mutual TLS 1.3 over the reliable stream. No I/O."""

import ssl
from collections.abc import Sequence
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding

from edge_runtime.errors import SomasoundError
from firmware_bridge.errors import BadMessage, LinkDropped, NotPaired
from firmware_bridge.frames import Frame, Kind
from firmware_bridge.pairing import identity_of, read_certificate
from firmware_bridge.stream import Stream

MAX_MESSAGE_BYTES = 2**20
HANDSHAKE_LIMIT_S = 20
SILENCE_LIMIT_S = 60  # A belt is silent while it erases a wearer.
_MAX_HANDSHAKE_BYTES = 16 * 1024
_LENGTH_BYTES = 4
_NO_CHECK_TIME = 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME, which `ssl` does not name
_REFUSED_CERTIFICATE = ("UNKNOWN_CA", "BAD_CERTIFICATE", "CERTIFICATE_VERIFY", "DECRYPT_ERROR")


class Credentials:
    """One side's key, and the only certificates it accepts."""

    def __init__(
        self, certificate: Path, key: Path, pinned: Sequence[Path], *, on_belt: bool
    ) -> None:
        self.on_belt = on_belt
        self.peers = {
            read_certificate(path).public_bytes(Encoding.DER): identity_of(path) for path in pinned
        }
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if on_belt else ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname = False
        context.verify_mode = ssl.CERT_REQUIRED
        context.verify_flags |= _NO_CHECK_TIME
        if on_belt:
            context.num_tickets = 0
        context.load_verify_locations(cadata=b"".join(self.peers))
        try:
            context.load_cert_chain(certificate, key)
        except OSError as error:
            raise SomasoundError(
                f"{key} is missing or is not the key of {certificate.name};"
                " restore it, or delete both and pair again"
            ) from error
        self.context = context


class Session:
    def __init__(self, session_id: int, credentials: Credentials, now_s: float) -> None:
        self.peer_id: str | None = None  # known once the peer has proved it
        self.stream = Stream(session_id, on_belt=credentials.on_belt, now_s=now_s)
        self.message_bytes = 0  # in both directions, before encryption and framing
        self._peers = credentials.peers
        self._encrypted_in, self._encrypted_out = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = credentials.context.wrap_bio(
            self._encrypted_in, self._encrypted_out, server_side=credentials.on_belt
        )
        self._plain = bytearray()
        self._handshake_bytes = 0
        self._opened_s = self._heard_s = now_s
        self._decrypt()

    def expired(self, now_s: float) -> bool:
        if self.peer_id is None:
            return now_s - self._opened_s > HANDSHAKE_LIMIT_S
        return max(now_s - self._heard_s, self.stream.stalled_for_s(now_s)) > SILENCE_LIMIT_S

    def receive(self, frame: Frame, now_s: float) -> list[bytes]:
        if frame.kind == Kind.CLOSE:
            raise LinkDropped("the other side ended the session")
        self._heard_s = now_s
        if not (encrypted := self.stream.receive(frame, now_s)):
            return []
        self._encrypted_in.write(encrypted)
        self._decrypt()
        if self.peer_id is None:  # Checked afterwards, since requests may come with its last bytes.
            self._handshake_bytes += len(encrypted)
            if self._handshake_bytes > _MAX_HANDSHAKE_BYTES:
                raise BadMessage("the handshake is too long")
        return self._split_messages()

    def send(self, message: bytes) -> None:
        self.message_bytes += len(message)
        self._tls.write(len(message).to_bytes(_LENGTH_BYTES) + message)

    def outgoing(self, now_s: float) -> bytes:
        self.stream.write(self._encrypted_out.read())
        return self.stream.outgoing(now_s)

    def _decrypt(self) -> None:
        try:
            if self.peer_id is None:
                self._tls.do_handshake()
                self.peer_id = self._peers.get(self._tls.getpeercert(binary_form=True) or b"")
                if self.peer_id is None:
                    raise NotPaired("the certificate is not a pinned one")
            while plain := self._tls.read(2**16):
                self._plain += plain
            raise LinkDropped("the other side ended the session")
        except ssl.SSLWantReadError:
            return
        except ssl.SSLError as error:
            if any(reason in str(error.reason) for reason in _REFUSED_CERTIFICATE):
                raise NotPaired(
                    "the belt and this station are not paired; run `somasound belt provision`"
                    " on its card from this station"
                ) from error
            raise LinkDropped(f"the encrypted session broke ({error.reason})") from error

    def _split_messages(self) -> list[bytes]:
        messages = []
        while len(self._plain) >= _LENGTH_BYTES:
            size = int.from_bytes(self._plain[:_LENGTH_BYTES])
            if size > MAX_MESSAGE_BYTES:
                raise BadMessage(f"a message of {size} bytes is over the limit")
            if len(self._plain) < _LENGTH_BYTES + size:
                break
            messages.append(bytes(self._plain[_LENGTH_BYTES : _LENGTH_BYTES + size]))
            del self._plain[: _LENGTH_BYTES + size]
            self.message_bytes += size
        return messages
