"""LLVM IR to loaded code, through the cache, with several modules compiled side by side."""

import functools
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from types import SimpleNamespace
from typing import Protocol, TypeVar

from loopc.ir.target import Cpu
from loopc.runtime import llvm
from loopc.runtime.cache import ObjectCache, key_for
from loopc.runtime.quiet import Checkpoint, carry_on, compiling
from loopc.runtime.resources import default_cores


class Compilable(Protocol):
    """One module. Equal keys mean equal IR, which is slow to make."""

    @property
    def key(self) -> str: ...

    def llvm_ir(self) -> str: ...


S = TypeVar("S", bound=Compilable)


counts = SimpleNamespace(compiled=0)  # modules so far in this process
lock = threading.RLock()  # guards everything here
_objects = ObjectCache()
_loaded: weakref.WeakValueDictionary[str, llvm.Code] = weakref.WeakValueDictionary()


@functools.cache
def _emitters() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(default_cores(), 8), thread_name_prefix="loopc-compile")


def _after_fork_in_child() -> None:
    _emitters.cache_clear()
    lock.release()


# This comes after llvm.py's handler, so before a fork the two locks are taken in the usual order.
os.register_at_fork(
    before=lock.acquire, after_in_parent=lock.release, after_in_child=_after_fork_in_child
)


def load(
    sources: Sequence[S],
    machine: Cpu,
    checkpoint: Checkpoint = carry_on,
    *,
    waits_for_timing: bool = True,
    effort: Callable[[S], int] | None = None,
) -> list[llvm.Code]:
    """Code for each source. `checkpoint` is called between modules, and may raise to give up.

    `effort` guesses how long a source takes. The longest go first, to balance the threads.
    """
    keys = [key_for(source.key, machine) for source in sources]
    code: dict[str, llvm.Code] = {}
    missing: dict[str, S] = {}

    with lock:
        for key, source in dict(zip(keys, sources, strict=True)).items():
            if (found := _loaded.get(key)) is not None:
                code[key] = found
            elif (object_code := _objects.get(key)) is not None:
                code[key] = _loaded[key] = llvm.Code(object_code)
            else:
                missing[key] = source
    if effort is not None and len(missing) > 1:
        missing = dict(sorted(missing.items(), key=lambda item: -effort(item[1])))
    if missing:
        with compiling(checkpoint, waits_for_timing=waits_for_timing), lock:
            code |= _compile(missing, machine, checkpoint)
    return [code[key] for key in keys]


def _compile(
    sources: Mapping[str, Compilable], machine: Cpu, checkpoint: Checkpoint
) -> dict[str, llvm.Code]:
    """This thread writes IR, which needs Python, while others select instructions for it."""
    pending: dict[str, Future[bytes]] = {}
    code: dict[str, llvm.Code] = {}

    def finish(key: str, object_code: bytes) -> None:
        counts.compiled += 1
        _objects.put(key, object_code)
        code[key] = _loaded[key] = llvm.Code(object_code)

    try:
        for key, source in sources.items():
            checkpoint()
            module = llvm.ParsedModule(source.llvm_ir() + llvm.ROOM_FOR_LINKING, machine)
            # At exit, threads can no longer be started.
            if len(sources) == 1 or not threading.main_thread().is_alive():
                finish(key, module.object_code())
            else:
                pending[key] = _emitters().submit(module.object_code)
        for key in list(pending):
            checkpoint()
            finish(key, pending[key].result())
            del pending[key]
    finally:
        # An interrupted compile is often asked for again, so modules already begun are cached.
        for key, future in [item for item in pending.items() if not item[1].cancel()]:
            if future.exception() is None:
                finish(key, future.result())
    return code


def assembly(ir: str, machine: Cpu, *, commented: bool = False) -> str:
    with compiling(waits_for_timing=False), lock:
        return llvm.ParsedModule(ir, machine).assembly(commented=commented)
