"""Failures of a conversation, split by what mends them."""

from edge_runtime.errors import SomasoundError


class LinkDropped(SomasoundError):
    """The link or the session on it broke. Connecting again may mend it."""


class NoAnswer(SomasoundError):
    """No belt is listening on this link."""


class NotPaired(SomasoundError):
    """One side does not know the other's certificate."""


class Refused(SomasoundError):
    """The belt would not or could not do what was asked. The conversation may go on."""


class BadMessage(SomasoundError):
    """The peer sent something that this version of the protocol does not allow."""
