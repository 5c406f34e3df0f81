"""The variables that hold a kernel's storages, and how each is loaded and stored."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from loopc.codegen.accumulation import accumulation
from loopc.codegen.gpu.kernel import GpuKernel
from loopc.codegen.wgsl.values import (
    Value,
    bitcast,
    call,
    held_as,
    infix,
    literal,
    prefix,
    resized,
    type_name,
    unsigned,
    wrapped,
)
from loopc.ir.adapter import FLOAT32_ATOMICS, Adapter
from loopc.ir.expr import Expr
from loopc.ir.ops import Op
from loopc.ir.program import Allocate, Block, Storage, Store, statements
from loopc.ir.types import BOOL, F32, I32, U8, U32, Type
from loopc.lowering.gpu.webgpu import WORD_BYTES, atomic_storages, unpacked_bytes

#: Gives a value a name, so that it can be repeated.
Named = Callable[[Value], Value]
_ATOMICS = {
    op: f"atomic{op.name.title()}" for op in (Op.ADD, Op.AND, Op.OR, Op.XOR, Op.MIN, Op.MAX)
}


@dataclass(frozen=True)
class Place:
    """Where a storage lies: in the array `name`, with the value at its mins as number `first`."""

    name: str
    type: Type  # of the storage
    cell: Type  # of the array's elements
    first: int = 0
    count: int | None = None  # of those elements, if the shader fixes it
    is_atomic: bool = False
    is_packed: bool = False

    @property
    def array(self) -> str:
        cell = f"atomic<{type_name(self.cell)}>" if self.is_atomic else type_name(self.cell)
        return f"array<{cell}>" if self.count is None else f"array<{cell}, {self.count}>"

    @property
    def _values_a_cell(self) -> int:
        return WORD_BYTES // self.type.bytes if self.is_packed else 1

    def position(self, offset: Expr, value: Value) -> Value:
        """A constant outside the array is an error in WGSL, even in code that never runs."""
        if offset.op is Op.CONST:
            last = self.count * self._values_a_cell - 1 if self.count else 2**31 - 1
            return literal(I32, min(max(offset.value + self.first, 0), last))
        return infix(value, "+", literal(I32, self.first)) if self.first else value

    def element(self, position: Value) -> str:
        if self.is_packed:
            position = infix(position, ">>", literal(U32, self._values_a_cell.bit_length() - 1))
        return f"{self.name}[{position}]"

    def _lowest_bit(self, position: Value) -> Value:
        part = call("u32", infix(position, "&", literal(I32, self._values_a_cell - 1)))
        return infix(part, "*", literal(U32, 8 * self.type.bytes))

    def load(self, position: Value, named: Named) -> Value:
        at = named(position) if self.is_packed else position
        element = self.element(at)
        cell = call("atomicLoad", f"&{element}") if self.is_atomic else Value(element)
        return self.decoded(infix(cell, ">>", self._lowest_bit(at)) if self.is_packed else cell)

    def decoded(self, cell: Value) -> Value:
        """In a buffer, a narrow value's other bits may be anything, as after an atomic sum."""
        if self.count is not None and not self.is_atomic and self.type != BOOL:
            return bitcast(cell, self.cell, self.type)
        return from_word(cell, self.cell, self.type)

    def encoded(self, value: Value) -> Value:
        if self.type == BOOL:
            return resized(call("u32", value), U32, self.cell)
        return bitcast(value, self.type, self.cell)

    def store(self, position: Value, value: Value, named: Named) -> list[str]:
        """Threads may store one value to one point, so no bit that it keeps is ever cleared."""
        cell = self.encoded(value)
        if not self.is_packed:
            element = self.element(position)
            return [
                f"atomicStore(&{element}, {cell});" if self.is_atomic else f"{element} = {cell};"
            ]
        at, mask = named(position), literal(U32, (1 << 8 * self.type.bytes) - 1)
        shift, word = named(self._lowest_bit(at)), f"&{self.element(at)}"
        bits = named(infix(infix(cell, "&", mask), "<<", shift))
        kept = infix(prefix("~", infix(mask, "<<", shift)), "|", bits)
        return [f"atomicAnd({word}, {kept});", f"atomicOr({word}, {bits});"]

    def atomic_function(self, op: Op) -> str | None:
        """WGSL's function that combines an operand into a value here, if it has one."""
        if self.cell != cell_type(self.type) or self.type == BOOL or self.type.is_half:
            return None
        return None if self.type.bits < 32 and op in (Op.MIN, Op.MAX) else _ATOMICS.get(op)


