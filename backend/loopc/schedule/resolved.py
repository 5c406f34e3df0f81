"""What a list of directives comes to: the loops of each stage and the levels of each Func."""

from dataclasses import dataclass, field
from typing import NamedTuple

from loopc.ir.algorithm import Algorithm, StageId
from loopc.ir.directives import Directive, LoopAlignStrategy, LoopKind, MemoryType, Partition
from loopc.ir.expr import Expr
from loopc.schedule.transforms import Skew, Split, Transform


@dataclass(frozen=True)
class Dim:
    """One loop of a stage, and where it comes from."""

    name: str
    kind: LoopKind = LoopKind.SERIAL
    reduction: bool = False  # from an RVar
    partition: Partition = Partition.Auto
    origin: Transform | None = field(default=None, compare=False)  # the last to make it
    variables: frozenset[str] = field(default=frozenset(), compare=False)  # of the definition
    is_inner: bool = field(default=False, compare=False)  # from the inner loop of some split

    @property
    def short_form(self) -> str | None:
        """The directive, such as `vectorize(x, 8)`, that made this inner loop and named it."""
        split = self.origin
        return split.short_form if isinstance(split, Split) and split.inner == self.name else None


class Level(NamedTuple):
    """The loop `var` of `func`: in stage `number`, or else in each stage that has such a loop."""

    func: str
    var: str
    number: int | None = None


ROOT = Level("", "root")
INLINE = Level("", "inline")


@dataclass(frozen=True)
class ComputeWith:
    """Share the loops of `parent`, from the outermost down to `var`."""

    parent: StageId
    var: str
    align: tuple[tuple[str, LoopAlignStrategy], ...] = ()


@dataclass(frozen=True)
class PrefetchRequest:
    """In the loop `at`, fetch what `source` must supply `offset` iterations of `ahead` later."""

    source: str
    at: str
    ahead: str
    offset: Expr


@dataclass(frozen=True)
class StageSchedule:
    """`transforms` lead from `Definition.variables` to `dims`: innermost first, without OUTERMOST.

    OUTERMOST, of extent 1, may still be the `old` and `outer` of a Split (`gpu_single_thread`).
    """

    dims: tuple[Dim, ...]
    transforms: tuple[Transform, ...] = ()
    atomic: bool = False
    allow_races: bool = False
    compute_with: ComputeWith | None = None
    prefetches: tuple[PrefetchRequest, ...] = ()
    factored: bool = False  # made by `rfactor`, which has already asked for a new order
    trusted: bool = False  # `atomic(True)`: the user vouches that the order does not matter
    #: The conditions of `specialize` that were tested to choose these loops, with their outcomes.
    tests: tuple[tuple[Expr, bool], ...] = ()

    @property
    def is_skewed(self) -> bool:
        return any(isinstance(transform, Skew) for transform in self.transforms)

    @property
    def vectorized_variables(self) -> frozenset[str]:
        return frozenset().union(*(d.variables for d in self.dims if d.kind is LoopKind.VECTOR))


@dataclass(frozen=True)
class Bound:
    """`bound` sets min and extent, `bound_extent` the extent, and `align_*` the modulus.

    With a remainder both ends are aligned (`align_bounds`); without, only the extent is.
    """

    var: str
    min: Expr | None = None
    extent: Expr | None = None
    modulus: Expr | None = None
    remainder: Expr | None = None


@dataclass(frozen=True)
class StorageDim:
    var: str
    align: Expr | None = None
    fold: Expr | None = None
    bound: Expr | None = None
    may_widen: bool = False  # whether a fold that is too small grows, or is refused


@dataclass(frozen=True)
class FuncSchedule:
    """Outputs are at ROOT. An INLINE Func with updates runs in its consumer's innermost loop."""

    stages: tuple[StageSchedule, ...]
    storage: tuple[StorageDim, ...]  # innermost first
    compute: Level = INLINE
    store: Level | None = None  # None: where it is computed
    hoist: Level | None = None
    bounds: tuple[Bound, ...] = ()
    memory: MemoryType = MemoryType.Auto
    trace_loads: bool = False
    trace_stores: bool = False
    async_: bool = False  # it still runs in order, and the loop nest says so
    memoize: bool = False


@dataclass(frozen=True, eq=False)
class Resolved:
    """A schedule that passed every check that needs no sizes."""

    algorithm: Algorithm  # with rfactor, in_ and clone_in replayed
    funcs: dict[str, FuncSchedule]
    reassociated: frozenset[StageId] = frozenset()  # float sums in a new order
    #: If it has specializations, the algorithm and directives from which to resolve each.
    source: tuple[Algorithm, tuple[Directive, ...]] | None = None
    keeps_every_step: bool = False  # whether recurrences stay unfolded, to be drawn
