"""A GPU emulated on the CPU. It has memory of its own, so a missing copy gives a wrong answer."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopc.codegen.gpu import races
from loopc.codegen.gpu.emulated import Emulated
from loopc.codegen.gpu.kernel import GLOBAL_ALIGNMENT, GpuKernel
from loopc.ir.arithmetic import round_up
from loopc.ir.errors import RaceError
from loopc.ir.program import Storage
from loopc.ir.target import Target
from loopc.lowering.gpu.tasks import Shape
from loopc.runtime import jit
from loopc.runtime.events import Handler, Listener
from loopc.runtime.memory import POISON
from loopc.runtime.native import native
from loopc.runtime.quiet import Checkpoint, carry_on

_RUN = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)
_VERBS = {
    races.READ_AFTER_WRITE: ("reads", "wrote"),
    races.WRITE_AFTER_WRITE: ("overwrites", "wrote"),
    races.WRITE_AFTER_READ: ("overwrites", "read"),
}


class EmulatedKernels:
    def __init__(
        self, kernels: Sequence[GpuKernel], target: Target, checkpoint: Checkpoint = carry_on
    ) -> None:
        native()  # defines the function that reports events
        self.units = [Emulated(kernel, target.machine.fma) for kernel in kernels]
        self._code = jit.load(self.units, target.machine, checkpoint)
        self.entries = [_RUN(code.address("run")) for code in self._code]


class Emulator:
    """Stands in for a Card."""

    def __init__(self, kernels: EmulatedKernels) -> None:
        self._kernels = kernels
        self._memory: list[Any] = []
        self._watch = np.zeros(races.CELLS, np.int64)
        self._stamps: tuple[int, list[Any]] = -1, []  # of the latest kernel, which may run again

    def allocate(self, size: int) -> int:
        self._memory.append(np.full(size + GLOBAL_ALIGNMENT, POISON, np.uint8))
        return _aligned(self._memory[-1])

    def upload(self, target: int, source: int, size: int) -> None:
        ctypes.memmove(target, source, size)

    download = upload

    def on_host(self, work: Callable[[], None]) -> None:
        work()

    def finish(self) -> None:
        """Each launch has ended before the next starts."""

    def launch(self, number: int, cells: bytes, on_event: Handler) -> None:
        unit, listener = self._kernels.units[number], Listener(on_event)
        if self._stamps[0] != number:
            sizes = [s.bytes // s.type.bytes * races.STAMP_BYTES for s in unit.watched]
            sizes.append(unit.scratch_bytes)
            self._stamps = number, [np.zeros(n + GLOBAL_ALIGNMENT, np.uint8) for n in sizes]
        *stamps, scratch = map(_aligned, self._stamps[1])
        for i, storage in enumerate(unit.watched):
            stamps[i] += elements_before_mins(storage) * races.STAMP_BYTES
        context = listener.context(unit.kernel.events) if unit.kernel.events else 0
        head = struct.pack("3Q", context, self._watch.ctypes.data, scratch)
        self._kernels.entries[number](head + cells + struct.pack(f"{len(stamps)}Q", *stamps))
        listener.close()
        if self._watch[races.KIND]:
            raise RaceError(_describe(unit.kernel, self._watch.tolist()))


def elements_before_mins(storage: Storage) -> int:
    """How many elements lie before the one at the mins, because of negative strides."""
    steps = zip(storage.strides, storage.extents, strict=True)
    return sum(-stride * (extent - 1) for stride, extent in steps if stride < 0 < extent)


def _aligned(array: Any) -> int:
    return round_up(array.ctypes.data, GLOBAL_ALIGNMENT)


def _numbered(number: int, shape: Shape) -> str:
    coordinates = np.unravel_index(number, shape, order="F")
    used = max([axis for axis in range(3) if shape[axis] > 1], default=0) + 1
    return f"({', '.join(map(str, coordinates[:used]))})" if used > 1 else str(number)


def _point(storage: Storage, offset: int) -> str:
    rest, at = offset + elements_before_mins(storage), [0] * len(storage.extents)
    for d in sorted(range(len(at)), key=lambda d: -abs(storage.strides[d])):
        if storage.extents[d] > 1:
            steps, rest = divmod(rest, abs(storage.strides[d]))
            at[d] = steps if storage.strides[d] > 0 else storage.extents[d] - 1 - steps
    coordinates = (step + low.value for step, low in zip(at, storage.mins, strict=True))
    return f"{storage.name}[{', '.join(map(str, coordinates))}]"


def _describe(kernel: GpuKernel, watch: list[int]) -> str:
    launch = kernel.launch
    offset, number = divmod(watch[races.POINT], 1 << races.STORAGE_BITS)
    storage, (does, did) = kernel.storages[number], _VERBS[watch[races.KIND]]

    def thread(cell: int) -> str:
        special = {-1: "another block", races.SEVERAL: "other threads"}
        special[races.ATOMIC] = "an atomic update"
        return special.get(watch[cell]) or f"thread {_numbered(watch[cell], launch.threads)}"

    between = "and blocks run in any order" if watch[races.OTHER] < 0 else "with no barrier between"
    return (
        f"A race in the kernel of {launch.stage}: {thread(races.THREAD)} of block "
        f"{_numbered(watch[races.RACING_BLOCK], launch.grid)} {does} {_point(storage, offset)} in "
        f"{launch.space(storage).value} memory, which {thread(races.OTHER)} {did}, {between}. "
        "Make the update atomic(), use rfactor, or keep its RVars out of GPU loops."
    )
