"""Launches, copies and timings on a WebGPU device.

Launches wait here until a result is needed or a batch is full, and then go as one compute pass.
So a pass's timestamps take in the kernels, and not the Python that launches them.
"""

import ctypes
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

from loopc.codegen.gpu.kernel import GpuKernel
from loopc.codegen.wgsl.shader import Shader
from loopc.ir.adapter import ON_SOFTWARE, adapter
from loopc.ir.arithmetic import round_up
from loopc.ir.errors import ScheduleError
from loopc.ir.program import Storage
from loopc.lowering.gpu.webgpu import WORD_BYTES, buffer_bytes
from loopc.runtime.events import Handler
from loopc.runtime.gpu import webgpu
from loopc.runtime.gpu.webgpu import explained
from loopc.runtime.memory import POISON, Switches

#: Launches in one pass. A system resets a GPU that spends some seconds on one.
_BATCH = 256
_CELL = 8
_BINDING_ALIGNMENT = 256  # the most that an adapter may ask for


class LoadedShaders:
    """`unpacked` are the storages whose narrow values each take a word on the device."""

    def __init__(
        self, kernels: Sequence[GpuKernel], shaders: Sequence[Shader], unpacked: Collection[Storage]
    ) -> None:
        self.kernels, self.shaders, self.unpacked = kernels, shaders, unpacked
        self.pipelines = list(map(webgpu.pipeline_of, shaders))
        most = max(len(kernel.parameter_types) for kernel in kernels)
        self.parameter_bytes = round_up(_CELL * (most + 1), _BINDING_ALIGNMENT)
        self.lacked_timestamps = False

    @property
    def note(self) -> str:
        if adapter().is_software:
            return ON_SOFTWARE
        if self.lacked_timestamps:
            return "The adapter gave no timestamps, so this is the host's wait for it."
        return ""

    @contextmanager
    def use(self) -> Iterator["Queue"]:
        with ExitStack() as cleanup:
            yield Queue(self, cleanup)


