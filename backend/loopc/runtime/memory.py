"""Room for the buffers that steps pass to each other, and refusal of what cannot fit."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from loopc.ir.arithmetic import round_up
from loopc.ir.directives import LoopKind
from loopc.ir.errors import HalideError, ScheduleError
from loopc.ir.program import Allocate, Block, For, Program, Role, Storage, children
from loopc.ir.symbols import NO_SYMBOLS, Values, value_of
from loopc.ir.text import size_text
from loopc.runtime.resources import memory_limit, memory_limit_text

POISON = 0xFF  # every float is then a NaN

_KEPT_BYTES = 256 << 20  # a larger arena is freed when a kernel that needed it is dropped


class Switches:
    poison = False


@contextlib.contextmanager
def poisoned() -> Iterator[None]:
    """Fill every fresh allocation with POISON, so that reading what was never written shows."""
    from loopc.runtime.native import native  # loads LLVM

    before = Switches.poison
    native().poisoning.value = Switches.poison = True
    try:
        yield
    finally:
        native().poisoning.value = Switches.poison = before


def lifetimes(slots: Sequence[Iterable[object]]) -> dict[Storage, tuple[int, int]]:
    """From each step's slots, the first and last step that uses each ROOT storage."""
    spans: dict[Storage, tuple[int, int]] = {}
    for step, own in enumerate(slots):
        for slot in own:
            if isinstance(slot, Storage) and slot.role is Role.ROOT:
                spans[slot] = spans.get(slot, (step,))[0], step
    return spans


def bytes_of(storage: Storage, values: Values) -> int:
    return int(value_of(storage.element_count, values)) * storage.type.bytes


def pack(
    spans: dict[Storage, tuple[int, int]], values: Values = NO_SYMBOLS
) -> tuple[dict[Storage, int], int]:
    """An offset for each storage, and the total. Those never alive together may share bytes."""
    offsets: dict[Storage, int] = {}
    alive: list[tuple[int, int, int]] = []  # start, end, last step
    total = 0
    for storage, (first, last) in spans.items():
        size = round_up(bytes_of(storage, values), 64)
        if size % 4096 == 0:  # or equal indices of neighbours would compete for one cache set
            size += 320
        alive = sorted(block for block in alive if block[2] >= first)
        start = 0
        for begin, end, _ in alive:
            if begin - start >= size:
                break
            start = end
        offsets[storage] = start
        alive.append((start, start + size, last))
        total = max(total, start + size)
    return offsets, total


def local_bytes(block: Block, cores: int, values: Values = NO_SYMBOLS) -> dict[Storage, int]:
    """The most that each LOCAL storage takes at once, with a copy for each thread in its loops."""
    found: dict[Storage, int] = {}
    stack = [(statement, 1) for statement in block]
    while stack:
        statement, copies = stack.pop()
        if isinstance(statement, Allocate):
            found |= {s: bytes_of(s, values) * copies for s in statement.storages}
        elif isinstance(statement, For) and statement.kind is LoopKind.PARALLEL:
            copies = min(cores, copies * max(statement.extent.hi, 1))
        stack.extend((child, copies) for child in children(statement))
    return found


def does_not_fit(storage: Storage, values: Values = NO_SYMBOLS) -> HalideError:
    shape = "×".join(str(value_of(extent, values)) for extent in storage.extent_exprs)
    size = size_text(bytes_of(storage, values))
    return ScheduleError(
        f"{storage.name} needs {size} for {shape} values of {storage.type}, "
        f"which does not fit beside the rest: {memory_limit_text()}. "
        f"Compute {storage.name} inline or inside a loop of its consumer, or clamp the "
        "coordinates that it is called with."
    )


def check_fit(program: Program, arena_bytes: int, cores: int, values: Values) -> None:
    """The system overcommits, and would kill the process later instead of failing a malloc."""
    sizes = local_bytes(program.steps, cores, values)
    if arena_bytes + max(sizes.values(), default=0) > memory_limit():
        sizes |= {s: bytes_of(s, values) for s in program.storages if s.role is Role.ROOT}
        raise does_not_fit(max(sizes, key=sizes.__getitem__), values)


class Arena:
    """Memory that one run at a time borrows. All kernels share these, so pages stay mapped."""

    def __init__(self, size: int) -> None:
        self.size = size
        # NumPy asks for huge pages where the system has them.
        self._array: np.ndarray[Any, Any] = np.empty(size + 64, np.uint8)
        self.address = round_up(self._array.ctypes.data, 64)


_idle: list[Arena] = []  # pop and append are atomic


def borrow(size: int) -> Arena:
    with contextlib.suppress(IndexError):
        if (arena := _idle.pop()).size >= size:
            return arena
        del arena
    return Arena(size)


give_back = _idle.append


def drop_large_arenas(size: int) -> None:
    """A kernel that needed `size` bytes is gone."""
    if size > _KEPT_BYTES:
        _idle.clear()
