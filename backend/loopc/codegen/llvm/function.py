"""The text of one LLVM function, with each instruction hoisted as far out as it can go."""

import re
import struct
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from loopc.ir.types import Type

_WIDE_VECTOR = re.compile(r"<(\d\d+) x ")


class Value(NamedTuple):
    type: str
    ref: str
    level: int = 0  # the scope that defines it, counted from the outermost

    def __str__(self) -> str:
        return f"{self.type} {self.ref}"

    @property
    def element(self) -> str:
        """`float`, for `<8 x float>` and for `float`."""
        return self.type[self.type.index("x") + 2 : -1] if self.type[0] == "<" else self.type


def scalar_type(type_: Type) -> str:
    """A 16-bit float is held as its bits, so that LLVM never calls a library to work on one."""
    if type_.is_float and not type_.is_half:
        return "float" if type_.bits == 32 else "double"
    return f"i{type_.bits}"


def vector_type(element: str, lanes: int) -> str:
    """No lanes means a scalar."""
    return f"<{lanes} x {element}>" if lanes else element


def constant(element: str, number: Any, lanes: int = 0) -> Value:
    text = f"0x{struct.pack('>d', number).hex()}" if element[0] != "i" else str(number)
    if lanes:
        return Value(f"<{lanes} x {element}>", f"splat ({element} {text})")
    return Value(element, text)


def wrapped(element: str, number: int, lanes: int = 0) -> Value:
    """A constant, wrapped to fit a signed integer type."""
    half = 1 << int(element[1:]) - 1
    return constant(element, (number + half) % (2 * half) - half, lanes)


def suffix(type_: str) -> str:
    """How an intrinsic's name spells a type: `<8 x float>` is `v8f32`."""
    text = type_.replace("float", "f32").replace("double", "f64")
    return f"v{text[1:-1].replace(' x ', '')}" if text[0] == "<" else text


def weights(yes: int, no: int) -> str:
    """To end a branch with, so that registers are allocated for its usual side."""
    return f', !prof !{{!"branch_weights", i32 {yes}, i32 {no}}}'


@dataclass
class _Scope:
    writes: frozenset[Hashable]  # the memory that is written anywhere inside
    floor: int  # the outermost level that an instruction may be hoisted to
    load_floor: int  # the same for a load, which must not leave a loop that may be empty
    lines: list[str] = field(default_factory=list)
    known: list[str] = field(default_factory=list)
    location: str = ""  # of the scope that is open inside it, for what is hoisted out of that


class Module:
    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self.functions: list[str] = []

    def text(self) -> str:
        return "\n".join([*self.functions, *self.declarations.values(), ""])


