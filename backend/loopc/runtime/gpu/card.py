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
from loopc.codegen.gpu.interface import Interface
from loopc.ir.errors import HalideError
from loopc.runtime.events import Handler

EMULATE = "To run it on the CPU, use lower(...).compile(emulate=True)."
_DEFAULT_STREAM = 0


class Driver:
    def __init__(self) -> None:
        try:
            from cuda.bindings import driver
        except ImportError:
            raise HalideError(
                f'Running on a GPU needs cuda-bindings: pip install "looplab[cuda]". {EMULATE}'
            ) from None
        self.api = driver
        try:
            self.call("cuInit", 0)
            self.device = self.call("cuDeviceGet", 0)
        except (RuntimeError, HalideError) as error:  # the first, if the library is missing
            raise HalideError(
                f"No NVIDIA driver and card were found. {EMULATE}\nCUDA said: {error}"
            ) from None

    @functools.cached_property
    def context(self) -> Any:
        """It takes memory on the card, so a process that only asks about the card has none."""
        return self.call("cuDevicePrimaryCtxRetain", self.device)

    def call(self, name: str, *args: Any) -> Any:
        status, *results = getattr(self.api, name)(*args)
        if status == self.api.CUresult.CUDA_ERROR_OUT_OF_MEMORY and name == "cuMemAlloc":
            raise MemoryError
        if status != self.api.CUresult.CUDA_SUCCESS:
            raise HalideError(f"{name} failed with {status.name}.{_HINTS.get(status.name, '')}")
        return results[0] if results else None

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

    def __init__(self, kernels: Sequence[Interface], listings: Sequence[str]) -> None:
        cuda = self.cuda = driver()
        self.launches = [given.launch for given in kernels]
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
    def __init__(self, kernels: LoadedKernels, cleanup: ExitStack) -> None:
        self._kernels, self._cuda, self._cleanup = kernels, kernels.cuda, cleanup
        self._events: list[Any] = []

    def allocate(self, size: int) -> int:
        """The driver aligns to 256 bytes at least. An error in freeing must not hide its cause."""
        address = self._cuda.call("cuMemAlloc", size)
        self._cleanup.callback(self._cuda.api.cuMemFree, address)
        return int(address)

    def upload(self, target: int, source: int, size: int) -> None:
        self._cuda.call("cuMemcpyHtoD", target, source, size)

    def download(self, target: int, source: int, size: int) -> None:
        self._cuda.call("cuMemcpyDtoH", target, source, size)

    def launch(self, number: int, cells: bytes, on_event: Handler) -> None:
        """The driver takes a pointer to each argument, and has copied them when it returns."""
        launch, values = self._kernels.launches[number], ctypes.create_string_buffer(cells)
        start = ctypes.addressof(values)
        pointers = (ctypes.c_void_p * (len(cells) // 8))(*range(start, start + len(cells), 8))
        shape = *launch.grid, *launch.threads
        dynamic_shared_bytes, extra = 0, 0
        rest = dynamic_shared_bytes, _DEFAULT_STREAM, ctypes.addressof(pointers), extra
        self._cuda.call("cuLaunchKernel", self._kernels.functions[number], *shape, *rest)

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
        return float(cuda.call("cuEventElapsedTime", start, end)) / 1000
