"""Compiling and running a Func or a Pipeline: `lang`'s only import of a higher layer."""

import functools
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from loopc.ir.directives import HalideEnum
from loopc.ir.errors import HalideError
from loopc.ir.files import write_file
from loopc.ir.target import Target
from loopc.lang.absent import AHEAD_OF_TIME, lacking
from loopc.lang.buffer import Buffer, as_buffer
from loopc.lang.callables import Callable
from loopc.lang.coercion import is_sequence, listed


class StmtOutputFormat(HalideEnum):
    Text = 0
    HTML = 1


@functools.cache
def _jit() -> Any:
    import loopc.api.jit as jit

    return jit


def _is_array(value: Any) -> bool:
    return isinstance(value, Buffer | np.ndarray)


def _buffers(request: Any) -> list[Buffer]:
    """The outputs that a request gives, or none if it gives sizes."""
    if isinstance(request, Buffer):
        return [request]
    if type(request) is list and request and type(request[0]) is int:  # the usual case, quickly
        return []
    items = listed(request) if is_sequence(request) and not _is_array(request) else [request]
    if all(map(_is_array, items)):
        return list(map(as_buffer, items))
    return []


def _name_and_targets(fn_name: Any, target: Any) -> tuple[str, list[Any]]:
    """Some of Halide's methods have an overload that leaves the function's name out."""
    return ("", [fn_name]) if isinstance(fn_name, Target) else (fn_name, [target])


