"""Constructors of vector expressions, and the parts of a vector of offsets."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from loopc.ir import index
from loopc.ir.expr import MEMORY, Expr, node, walk
from loopc.ir.ops import Op
from loopc.ir.program import Storage
from loopc.ir.types import INDEX, Type


def constants(values: Iterable[int]) -> Expr:
    """A vector of coordinates, such as a ramp. It is a scalar if they are all the same."""
    lanes = tuple(values)
    return node(Op.LANES, INDEX, (), lanes) if len(set(lanes)) > 1 else index.number(lanes[0])


def shuffle(parts: Sequence[Expr], picks: Iterable[int]) -> Expr:
    """Lanes out of equally long vectors that are laid end to end."""
    chosen, width = tuple(picks), parts[0].lanes
    if width and chosen[0] % width == 0 and chosen == tuple(range(chosen[0], chosen[0] + width)):
        return parts[chosen[0] // width]
    return node(Op.SHUFFLE, parts[0].type, tuple(parts), chosen)


def broadcast(e: Expr, lanes: int) -> Expr:
    return e if e.lanes else shuffle([e], [0] * lanes)


def concatenate(parts: Sequence[Expr]) -> Expr:
    return shuffle(parts, range(len(parts) * parts[0].lanes))


def slices(e: Expr, lanes: int) -> list[Expr]:
    """A vector in pieces, whose length must divide its own."""
    return [shuffle([e], range(start, start + lanes)) for start in range(0, e.lanes, lanes)]


def reinterpret(type_: Type, e: Expr) -> Expr:
    """Lane 0 holds the lowest bits, on every machine that we compile for."""
    if e.type == type_:
        return e
    return node(Op.REINTERPRET, type_, (e,), e.lanes * e.type.bits // type_.bits)


def dense_load(storage: Storage, first: Expr, lanes: int, *mask: Expr) -> Expr:
    return node(Op.VECTOR_LOAD, storage.stored_type, (first, *mask), (storage, lanes))


def every_load(roots: Iterable[Expr]) -> list[Expr]:
    """Scalar and vector, each after those in its own offsets."""
    kinds = Op.LOAD, Op.VECTOR_LOAD, Op.CLAMPED_LOAD
    return [e for e in walk(roots, lambda e: e.uses & MEMORY) if e.op in kinds]


def storage_of(load: Expr) -> Storage:
    storage: Storage = load.value if load.op is Op.LOAD else load.value[0]
    return storage


def loaded_from(roots: Iterable[Expr]) -> set[Storage]:
    return {*map(storage_of, every_load(roots))}


def intrinsic(name: str, type_: Type, lanes: int, *args: Expr) -> Expr:
    return node(Op.INTRINSIC, type_, args, (name, lanes))


class LaneOffsets(NamedTuple):
    """Lane n is at `base + steps[n] + scattered`.

    `x + 2*lane + table[lane]` has the base x, the steps 0, 2, 4... and `table[lane]` scattered.
    """

    base: Expr
    steps: tuple[int, ...]
    scattered: Expr

    @property
    def stride(self) -> int | None:
        """The distance between neighbouring lanes, if it is always the same and not zero."""
        first, gap = self.steps[0], self.steps[1] - self.steps[0] if self.steps[1:] else 1
        even = gap and self.steps == tuple(range(first, first + gap * len(self.steps), gap))
        return gap if even and self.scattered is index.ZERO else None

    @property
    def offsets(self) -> Expr:
        """Always a vector."""
        steps = node(Op.LANES, INDEX, (), self.steps)
        return index.weighted([(self.base, 1), (steps, 1), (self.scattered, 1)])


@lru_cache(maxsize=4096)
def lane_offsets(offsets: Expr, lanes: int) -> LaneOffsets:
    parts, constant = index.terms(offsets)
    steps = [constant] * lanes
    base: index.Terms = {}
    scattered: index.Terms = {}
    for atom, factor in parts.items():
        if atom.op is Op.LANES:
            steps = [step + factor * value for step, value in zip(steps, atom.value, strict=True)]
        else:
            (scattered if atom.lanes else base)[atom] = factor
    return LaneOffsets(index.linear(base, 0), tuple(steps), index.linear(scattered, 0))
