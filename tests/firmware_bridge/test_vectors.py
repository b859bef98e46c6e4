"""The published vectors. A change that fails here needs a new wire version."""

import json
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from edge_runtime.log.records import ROW_COLUMNS
from firmware_bridge import batches, messages
from firmware_bridge.frames import Frame, FrameReader
from firmware_bridge.updates.package import read_package, sign

DOCS = Path(__file__).parents[2] / "docs"
VECTORS = json.loads((DOCS / "wire-vectors.json").read_text())
KINDS = {
    kind.model_fields["type"].default: kind
    for kind in (*messages.Request.__args__, *messages.Reply.__args__)
}


def test_frames():
    for vector in VECTORS["frames"]:
        frame = Frame(*map(vector.get, Frame._fields[:-1]), bytes.fromhex(vector["payload"]))
        assert frame.encode().hex() == vector["hex"]
        assert FrameReader().feed(bytes.fromhex(vector["hex"])) == [frame]


def test_messages():
    for vector in VECTORS["messages"]:
        assert KINDS[vector["message"]["type"]](**vector["message"]).encode().hex() == vector["hex"]


def test_the_page_lists_every_message_with_its_keys():
    page = (DOCS / "wire-format.md").read_text()
    for name, kind in KINDS.items():
        assert f"`{name} {{{', '.join(list(kind.model_fields)[1:])}}}`" in page


def test_batch():
    rows = batches.unpack_rows(messages.parse_reply(bytes.fromhex(VECTORS["batch"]["hex"])), 0, 6)
    names = "seq", "run", *ROW_COLUMNS
    assert rows == [tuple(map(record.get, names)) for record in VECTORS["batch"]["records"]]
    assert batches.pack(rows).checksum == VECTORS["batch"]["checksum"]


def test_update(tmp_path):
    vector = VECTORS["update"]
    key = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(vector["example_key_seed"]))
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (tmp_path / "station.key").write_bytes(key.private_bytes(*form, serialization.NoEncryption()))
    (tmp_path / "update").write_bytes(content := bytes.fromhex(vector["hex"]))
    assert sign(content, vector["belt_id"], tmp_path, None).signature.hex() == vector["signature"]
    offer = sign(content, vector["belt_id"], tmp_path, vector["nonce"])
    assert offer.signature.hex() == vector["signature_with_nonce"]
    assert list(read_package(tmp_path / "update").files) == ["belt.toml"]