class Runnable:
    """What a Func and a Pipeline have in common."""

    def realize(self, sizes: Any = (), target: Any = None, *, dst: Any = None) -> Any:
        """Compute `sizes` points in Var order and return a Buffer, or a tuple of them.

        Given a Buffer or a list of them instead, fill those.
        """
        request = sizes if dst is None else dst
        if isinstance(request, np.ndarray) and dst is None and self._holds_sizes(request):
            request = request.tolist()
        if given := _buffers(request):
            _jit().realize(self, [buffer.binding for buffer in given], target)
            return None
        made = [Buffer.of(binding) for binding in _jit().realize(self, request, target)]
        return made[0] if len(made) == 1 else tuple(made)

    def _holds_sizes(self, array: np.ndarray[Any, Any]) -> bool:
        """Whether an array is a list of sizes, as in Halide, and cannot be the output itself."""
        algorithm = self._capture().algorithm
        first = algorithm.functions[algorithm.outputs[0]]
        if array.dtype.kind not in "iu" or array.shape != (len(first.args),):
            return False
        return len(first.args) != 1 or [t.dtype for t in first.types] != [array.dtype]

    def compile_jit(self, target: Any = None) -> None:
        """Check the schedule and choose the target. Code is made once the sizes are known."""
        _jit().compile_jit(self, target)

    def compile_to_callable(self, arguments: Sequence[Any], target: Any = None) -> Callable:
        """A function that takes values for these ImageParams and Params, and then the outputs."""
        return Callable(listed(arguments), self._capture(), _jit().compile_jit(self, target))

    def infer_input_bounds(self, dst: Any, target: Any = None) -> None:
        """Give each unset ImageParam a Buffer of zeros over the region that `dst` needs."""
        captured, sizes = self._capture(), dst
        if given := _buffers(dst):
            outputs = [captured.algorithm.functions[name] for name in captured.algorithm.outputs]
            starts = list(accumulate((len(f.types) for f in outputs), initial=0))
            if len(given) != starts.pop():
                raise HalideError("infer_input_bounds needs one Buffer for each output's value.")
            firsts = [given[start].binding for start in starts]
            sizes = [list(zip(mins, array.shape[::-1], strict=True)) for array, mins in firsts]
            sizes = sizes if len(sizes) > 1 else sizes[0]
        for name, binding in _jit().input_regions(self, sizes, target).items():
            captured.images[name].set(Buffer.of(binding))

    def infer_arguments(self) -> list[Any]:
        """The ImageParams and then the Params that the pipeline uses, each in order of name."""
        captured = self._capture()
        named = [*sorted(captured.images.items()), *sorted(captured.params.items())]
        return [source for _, source in named if not isinstance(source, Buffer)]

    def _capture(self) -> Any:
        return _jit().capture(self)

    def _snapshot(self) -> Any:
        return _jit().take_snapshot(self)

    def _replace_directives(self, directives: Any) -> None:
        _jit().replace_directives(self, directives)

    def print_loop_nest(self) -> None:
        print(_jit().loop_nest_text(self))

    def compile_to_lowered_stmt(
        self,
        filename: str | Path,
        arguments: Sequence[Any] = (),
        fmt: StmtOutputFormat = StmtOutputFormat.Text,
        target: Any = None,
    ) -> None:
        """Write the lowered program to a file."""
        import html

        text = _jit().lowered_text(self, target)
        if fmt is StmtOutputFormat.HTML:
            text = f'<!doctype html>\n<meta charset="utf-8">\n<pre>{html.escape(text)}</pre>\n'
        write_file(filename, text)

    compile_to_conceptual_stmt = compile_to_lowered_stmt

    def compile_to_static_library(
        self,
        filename_prefix: str | Path,
        arguments: Sequence[Any],
        fn_name: str = "",
        target: Any = None,
    ) -> None:
        """Write a `.h` and a `.a` file, for a C function that serves any size."""
        paths = {"header": f"{filename_prefix}.h", "archive": f"{filename_prefix}.a"}
        _jit().compile_to(self, paths, arguments, fn_name, [target])

    def compile_to_multitarget_static_library(
        self, filename_prefix: str | Path, arguments: Sequence[Any], targets: Sequence[Any]
    ) -> None:
        """A static library that runs the first of these x86 targets that the CPU supports."""
        paths = {"header": f"{filename_prefix}.h", "archive": f"{filename_prefix}.a"}
        _jit().compile_to(self, paths, arguments, "", targets)

    def compile_to_file(
        self,
        filename_prefix: str | Path,
        arguments: Sequence[Any],
        fn_name: str = "",
        target: Any = None,
    ) -> None:
        """Write a `.h` and a `.o` file, for a C function that serves any size."""
        paths = {"header": f"{filename_prefix}.h", "object": f"{filename_prefix}.o"}
        _jit().compile_to(self, paths, arguments, fn_name, [target])

    def compile_to_header(
        self, filename: str | Path, arguments: Sequence[Any], fn_name: str = "", target: Any = None
    ) -> None:
        """Write the header of the function that `compile_to_object` writes."""
        _jit().compile_to(self, {"header": filename}, arguments, fn_name, [target])

    def compile_to_object(
        self, filename: str | Path, arguments: Sequence[Any], fn_name: Any = "", target: Any = None
    ) -> None:
        """Write an object file, with a C function that serves any size."""
        _jit().compile_to(
            self, {"object": filename}, arguments, *_name_and_targets(fn_name, target)
        )

    def compile_to_assembly(
        self, filename: str | Path, arguments: Sequence[Any], fn_name: Any = "", target: Any = None
    ) -> None:
        """Write the assembly of what `compile_to_object` writes."""
        _jit().compile_to(
            self, {"assembly": filename}, arguments, *_name_and_targets(fn_name, target)
        )

    def compile_to_llvm_assembly(
        self, filename: str | Path, arguments: Sequence[Any], fn_name: Any = "", target: Any = None
    ) -> None:
        """Write the LLVM IR of what `compile_to_object` writes."""
        _jit().compile_to(
            self, {"llvm_ir": filename}, arguments, *_name_and_targets(fn_name, target)
        )

    compile_to = lacking("compile_to", AHEAD_OF_TIME)
    compile_to_c = lacking("compile_to_c", AHEAD_OF_TIME)
    compile_to_bitcode = lacking("compile_to_bitcode", "Use `compile_to_llvm_assembly`.")
    compile_to_module = lacking("compile_to_module", AHEAD_OF_TIME)
    compile_to_multitarget_object_files = lacking(
        "compile_to_multitarget_object_files", "Use `compile_to_multitarget_static_library`."
    )
