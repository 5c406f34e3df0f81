"""Whether a trial's output is the reference's, and how far off it is if not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = Sequence[NDArray[Any]]

_CHUNK = 1 << 18  # values compared at a time, so that checking needs little memory


@dataclass(frozen=True)
class Difference:
    """`error` is the largest difference, as a share of the reference's largest finite value."""

    error: float = 0.0
    count: int = 0
    example: str = ""  # the worst point, in words
    off_by_one: bool = False  # integers that differ by 1 at most, as after rounding a float


def difference(outputs: Arrays, references: Arrays) -> Difference:
    """Compare value by value. A NaN equals a NaN, and differs without limit from a number."""
    parts = [_difference(*pair) for pair in zip(outputs, references, strict=True)]
    worst = max(parts, key=lambda part: part.error)
    return Difference(
        worst.error,
        sum(part.count for part in parts),
        worst.example,
        all(part.off_by_one for part in parts if part.count),
    )


def share_beyond(outputs: Arrays, references: Arrays, error: float) -> float:
    """The share of values whose error is larger. Integers may always differ by 1."""
    count = 0
    for output, reference in zip(outputs, references, strict=True):
        least = float(reference.dtype.kind in "iu")
        allowed = max(error * _largest(reference.reshape(-1)), least)
        count += sum(int(np.sum(gaps > allowed)) for _, gaps in _gaps(output, reference))
    return count / max(sum(reference.size for reference in references), 1)


def _gaps(output: NDArray[Any], reference: NDArray[Any]) -> Iterator[tuple[Any, Any]]:
    """Chunk by chunk, the flat indices of the values that differ, and by how much each does."""
    ours, theirs, bits = output.reshape(-1), reference.reshape(-1), f"u{output.itemsize}"
    for start in range(0, ours.size, _CHUNK):
        a, b = ours[start : start + _CHUNK], theirs[start : start + _CHUNK]
        if a.dtype == b.dtype and np.array_equal(a.view(bits), b.view(bits)):
            continue
        unequal = np.flatnonzero((a != b) & ((a == a) | (b == b)))
        if not unequal.size:
            continue
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = np.abs(a[unequal].astype(np.float64) - b[unequal].astype(np.float64))
        # Large 64-bit integers that differ can be equal as floats.
        yield start + unequal, np.where(np.isnan(gaps), np.inf, np.where(gaps == 0, 1.0, gaps))


def _largest(values: NDArray[Any]) -> float:
    chunks = (values[start : start + _CHUNK] for start in range(0, values.size, _CHUNK))
    sizes = (np.abs(chunk.astype(np.float64)) for chunk in chunks)
    return max((float(n.max(where=np.isfinite(n), initial=0.0)) for n in sizes), default=0.0)


def _difference(output: NDArray[Any], reference: NDArray[Any]) -> Difference:
    ours, theirs = output.reshape(-1), reference.reshape(-1)
    count, gap, where = 0, 0.0, 0
    for indices, gaps in _gaps(ours, theirs):
        count += indices.size
        if gaps.max() > gap:
            gap, where = float(gaps.max()), int(indices[gaps.argmax()])
    if not count:
        return Difference()
    point = ", ".join(str(c) for c in reversed(np.unravel_index(where, output.shape)))
    example = f"at [{point}] it is {ours[where]!s}, not {theirs[where]!s}"
    error = gap / (_largest(theirs) or 1.0)
    return Difference(error, count, example, output.dtype.kind in "iu" and gap <= 1)
