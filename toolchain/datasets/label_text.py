"""What a label's text says: a kind, a doubt, a channel, a reviewer."""

import re
from functools import lru_cache

from toolchain.datasets.names import folded, normal_name

UNANNOTATED = "unannotated"
_CHANNEL = re.compile(r"(?<![a-z0-9])ch(?:annel)?[ _]?(\d{1,3})(?![a-z0-9])", re.IGNORECASE)
_TENTATIVE = re.compile(r"\?|(?<![a-z])tentative(?![a-z])")
_REVIEWER = re.compile(r"\[by ([^\[\]]*)\]", re.IGNORECASE)
_OTHER_WORDS_FOR_UNANNOTATED = {"unlabelled", "unlabeled", "not_annotated", "ignore"}


@lru_cache(1000)
def meaning(text: str) -> tuple[str, bool, int | None]:
    """The kind in a label's text, whether it is tentative, and its channel."""
    text = _REVIEWER.sub(" ", text)
    rest, doubts = _TENTATIVE.subn(" ", _CHANNEL.sub(" ", folded(text)))
    kind = normal_name(rest)
    return (
        UNANNOTATED if kind in _OTHER_WORDS_FOR_UNANNOTATED else kind,
        doubts > 0,
        channel_in(text),
    )


def reviewer_in(text: str) -> str:
    """The ann of `bowel [by ann]`."""
    return match[1].strip() if (match := _REVIEWER.search(text)) else ""


def channel_in(text: str) -> int | None:
    """The 3 of `bowel ch3`."""
    return int(match[1]) if (match := _CHANNEL.search(text)) else None