class Queue:
    """One caller's use of the device, as a Card is. Its buffers last until it ends.

    Copies take the host's address of a storage's first byte.
    """

    def __init__(self, loaded: LoadedShaders, cleanup: ExitStack) -> None:
        self._loaded, self._cleanup, self._device = loaded, cleanup, webgpu.device()
        self._buffers: dict[Storage, Any] = {}
        self._groups: dict[int, Any] = {}
        self._pending: list[tuple[int, bytes]] = []  # each kernel's number, and its Params
        self._seconds: float | None = None  # so far, while timing
        self._parameters = self._buffer(_BATCH * loaded.parameter_bytes, "STORAGE | COPY_DST")
        #: For each kernel that watches its loops, the word in which it reports.
        self._cut_short: dict[int, Any] = {}

    def _buffer(self, size: int, usage: str = "STORAGE | COPY_SRC | COPY_DST") -> Any:
        with explained("allocating memory"):
            made = self._device.create_buffer(size=round_up(max(size, 1), 8), usage=usage)
        self._cleanup.callback(made.destroy)
        return made

    def allocate(self, storage: Storage) -> int:
        """A kernel's buffers are bound by storage, so there is no address to give."""
        made = self._buffers[storage] = self._buffer(buffer_bytes(storage, self._loaded.unpacked))
        if Switches.poison:
            self._write(made, np.full(made.size, POISON, np.uint8))
        return 0

    def _write(self, buffer: Any, data: Any) -> None:
        with explained("copying to it"):
            self._device.queue.write_buffer(buffer, 0, data)

    def _read(self, buffer: Any, dtype: Any) -> Any:
        """It waits for all that has been submitted."""
        with explained("running a kernel"):
            return np.frombuffer(self._device.queue.read_buffer(buffer), dtype)

    def _on_host(self, storage: Storage, address: int) -> tuple[Any, Any]:
        """The host's copy as unsigned integers, and their type on the device."""
        size, data = storage.type.bytes, (ctypes.c_uint8 * storage.bytes).from_address(address)
        there = max(size, WORD_BYTES) if storage in self._loaded.unpacked else size
        return np.frombuffer(memoryview(data), f"u{size}"), np.dtype(f"u{there}")

    def upload(self, storage: Storage, source: int) -> None:
        def copy() -> None:
            values, there = self._on_host(storage, source)
            data = values.astype(there, copy=False).view(np.uint8)
            if data.size:
                spare = -data.size % WORD_BYTES
                self._write(self._buffers[storage], np.pad(data, (0, spare)) if spare else data)
            if self._seconds is not None:
                self._wait()

        self.on_host(copy)

    def download(self, storage: Storage, target: int) -> None:
        def copy() -> None:
            values, there = self._on_host(storage, target)
            values[:] = self._read(self._buffers[storage], there)[: values.size]

        self.on_host(copy)

    def on_host(self, work: Callable[[], None]) -> None:
        """After the launches so far. The host's work and its copies count towards a time."""
        self._submit()
        start = perf_counter()
        work()
        if self._seconds is not None:
            self._seconds += perf_counter() - start

    def launch(self, number: int, cells: bytes, on_event: Handler) -> None:
        slots = enumerate(self._loaded.kernels[number].slots)
        values = (cells[_CELL * n : _CELL * (n + 1)] for n, slot in slots if isinstance(slot, str))
        packed = b"".join([bytes(_CELL), *values]).ljust(self._loaded.parameter_bytes, b"\0")
        self._pending.append((number, packed))
        if len(self._pending) == _BATCH:
            self._submit()

    def _group(self, number: int) -> Any:
        loaded = self._loaded
        if number not in self._groups:
            buffers = [self._buffers[storage] for storage in loaded.kernels[number].buffers]
            if loaded.shaders[number].watches_loops:
                buffers.append(self._cut_short.setdefault(number, self._buffer(WORD_BYTES)))
            bound = [{"buffer": self._parameters, "size": loaded.parameter_bytes}]
            bound += [{"buffer": buffer} for buffer in buffers]
            self._groups[number] = self._device.create_bind_group(
                layout=loaded.pipelines[number].bindings,
                entries=[{"binding": n, "resource": each} for n, each in enumerate(bound)],
            )
        return self._groups[number]

    def _submit(self) -> None:
        pending, self._pending, loaded = self._pending, [], self._loaded
        if not pending:
            return
        self._write(self._parameters, b"".join(packed for _, packed in pending))
        stamps = None
        if self._seconds is not None and self._queries is not None:
            stamps = {"query_set": self._queries[0]}
            stamps |= {"beginning_of_pass_write_index": 0, "end_of_pass_write_index": 1}
        with explained("launching a kernel"):
            encoder = self._device.create_command_encoder()
            launches = encoder.begin_compute_pass(timestamp_writes=stamps)
            for n, (number, _) in enumerate(pending):
                launches.set_pipeline(loaded.pipelines[number].compiled)
                launches.set_bind_group(0, self._group(number), [n * loaded.parameter_bytes])
                launches.dispatch_workgroups(*loaded.shaders[number].grid)
            launches.end()
            commands, start = encoder.finish(), perf_counter()
            self._device.queue.submit([commands])
        if self._seconds is not None:
            self._wait()
            waited, stamped = perf_counter() - start, self._stamped_seconds()
            loaded.lacked_timestamps |= stamped is None
            self._seconds += stamped or waited
        self._check_loops({number for number, _ in pending})

    def _wait(self) -> None:
        with explained("running a kernel"):
            self._device.queue.submit([])  # copies start with the next submission
            self._device.queue.on_submitted_work_done_sync()

    @cached_property
    def _queries(self) -> tuple[Any, Any, float] | None:
        """Two timestamps, a buffer for them, and their unit."""
        if (tick := webgpu.tick_seconds()) is None:
            return None
        with explained("making a timer"):
            queries = self._device.create_query_set(type="timestamp", count=2)
        return queries, self._buffer(16, "QUERY_RESOLVE | COPY_SRC"), tick

    def _stamped_seconds(self) -> float | None:
        """Of a pass that has ended. On Metal, its timestamps may be zero or stale before that."""
        if self._queries is None:
            return None
        queries, buffer, tick = self._queries
        with explained("reading its timer"):
            encoder = self._device.create_command_encoder()
            encoder.resolve_query_set(queries, 0, 2, buffer, 0)
            self._device.queue.submit([encoder.finish()])
        start, end = self._read(buffer, np.uint64).tolist()
        return float((end - start) * tick) if 0 < start < end < 2**64 - 1 else None

    def _check_loops(self, numbers: set[int]) -> None:
        for number in sorted(numbers & self._cut_short.keys()):
            if self._read(self._cut_short[number], np.uint32)[0]:
                raise ScheduleError(
                    f"{adapter().name} ends a thread's loops after {adapter().most_iterations:,} "
                    f"iterations in all, and those of {self._loaded.kernels[number].launch.stage} "
                    "make more. Spread the work over more threads, or compute it on the host."
                )

    def finish(self) -> None:
        self._submit()
        self._wait()

    def seconds(self, work: Callable[[], None]) -> float:
        """The device's time over the launches that `work` makes, and the host's between them."""
        self._submit()
        self._seconds = 0.0
        try:
            work()
            self._submit()
            return max(self._seconds, 1e-9)  # a loop on the host may launch nothing
        finally:
            self._seconds = None
