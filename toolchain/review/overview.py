"""A recording's band levels or scores at every zoom, in a nameless temporary file."""

import math
import tempfile
import threading

import numpy as np

CELL_S = 0.05
_STEP_DB, _LOWEST_DB = 0.75, -170
_FACTOR = 8  # cells of one level to a cell of the next
_TOP_CELLS = 4000


def as_bytes(levels_db: np.ndarray) -> np.ndarray:
    return ((levels_db - _LOWEST_DB) / _STEP_DB).clip(0, 255).astype(np.uint8)


def as_db(levels: np.ndarray) -> np.ndarray:
    return levels * np.float32(_STEP_DB) + _LOWEST_DB


class Scratch:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the workbench
        self._lock, self._size = threading.Lock(), 0

    def reserve(self, size: int) -> int:
        self._size += size
        return self._size - size

    def write(self, offset: int, content: bytes) -> None:
        with self._lock:
            self._file.seek(offset)
            self._file.write(content)

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)

    def close(self) -> None:
        self._file.close()


class Pyramid:
    """Cells of bytes over time. A coarser level keeps the highest, so no burst drops out."""

    def __init__(
        self, scratch: Scratch, duration_s: float, cell_s: float, shape: tuple[int, ...]
    ) -> None:
        self._scratch, self._cell_s, self._shape = scratch, cell_s, shape
        self._cell_bytes, self._filled = math.prod(shape), 0
        self._capacity = cells = math.ceil(duration_s / cell_s)
        self._offsets = [scratch.reserve(cells * self._cell_bytes)]
        while cells > _TOP_CELLS:
            cells = math.ceil(cells / _FACTOR)
            self._offsets.append(scratch.reserve(cells * self._cell_bytes))

    def append(self, cells: np.ndarray) -> None:
        cells = cells[: self._capacity - self._filled]
        if not len(cells):
            return
        first, filled = self._filled, self._filled + len(cells)
        for level, offset in enumerate(self._offsets):
            if level:
                finer = self._read(level - 1, first - first % _FACTOR, first + len(cells))
                cells = np.maximum.reduceat(finer, np.arange(0, len(finer), _FACTOR))
                first //= _FACTOR
            self._scratch.write(offset + first * self._cell_bytes, cells.tobytes())
        self._filled = filled

    def cells(self, start_s: float, end_s: float) -> tuple[np.ndarray, int]:
        """The finest cells that are known in this time, and the number of the first."""
        first = min(max(0, math.floor(start_s / self._cell_s)), self._filled)
        return self._read(0, first, min(math.ceil(end_s / self._cell_s), self._filled)), first

    def columns(self, start_s: float, end_s: float, count: int) -> np.ndarray:
        """This time in `count` columns, less those at the end that are not known yet."""
        column_s, level = (end_s - start_s) / count, 0
        while level + 1 < len(self._offsets) and self._cell_s * _FACTOR ** (level + 1) <= column_s:
            level += 1
        cell_s, filled = self._cell_s * _FACTOR**level, math.ceil(self._filled / _FACTOR**level)
        edges = ((start_s + np.arange(count) * column_s) / cell_s + 1e-6).astype(int)
        if not len(edges := edges[edges < filled]):
            return np.empty((0, *self._shape), np.uint8)
        end = min(max(math.ceil(end_s / cell_s), edges[-1] + 1), filled)
        cells = self._read(level, edges[0], end)
        # A few passes over whole columns cost a tenth of `reduceat`.
        starts, lasts = edges - edges[0], np.r_[edges[1:], end] - edges[0] - 1
        highest = cells[starts]
        for step in range(1, (lasts - starts).max() + 1):
            np.maximum(highest, cells[np.minimum(starts + step, lasts).clip(starts)], out=highest)
        return highest

    def _read(self, level: int, first: int, end: int) -> np.ndarray:
        offset, size = first * self._cell_bytes, max(0, end - first) * self._cell_bytes
        content = self._scratch.read(self._offsets[level] + offset, size)
        return np.frombuffer(content, np.uint8).reshape(-1, *self._shape)
