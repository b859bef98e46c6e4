"""Sending a belt new models or a new config."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from edge_runtime.belt.folder import CONFIG_NAME
from edge_runtime.errors import SomasoundError
from edge_runtime.progress import progress
from firmware_bridge import messages
from firmware_bridge.client import Conversation, Peer
from firmware_bridge.errors import Refused
from firmware_bridge.updates.package import Package, check_size, sign

_CHUNK_BYTES = 16 * 1024
_CHUNKS_AHEAD = 2
_ASK_AGAIN_S = 1


def build_package(paths: Sequence[str]) -> bytes:
    """Check bundles and a config here first, since sending them can take minutes."""
    from edge_runtime.bundle import SHIPPED_FOLDER, SUFFIX, find_bundle
    from edge_runtime.config import find_config, load_config, preset_names

    files: dict[str, Path] = {}

    def add(name: str, path: Path) -> None:
        if files.setdefault(name, path).resolve() != path.resolve():
            raise SomasoundError(f"{files[name]} and {path} would replace each other; send one")

    for path in paths:
        if path in preset_names() or Path(path).suffix.lower() == ".toml":
            config = load_config(path)
            config.assignments()
            add(CONFIG_NAME, find_config(path))
            for task, model in config.own_models.items():
                add(f"{task}{SUFFIX}", model)
        else:
            file = Path(path) if Path(path).is_file() else SHIPPED_FOLDER / f"{path}{SUFFIX}"
            add(f"{find_bundle(path).description.task}{SUFFIX}", file)
    check_size(sum(path.stat().st_size for path in files.values()))
    contents = {name: path.read_bytes() for name, path in sorted(files.items())}
    return Package(files=contents).encode()


def send_update(
    peer: Peer, content: bytes, station: Path
) -> Conversation[tuple[str, messages.Update]]:
    """Send what the belt lacks of a package, and wait for its verdict."""
    nonce = None
    with suppress(Refused):  # by a belt of release 0.2.0
        nonce = (yield from peer.ask(messages.GetNonce(), messages.Nonce)).nonce
    offer = sign(content, peer.belt_id, station, nonce)
    held = yield from peer.ask(offer, messages.Received)
    offsets = range(held.size, len(content), _CHUNK_BYTES)
    with progress(f"Sending to {peer.name}", len(content)) as show:
        for index, offset in enumerate(offsets):
            if index >= _CHUNKS_AHEAD:
                show((yield from peer.expect(messages.Received)).size)
            data = content[offset : offset + _CHUNK_BYTES]
            peer.send(messages.Chunk(sha256=offer.sha256, offset=offset, data=data))
        for _ in offsets[:_CHUNKS_AHEAD]:
            show((yield from peer.expect(messages.Received)).size)
    update = yield from peer.ask(messages.Install(sha256=offer.sha256), messages.Update)
    with progress(f"{peer.name} is testing it", None):
        while update.state in ("testing", "trial"):
            peer.send_later(messages.GetUpdate(), _ASK_AGAIN_S)
            update = yield from peer.expect(messages.Update)
    return peer.name, update


def describe_update(name: str, update: messages.Update) -> str:
    if update.state == "installed":
        return f"{name} is listening with the update."
    if update.state == "waiting":
        return (
            f"{name} tested the update and switched to it, but is not listening just now."
            " It goes back by itself if it cannot listen with it."
        )
    raise SomasoundError(f"{name} keeps its earlier models and config: {update.problem}")
