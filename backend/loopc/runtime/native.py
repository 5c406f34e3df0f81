"""Loads native.ll, once for the process, and gives Python its entry points."""

import ctypes
import functools
import os
import time
from pathlib import Path

from loopc.ir.hardware import MAX_CORES
from loopc.ir.target import Target
from loopc.runtime import jit
from loopc.runtime.resources import default_cores

_CALLED_BY_KERNELS = ["parallel_for", "alloc", "free", "event", "mark_cell"]


class RuntimeSource:
    key = "runtime"  # the cache's keys already cover this file's text

    def llvm_ir(self) -> str:
        return Path(__file__).with_name("native.ll").read_text()


class Native:
    def __init__(self) -> None:
        (self._code,) = jit.load([RuntimeSource()], Target("host").machine, waits_for_timing=False)
        self._code.publish([f"loopc_{name}" for name in _CALLED_BY_KERNELS])
        address = self._code.address
        procedure = ctypes.CFUNCTYPE(None)
        ctypes.CFUNCTYPE(None, ctypes.c_int32)(address("loopc_start"))(time.CLOCK_MONOTONIC)
        os.register_at_fork(after_in_child=procedure(address("loopc_forget_threads")))
        self.run = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(address("loopc_run"))
        self.poison_step = address("loopc_poison")
        self.poisoning = ctypes.c_int32.from_address(address("loopc_poisoning"))
        self.marks = (ctypes.c_int32 * (16 * MAX_CORES)).from_address(address("loopc_marks"))
        self.loops = ctypes.c_int64.from_address(address("loopc_posts"))
        self._workers = ctypes.c_int64.from_address(address("loopc_workers"))
        self._threads = (ctypes.c_uint64 * MAX_CORES).from_address(address("loopc_threads"))
        self._ready = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(address("loopc_ready"))

    def workers(self) -> list[int]:
        """The pthread_t of each of the pool's threads. They never end."""
        return self._threads[1 : self._workers.value + 1]

    def ready_seconds(self) -> float:
        """A running total of the time that one caller and the workers have been awake."""
        return float(self._ready(default_cores()) / 1e9)


_load = functools.cache(Native)


def native() -> Native:
    with jit.lock:
        return _load()
