"""Training loops and the examples that feed them."""

IGNORED = -1.0  # a frame target that takes no part in the loss
