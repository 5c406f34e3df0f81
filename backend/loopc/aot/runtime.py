"""The runtime that goes into every library: the JIT's thread pool, and the files of native/.

Its entry points and its variables are weak, so all the libraries of a program share one pool. Their
names hold a digest of its text, so libraries from different releases keep their pools apart.
"""

import functools
import hashlib
from pathlib import Path

from loopc.aot.linking import defined, include, variables
from loopc.codegen.llvm.function import Module
from loopc.ir.target import Target, TargetFeature, TargetOS
from loopc.runtime.native import RuntimeSource

_SYSTEMS = {TargetOS.Linux: "linux", TargetOS.OSX: "macos"}


def native_text(name: str) -> str:
    return (Path(__file__).with_name("native") / f"{name}.ll").read_text()


def _pool_text(*parts: str) -> str:
    return "\n".join([RuntimeSource().llvm_ir(), *map(native_text, ("library", "memory", *parts))])


@functools.cache
def _digest() -> str:
    text = _pool_text(*_SYSTEMS.values(), "halide")
    return hashlib.blake2b(text.encode(), digest_size=4).hexdigest()


def symbol(name: str) -> str:
    """The name in a library of the function that the runtime's text calls `loopc_name`."""
    return f"loopc_{name}.{_digest()}"


@functools.cache
def entry_points() -> dict[str, str]:
    """Each with its name in a library."""
    names = [name for name in defined(_pool_text()) if name.startswith("loopc_")]
    return {name: symbol(name.removeprefix("loopc_")) for name in names}


def _variables(text: str) -> dict[str, str]:
    """A linker may take each weak function from another library, so they must share their state."""
    return {name: symbol(f"state.{name}") for name in variables(text)}


def add_runtime(module: Module, target: Target) -> list[str]:
    """Gives the names that it exports."""
    text = _pool_text(_SYSTEMS[target.os])
    shared = entry_points() | _variables(text)
    include(module, text, "pool", shared)
    if not target.has_feature(TargetFeature.NoRuntime):
        text = native_text("halide")
        shared |= {name: name for name in defined(text) if name.startswith("halide_")}
        shared |= _variables(text)
        include(module, text, "halide", shared)
    return list(shared.values())
