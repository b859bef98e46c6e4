"""Asking a belt's wearer for a take, and moving finished takes to the station."""

import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

from base_station.fleet.bench import ask_bench
from base_station.store.store import STORE_NAME, Store
from base_station.store.takes import KeptTake, finish_take, open_take
from edge_runtime.belt.takes import CONSENT_S
from edge_runtime.errors import SomasoundError
from edge_runtime.progress import progress, say
from firmware_bridge import messages
from firmware_bridge.client import Conversation, Peer
from firmware_bridge.errors import BadMessage

_ASK_AGAIN_S = 0.5
_READS_AHEAD = 2


def record(peer: Peer, request: messages.Record) -> Conversation[None]:
    """Return once the wearer has agreed."""
    reply = yield from ask_bench(peer, request, messages.Takes)
    say(f"The light of {peer.name} blinks twice. To agree, the wearer presses the button once.")
    while (state := _state_of(request.take, reply)) == "asking":
        peer.send_later(messages.GetTakes(), _ASK_AGAIN_S)
        reply = yield from peer.expect(messages.Takes)
    if state is None:
        raise SomasoundError(
            f"the wearer did not agree within {CONSENT_S} s, so nothing is saved;"
            " ask them, and try again"
        )


def stop_recording(peer: Peer) -> Conversation[messages.Takes]:
    return ask_bench(peer, messages.StopRecording(), messages.Takes)


def list_takes(peer: Peer) -> Conversation[messages.Takes]:
    return ask_bench(peer, messages.GetTakes(), messages.Takes)


def fetch_takes(peer: Peer, station: Path) -> Conversation[messages.Takes]:
    """Return the takes that stay on the belt. One leaves it only once it is whole here."""
    for take in (yield from list_takes(peer)).takes:
        if take.state != "finished":
            continue
        if take.parts and not _is_deleted(take.wearer, station):
            folder = open_take(
                station, peer.belt_id, take.wearer, take.take, take.keep_s, take.sites
            )
            for part in sorted(take.parts):
                yield from _fetch_part(peer, take, folder / part)
            finish_take(folder)
        yield from peer.ask(messages.DeleteTake(wearer=take.wearer, take=take.take), messages.Takes)
    return (yield from peer.ask(messages.GetTakes(), messages.Takes))


def describe_takes(on_belt: Sequence[messages.Take], kept: Mapping[Path, KeptTake]) -> list[str]:
    lines = [
        f"On the belt: {take.take} of {take.wearer}, {take.state},"
        f" {sum(take.parts.values()) / 1e6:,.1f} MB, kept for {take.keep_s / 3600:.1f} h more"
        for take in on_belt
    ] or ["The belt holds no audio."]
    for folder, terms in kept.items():
        until = datetime.fromtimestamp(terms.expires_utc_s)
        place = "At the station" if terms.whole else "Partly fetched"
        lines.append(f"{place}, until {until:%Y-%m-%d %H:%M}: {folder}")
    return lines


def _is_deleted(wearer: str, station: Path) -> bool:
    with Store(station / STORE_NAME) as store:
        return wearer in store.deleted_wearers()


def _fetch_part(peer: Peer, take: messages.Take, path: Path) -> Conversation[None]:
    if path.exists():
        return
    draft, size = path.with_suffix(".part"), take.parts[path.name]
    draft.touch(mode=0o600)
    # Each piece is synced before the next is written, so only the last can be torn.
    sure_pieces = max(0, draft.stat().st_size - 1) // messages.AUDIO_BYTES
    offsets = range(sure_pieces * messages.AUDIO_BYTES, size, messages.AUDIO_BYTES)

    def ask(offsets: range) -> None:
        for offset in offsets:
            peer.send(
                messages.ReadTake(wearer=take.wearer, take=take.take, part=path.name, offset=offset)
            )

    ask(offsets[:_READS_AHEAD])
    with draft.open("rb+") as file, progress(f"Fetching {take.take}", size) as show:
        file.truncate(file.seek(offsets.start))
        for index, offset in enumerate(offsets):
            audio = yield from peer.expect(messages.Audio)
            if len(audio.data) != min(messages.AUDIO_BYTES, size - offset):
                raise BadMessage(f"{take.take} changed while it was fetched; fetch it again")
            ask(offsets[index + _READS_AHEAD : index + _READS_AHEAD + 1])
            file.write(audio.data)
            file.flush()
            os.fsync(file.fileno())
            show(file.tell())
    draft.rename(path)


def _state_of(name: str, reply: messages.Takes) -> str | None:
    return next((take.state for take in reply.takes if take.take == name), None)
