"""The runtime that goes into every library: the JIT's thread pool, and the files of native/.

Its functions are weak, so all the libraries of a program share the first one's pool. Their names
hold a digest of its text, so libraries from different releases of loopc keep their pools apart.
"""

import functools
import hashlib
from pathlib import Path

from loopc.aot.linking import defined, include
from loopc.codegen.llvm.function import Module
from loopc.ir.target import Target, TargetFeature, TargetOS
from loopc.runtime.native import RuntimeSource

_SYSTEMS = {TargetOS.Linux: "linux", TargetOS.OSX: "macos"}


def native_text(name: str) -> str:
    return (Path(__file__).with_name("native") / f"{name}.ll").read_text()


def _pool_text(*systems: str) -> str:
    return "\n".join([RuntimeSource().llvm_ir(), *map(native_text, ("library", *systems))])


@functools.cache
def symbols() -> dict[str, str]:
    """The name in a library of each function that the runtime's text calls `loopc_...`."""
    text = _pool_text(*_SYSTEMS.values())
    digest = hashlib.blake2b(text.encode(), digest_size=4).hexdigest()
    functions = (name for name in defined(text) if f"@{name} =" not in text)
    return {name: f"{name}.{digest}" for name in functions if name.startswith("loopc_")}


def symbol(name: str) -> str:
    return symbols()[f"loopc_{name}"]


def add_runtime(module: Module, target: Target) -> list[str]:
    """Gives the names that it exports."""
    include(module, _pool_text(_SYSTEMS[target.os]), "pool", symbols())
    exported = list(symbols().values())
    if not target.has_feature(TargetFeature.NoRuntime):
        text = native_text("halide")
        public = {name: name for name in defined(text) if name.startswith("halide_")}
        include(module, text, "halide", symbols() | public)
        exported += public
    return exported
