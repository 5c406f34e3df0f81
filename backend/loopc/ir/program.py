"""A lowered program: loops around stores, for one set of sizes or for any.

Lowering's statements are scalar, and their accesses have one coordinate for each dimension. The
code generators' passes turn those into offsets, and vector loops into vector values.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, Literal

from loopc.ir import index
from loopc.ir.algorithm import Algorithm, StageId
from loopc.ir.directives import LoopKind, MemoryType, Partition
from loopc.ir.expr import MEMORY, Expr, walk
from loopc.ir.index import ONE, ZERO
from loopc.ir.intervals import Box, Interval
from loopc.ir.layout import Sizes
from loopc.ir.ops import Op
from loopc.ir.symbols import Prologue
from loopc.ir.types import BOOL, INDEX, U8, Type

#: On a CPU, one function's buffers go on the stack until they add up to this many bytes.
STACK_BYTES = 192 << 10


class Role(Enum):
    INPUT = auto()
    OUTPUT = auto()
    ROOT = auto()  # passed from one step to a later one; the runtime provides it
    LOCAL = auto()  # made by an Allocate


@dataclass(frozen=True, eq=False)
class Storage:
    """One array: an input, or one `element` of a Func's tuple.

    Coordinate c of dimension d lies at `(c - mins[d]) * strides[d]`. If d is folded, that
    difference is first taken modulo `extents[d]`. Only a LOCAL has mins that vary, with the loops
    around its Allocate. Arrays are aligned to their element and never overlap one that is written.

    In a program for any size, an extent or a stride may be a symbol. `extents`, `strides` and
    `bytes` are for storages that have none.
    """

    name: str
    type: Type
    role: Role
    mins: tuple[Expr, ...]
    extent_exprs: tuple[Expr, ...]
    stride_exprs: tuple[Expr, ...]
    element: int = 0
    folded: frozenset[int] = frozenset()
    memory: MemoryType = MemoryType.Auto

    @cached_property
    def extents(self) -> tuple[int, ...]:
        return tuple(map(_constant, self.extent_exprs))

    @cached_property
    def strides(self) -> tuple[int, ...]:
        return tuple(map(_constant, self.stride_exprs))

    @cached_property
    def bytes(self) -> int:
        return _constant(self.element_count) * self.type.bytes

    @cached_property
    def box(self) -> Box:
        ends = map(index.add, self.mins, self.extent_exprs)
        return tuple(map(Interval, self.mins, (index.plus(end, -1) for end in ends)))

    @property
    def stored_type(self) -> Type:
        """A bool is kept as a byte."""
        return U8 if self.type == BOOL else self.type

    @cached_property
    def span(self) -> Interval:
        """The least and the greatest offset of an element from the one at the mins."""
        if ZERO in self.extent_exprs:
            return Interval(ZERO, index.number(-1))
        sides = zip(self.extent_exprs, self.stride_exprs, strict=True)
        ends = [index.mul(index.plus(n, -1), stride) for n, stride in sides]
        first, last = (
            index.weighted([(side(end, ZERO), 1) for end in ends])
            for side in (index.minimum, index.maximum)
        )
        return Interval(first, last)

    @property
    def element_count(self) -> Expr:
        """From the first element to the last, with the gaps between."""
        return self.span.extent

    def holds(self, offset: Expr) -> bool:
        """Whether every value that an offset can take is in bounds."""
        first, last = self.span
        return bool(first.hi <= offset.lo and offset.hi <= last.lo)

    def temporary(self, count: int) -> "Storage":
        """A local array of its type. LLVM keeps one with constant offsets in registers."""
        return Storage(self.name, self.type, Role.LOCAL, (ZERO,), (index.number(count),), (ONE,))

    def reshaped(self, extents: Sequence[int], strides: Sequence[int], **changes: Any) -> "Storage":
        """A copy that starts at zero and is not folded."""
        changes |= {"extent_exprs": index.numbers(extents), "stride_exprs": index.numbers(strides)}
        return replace(self, **{"mins": (ZERO,) * len(extents), "folded": frozenset(), **changes})

    def __repr__(self) -> str:
        return f"<Storage {self.name} {self.type}{[n.hi for n in self.extent_exprs]}>"


def _constant(e: Expr) -> int:
    assert e.op is Op.CONST, "a size is a symbol"
    return int(e.value)


@dataclass(frozen=True, eq=False)
class Store:
    """Evaluate all the values, then write each to its storage. `atomic` makes that one step."""

    stage: StageId
    storages: tuple[Storage, ...]
    index: tuple[Expr, ...]
    values: tuple[Expr, ...]
    atomic: bool = False
    masks: tuple[Expr, ...] = ()  # in vectorized code, the lanes of each value that are written
    #: Under `scatter`, the further points. They are evaluated with this one, and written after it.
    scattered: tuple["Store", ...] = ()

    @property
    def parts(self) -> tuple["Store", ...]:
        return (self, *self.scattered)


@dataclass(frozen=True, eq=False)
class For:
    """Run `body` with the LOOP nodes of this `depth` at min, min + 1, ... for `extent` steps.

    An extent below one runs nothing. Vector and unrolled loops have constant bounds.
    """

    stage: StageId
    name: str
    depth: int
    min: Expr
    extent: Expr
    kind: LoopKind
    body: "Block"
    partition: Partition = Partition.Auto
    reduction: bool = False  # comes from an RVar, so its iterations may touch the same points


@dataclass(frozen=True, eq=False)
class If:
    condition: Expr
    body: "Block"
    otherwise: "Block" = ()
    likely: bool = False  # whether `otherwise` is only for unusual sizes


@dataclass(frozen=True, eq=False)
class Allocate:
    storages: tuple[Storage, ...]
    body: "Block"


@dataclass(frozen=True, eq=False)
class Produce:
    """The loops of one stage, or of several that `compute_with` joined."""

    stages: tuple[StageId, ...]
    body: "Block"


@dataclass(frozen=True, eq=False)
class Prefetch:
    """Hint that a point will be read. It may lie outside the storage."""

    storage: Storage
    index: tuple[Expr, ...]


@dataclass(frozen=True)
class Message:
    """The label of an Event that the user asked for.

    For "print" and "require", each None in `parts` takes the next argument. For "store" and
    "load", `parts` is (name, place in the tuple), and the arguments are coordinates and a value.
    """

    kind: Literal["print", "require", "store", "load"]
    parts: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Event:
    """Hand values to Python, under a label that may be any object."""

    label: Any
    args: tuple[Expr, ...] = ()


@dataclass(frozen=True, eq=False)
class Mark:
    """Write a number to this thread's cell, for a sampling profiler to see."""

    number: int


