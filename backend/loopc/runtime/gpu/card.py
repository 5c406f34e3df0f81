"""An NVIDIA card, through the CUDA driver's own interface in cuda-bindings.

Every call there gives a status and then its results. All work goes to the default stream of the
first visible card, in its primary context, which other libraries in the process share.
"""

import ctypes
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from loopc.codegen.gpu.device import KERNEL_NAME
from loopc.codegen.gpu.kernel import GpuKernel
from loopc.ir.errors import HalideError
from loopc.runtime.events import Handler
from loopc.runtime.memory import POISON, Switches

EMULATE = "To run it on the CPU, use lower(...).compile(emulate=True)."
_DEFAULT_STREAM = 0
#: Sticky errors, which every later call returns too, such as 700 for an illegal address.
_STICKY = frozenset({214, 226, 700, 702, 710, *range(714, 720), 721, 810, 911})


class CardLostError(HalideError):
    """A failure after which this process can do nothing more on the card."""

    def __init__(self, failure: str) -> None:
        super().__init__(failure)
        self.failure = failure

    def __str__(self) -> str:
        return f"{self.failure} The driver cannot go on after that: restart Python."


class Driver:
    def __init__(self) -> None:
        try:
            from cuda.bindings import driver
        except ImportError:
            raise HalideError(
                f"Running on a GPU needs cuda-bindings: pip install cuda-bindings. {EMULATE}"
            ) from None
        self.api = driver
        try:
            self.call("cuInit", 0)
            self.device = self.call("cuDeviceGet", 0)
        except HalideError as error:
            said = error.__cause__ or error
            raise HalideError(
                f"No NVIDIA driver and card were found. {EMULATE}\nCUDA said: {said}"
            ) from None

    @functools.cached_property
    def context(self) -> Any:
        """It takes memory on the card, so a process that only asks about the card has none."""
        return self.call("cuDevicePrimaryCtxRetain", self.device)

    def call(self, name: str, *args: Any) -> Any:
        try:
            status, *results = getattr(self.api, name)(*args)
        except RuntimeError as error:  # the library or the function is missing
            raise HalideError(
                f"The NVIDIA driver has no {name} that this cuda-bindings can call. Update the "
                "driver, or install the major version of cuda-bindings that nvidia-smi shows."
            ) from error
        self._check(name, status)
        return results[0] if results else None

    def _check(self, name: str, status: Any) -> None:
        if status == self.api.CUresult.CUDA_ERROR_OUT_OF_MEMORY and name == "cuMemAlloc":
            raise MemoryError
        if status != self.api.CUresult.CUDA_SUCCESS:
            kind = CardLostError if status in _STICKY else HalideError
            raise kind(f"{name} failed with {status.name}.{_HINTS.get(status.name, '')}")

    @functools.cached_property
    def _elapsed_time(self) -> Any:
        """cuda-bindings 13 knows only the form that came with CUDA 12.8, so this asks the driver
        for the newest that it has. All take the same arguments.
        """
        version = self.call("cuDriverGetVersion")
        address = self.call("cuGetProcAddress", b"cuEventElapsedTime", version, 0)
        return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)(int(address))

    def seconds_between(self, start: Any, end: Any) -> float:
        milliseconds = ctypes.c_float()
        status = self._elapsed_time(ctypes.addressof(milliseconds), int(start), int(end))
        self._check("cuEventElapsedTime", self.api.CUresult(status))
        return milliseconds.value / 1000

    @contextmanager
    def current(self) -> Iterator[None]:
        """A context belongs to a thread. Whichever this one had is put back."""
        self.call("cuCtxPushCurrent", self.context)
        try:
            yield
        finally:
            self.api.cuCtxPopCurrent()

    @property
    def name(self) -> str:
        text: bytes = self.call("cuDeviceGetName", 256, self.device)
        return text.partition(b"\0")[0].decode()


_HINTS = {
    "CUDA_ERROR_INVALID_PTX": " The card may be older than the target: name its cuda_capability.",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": " The driver is too old for this cuda_capability.",
    "CUDA_ERROR_LAUNCH_TIMEOUT": " A card that drives a screen allows only short kernels.",
}


