"""The words an SPH0645 sends, and the interface of everything that supplies them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

RATE_HZ = 48_000
MAX_CHANNELS = 8
UNUSED_BITS = 14  # The 18-bit sample sits in bits 31 to 14.
MAX_SAMPLE = 2**17 - 1
MIN_SAMPLE = -(2**17)
# Audio 1.0 is half the microphone's range, which leaves room for its DC offset and for the
# overshoot of resampling when a full-scale file is replayed.
HEADROOM = 0.5
WORDS_PER_UNIT = HEADROOM * 2**31

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Words = NDArray[np.int32]  # [frames, channels], interleaved as ALSA delivers them
    Floats = NDArray[np.float32]
else:  # The log uses the numbers above, and `belt status` should not wait for NumPy.
    Words = Floats = Any


class Gap(NamedTuple):
    """Time that passed with no words. `reason` becomes its coverage state."""

    frames: int
    reason: str = "overrun"


class Source(Protocol):
    """Blocks of any length. A block is valid only until the next one is asked for."""

    @property
    def channels(self) -> int: ...

    def __iter__(self) -> Iterator[Words | Gap]: ...