class Function:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.entry: list[str] = []
        self.location = ""  # the metadata that ends each instruction, if there is a line table
        self._scopes = [_Scope(frozenset(), 0, 0)]
        self._known: dict[str, Value] = {}
        self._loads: dict[Hashable, list[str]] = {}
        self._count = 0

    @property
    def level(self) -> int:
        return len(self._scopes) - 1

    def fresh(self, stem: str = "v") -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def line(self, text: str) -> None:
        self._scopes[-1].lines.append(text)

    def effect(self, type_: str, text: str) -> Value:
        """An instruction that is neither hoisted nor shared."""
        value = Value(type_, f"%{self.fresh()}", self.level)
        self.line(f"  {value.ref} = {text}{self.location}")
        return value

    def at_entry(self, type_: str, text: str) -> Value:
        value = Value(type_, f"%{self.fresh()}")
        self.entry.append(f"  {value.ref} = {text}")
        return value

    def move_to_entry(self) -> None:
        """Put the lines so far, which must have no branches, before those that `at_entry` adds."""
        self.entry += self._scopes[0].lines
        self._scopes[0].lines = []

    def pure(self, type_: str, text: str, level: int) -> Value:
        """An instruction that may run anywhere from scope `level` inwards."""
        if (value := self._known.get(text)) is None:
            level = max(level, self._scopes[-1].floor)
            self._count += 1
            value = self._known[text] = Value(type_, f"%v{self._count}", level)
            scope = self._scopes[level]
            location = self.location if scope is self._scopes[-1] else scope.location
            scope.lines.append(f"  {value.ref} = {text}{location}")
            scope.known.append(text)
        return value

    def freeze(self, value: Value) -> Value:
        return self.pure(value.type, f"freeze {value}", value.level)

    def binary(self, name: str, a: Value, b: Value) -> Value:
        return self.pure(a.type, f"{name} {a.type} {a.ref}, {b.ref}", max(a.level, b.level))

    def compare(self, name: str, a: Value, b: Value) -> Value:
        type_ = f"{a.type[: a.type.index('x') + 2]}i1>" if a.type[0] == "<" else "i1"
        return self.pure(type_, f"{name} {a}, {b.ref}", max(a.level, b.level))

    def select(self, test: Value, a: Value, b: Value) -> Value:
        return self.pure(a.type, f"select {test}, {a}, {b}", max(test.level, a.level, b.level))

    def convert(self, name: str, a: Value, type_: str) -> Value:
        return a if a.type == type_ else self.pure(type_, f"{name} {a} to {type_}", a.level)

    def resize(self, a: Value, element: str, lanes: int = 0, *, signed: bool = True) -> Value:
        """Extend or truncate an integer."""
        if a.type == element:
            return a
        grows = int(element[1:]) > int(a.element[1:])
        name = ("sext" if signed else "zext") if grows else "trunc"
        return self.convert(name, a, vector_type(element, lanes))

    def shuffle(self, a: Value, b: Value | None, picks: Sequence[int]) -> Value:
        mask = ", ".join([f"i32 {pick}" for pick in picks])
        type_ = vector_type(a.element, len(picks))
        b = b or Value(a.type, "poison")
        text = f"shufflevector {a}, {b}, <{len(picks)} x i32> <{mask}>"
        return self.pure(type_, text, max(a.level, b.level))

    def broadcast(self, a: Value, lanes: int) -> Value:
        type_ = f"<{lanes} x {a.type}>"
        if a.ref[0] != "%":
            return Value(type_, f"splat ({a})")
        one = self.pure(type_, f"insertelement {type_} poison, {a}, i32 0", a.level)
        text = f"shufflevector {one}, {type_} poison, <{lanes} x i32> zeroinitializer"
        return self.pure(type_, text, one.level)

    def lane(self, a: Value, lane: int) -> Value:
        return self.pure(a.element, f"extractelement {a}, i32 {lane}", a.level)

    def from_lanes(self, lanes: list[Value]) -> Value:
        result = Value(f"<{len(lanes)} x {lanes[0].type}>", "poison")
        for i, lane in enumerate(lanes):
            text = f"insertelement {result}, {lane}, i32 {i}"
            result = self.pure(result.type, text, max(result.level, lane.level))
        return result

    def call_text(self, type_: str, name: str, *args: Value, attributes: str = "nounwind") -> str:
        if name not in self.module.declarations:
            types = ", ".join(arg.type for arg in args)
            self.module.declarations[name] = f"declare {type_} @{name}({types}) {attributes}"
        return f"call {type_} @{name}({', '.join(map(str, args))})"

    def call(self, name: str, *args: Value, attributes: str = "nounwind") -> None:
        """A call that has no result."""
        self.line(f"  {self.call_text('void', name, *args, attributes=attributes)}{self.location}")

    def intrinsic(self, name: str, *args: Value) -> Value:
        """An LLVM intrinsic that gives the type of its first operand."""
        text = self.call_text(args[0].type, f"llvm.{name}.{suffix(args[0].type)}", *args)
        return self.pure(args[0].type, text, max(arg.level for arg in args))

    def offset(self, pointer: Value, element: str, count: Value) -> Value:
        if count.ref == "0":
            return pointer
        text = f"getelementptr {element}, {pointer}, {count}"
        return self.pure(pointer.type, text, max(pointer.level, count.level))

    def load(self, type_: str, pointer: Value, align: int, memory: Hashable) -> Value:
        """A load, moved out of the loops that do not write `memory` and are sure to run."""
        return self._read(type_, f"load {type_}, {pointer}, align {align}", pointer.level, memory)

    def hoisted_call(self, type_: str, name: str, args: Sequence[Value], memory: Hashable) -> Value:
        """A call that is shared and moved just as a load from `memory` is."""
        text = self.call_text(type_, name, *args)
        return self._read(type_, text, max(arg.level for arg in args), memory)

    def _read(self, type_: str, text: str, lowest: int, memory: Hashable) -> Value:
        if (value := self._known.get(text)) is None:
            level, lowest = self.level, max(lowest, self._scopes[-1].load_floor)
            while level > lowest and memory not in self._scopes[level].writes:
                level -= 1
            value = self.pure(type_, text, level)
            self._loads.setdefault(memory, []).append(text)
        return value

    def reading(self, type_: str, name: str, args: Sequence[Value], memory: Hashable) -> Value:
        """A call that only reads `memory`. It is shared like a load, but not moved."""
        self._loads.setdefault(memory, []).append(text := self.call_text(type_, name, *args))
        return self.pure(type_, text, self.level)

    def store(self, value: Value, pointer: Value, align: int, memory: Hashable) -> None:
        self.line(f"  store {value}, {pointer}, align {align}{self.location}")
        self.forget(memory)

    def forget(self, memory: Hashable) -> None:
        """Earlier loads from `memory` may no longer be reused."""
        for text in self._loads.pop(memory, ()):
            self._known.pop(text, None)

    @contextmanager
    def _scope(self, writes: frozenset[Hashable], floor: int, load_floor: int) -> Iterator[None]:
        self._scopes[-1].location = self.location
        self._scopes.append(_Scope(writes, floor, load_floor))
        yield
        done = self._scopes.pop()
        for text in done.known:
            self._known.pop(text, None)
        self._scopes[-1].lines += done.lines

    @contextmanager
    def branch(self, label: str, then: str) -> Iterator[None]:
        """Code that starts at `label` and goes on to `then`. Nothing is moved out of it."""
        with self._scope(frozenset(), self.level + 1, self.level + 1):
            self.line(f"{label}:")
            yield
            self.line(f"  br label %{then}")

    @contextmanager
    def loop(
        self, start: Value, stop: Value, writes: frozenset[Hashable], *, may_be_empty: bool
    ) -> Iterator[Value]:
        name, outer = self.fresh("loop"), self._scopes[-1]
        runs = self.compare("icmp slt", start, stop).ref if may_be_empty else "true"
        for memory in writes:
            self.forget(memory)
        load_floor = self.level + 1 if may_be_empty else outer.load_floor
        # The outer of the two scopes runs once, and only if the loop does.
        with self._scope(frozenset(), outer.floor, load_floor):
            self.line(f"  br i1 {runs}, label %{name}.in, label %{name}.end\n{name}.in:")
            with self._scope(writes, outer.floor, load_floor):
                self.line(f"  br label %{name}.pre\n{name}.pre:\n  br label %{name}\n{name}:")
                incoming = f"[{start.ref}, %{name}.pre], [%{name}.next, %{name}.again]"
                self.line(f"  %{name}.i = phi {start.type} {incoming}")
                yield Value(start.type, f"%{name}.i", self.level)
                at = self.location
                self.line(
                    f"  br label %{name}.again\n{name}.again:\n"
                    f"  %{name}.next = add nsw {start.type} %{name}.i, 1{at}\n"
                    f"  %{name}.more = icmp ne {start.type} %{name}.next, {stop.ref}{at}\n"
                    f"  br i1 %{name}.more, label %{name}, label %{name}.end{at}\n{name}.end:"
                )

    def finish(self, header: str, longest_block: int = 0) -> None:
        lines = self._scopes[0].lines
        if 8 * len(lines) > longest_block > 0:
            lines = list(self._in_blocks(lines, longest_block))
        self.module.functions.append("\n".join([f"{header} {{", *self.entry, *lines, "}"]))

    def _in_blocks(self, lines: list[str], longest: int) -> Iterator[str]:
        """Split long blocks after a store. An empty `callbr` costs nothing, and LLVM keeps it."""
        length = 0
        for line in lines:
            yield line
            length = 0 if line[-1] == ":" else length + 1
            if lanes := _WIDE_VECTOR.search(line):
                length += int(lanes[1]) // 32
            if length > longest and line.startswith("  store"):
                length, label = 0, self.fresh("cut")
                yield f'  callbr void asm "", ""() to label %{label} []\n{label}:'
