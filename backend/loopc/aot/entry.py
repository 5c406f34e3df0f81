"""A library as one LLVM module, from its public functions down to its steps.

`name` and `name_argv` call `entry.reporting`, which gives a failure's message to `halide_error`.
That and `name_try_argv` call `entry.dispatch`, which checks the arguments and chooses a version.
Then `version.N.query` answers a bounds query, or `version.N.run` checks the layouts and runs.
"""

from typing import NamedTuple

from loopc.aot import abi, checks
from loopc.aot.binding import bind
from loopc.aot.call import ARGS, MESSAGE, NULL, CallWriter
from loopc.aot.library import Kind, Library, name_is_taken
from loopc.aot.linking import linked_text
from loopc.aot.machines import attributes, baseline, is_supported
from loopc.aot.metadata import metadata
from loopc.aot.query import answer_query
from loopc.aot.runtime import add_runtime
from loopc.aot.steps import run_steps
from loopc.codegen.llvm.function import Function, Module, Value, constant, scalar_type
from loopc.ir.target import TargetFeature
from loopc.ir.types import BOOL, passed_as
from loopc.runtime.llvm import ParsedModule

_SUCCESS = constant("i32", 0)


class LibraryModule(NamedTuple):
    parsed: ParsedModule
    symbols: list[str]  # what it exports, by their C names


def library_module(library: Library) -> LibraryModule:
    module, name = Module(), library.name
    exported = add_runtime(module, library.targets[0])
    for number, (target, _, program) in enumerate(library.versions):
        w = CallWriter(module, library)
        bind(w, program)
        w.finish(f"version.{number}.run", run_steps(w, program, target), attributes(target))
        if not library.has(TargetFeature.NoBoundsQuery):
            w = CallWriter(module, library)
            answer_query(w, program)
            w.finish(f"version.{number}.query", _SUCCESS, attributes(target))
    _write_dispatch(CallWriter(module, library))
    _write_reporting(CallWriter(module, library))
    public = [name, f"{name}_argv", f"{name}_try_argv", f"{name}_metadata"]
    if not {*module.declarations, *exported}.isdisjoint(public):
        raise name_is_taken(name, "the library's runtime")
    _write_plain(Function(module), library)
    module.functions += [
        f"define i32 @{name}_argv({ARGS}) uwtable {{\n"
        f"  %status = call i32 @entry.reporting({ARGS})\n  ret i32 %status\n}}",
        f"define i32 @{name}_try_argv({ARGS}, {MESSAGE}) nounwind {{\n"
        f"  %status = call i32 @entry.dispatch({ARGS}, {MESSAGE})\n  ret i32 %status\n}}",
        f"define ptr @{name}_metadata() nounwind {{\n  ret {metadata(module, library)}\n}}",
    ]
    parsed = ParsedModule(linked_text(module), baseline(library.targets[0]), for_jit=False)
    return LibraryModule(parsed, [*public, *exported])


def _write_dispatch(w: CallWriter) -> None:
    library = w.library
    checks.check_readable(w)
    if not library.has(TargetFeature.NoBoundsQuery):
        asked = constant("i1", 0)
        for buffer in library.buffers:
            asked = w.f.binary("or", asked, w.is_query(buffer))
        with w.when(asked):
            _choose_version(w, "query")
    for buffer in library.buffers:
        checks.check_data(w, buffer)
    with w.when(checks.has_nothing_to_do(w)):
        w.leave(_SUCCESS)
    checks.check_declared(w)
    for output in library.outputs:
        checks.check_no_overlap(w, output)
    _choose_version(w, "run")
    w.finish("entry.dispatch", _SUCCESS)


def _choose_version(w: CallWriter, action: str) -> None:
    f = w.f
    for number, (target, condition, _) in enumerate(w.library.versions):
        with w.when(f.binary("and", is_supported(f, target), w.value(w.lowered(condition)))):
            call = f.call_text("i32", f"version.{number}.{action}", ARGS, MESSAGE)
            w.leave(f.effect("i32", call))
    w.refuse(
        abi.Error.GENERIC_ERROR,
        f"This CPU lacks instructions of {w.library.targets[-1]}, which the library was built for. "
        'Build it for an older target too, such as "x86-64-sse41".',
    )


def _write_reporting(w: CallWriter) -> None:
    f = w.f
    f.entry.append(f"  {MESSAGE.ref} = alloca [{abi.MESSAGE_BYTES} x i8]")
    status = f.effect("i32", f.call_text("i32", "entry.dispatch", ARGS, MESSAGE))
    with w.when(f.compare("icmp ne", status, _SUCCESS)):
        f.call("halide_error", w.user_context(), MESSAGE, attributes="")
    f.line(f"  ret {status}")
    f.finish(f"define internal i32 @entry.reporting({ARGS}) uwtable")


def _write_plain(f: Function, library: Library) -> None:
    """The function with C's own parameters, which it passes on as `name_argv` takes them."""
    kinds = [(NULL.type, True)] * library.has(TargetFeature.UserContext)
    for a in library.arguments:
        scalar = "i8" if a.type == BOOL else scalar_type(passed_as(a.type))
        kinds.append((scalar, True) if a.kind is Kind.SCALAR else (NULL.type, False))
    args = f.at_entry("ptr", f"alloca [{len(kinds)} x ptr]")
    parameters = [Value(type_, f"%arg{n}") for n, (type_, _) in enumerate(kinds)]
    for n, (given, (_, by_address)) in enumerate(zip(parameters, kinds, strict=True)):
        if by_address:
            f.store(given, cell := f.at_entry("ptr", "alloca i64"), 8, args)
            given = cell
        f.store(given, f.offset(args, "ptr", constant("i64", n)), 8, args)
    f.line(f"  ret {f.effect('i32', f'call i32 @entry.reporting({args})')}")
    f.finish(f"define i32 @{library.name}({', '.join(map(str, parameters))}) uwtable")
