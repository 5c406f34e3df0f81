"""The code for loads and stores: of scalars, of dense vectors, and lane by lane."""

from collections.abc import Callable

from loopc.codegen.llvm.function import Function, Value, constant, scalar_type, suffix, vector_type
from loopc.ir import index
from loopc.ir.expr import MEMORY, Expr
from loopc.ir.ops import Op
from loopc.ir.program import Storage
from loopc.ir.vectors import lane_offsets

_FALSE = constant("i8", 0)
_THREE_CHANNELS = {vector_type("i8", 3 * lanes) for lanes in (16, 32, 64)}


def stored_type(storage: Storage) -> str:
    return scalar_type(storage.stored_type)


class Memory:
    """`value` gives the code for an expression. Vectors of bools come and go as bytes."""

    def __init__(
        self,
        function: Function,
        pointer: Callable[[Storage], Value],
        value: Callable[[Expr], Value],
    ) -> None:
        self.f, self.pointer, self.value = function, pointer, value
        self.extensions: frozenset[str] = frozenset()  # the CPU's

    def outermost_first(self, parts: index.Terms) -> list[tuple[Value, int]]:
        """Each term's value and factor. Summed in this order, a loop adds only its own terms."""
        return sorted(((self.value(a), k) for a, k in parts.items()), key=lambda t: t[0].level)

    def alignment(self, storage: Storage, offset: Expr) -> int:
        """Of a scalar access, in bytes."""
        return storage.type.bytes

    def address(self, storage: Storage, offset: Expr) -> Value:
        f, element = self.f, stored_type(storage)
        parts, fixed = index.terms(offset)
        terms, pointer = self.outermost_first(parts), self.pointer(storage)
        for value, factor in terms:
            scaled = value if factor == 1 else f.binary("mul", value, constant(value.type, factor))
            pointer = f.offset(pointer, element, scaled)
        return f.offset(pointer, element, constant("i64", fixed)) if fixed else pointer

    def load(self, storage: Storage, offset: Expr) -> Value:
        pointer, align = self.address(storage, offset), self.alignment(storage, offset)
        value = self.f.load(stored_type(storage), pointer, align, storage)
        return value if storage.type.bits > 1 else self.f.compare("icmp ne", value, _FALSE)

    def store(self, storage: Storage, offset: Expr, value: Value) -> None:
        value = self.f.convert("zext", value, stored_type(storage))
        self.f.store(value, self.address(storage, offset), self.alignment(storage, offset), storage)

    def load_vector(
        self, storage: Storage, lanes: int, offset: Expr, mask: Expr | None = None
    ) -> Value:
        f, pointer = self.f, self.address(storage, offset)
        type_ = vector_type(stored_type(storage), lanes)
        if mask is None:
            return self._apart(f.load(type_, pointer, storage.type.bytes, storage))
        args = pointer, self.value(mask), Value(type_, "zeroinitializer")
        return f.reading(type_, f"llvm.masked.load.{suffix(type_)}.p0", args, storage)

    def store_vector(
        self, storage: Storage, offset: Expr, value: Value, mask: Value | None
    ) -> None:
        f, pointer = self.f, self.address(storage, offset)
        if mask is None:
            f.store(self._apart(value), pointer, storage.type.bytes, storage)
        else:
            f.call(f"llvm.masked.store.{suffix(value.type)}.p0", value, pointer, mask)
            f.forget(storage)

    def gather(self, load: Expr) -> Value:
        """Its type may be wider than the storage's, for several elements in each lane."""
        f, storage, (offsets,), element = self.f, load.value, load.args, scalar_type(load.type)
        type_ = vector_type(element, offsets.lanes)
        scattered = lane_offsets(offsets, offsets.lanes).scattered is not index.ZERO
        if "gather" in self.extensions and scattered and load.type.bytes >= 4:
            pointers = self._pointer_vector(storage, offsets)
            args = pointers, constant("i1", 1, offsets.lanes), Value(type_, "poison")
            name = f"llvm.masked.gather.{suffix(type_)}.v{offsets.lanes}p0"
            return f.reading(type_, name, args, storage)
        lanes = self._lane_pointers(storage, offsets)
        return f.from_lanes([f.load(element, p, storage.type.bytes, storage) for p in lanes])

    def scatter(self, storage: Storage, offsets: Expr, value: Value, mask: Value | None) -> None:
        """In the order of the lanes."""
        f = self.f
        if mask is None:
            for lane, pointer in enumerate(self._lane_pointers(storage, offsets)):
                f.store(f.lane(value, lane), pointer, storage.type.bytes, storage)
        else:
            name = f"llvm.masked.scatter.{suffix(value.type)}.v{offsets.lanes}p0"
            f.call(name, value, self._pointer_vector(storage, offsets), mask)
            f.forget(storage)

    def _apart(self, value: Value) -> Value:
        """Keep LLVM from seeing an access to packed bytes and its shuffles as one pattern.

        Its recipe for three channels shuffles within 16 bytes, in twice the steps that VBMI needs.
        """
        if "vbmi" in self.extensions and value.type in _THREE_CHANNELS:
            return self.f.freeze(value)
        return value

    def _read(self, storage: Storage, pointer: Value) -> Value:
        return self.f.load(stored_type(storage), pointer, storage.type.bytes, storage)

    def _pointer_vector(self, storage: Storage, offsets: Expr) -> Value:
        base = lane_offsets(offsets, offsets.lanes).base
        start, steps = self.address(storage, base), self.value(index.sub(offsets, base))
        text = f"getelementptr {stored_type(storage)}, {start}, {steps}"
        return self.f.pure(vector_type("ptr", offsets.lanes), text, max(start.level, steps.level))

    def _lane_pointers(self, storage: Storage, offsets: Expr) -> list[Value]:
        f, element, where = self.f, stored_type(storage), lane_offsets(offsets, offsets.lanes)
        pointers = [self.address(storage, where.base)] * offsets.lanes
        if (scattered := where.scattered) is not index.ZERO:
            source = scattered.args[0] if scattered.op is Op.CAST else scattered
            lanes = self._loaded_lanes(source) if source.type.code in ("int", "uint") else None
            lanes = lanes or [f.lane(self.value(scattered), n) for n in range(offsets.lanes)]
            moves = (f.convert("zext" if scattered.lo >= 0 else "sext", n, "i64") for n in lanes)
            pointers = [f.offset(pointers[0], element, move) for move in moves]
        pairs = zip(pointers, where.steps, strict=True)
        return [f.offset(pointer, element, constant("i64", step)) for pointer, step in pairs]

    def _loaded_lanes(self, e: Expr) -> list[Value] | None:
        """For table[src[x]], scalar loads of src are faster than extracts from its vector."""
        parts, picks = (e.args, e.value) if e.op is Op.SHUFFLE else ((e,), range(e.lanes))
        for part in parts:
            if part.op is not Op.VECTOR_LOAD or len(part.args) > 1 or part.args[0].uses & MEMORY:
                return None
        storage, width = parts[0].value
        starts = [self.address(storage, part.args[0]) for part in parts]
        at = ((starts[pick // width], constant("i64", pick % width)) for pick in picks)
        element = stored_type(storage)
        return [self._read(storage, self.f.offset(start, element, step)) for start, step in at]
