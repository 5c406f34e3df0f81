"""A library's `halide_filter_metadata_t`, from which a program can learn its arguments."""

import struct

from loopc.aot import abi
from loopc.aot.call import NULL
from loopc.aot.constants import data, string
from loopc.aot.library import Argument, Kind, Library
from loopc.codegen.llvm.function import Module, Value
from loopc.ir.expr import evaluate
from loopc.ir.target import TargetFeature
from loopc.ir.types import passed_as
from loopc.runtime.events import cell_format

_VERSION = 1
_HANDLE = abi.TYPE_CODES.index("handle") | 64 << 8 | 1 << 16
# The name, kind, rank and type; a scalar's default, min, max and estimate; a buffer's estimates.
_ARGUMENT = "{ ptr, i32, i32, i32, ptr, ptr, ptr, ptr, ptr }"


def metadata(module: Module, library: Library) -> Value:
    def row(label: str, kind: Kind, rank: int, type_word: int, limits: list[Value]) -> str:
        numbers = (f"i32 {number}" for number in (kind.value, rank, type_word))
        fields = string(module, label), *numbers, NULL, *limits, NULL
        return f"{_ARGUMENT} {{ {', '.join(map(str, fields))} }}"

    rows = [
        row(a.label, a.kind, len(a.dimensions), _passed_type(a), _limits(module, library, a))
        for a in library.arguments
    ]
    if library.has(TargetFeature.UserContext):
        rows.insert(0, row("__user_context", Kind.SCALAR, 0, _HANDLE, [NULL] * 3))
    targets = string(module, ",".join(map(str, library.targets)))
    head = f"i32 {_VERSION}, i32 {len(rows)}, ptr @metadata.arguments"
    module.functions += [
        f"@metadata.arguments = private constant [{len(rows)} x {_ARGUMENT}] [{', '.join(rows)}]",
        "@metadata.head = private constant { i32, i32, ptr, ptr, ptr } "
        f"{{ {head}, {targets}, {string(module, library.name)} }}",
    ]
    return Value("ptr", "@metadata.head")


def _passed_type(argument: Argument) -> int:
    is_scalar = argument.kind is Kind.SCALAR
    return abi.type_word(passed_as(argument.type) if is_scalar else argument.type)


def _limits(module: Module, library: Library, argument: Argument) -> list[Value]:
    """The min, the max and the estimate, where they are constants."""
    if argument.kind is not Kind.SCALAR or argument.name is None:
        return [NULL] * 3
    declared = library.algorithm.parameters[argument.name]
    ends = (None if end is None else evaluate(end) for end in (declared.min, declared.max))
    cell = struct.Struct("<" + cell_format([argument.type]))
    return [
        NULL if n is None else data(module, cell.pack(n), 8) for n in (*ends, declared.estimate)
    ]
