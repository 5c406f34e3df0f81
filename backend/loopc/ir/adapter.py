"""The WebGPU adapter of this machine: its name, its limits and its optional features."""

import functools
import os
from dataclasses import dataclass
from typing import Any

from loopc.ir.errors import HalideError
from loopc.ir.types import Type

#: wgpu's names for the optional features that kernels use.
INT64, FLOAT64, TIMESTAMPS = "shader-int64", "shader-f64", "timestamp-query"
INT64_ATOMICS, FLOAT32_ATOMICS = "shader-int64-atomic-all-ops", "shader-float32-atomic"
_USED = frozenset({INT64, FLOAT64, TIMESTAMPS, INT64_ATOMICS, FLOAT32_ATOMICS})

SOFTWARE = "a software adapter"
ON_SOFTWARE = f"It ran on {SOFTWARE}, which uses the CPU, so this is no GPU's time."
#: Mesa's software driver ends a thread's loops, with no error, after so many iterations in all.
_LLVMPIPE_ITERATIONS = 65535
#: It compiles a thread's array of this size in a second, and one of four times that in 30.
_LLVMPIPE_ARRAY_BYTES = 1024


@dataclass(frozen=True)
class Adapter:
    """The defaults are what WebGPU promises of every adapter."""

    name: str = "WebGPU with no adapter"
    driver: str = ""
    is_software: bool = False
    threads: int = 256  # in a block
    block: tuple[int, int, int] = (256, 256, 64)
    shared_bytes: int = 16 << 10
    buffers: int = 7  # that one kernel may use, beside that of its Params
    buffer_bytes: int = 128 << 20
    features: frozenset[str] = frozenset()
    most_iterations: int | None = None  # of a thread's loops
    array_bytes: int | None = None  # of a thread's buffers that are indexed at run time

    def lacks(self, type_: Type) -> frozenset[str]:
        """The features that it would need to compute in a type. A float64's bits are a uint64."""
        needs = {INT64, FLOAT64} if type_.is_float else {INT64}
        return frozenset(needs if type_.bits == 64 else ()) - self.features

    def __str__(self) -> str:
        return ", ".join([self.name, self.driver, *[SOFTWARE] * self.is_software])


@functools.cache
def _request() -> tuple[Any, int] | str:
    """wgpu's adapter and the process that got it, or why there is none."""
    try:
        import wgpu
    except ImportError:
        return 'Running on WebGPU needs wgpu: install looplab with its extra, as ".[webgpu]".'
    # Drivers look for a Wayland display, and print an error if this is unset, as in a container.
    unset = "XDG_RUNTIME_DIR" not in os.environ
    os.environ.setdefault("XDG_RUNTIME_DIR", os.devnull)
    try:
        return wgpu.gpu.request_adapter_sync(power_preference="high-performance"), os.getpid()
    except (RuntimeError, ValueError) as error:
        said = " ".join(str(error).split())
        return f"No WebGPU adapter was found. On Linux it takes a Vulkan driver. wgpu said: {said}"
    finally:
        if unset:
            del os.environ["XDG_RUNTIME_DIR"]


def why_no_adapter() -> str:
    """Empty if there is one."""
    found = _request()
    return found if isinstance(found, str) else ""


def wgpu_adapter() -> Any:
    found = _request()
    if isinstance(found, str):
        raise HalideError(found)
    if found[1] != os.getpid():  # the driver's threads are gone, so it would wait for ever
        raise HalideError(
            "This process was forked from one that had used WebGPU, and a driver does not survive "
            'that. Start it with multiprocessing\'s "spawn" method.'
        )
    return found[0]


def adapter() -> Adapter:
    """The first call loads the system's drivers, which takes about a second."""
    return _described()


@functools.cache
def _described() -> Adapter:
    found = _request()
    if isinstance(found, str):
        return Adapter()
    info, limits = found[0].info, found[0].limits
    x, y, z = (limits[f"max-compute-workgroup-size-{axis}"] for axis in "xyz")
    is_llvmpipe = "llvmpipe" in info["device"]
    return Adapter(
        info["device"],
        f"{info['backend_type']} {info['description']}".strip(),
        info["adapter_type"] == "CPU",
        limits["max-compute-invocations-per-workgroup"],
        (x, y, z),
        limits["max-compute-workgroup-storage-size"],
        # llvmpipe takes one more, to report that the loops were cut short.
        limits["max-storage-buffers-per-shader-stage"] - 1 - is_llvmpipe,
        # Offsets have 32 bits, and a sign.
        min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"], 1 << 31),
        _USED.intersection(found[0].features),
        _LLVMPIPE_ITERATIONS if is_llvmpipe else None,
        _LLVMPIPE_ARRAY_BYTES if is_llvmpipe else None,
    )
