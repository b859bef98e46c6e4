"""The bench on the belt itself: the same conversations, with no link between."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from typing import TypeVar, cast

from edge_runtime.belt.folder import BeltFolder
from firmware_bridge.bench.requests import Bench
from firmware_bridge.client import Conversation, Peer
from firmware_bridge.messages import BenchRequest, Reply, Request

T = TypeVar("T")


class _LocalPeer(Peer):
    def __init__(self, bench: Bench) -> None:
        self.belt_id, self.name, self._bench = "", "the belt", bench
        self.replies: deque[Reply] = deque()

    def send(self, request: Request) -> None:
        self.replies.append(self._bench.answer(cast(BenchRequest, request)))

    def send_later(self, request: Request, delay_s: float) -> None:
        time.sleep(delay_s)
        self.send(request)


def talk_locally(folder: BeltFolder, talk: Callable[[Peer], Conversation[T]]) -> T:
    with closing(Bench(folder)) as bench:
        peer = _LocalPeer(bench)
        with closing(talk(peer)) as conversation:
            try:
                next(conversation)
                while True:
                    conversation.send(peer.replies.popleft())
            except StopIteration as end:
                return end.value
