"""Have Halide compile an export. Its object code goes in the same cache as ours.

Halide's own JIT would forget the code with its process, and a process is killed to stop a compile.
"""

import importlib
import importlib.util
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from loopc.interop.exporting import Export, scheduled_pipeline
from loopc.ir.errors import HalideError
from loopc.ir.target import Target
from loopc.runtime import cache
from loopc.runtime.quiet import Checkpoint, compiling

#: Takes a pointer to each input, each Param and each output, in the algorithm's order.
ENTRY = "pipeline_argv"


class RefusedByHalide(HalideError):
    """Halide would not compile a schedule, or its code would not take the arrays."""


def installation() -> str:
    """Text that changes when Halide does. It imports nothing, and raises if there is no Halide."""
    if (spec := importlib.util.find_spec("halide")) is None or spec.origin is None:
        raise HalideError(
            'Halide is not installed. Get it with: pip install "halide==21.*". '
            "Timing loopc's code, and exporting to Halide, work without it."
        )
    return f"{spec.origin} {os.stat(spec.origin).st_mtime_ns}"


def pipeline_object(export: Export, target: Target, checkpoint: Checkpoint) -> bytes:
    """Code for any size, which defines `ENTRY` and needs `runtime_object`."""
    source, sizes = scheduled_pipeline(export), export.sizes
    strided = [
        name
        for name in (*export.algorithm.inputs, *export.algorithm.outputs)
        if (layout := sizes.layout(name)) and layout.strides[:1] not in ((), (1,))
    ]

    def write(hl: Any, path: str) -> None:
        module: dict[str, Any] = {}
        exec(source, module)  # written by `exporting`, where users' names are quoted
        out, arguments = module["out"], module["arguments"]
        pipeline = out if isinstance(out, hl.Pipeline) else hl.Pipeline(out)
        outputs = dict(zip(export.algorithm.outputs, pipeline.outputs(), strict=True))
        for name in strided:  # Halide takes an undeclared first stride to be 1
            if name not in outputs:
                if export.algorithm.inputs[name].dimensions[0].stride is None:
                    arguments[name].dim(0).set_stride(hl.Expr())
            elif outputs[name].outputs() > 1:
                for buffer in outputs[name].output_buffers():
                    buffer.dim(0).set_stride(hl.Expr())
        chosen = hl.Target(f"{target}-no_runtime")
        pipeline.compile_to_object(path, [*arguments.values()], ENTRY.removesuffix("_argv"), chosen)

    return _cached(f"{strided}\n{source}", target, write, checkpoint)


def runtime_object(checkpoint: Checkpoint) -> bytes:
    """Halide's thread pool, allocator and error messages, for this machine."""
    host = Target("host")
    base = Target(host.os, host.arch, host.bits)

    def write(hl: Any, path: str) -> None:
        hl.compile_standalone_runtime(path, hl.Target(str(base)))

    return _cached("runtime", base, write, checkpoint)


def _cached(
    content: str, target: Target, write: Callable[[Any, str], None], checkpoint: Checkpoint
) -> bytes:
    key = cache.key_for(f"{installation()} {target} {content}", target.machine)
    if (code := cache.read(key)) is not None:
        return code
    try:
        hl = importlib.import_module("halide")
    except ImportError as error:
        raise HalideError(f"Halide cannot be loaded: {error}. Install it again.") from None
    with compiling(checkpoint), tempfile.TemporaryDirectory() as folder:
        try:
            write(hl, str(path := Path(folder, "code.o")))
        except (hl.HalideError, RuntimeError, TypeError, ValueError) as error:
            raise refusal("compile", str(error)) from None
        cache.write(key, code := path.read_bytes())
    return code


def refusal(action: str, message: str) -> RefusedByHalide:
    reason = message.strip().removeprefix("Error: ").strip()
    return RefusedByHalide(f"Halide would not {action} this schedule: {reason}")
