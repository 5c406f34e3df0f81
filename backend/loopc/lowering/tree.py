"""The tree of loops and realizations. Lowering grows it, and freezes it for analysis to read."""

from collections.abc import Mapping, Sequence
from dataclasses import FrozenInstanceError, dataclass, field
from functools import cached_property
from typing import NamedTuple

from loopc.ir import build, index
from loopc.ir.algorithm import Assignment, Function, StageId
from loopc.ir.directives import LoopKind, Partition
from loopc.ir.expr import TRUE, Expr
from loopc.ir.intervals import Box, Interval
from loopc.ir.program import Message, Program, Storage, Store
from loopc.schedule.recurrence import Sweeps
from loopc.schedule.resolved import FuncSchedule, StageSchedule
from loopc.schedule.transforms import Transform


class Source(NamedTuple):
    """What a LOAD names until its Storage exists."""

    name: str
    element: int


class Effect(NamedTuple):
    """A `print`, or the failure of a `require`, that happens where `condition` holds."""

    condition: Expr
    message: Message
    args: tuple[Expr, ...]


class Ring(NamedTuple):
    """How a recurrence is folded along its time. See `rings`."""

    time: int  # the dimension
    size: int
    phase: tuple[tuple[int, int], ...]  # a slot is the sum of these multiples of dimensions
    filled: bool  # whether it holds the starting values too
    sweeps: tuple[Sweeps, ...]  # of each update, with an INDEX for each start
    boxes: tuple[dict[int, Interval], ...]  # that each update writes, but for its Vars

    @property
    def forgets(self) -> bool:
        return bool(self.size < self.boxes[-1][self.time].extent.hi)


@dataclass(frozen=True, eq=False)
class Body:
    """A definition with its inlined Funcs in place, over a COORD for each stage variable."""

    stage: StageId
    rdom: Box  # the intervals of its RVars
    pure_dimensions: tuple[int, ...]  # in which it writes at a Var
    index: tuple[Expr, ...]
    values: tuple[Expr, ...]
    predicate: Expr
    effects: tuple[Effect, ...]
    #: For each stored Func or input that it reads, coordinates that bound it in each dimension.
    reads: dict[str, tuple[tuple[Expr, ...], ...]]
    writes: tuple[tuple[Expr, ...], ...]
    nodes: int
    #: For each inlined Func, the distinct points at which it is evaluated.
    inlined: dict[str, list[tuple[Expr, ...]]]
    scattered: tuple[Assignment, ...]  # the points after the first, under `scatter`
    bounded_by_data: bool  # whether a test of data in its `where` keeps some access in bounds
    #: For each ragged RVar, its position and the length of its row.
    rows: Mapping[str, tuple[Expr, Expr]]
    #: In code for any size, an RDom may be empty. A Func that only such stages read is not needed.
    has_points: Expr = TRUE
    needed: Expr = TRUE

    @cached_property
    def runs(self) -> Expr:
        return build.all_of([*build.conjuncts(self.needed), *build.conjuncts(self.has_points)])

    @property
    def assignments(self) -> tuple[Assignment, ...]:
        return (Assignment(self.index, self.values), *self.scattered)

    @property
    def roots(self) -> list[Expr]:
        return [*(e for at, values in self.assignments for e in at + values), self.predicate]


class _Freezable:
    """Nodes refer to each other both ways, so they cannot be made whole at once."""

    def __setattr__(self, name: str, value: object) -> None:
        if "_frozen" in self.__dict__:
            raise FrozenInstanceError(f"lowering has finished, so {name} cannot be set")
        self.__dict__[name] = value


