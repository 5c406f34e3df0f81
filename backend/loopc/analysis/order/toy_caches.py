"""Caches small enough for a miniature to overflow them: fully associative, with LRU replacement.

One list of lines serves every size, since a cache of n lines holds the n that were used last.
"""

from loopc.ir.program import Storage

SIZES = 4, 8, 16, 32, 64, 128  # in lines
LINE_POINTS = 4


class ToyCaches:
    def __init__(self) -> None:
        self._lines: list[tuple[Storage, int]] = []  # the latest first

    def access(self, storage: Storage, mins: tuple[int, ...], at: tuple[int, ...]) -> int:
        """The largest size that misses, or 0. `mins` are those of a buffer that moves."""
        offset = 0
        for d, low in enumerate(mins or [e.lo for e in storage.mins]):
            steps = (at[d] - low) % storage.extents[d] if d in storage.folded else at[d] - low
            offset += steps * storage.strides[d]
        line, lines = (storage, offset // LINE_POINTS), self._lines
        age = lines.index(line) if line in lines else SIZES[-1]
        del lines[min(age, SIZES[-1] - 1) : age + 1]
        lines.insert(0, line)
        return max((size for size in SIZES if size <= age), default=0)