@dataclass(frozen=True, eq=False)
class Barrier:
    """Wait for all the threads of a GPU block, and see their writes. Only a launch has these."""


Statement = Store | For | If | Allocate | Produce | Prefetch | Event | Mark | Barrier
Block = tuple[Statement, ...]


@dataclass(frozen=True)
class Note:
    """What became of an optimisation or a directive: done, or declined for the reason given."""

    func: str
    topic: Literal["slide", "fold", "tail", "vector", "storage", "memoize", "align"]
    done: bool
    text: str


@dataclass(frozen=True, eq=False)
class Program:
    """`steps` run in order, and each is compiled on its own."""

    steps: tuple[Produce, ...]
    storages: tuple[Storage, ...]  # all but the LOCAL ones
    algorithm: Algorithm  # with the Funcs that the schedule added
    sizes: Sizes
    fixed: Mapping[str, int | float]  # Params that a bound depends on; the rest are ARG nodes
    notes: tuple[Note, ...] = ()
    memoized: tuple[str, ...] = ()  # Funcs whose ROOT storages may be kept from run to run
    #: What is read of each input, and what each output must cover.
    regions: Mapping[str, Box] = field(default_factory=dict)
    prologue: Prologue = ()  # of a program for any size, for which `sizes` are the typical case


def children(statement: Statement) -> Block:
    if isinstance(statement, If):
        return statement.body + statement.otherwise
    return statement.body if isinstance(statement, For | Allocate | Produce) else ()


def statements(block: Block) -> Iterator[Statement]:
    """Every statement, each before those inside it."""
    stack = list(reversed(block))
    while stack:
        statement = stack.pop()
        yield statement
        stack.extend(reversed(children(statement)))


def expressions(statement: Statement) -> tuple[Expr, ...]:
    """The expressions of the statement itself, without those of its body."""
    match statement:
        case Store():
            own = statement.index + statement.values + statement.masks
            return sum(map(expressions, statement.scattered), own)
        case For():
            return statement.min, statement.extent
        case If():
            return (statement.condition,)
        case Allocate():
            return tuple(low for storage in statement.storages for low in storage.mins)
        case Prefetch():
            return statement.index
        case Event():
            return statement.args
    return ()


def operations(store: Store) -> list[Expr]:
    """The arithmetic of a store, in its coordinates too, without that on loop counters alone."""
    return [
        e
        for e in walk(expressions(store))
        if e.op.is_foldable and e.type is not INDEX and (e.type != BOOL or e.uses & MEMORY)
    ]


def loads(roots: Iterable[Expr]) -> list[Expr]:
    """Each LOAD node once, after those in its own coordinates."""
    return [e for e in walk(roots, lambda e: e.uses & MEMORY) if e.op is Op.LOAD]


def written(block: Block) -> frozenset[Storage]:
    return frozenset(x for s in statements(block) if isinstance(s, Store) for x in s.storages)
