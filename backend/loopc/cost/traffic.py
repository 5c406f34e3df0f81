"""About how often a stage misses each cache.

From the innermost loop outwards, data is reused across the iterations of a loop for as long as
one iteration fits in the cache. The first loop whose body does not fit fetches it all anew.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loopc.analysis.program_info import ProgramInfo, StageRun
from loopc.analysis.touched import Touched, touched_by_loops
from loopc.cost.machine import Machine
from loopc.ir.program import Role, Storage

_PAGE = 4096


class Misses(NamedTuple):
    """For each of three caches."""

    lines: list[float]
    rows: list[float]  # the lines among them that start a row, where no prefetcher expects them


def misses_of(
    info: ProgramInfo, runs: Sequence[StageRun], local_bytes: int, machine: Machine
) -> dict[StageRun, Misses]:
    """For the stages inside one root stage, whose buffers there take `local_bytes` in all.

    If those are small, so are the tiles, and what one stage fetches is still there for the others.
    """
    found = {run: Misses([], []) for run in runs}
    fetches = {run: list(_fetches(info, run, machine)) for run in reversed(runs)}  # producers first
    for level, cache in enumerate((machine.l1, machine.l2, machine.l3)):
        fetched: dict[Storage, float] = {}
        for run, own in fetches.items():
            (touched, times), lines, rows = own[level], 0.0, 0.0
            for storage, part in touched.items():
                is_local = storage.role is Role.LOCAL
                if (local_bytes if is_local else 2 * storage.bytes) > cache and part.lines:
                    there = fetched.get(storage, 0) if 2 * local_bytes < cache else 0
                    fresh = max(times - there / part.lines, 0)
                    lines, rows = lines + fresh * part.lines, rows + fresh * part.rows
                    fetched[storage] = max(there, times * part.lines)
            found[run].lines.append(lines)
            found[run].rows.append(rows)
    return found


def _fetches(
    info: ProgramInfo, run: StageRun, machine: Machine
) -> Iterator[tuple[dict[Storage, Touched], float]]:
    """For each cache, what the first loop that does not fit touches, and how often it runs."""
    caches = [machine.l1, machine.l2, machine.l3]
    touched: dict[Storage, Touched] = {}
    times = 0.0
    for _, touched, times in touched_by_loops(info, run, all_lanes=False):
        while caches and sum(part.room(_PAGE) for part in touched.values()) > caches[0]:
            caches.pop(0)
            yield touched, times
        if not caches:
            break
    yield from [(touched, times)] * len(caches)
