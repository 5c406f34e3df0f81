"""Load and call the object code that Halide made, with Halide's own runtime behind it."""

import ctypes
import functools
import re
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from loopc.aot.abi import type_word
from loopc.interop.halide_compiler import ENTRY, refusal, runtime_object
from loopc.ir.layout import Layout
from loopc.ir.types import Type
from loopc.runtime.llvm import Code
from loopc.runtime.quiet import carry_on
from loopc.runtime.timing import Run

_ErrorHandler = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p)


class _Buffer(ctypes.Structure):
    """`halide_buffer_t`."""

    _fields_ = (
        ("device", ctypes.c_uint64),
        ("device_interface", ctypes.c_void_p),
        ("host", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("type", ctypes.c_uint32),
        ("dimensions", ctypes.c_int32),
        ("dim", ctypes.POINTER(ctypes.c_int32)),
        ("padding", ctypes.c_void_p),
    )


def buffer_argument(type_: Type, array: Any, layout: Layout) -> Any:
    numbers = [n for dimension in zip(*layout, strict=True) for n in (*dimension, 0)]
    buffer = _Buffer(
        host=array.ctypes.data,
        type=type_word(type_),
        dimensions=array.ndim,
        dim=(ctypes.c_int32 * len(numbers))(*numbers),
    )
    buffer.array = array  # it must outlive the pointer
    return buffer


def scalar_argument(type_: Type, value: int | float) -> Any:
    return ctypes.create_string_buffer(np.array(value, type_.dtype).tobytes(), 8)


class _Runtime:
    """One for the process, so that all pipelines share a thread pool."""

    def __init__(self) -> None:
        code = Code(object_code := runtime_object(carry_on))
        names = {name.decode() for name in re.findall(rb"(halide_\w+)\0", object_code)}
        code.publish([name for name in names if code.address(name)])
        self.set_threads = _function(code, "halide_set_num_threads", ctypes.c_int)
        self.errors: list[bytes] = []
        self._handler = _ErrorHandler(lambda _, text: self.errors.append(text))  # or it aborts
        _function(code, "halide_set_error_handler", _ErrorHandler)(self._handler)


_runtime = functools.cache(_Runtime)


def _function(code: Code, name: str, argument: Any) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int, argument)(code.address(name))


class LoadedPipeline:
    def __init__(self, object_code: bytes) -> None:
        self._runtime = _runtime()
        self._code = Code(object_code)
        self._entry = _function(self._code, ENTRY, ctypes.c_void_p)

    def bound(self, arguments: Sequence[Any], threads: int) -> Run:
        """It keeps its own time, since the sampler cannot see how Halide's threads fare."""
        pointers = (ctypes.c_void_p * len(arguments))()

        def run(repeats: int) -> float:
            pointers[:] = [ctypes.addressof(argument) for argument in arguments]
            self._runtime.set_threads(threads)
            self._runtime.errors.clear()
            start = time.perf_counter()
            for _ in range(repeats):
                if status := self._entry(pointers):
                    text = b" ".join(self._runtime.errors[:1]).decode(errors="replace")
                    raise refusal("run", text or f"its code returned the error {status}.")
            return time.perf_counter() - start

        return run