@dataclass(eq=False)
class Loop(_Freezable):
    """A loop from 0 to `extent`, and so a site where Funcs can be computed or stored.

    The root of the tree is a Loop of depth -1. Every stage starts with an OUTERMOST loop.
    """

    parent: "Loop | None" = None
    nest: "Nest | None" = None
    name: str = "root"
    depth: int = -1
    var: Expr = index.ZERO
    extent: Expr = index.ONE
    kind: LoopKind = LoopKind.SERIAL
    partition: Partition = Partition.Auto
    reduction: bool = False
    origin: Transform | None = None  # the last that made it
    variables: frozenset[str] = frozenset()  # of the stage, from which it was made
    guards: tuple[Expr, ...] = ()
    #: What the schedule calls it: several things if `compute_with` shares it.
    names: tuple[tuple[StageId, str], ...] = ()
    is_site: bool = True  # whether regions are worked out here
    warm_up: int = 0  # iterations before 0 that only fill sliding windows
    computed: tuple["Realization", ...] = ()  # consumers first
    stored: tuple["Realization", ...] = ()

    @property
    def path(self) -> list["Loop"]:
        """The loops from the root to this one."""
        return [*self.parent.path, self] if self.parent else [self]

    @property
    def shared(self) -> bool:
        return len(self.names) > 1

    @property
    def label(self) -> str:
        return f"{self.nest.stage.func}.{self.name}" if self.nest else "root"


@dataclass(eq=False)
class Nest(_Freezable):
    """One stage of one realization. Its boxes are over `Definition.variables`."""

    stage: StageId
    realization: "Realization"
    schedule: StageSchedule
    body: Body
    loops: tuple[Loop, ...] = ()  # outermost first
    coordinates: tuple[Expr, ...] = ()  # each variable in terms of the loops
    guards: tuple[Expr, ...] = ()  # tested inside the last shared loop
    #: The points needed in one iteration of each site around or inside the nest.
    domains: Mapping[Loop, Box] = field(default_factory=dict)
    #: The same, less what sliding leaves out, for the sites where that differs.
    slid: Mapping[Loop, Box] = field(default_factory=dict)
    padding: tuple[int, ...] = ()  # how far RoundUp may run past the end of each variable

    def current(self, site: Loop) -> Box:
        return self.slid.get(site, self.domains[site])


@dataclass(eq=False)
class Realization(_Freezable):
    """A Func at one place in the tree. It has several if several stages compute it themselves."""

    function: Function
    schedule: FuncSchedule
    compute: Loop
    store: Loop
    uses: tuple[Nest, ...]
    nests: tuple[Nest, ...] = ()  # without updates whose domain is empty
    #: What its consumers need in one iteration of each site, from the root to `compute`.
    required: Mapping[Loop, Box] = field(default_factory=dict)
    computed: Box = ()  # what one production adds to that
    condition: Expr = TRUE  # under which there is something to compute
    slides: tuple[tuple[Loop, int], ...] = ()  # along a loop, in a dimension
    early: bool = False  # runs during the warm-up of its compute loop
    folds: Mapping[int, int] = field(default_factory=dict)  # the size of each folded dimension
    ring: Ring | None = None  # if it is a recurrence, and is stored by its time
    storages: tuple[Storage, ...] = ()
    needed: Expr = TRUE  # see `Body.needed`


@dataclass(frozen=True, eq=False)
class Lowered:
    """The result of lowering. Nothing in it changes."""

    program: Program
    root: Loop
    realizations: Mapping[str, Sequence[Realization]]  # consumers first; none if it is inlined
    nests: Mapping[Store, Nest]  # what each store was written from; the crop of an output has none

    def __post_init__(self) -> None:
        made = [r for own in self.realizations.values() for r in own]
        nests = [nest for r in made for nest in r.nests]
        for part in (self.root, *made, *nests, *(loop for nest in nests for loop in nest.loops)):
            vars(part)["_frozen"] = True

    def nests_of(self, stage: StageId) -> list[Nest]:
        return [
            n for r in self.realizations.get(stage.func, ()) for n in r.nests if n.stage == stage
        ]


def outermost_nest(nest: Nest, site: Loop) -> Nest | None:
    """The nest directly inside `site` that holds `nest`, or None if `site` is its own loop."""
    while (outer := nest.realization.compute) is not site:
        if outer.depth < site.depth or outer.nest is None:
            return None
        nest = outer.nest
    return nest