@functools.cache
def driver() -> Driver:
    return Driver()


def card_name() -> str | None:
    """The card that kernels would run on, if there is one."""
    try:
        return driver().name
    except HalideError:
        return None


def _unload(cuda: Driver, modules: list[Any]) -> None:
    if cuda.api.cuCtxPushCurrent(cuda.context)[0] == cuda.api.CUresult.CUDA_SUCCESS:
        for module in modules:
            cuda.api.cuModuleUnload(module)
        cuda.api.cuCtxPopCurrent()


class LoadedKernels:
    """The driver compiles each PTX listing for its card."""

    def __init__(self, kernels: Sequence[GpuKernel], listings: Sequence[str]) -> None:
        cuda = self.cuda = driver()
        self.launches = [kernel.launch for kernel in kernels]
        modules: list[Any] = []
        weakref.finalize(self, _unload, cuda, modules).atexit = False
        functions = {}
        with cuda.current():
            for ptx in dict.fromkeys(listings):
                modules.append(cuda.call("cuModuleLoadData", ptx.encode() + b"\0"))
                functions[ptx] = cuda.call("cuModuleGetFunction", modules[-1], KERNEL_NAME.encode())
        self.functions = [functions[ptx] for ptx in listings]

    @contextmanager
    def use(self) -> Iterator["Card"]:
        with self.cuda.current(), ExitStack() as cleanup:
            yield Card(self, cleanup)


class Card:
    """One caller's use of the card. Addresses are integers, and memory lasts until it ends."""

    def __init__(self, kernels: LoadedKernels, cleanup: ExitStack) -> None:
        self._kernels, self._cuda, self._cleanup = kernels, kernels.cuda, cleanup
        self._events: list[Any] = []

    def allocate(self, size: int) -> int:
        """Aligned to GLOBAL_ALIGNMENT. Raises MemoryError if there is not that much."""
        address = self._cuda.call("cuMemAlloc", size)
        # Unchecked, so that a failure to free does not hide the error that caused it.
        self._cleanup.callback(self._cuda.api.cuMemFree, address)
        if Switches.poison:
            self._cuda.call("cuMemsetD8", address, POISON, size)
        return int(address)

    def upload(self, target: int, source: int, size: int) -> None:
        self._cuda.call("cuMemcpyHtoD", target, source, size)

    def download(self, target: int, source: int, size: int) -> None:
        self._cuda.call("cuMemcpyDtoH", target, source, size)

    def launch(self, number: int, cells: bytes, on_event: Handler) -> None:
        """`cells` has 8 bytes for each slot. The driver copies them before it returns."""
        launch, values = self._kernels.launches[number], ctypes.create_string_buffer(cells)
        start = ctypes.addressof(values)
        pointers = (ctypes.c_void_p * (len(cells) // 8))(*range(start, start + len(cells), 8))
        shape = *launch.grid, *launch.threads
        dynamic_shared_bytes, extra = 0, 0
        rest = dynamic_shared_bytes, _DEFAULT_STREAM, ctypes.addressof(pointers), extra
        self._cuda.call("cuLaunchKernel", self._kernels.functions[number], *shape, *rest)

    def on_host(self, work: Callable[[], None]) -> None:
        """The card's clock runs on meanwhile."""
        work()

    def finish(self) -> None:
        self._cuda.call("cuCtxSynchronize")

    def seconds(self, work: Callable[[], None]) -> float:
        """How long the card takes over the launches that `work` makes, by its own clock."""
        cuda = self._cuda
        while len(self._events) < 2:
            self._events.append(cuda.call("cuEventCreate", 0))
            self._cleanup.callback(cuda.api.cuEventDestroy, self._events[-1])
        start, end = self._events
        cuda.call("cuEventRecord", start, _DEFAULT_STREAM)
        work()
        cuda.call("cuEventRecord", end, _DEFAULT_STREAM)
        cuda.call("cuEventSynchronize", end)
        return cuda.seconds_between(start, end)
