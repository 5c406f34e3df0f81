"""A machine's caches and cores, as a user may describe them."""

from collections.abc import Sequence, Sized
from itertools import pairwise
from typing import Any, NamedTuple

from loopc.ir.errors import HalideError

LINE_BYTES = 64
MAX_CORES = 1024  # native.ll has this many mark cells


class Cache(NamedTuple):
    bytes: int
    ways: int = 8


#: What nearly every CPU has at each level, for one that we cannot ask.
USUAL_CACHES = Cache(32 << 10), Cache(512 << 10), Cache(8 << 20, 16)


def level_names(caches: Sized) -> list[str]:
    """One for each cache, and one for what lies beyond the last."""
    return [*(f"L{n + 1}" for n in range(len(caches))), "memory"]


def level_holding(size: float, capacities: Sequence[int]) -> str:
    """The name of the nearest level with room for so many bytes."""
    return level_names(capacities)[sum(size > capacity for capacity in capacities)]


def _is_whole(value: Any) -> bool:
    return hasattr(value, "__index__") and not isinstance(value, bool)


def checked_count(cores: Any) -> int:
    if not _is_whole(cores) or not 1 <= cores <= MAX_CORES:
        raise HalideError(f"cores must be a whole number from 1 to {MAX_CORES}, not {cores!r}.")
    return int(cores)


def checked_caches(caches: Any) -> tuple[Cache, ...]:
    """Each is its bytes, or a pair of those and its ways."""
    example = "as in [32 << 10, (1 << 20, 16)]"
    if not isinstance(caches, list | tuple) or not 1 <= len(caches) <= 3:
        raise HalideError(f"caches lists one to three levels, {example}, and not {caches!r}.")
    found = []
    for level in caches:
        parts = level if isinstance(level, list | tuple) else [level]
        if len(parts) not in (1, 2) or not all(_is_whole(n) and n > 0 for n in parts):
            raise HalideError(f"A cache is its bytes or (bytes, ways), {example}, not {level!r}.")
        found.append(cache := Cache(*map(int, parts)))
        if cache.bytes < cache.ways * LINE_BYTES:
            raise HalideError(
                f"A cache of {cache.bytes} bytes cannot have {cache.ways} ways of "
                f"{LINE_BYTES}-byte lines. Give its size in bytes, {example}."
            )
    if any(near.bytes > far.bytes for near, far in pairwise(found)):
        raise HalideError(f"caches go from the smallest to the largest, {example}.")
    return tuple(found)