def cell_type(type_: Type) -> Type:
    return U32 if type_ == BOOL else held_as(type_)


def from_word(word: Value, cell: Type, type_: Type) -> Value:
    if type_ == BOOL:
        return call("bool", wrapped(bitcast(word, cell, U32), U8))
    return wrapped(bitcast(word, cell, type_), type_)


class Memory:
    """`written` has each storage that any launch writes, and `name` makes an identifier."""

    def __init__(
        self,
        kernel: GpuKernel,
        body: Block,
        written: Collection[Storage],
        adapter: Adapter,
        name: Callable[[str], str],
    ) -> None:
        self._name, self._atomic = name, atomic_storages(kernel.launch.body)
        self.places: dict[Storage, Place] = {}
        self.module_lines: list[str] = []
        self.function_lines: list[str] = []
        for binding, storage in enumerate(kernel.buffers, 1):
            place = self._place([storage], None)
            if storage not in written and storage.type.bytes < WORD_BYTES:
                place = replace(place, cell=U32, is_packed=True)
            elif FLOAT32_ATOMICS in adapter.features and _is_summed(storage, body):
                place = replace(place, cell=F32)
            self.places[storage] = replace(place, first=-storage.span.lo.value)
            access = "read_write" if storage in kernel.written else "read"
            self.module_lines.append(
                f"@group(0) @binding({binding}) var<storage, {access}> {place.name}: {place.array};"
            )
        for group, span in _overlapping(kernel.launch.shared):
            self._share(group, span, kernel.launch.shared)
        held = (x for s in statements(body) if isinstance(s, Allocate) for x in s.storages)
        for storage in dict.fromkeys((*kernel.launch.private, *held)):
            place = self._place([storage], max(storage.bytes // storage.type.bytes, 1))
            self.places[storage] = place = replace(
                place, cell=cell_type(storage.type), is_atomic=False
            )
            self.function_lines.append(f"var {place.name}: {place.array};")

    def _share(self, group: list[Storage], whole: range, spans: Mapping[Storage, range]) -> None:
        size = cell_type(group[0].type).bytes
        place = self._place(group, max(-(-len(whole) // size), 1))
        if is_packed := len(spans[group[0]]) < unpacked_bytes(group[0]):
            place = replace(place, cell=U32, is_atomic=True, is_packed=True)
        self.module_lines.append(f"var<workgroup> {place.name}: {place.array};")
        for storage in group:
            first = (spans[storage].start - whole.start) // (
                storage.type.bytes if is_packed else size
            )
            self.places[storage] = replace(place, type=storage.type, first=first)

    def _place(self, group: list[Storage], count: int | None) -> Place:
        """Storages of several types share an array as bits, and so do atomic floats."""
        first, cells = group[0], {cell_type(storage.type) for storage in group}
        is_atomic = first in self._atomic
        as_bits = len(cells) > 1 or (is_atomic and first.type.is_float)
        name = self._name(" ".join(dict.fromkeys(storage.name for storage in group)))
        return Place(
            name, first.type, unsigned(first.type) if as_bits else cells.pop(), 0, count, is_atomic
        )


def _is_summed(storage: Storage, body: Block) -> bool:
    """Whether it holds float32, and has atomic updates that all add."""
    if storage.type != F32:
        return False
    stores = (s for s in statements(body) if isinstance(s, Store) and s.atomic)
    found = [accumulation(s) for s in stores if s.storages[0] is storage]
    return {each and each.op for each in found} == {Op.ADD}


def _overlapping(spans: Mapping[Storage, range]) -> Iterator[tuple[list[Storage], range]]:
    """The groups of storages that reuse each other's bytes, with the bytes of each group."""
    pending = sorted(spans, key=lambda storage: spans[storage].start)
    while pending:
        group = [pending.pop(0)]
        whole = spans[group[0]]
        while pending and spans[pending[0]].start < whole.stop:
            group.append(pending.pop(0))
            whole = range(whole.start, max(whole.stop, spans[group[-1]].stop))
        yield group, whole
