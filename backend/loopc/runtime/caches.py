"""A simulated hierarchy of caches, which traced steps give their accesses to."""

import ctypes
import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np

from loopc.ir.errors import HalideError
from loopc.ir.hardware import LINE_BYTES, Cache
from loopc.ir.target import Target
from loopc.ir.text import size_text
from loopc.runtime import jit
from loopc.runtime.llvm import Code
from loopc.runtime.native import native
from loopc.runtime.quiet import Checkpoint

LARGEST_CACHE = 4 << 30
_POLL_SECONDS = 0.002
_SLICES = 64  # in which `sweep` interleaves its ranges

_I64, _F64, _POINTER = ctypes.c_int64, ctypes.c_double, ctypes.c_void_p


class _Level(ctypes.Structure):
    _fields_ = (
        ("sets", _POINTER),
        *((name, _I64) for name in ("count", "ways", "mask", "age")),
        ("fills", _F64),
    )


class _State(ctypes.Structure):
    _fields_ = (
        ("weight", _F64),
        *((name, _I64) for name in ("levels", "stopped", "skipped")),
        ("level", _Level * 3),
    )


class Counters(ctypes.Structure):
    """Where an array lies and the size of its elements; the bytes touched, and the lines missed."""

    _fields_ = (("address", _I64), ("size", _I64), ("bytes", _F64), ("misses", _F64 * 3))


class _Source:
    key = "caches"  # the keys of compiled code already cover this file's text

    def llvm_ir(self) -> str:
        return Path(__file__).with_name("caches.ll").read_text()


@functools.cache
def _loaded() -> Code:
    native()  # a traced step may allocate
    (code,) = jit.load([_Source()], Target("host").machine, waits_for_timing=False)
    code.publish(["loopc_touch", "loopc_touch_each", "loopc_phase"])
    return code


class Simulator:
    """The caches start empty."""

    def __init__(self, caches: Sequence[Cache]) -> None:
        if caches[-1].bytes > LARGEST_CACHE:
            raise HalideError(
                f"A simulated cache holds at most {size_text(LARGEST_CACHE)}, and not "
                f"{size_text(caches[-1].bytes)}. One that holds all the buffers gives the same."
            )
        with jit.lock:
            touch = _loaded().address("loopc_touch")
        self._touch = ctypes.CFUNCTYPE(None, _POINTER, _POINTER, _I64, _I64)(touch)
        self._state, self._capacity = _State(1.0, len(caches)), caches[-1].bytes
        self.address = ctypes.addressof(self._state)
        self._sets = [np.zeros((n // LINE_BYTES // ways, ways + 1), np.int64) for n, ways in caches]
        for n, sets in enumerate(self._sets):
            count, width = sets.shape
            mask = count - 1 if count.bit_count() == 1 else -1
            self._state.level[n] = _Level(sets.ctypes.data, count, width - 1, mask)

    def run(self, step: Code, cells: bytes, checkpoint: Checkpoint) -> bool:
        """Run a traced step until `checkpoint` raises. True if it skipped iterations."""
        self._state.skipped = 0
        entry = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_char_p)(step.address("run"))
        with ThreadPoolExecutor(1, "loopc-caches") as thread:
            running = thread.submit(entry, cells)
            try:
                while not wait([running], _POLL_SECONDS).done:
                    checkpoint()
            except BaseException:
                self._state.stopped = 1
                raise
        if running.result():
            raise HalideError("There is not enough memory for the values that decide addresses.")
        return bool(self._state.skipped)

    def saved(self) -> list[tuple[np.ndarray, int]]:
        return [(sets.copy(), self._state.level[n].age) for n, sets in enumerate(self._sets)]

    def restore(self, saved: list[tuple[np.ndarray, int]]) -> None:
        for n, (sets, age) in enumerate(saved):
            self._sets[n][...], self._state.level[n].age = sets, age

    def sweep(self, ranges: Sequence[range]) -> None:
        """Go through some ranges of addresses side by side, without counting misses."""
        uncounted, total = Counters(0, 1), sum(map(len, ranges))
        # Only the end of a long sweep can still be in a cache afterwards.
        start = max(1 - 2 * self._capacity / max(total, 1), 0)
        cuts = np.linspace(start, 1, _SLICES + 1)
        for n in range(_SLICES):
            for addresses in ranges:
                first, last = (int(cut * len(addresses)) for cut in cuts[n : n + 2])
                if part := addresses[first:last]:
                    self._touch(self.address, ctypes.byref(uncounted), part.start, len(part))
