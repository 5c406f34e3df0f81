"""`memoize`: keep a Func's values from run to run, for as long as all that they came from is equal.

The key is the Params and the contents of the inputs that a Func depends on, so a kept result is
never stale. Its producers are skipped along with it, unless another stage needs them.
"""

import ctypes
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from loopc.codegen.fingerprint import Slot
from loopc.ir.program import Program, Role, Storage, written
from loopc.runtime import memory
from loopc.runtime.events import Handler, report
from loopc.runtime.executable import Executable, RunFrame, Shortcut

#: For each Func, keys included. The latest result is kept whatever its size.
_MOST_RESULTS, _MOST_BYTES = 16, 256 << 20


class _Result(NamedTuple):
    key: list[bytes]
    arenas: dict[Storage, memory.Arena]

    @property
    def bytes(self) -> int:
        return sum(map(len, self.key)) + sum(arena.size for arena in self.arenas.values())


class _Memo:
    """The results of one Func, the latest first."""

    def __init__(self, storages: list[Storage], sources: list[Slot]) -> None:
        self.storages, self.sources = storages, sources
        self._results: list[_Result] = []
        self._lock = threading.Lock()

    def find(self, key: list[bytes]) -> _Result | None:
        return next((result for result in self._results if result.key == key), None)

    def keep(self, latest: _Result) -> None:
        with self._lock:
            others = [result for result in self._results if result is not latest]
            self._results = [latest, *others][
                : min(_MOST_RESULTS, _MOST_BYTES // latest.bytes or 1)
            ]


class MemoizingExecutable(Executable):
    """For a Program with memoized Funcs."""

    @cached_property
    def _memos(self) -> list[_Memo]:
        memos = []
        for name in self.program.memoized:
            storages = [storage for storage in self._offsets if storage.name == name]
            slots = (slot for n in self._steps_for(set(storages)) for slot in self._units[n].slots)
            sources = filter(self._is_given, slots)
            memos += [_Memo(storages, list(dict.fromkeys(sources)))] if storages else []
        return memos

    def _is_given(self, slot: Slot) -> bool:
        """Whether it is a Param, an input, or an output that is updated in place."""
        if not isinstance(slot, Storage) or slot.role is Role.INPUT:
            return True
        functions = self.program.algorithm.functions
        return slot.role is Role.OUTPUT and functions[slot.name].starts_undefined

    def _steps_for(self, wanted: set[Storage], kept: Sequence[Storage] = ()) -> Iterator[int]:
        """The steps that some storages depend on, last first, if those in `kept` are known."""
        for number, step in reversed(list(enumerate(self.program.steps))):
            if written((step,)).intersection(wanted).difference(kept):
                wanted |= {slot for slot in self._units[number].slots if isinstance(slot, Storage)}
                yield number

    @cached_property
    def _skipped(self) -> dict[tuple[Storage, ...], frozenset[int]]:
        """For each set of storages that has been found kept, the steps that are then not needed."""
        return {(): frozenset()}

    def _skipping(self, kept: tuple[Storage, ...]) -> frozenset[int]:
        if kept not in self._skipped:
            outputs = {storage for storage in self.program.storages if storage.role is Role.OUTPUT}
            every, needed = (frozenset(self._steps_for({*outputs}, known)) for known in ((), kept))
            self._skipped[kept] = every - needed
        return self._skipped[kept]

    def run(
        self,
        arguments: Sequence[int | float],
        repeats: int = 1,
        on_event: Handler = report,
        frame: RunFrame | None = None,
        shortcut: Shortcut | None = None,
    ) -> None:
        for _ in range(repeats):  # one at a time, since looking up is part of what a run costs
            results: dict[_Memo, _Result] = {}
            kept: list[Storage] = []
            for memo in self._memos:
                key = [_contents(s, arguments[self._position(s)]) for s in memo.sources]
                found = memo.find(key)
                kept += memo.storages if found else ()
                results[memo] = found or _Result(key, {s: _arena(s) for s in memo.storages})
            skipped = self._skipping(tuple(kept))
            arenas = {s: arena for result in results.values() for s, arena in result.arenas.items()}
            super().run(arguments, 1, on_event, frame, Shortcut(skipped, arenas))
            for memo, result in results.items():
                # One that only a kept Func reads has not been computed.
                if memo.storages[0] in kept or self._lifetimes[memo.storages[0]][0] not in skipped:
                    memo.keep(result)


def executable_type(program: Program) -> type[Executable]:
    return MemoizingExecutable if program.memoized else Executable


def _arena(storage: Storage) -> memory.Arena:
    try:
        return memory.Arena(max(storage.bytes, 1))
    except MemoryError:
        raise memory.does_not_fit(storage) from None


def _contents(source: Slot, argument: int | float) -> bytes:
    """Of a Param, from its value; or of an input, from its address."""
    if not isinstance(source, Storage):
        return np.array(argument).tobytes()
    size, before = source.type.bytes, -source.span.lo.value * source.type.bytes
    if not source.bytes:
        return b""
    data = memoryview((ctypes.c_char * source.bytes).from_address(int(argument) - before))
    strides = [stride * size for stride in source.strides]
    return np.ndarray(source.extents, f"u{size}", data, before, strides).T.tobytes()
