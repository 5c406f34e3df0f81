"""Writes a function that reads the arguments of one call, and may refuse them.

Each is `i32 (ptr args, ptr message)`. As for Halide's `_argv` functions, `args` holds the address
of each buffer and scalar. A refusal fills `message` and returns an error code.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce

from loopc.aot import abi
from loopc.aot.constants import Number, Part, write_message
from loopc.aot.library import Argument, Library
from loopc.codegen.llvm.expressions import Expressions
from loopc.codegen.llvm.function import Function, Module, Value, constant, scalar_type
from loopc.codegen.passes.halves import converted
from loopc.ir import build, index
from loopc.ir.expr import FALSE, TRUE, Expr, node, rewrite
from loopc.ir.layout import SHAPE_FIELDS, Shape
from loopc.ir.ops import Op
from loopc.ir.program import Storage
from loopc.ir.symbols import SymbolId, symbol
from loopc.ir.target import TargetFeature
from loopc.ir.types import BOOL, I32, LIMITS, Type, passed_as
from loopc.lowering.halves import in_float32

ARGS, MESSAGE = Value("ptr", "%args"), Value("ptr", "%message")
NULL = Value("ptr", "null")
_UNCHECKED = -1  # the serial of a symbol that stands for a buffer's field, whatever that holds


def shape_of(storage: Storage) -> Shape:
    return storage.mins, storage.extent_exprs, storage.stride_exprs


def given_shape(argument: Argument) -> Shape:
    """What the caller's buffer says."""
    assert argument.name is not None
    mins, extents, strides = (
        tuple(
            symbol(SymbolId(argument.name, field, d, argument.element, _UNCHECKED), *LIMITS[I32], 0)
            for d in range(len(argument.dimensions))
        )
        for field in SHAPE_FIELDS
    )
    return mins, extents, strides


def parameter(name: str, type_: Type) -> Expr:
    return node(Op.PARAM, type_, (), name)


class CallWriter:
    def __init__(self, module: Module, library: Library) -> None:
        self.library = library
        self.f = Function(module)
        self.symbols: dict[SymbolId, Value] = {}
        self._code = Expressions(self.f, self._given)

    def finish(self, name: str, status: Value, attributes: str = "") -> None:
        self.f.line(f"  ret {status}")
        self.f.finish(f"define internal i32 @{name}({ARGS}, {MESSAGE}) nounwind {attributes}")

    def load(self, type_: str, pointer: Value, offset: int = 0) -> Value:
        return self.f.load(type_, self.f.offset(pointer, "i8", constant("i64", offset)), 1, ARGS)

    def address(self, argument: Argument) -> Value:
        """Of its `halide_buffer_t`, or of its value."""
        return self.load("ptr", ARGS, 8 * self.library.position(argument))

    def field(self, argument: Argument, type_: str, offset: int) -> Value:
        return self.load(type_, self.address(argument), offset)

    def shape_field(self, argument: Argument, field: str, d: int) -> Value:
        """The address of a min, an extent or a stride."""
        offset = abi.DIMENSION_BYTES * d + 4 * SHAPE_FIELDS.index(field)
        dimensions = self.field(argument, "ptr", abi.DIMENSIONS)
        return self.f.offset(dimensions, "i8", constant("i64", offset))

    def is_query(self, argument: Argument) -> Value:
        no_host = self.f.compare("icmp eq", self.field(argument, "ptr", abi.HOST), NULL)
        device = self.field(argument, "i64", abi.DEVICE)
        return self.f.binary("and", no_host, self.f.compare("icmp eq", device, constant("i64", 0)))

    def scalar(self, name: str) -> Value:
        argument = self.library.argument(name)
        if argument.type == BOOL:
            return self.f.compare("icmp ne", self.field(argument, "i8", 0), constant("i8", 0))
        return self.field(argument, scalar_type(passed_as(argument.type)), 0)

    def user_context(self) -> Value:
        if not self.library.has(TargetFeature.UserContext):
            return NULL
        return self.load("ptr", self.load("ptr", ARGS))

    def _given(self, leaf: Storage | Expr | int) -> Value:
        assert isinstance(leaf, Expr)
        if leaf.op is Op.ARG:
            return self.scalar(leaf.value)
        name, field, d, element, serial = leaf.value.id
        if serial != _UNCHECKED:
            return self.symbols[leaf.value.id]
        pointer = self.shape_field(self.library.argument(name, element), field, d)
        return self.f.resize(self.load("i32", pointer), "i64")

    def lowered(self, e: Expr, shapes: Mapping[str, Shape] | None = None) -> Expr:
        """An algorithm's expression over shapes and Params. `shapes` stand in for the given."""

        def shape(name: str) -> Shape:
            if name in self.library.embedded:
                storages = self.library.versions[0].program.storages
                return shape_of(next(s for s in storages if s.name == name))
            return (shapes or {}).get(name) or given_shape(self.library.argument(name))

        def change(e: Expr, args: tuple[Expr, ...]) -> Expr:
            match e.op:
                case Op.SHAPE:
                    name, d, field = e.value
                    return build.cast(I32, shape(name)[SHAPE_FIELDS.index(field)][d])
                case Op.PARAM:
                    return node(Op.ARG, e.type, (), e.value)
                case Op.STRICT | Op.PRINT | Op.REQUIRE:
                    return args[0]
            return build.rebuild(e, args)

        return rewrite(in_float32([e]), change)[0]

    def value(self, e: Expr) -> Value:
        def change(e: Expr, args: tuple[Expr, ...]) -> Expr:
            e = build.rebuild(e, args)
            return converted(e, has_float16=False) if e.op is Op.CAST else e

        self._code.start_statement()  # an earlier value may belong to a branch that has ended
        return self._code.value(rewrite([e], change)[0])

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        name = self.f.fresh("when")
        self.f.line(f"  br {condition}, label %{name}, label %{name}.end")
        with self.f.branch(name, f"{name}.end"):
            yield
        self.f.line(f"{name}.end:")

    def leave(self, status: Value) -> None:
        self.f.line(f"  ret {status}\n{self.f.fresh('unreached')}:")

    def refuse(self, error: abi.Error, *parts: Part | Expr) -> None:
        shown = [self._number(p) if isinstance(p, Expr) else p for p in parts]
        write_message(self.f, MESSAGE, abi.MESSAGE_BYTES, [f"{self.library.name}: ", *shown])
        self.leave(constant("i32", error.value))

    def require(self, condition: Expr | Value, error: abi.Error, *parts: Part | Expr) -> None:
        if condition is not TRUE:
            holds = self.value(condition) if isinstance(condition, Expr) else condition
            with self.when(self.f.binary("xor", holds, constant("i1", 1))):
                self.refuse(error, *parts)

    def _number(self, e: Expr) -> Number:
        e = build.cast(passed_as(e.type), e)
        return Number(self.value(e), e.type)


def either(a: Expr, b: Expr) -> Expr:
    return build.binary(Op.OR, a, b)


def is_empty(buffer: Argument) -> Expr:
    return reduce(either, (index.equal(n, index.ZERO) for n in given_shape(buffer)[1]), FALSE)


def is_unused(buffer: Argument, field: str, d: int) -> Expr:
    """A stride may be anything along an extent of 1, or in an empty array."""
    if field != "stride":
        return FALSE
    return either(index.equal(given_shape(buffer)[1][d], index.ONE), is_empty(buffer))
