"""Loads and stores of vectors: dense, shuffled, clamped, interleaved, or lane by lane.

No access goes outside its storage, even to lanes that would be thrown away.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from loopc.codegen.llvm.function import Function, Value, constant, scalar_type, vector_type
from loopc.codegen.llvm.lanes import Spread, clamped_ramp, spread
from loopc.ir import index
from loopc.ir.expr import MEMORY, Expr
from loopc.ir.ops import Op
from loopc.ir.program import Storage

#: Up to this stride, whole vectors are moved and then shuffled.
_SHUFFLED_STRIDE = 4


def stored_type(storage: Storage) -> str:
    return "i8" if storage.type.bits == 1 else scalar_type(storage.type)


def _is_chained(load: Expr) -> bool:
    return bool(load.args[0].uses & MEMORY)


class Memory:
    """`value` gives the code for an expression: a vector if it depends on the lane."""

    def __init__(
        self,
        function: Function,
        pointer: Callable[[Storage], Value],
        value: Callable[[Expr], Value],
    ) -> None:
        self.f, self.pointer, self.value = function, pointer, value
        self.depth = self.bit = self.lanes = 0  # of the vector loop being written
        self.surveyed = False
        self._spans: dict[tuple[Storage, Expr], tuple[int, int]] = {}
        self._pending: dict[tuple[Storage, Expr, int, int], dict[int, Value]] = {}
        self._pending_bases: dict[Any, Value] = {}

    def address(self, storage: Storage, offset: Expr) -> Value:
        """Add the terms outermost first, so that each loop adds only its own."""
        f, element = self.f, stored_type(storage)
        parts, fixed = index.terms(offset)
        terms = sorted(
            ((self.value(atom), k) for atom, k in parts.items()), key=lambda t: t[0].level
        )
        pointer = self.pointer(storage)
        for value, factor in terms:
            scaled = value if factor == 1 else f.binary("mul", value, constant(value.type, factor))
            pointer = f.offset(pointer, element, scaled)
        return f.offset(pointer, element, constant("i64", fixed))

    def _at(self, storage: Storage, base: Value, step: int) -> Value:
        return self.f.offset(base, stored_type(storage), constant("i64", step))

    def _read(self, storage: Storage, pointer: Value, lanes: int) -> Value:
        return self.f.load(
            vector_type(stored_type(storage), lanes), pointer, storage.type.bytes, storage
        )

    @contextmanager
    def surveying(self, loads: Iterable[tuple[Storage, Spread]]) -> Iterator[None]:
        """Note how far the loads about to be made reach, so that strided ones can share vectors."""
        for storage, where in loads:
            if where.scattered is index.ZERO:
                reach = (*self._spans.get((storage, where.base), ()), *where.steps)
                self._spans[storage, where.base] = min(reach), max(reach)
        self.surveyed = True
        yield
        self._spans, self.surveyed = {}, False

    def load(self, storage: Storage, offset: Expr) -> Value:
        self.flush(storage)
        if offset.uses & self.bit:
            value = self._load_vector(storage, offset)
        else:
            value = self._read(storage, self.address(storage, offset), 0)
        if storage.type.bits > 1:
            return value
        return self.f.compare(
            "icmp ne", value, constant("i8", 0, self.lanes * (value.type[0] == "<"))
        )

    def _load_vector(self, storage: Storage, offset: Expr) -> Value:
        where = spread(offset, self.bit, self.lanes)
        if where.scattered is not index.ZERO:
            if (value := self._load_clamped(storage, offset, where)) is not None:
                return value
        elif max(where.steps) - min(where.steps) < _SHUFFLED_STRIDE * self.lanes:
            return self._load_span(storage, where)
        return self.f.from_lanes(
            [self._read(storage, p, 0) for p in self._lane_pointers(storage, where)]
        )

    def _lane_pointers(self, storage: Storage, where: Spread) -> list[Value]:
        f, base = self.f, self.address(storage, where.base)
        if where.scattered is index.ZERO:
            return [self._at(storage, base, step) for step in where.steps]
        offsets = self._each_lane(where.scattered)
        moved = [f.offset(base, stored_type(storage), offset) for offset in offsets]
        return [self._at(storage, at, step) for at, step in zip(moved, where.steps, strict=True)]

    def _each_lane(self, offset: Expr) -> list[Value]:
        """An offset that is itself just loaded comes faster from memory than out of a register."""
        load = offset.args[0] if offset.op is Op.CAST else offset
        if load.op is Op.LOAD and load.type.code in ("int", "uint") and not _is_chained(load):
            where = spread(load.args[0], self.bit, self.lanes)
            self.flush(load.value)
            lanes = [self._read(load.value, p, 0) for p in self._lane_pointers(load.value, where)]
        else:
            lanes = [self.f.lane(self.value(offset), lane) for lane in range(self.lanes)]
        return [self.f.convert("zext" if offset.lo >= 0 else "sext", n, "i64") for n in lanes]

    def _load_span(self, storage: Storage, where: Spread) -> Value:
        """Load the stretch that the lanes lie in, and shuffle them out of it."""
        f, lanes, steps = self.f, self.lanes, where.steps
        base, stride = self.address(storage, where.base), where.stride
        lo, hi = min(steps), max(steps)
        if stride == 1:
            return self._read(storage, self._at(storage, base, lo), lanes)
        if lo == hi:
            return f.broadcast(self._read(storage, self._at(storage, base, lo), 0), lanes)
        reach = (*self._spans.get((storage, where.base), ()), lo, hi)
        least, most = min(reach), max(reach)
        if stride and stride > 1:
            start = min(lo - (lo - least) % stride, most + 1 - stride * lanes)
            if start >= least and start + stride * lanes > hi:
                whole = self._read(storage, self._at(storage, base, start), stride * lanes)
                return f.shuffle(whole, None, [step - start for step in steps])
        width = 1 << (hi - lo).bit_length()
        if width <= min(most - least + 1, 2 * lanes):  # a neighbour's load shows that there is room
            start = min(lo, most + 1 - width)
            whole = self._read(storage, self._at(storage, base, start), width)
            return f.shuffle(whole, None, [step - start for step in steps])
        # Pieces of one size, the last moved back so that it ends where the lanes do.
        width = 1 << min(hi - lo + 1, lanes).bit_length() - 1
        starts = [*range(lo, hi + 1 - width, width), hi + 1 - width]
        pieces = [self._read(storage, self._at(storage, base, start), width) for start in starts]
        places = [min((step - lo) // width, len(starts) - 1) for step in steps]
        picks = [n * width + step - starts[n] for n, step in zip(places, steps, strict=True)]
        return self._pick(pieces, width, picks)

    def _pick(self, pieces: list[Value], width: int, picks: list[int]) -> Value:
        """Shuffle lanes out of several vectors laid end to end."""
        while len(pieces) > 2:
            pairs = [(*pieces[n : n + 2], None)[:2] for n in range(0, len(pieces), 2)]
            pieces = [self.f.shuffle(a, b, list(range(2 * width))) for a, b in pairs]  # type: ignore[arg-type]
            width *= 2
        return self.f.shuffle(pieces[0], pieces[1] if len(pieces) > 1 else None, picks)

    def _load_clamped(self, storage: Storage, offset: Expr, where: Spread) -> Value | None:
        """A clamped ramp is the nearest whole vector, slid along between copies of its ends."""
        f, lanes, clamp = self.f, self.lanes, where.scattered
        start = clamped_ramp(clamp, self.depth) if clamp.op is not Op.LINEAR else None
        inside = offset.lo >= 0 and offset.hi * storage.type.bytes < storage.bytes
        if start is None or len(set(where.steps)) > 1 or clamp.hi - clamp.lo < lanes:
            return None
        if not inside or min(storage.strides, default=0) < 0:
            return None

        def within(e: Expr, lo: int, hi: int) -> Expr:
            return index.maximum(index.minimum(e, index.number(hi)), index.number(lo))

        nearest = within(start, clamp.lo, clamp.hi + 1 - lanes)
        pointer = self.address(
            storage, index.weighted([(where.base, 1), (nearest, 1)], where.steps[0])
        )
        whole, element = self._read(storage, pointer, lanes), stored_type(storage)
        slide = self.value(within(index.sub(start, nearest), -lanes, lanes))
        room = f.at_entry("ptr", f"alloca [{3 * lanes} x {element}], align 64")
        for step, picks in enumerate(([0] * lanes, None, [lanes - 1] * lanes)):
            part = f.shuffle(whole, None, picks) if picks else whole
            f.store(part, self._at(storage, room, step * lanes), storage.type.bytes, None)
        middle = self._at(storage, room, lanes)
        moved = f.offset(middle, element, slide)
        return f.effect(whole.type, f"load {whole.type}, {moved}, align {storage.type.bytes}")

    def store(self, storage: Storage, offset: Expr, value: Value) -> None:
        """`value` is a vector if the offset or the value depends on the lane."""
        f, align, lanes = self.f, storage.type.bytes, self.lanes * (value.type[0] == "<")
        if storage.type.bits == 1:
            value = f.convert("zext", value, vector_type("i8", lanes))
        if not lanes:
            self.flush(storage)
            f.store(value, self.address(storage, offset), align, storage)
            return
        where = spread(offset, self.bit, lanes)
        stride, first = where.stride, min(where.steps)
        if stride and 1 < stride <= _SHUFFLED_STRIDE:
            self._store_interleaved(storage, where, stride, value)
            return
        self.flush(storage)
        if stride == 1 or stride == -1:
            value = value if stride == 1 else f.shuffle(value, None, list(reversed(range(lanes))))
            f.store(
                value, self._at(storage, self.address(storage, where.base), first), align, storage
            )
        else:
            for lane, pointer in enumerate(self._lane_pointers(storage, where)):
                f.store(f.lane(value, lane), pointer, align, storage)

    def _store_interleaved(
        self, storage: Storage, where: Spread, stride: int, value: Value
    ) -> None:
        """Hold a strided store back, in case its neighbours follow and fill the gaps."""
        key, first = (storage, where.base, stride, self.lanes), where.steps[0]
        held = self._pending.get(key, {})
        if not held or first in held or max(first, *held) - min(first, *held) >= stride:
            self.flush(storage)
            held = self._pending[key] = {}
            self._pending_bases[key] = self.address(storage, where.base)
        held[first] = value
        if len(held) == stride:
            del self._pending[key]
            picks = [
                part * self.lanes + lane for lane in range(self.lanes) for part in range(stride)
            ]
            whole = self._pick([held[step] for step in sorted(held)], self.lanes, picks)
            pointer = self._at(storage, self._pending_bases[key], min(held))
            self.f.store(whole, pointer, storage.type.bytes, storage)

    def flush(self, storage: Storage | None = None) -> None:
        """Make the stores that were held back, for one storage or all."""
        for key in [key for key in self._pending if storage in (None, key[0])]:
            target, _, stride, lanes = key
            for first, value in self._pending.pop(key).items():
                for lane in range(lanes):
                    pointer = self._at(target, self._pending_bases[key], first + lane * stride)
                    self.f.store(self.f.lane(value, lane), pointer, target.type.bytes, target)
