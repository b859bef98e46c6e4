"""Overlapping frames of a stream times one matrix: the work behind resampling and the DFT."""

import numpy as np

from edge_runtime.i2s import Floats

_CACHED_SAMPLES = 2**16  # So many stay in the cache while each channel is picked from them.


class Frames:
    """Frame `i` starts `lead` samples before sample `i * hop`. Edges hold their last value."""

    def __init__(
        self, length: int, hop: int, channels: int, lead: int = 0, room_frames: int = 0
    ) -> None:
        """It grows beyond `room_frames` as needed, but that leaves holes in the heap."""
        self._length, self._hop, self._lead = length, hop, lead
        self._buffer = np.empty((channels, 2 * length + room_frames * hop), np.float32)
        self._held = 0
        self._started = False

    @property
    def ready_frames(self) -> int:
        return max(0, (self._held - self._length) // self._hop + 1)

    def hold(self, samples: np.ndarray) -> None:
        """Keep [channels, samples] of any number type."""
        if not self._started and samples.shape[1]:
            self._started = True
            self._buffer[:, : self._lead] = samples[:, :1]
            self._held = self._lead
        end = self._held + samples.shape[1]
        if end > self._buffer.shape[1]:
            grown = np.empty((len(self._buffer), end + end // 8 + self._length), np.float32)
            grown[:, : self._held] = self._buffer[:, : self._held]
            self._buffer = grown
        # For I2S words this one copy also converts to float and de-interleaves.
        room, step = self._buffer[:, self._held : end], _CACHED_SAMPLES // len(samples)
        for start in range(0, samples.shape[1], step):
            room[:, start : start + step] = samples[:, start : start + step]
        self._held = end

    def end(self) -> None:
        """Complete the frame of every hop begun."""
        last = self._buffer[:, max(0, self._held - 1) : self._held]
        self.hold(np.repeat(last, self._length - self._lead - 1, axis=1))

    def samples(self, frames: int) -> Floats:
        """A view of the hops of the first frames, as [channels, samples]."""
        return self._buffer[:, self._lead : self._lead + frames * self._hop]

    def multiply(
        self, weights: Floats, first_sample: int, out: Floats, rows: int | slice = slice(None)
    ) -> None:
        """Fill [channels, frames, columns], or one row's [frames, columns]."""
        hop, buffer, length = self._hop, self._buffer, len(weights)
        shape, strides = (len(buffer), out.shape[-2], length), (buffer.strides[0], 4 * hop, 4)
        frames: Floats = np.ndarray(shape, np.float32, buffer.data, 4 * first_sample, strides)
        # BLAS refuses rows that overlap, so take every n-th frame at a time and copy nothing.
        phases = -(-length // hop)
        for phase in range(phases):
            np.matmul(frames[rows, phase::phases], weights, out=out[..., phase::phases, :])

    def drop(self, frames: int) -> None:
        used = frames * self._hop
        self._buffer[:, : self._held - used] = self._buffer[:, used : self._held]
        self._held -= used


class SlidingProduct(Frames):
    """A banded matrix is cut into `tiles` groups of columns, each without its rows of zeros."""

    def __init__(
        self, matrix: np.ndarray, hop: int, channels: int, lead: int = 0, tiles: int = 1
    ) -> None:
        super().__init__(len(matrix), hop, channels, lead)
        self._columns = matrix.shape[1]
        self._tiles = []
        for columns in np.array_split(range(self._columns), tiles):
            first, last = np.flatnonzero(matrix[:, columns].any(axis=1))[[0, -1]].tolist()
            weights = np.ascontiguousarray(matrix[first : last + 1, columns], np.float32)
            self._tiles.append((first, slice(columns[0], columns[-1] + 1), weights))

    def feed(self, samples: np.ndarray) -> Floats:
        self.hold(samples)
        return self.take()

    def flush(self) -> Floats:
        self.end()
        return self.take()

    def take(self) -> Floats:
        """The product of all ready frames, as [channels, frames, columns]."""
        count = self.ready_frames
        product = np.empty((len(self._buffer), count, self._columns), np.float32)
        for first, columns, weights in self._tiles:
            self.multiply(weights, first, product[:, :, columns])
        self.drop(count)
        return product
