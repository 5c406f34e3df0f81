"""The DAG of stored Funcs once some are inlined: extents and accesses, with no loops yet."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from loopc.ir.algorithm import Definition, Function, StageId
from loopc.ir.expr import Expr
from loopc.ir.intervals import Box, between, union_boxes
from loopc.ir.layout import Sizes
from loopc.ir.ops import Op
from loopc.ir.strides import Slopes, slopes_of, stride_along
from loopc.ir.target import Target
from loopc.lowering import bounds
from loopc.lowering.context import Context, with_restarts
from loopc.lowering.tree import Body
from loopc.schedule.resolved import Resolved

#: A dimension this short is unrolled rather than vectorized, as the channels of a pixel are.
SMALL = 4


class LaneSum(NamedTuple):
    """Terms of a reduction that are taken together, as the lanes of a vector."""

    rvar: str
    lanes: int

    @property
    def fills_vector(self) -> bool:
        """If not, it is the few terms that a dot product instruction adds into each lane."""
        return self.lanes > SMALL


class Vectors(NamedTuple):
    """Where vectors are to run, if not along each Func's innermost long dimension."""

    interleaved: frozenset[str] = frozenset()  # names of short dimensions that go inside it
    along: frozenset[tuple[str, str]] = frozenset()  # a Func and one of its dimensions
    summed: frozenset[tuple[StageId, LaneSum]] = frozenset()


@dataclass(frozen=True, eq=False)
class DagLoad:
    """One distinct load. `slopes` says how far each coordinate moves with each variable."""

    source: str
    load: Expr
    slopes: tuple[Slopes, ...]
    strides: tuple[int, ...]

    def stride(self, var: str | None) -> float:
        """How many elements apart neighbours along a variable are read."""
        return stride_along(var, self.slopes, self.strides)


@dataclass(eq=False)
class DagStage:
    id: StageId
    func: "DagFunc"
    definition: Definition
    body: Body
    domain: Box  # over `definition.variables`
    summed: LaneSum | None
    accesses: list[DagLoad] = field(default_factory=list)

    @cached_property
    def extents(self) -> dict[str, int]:
        return dict(zip(self.definition.variables, extents_of(self.domain), strict=True))

    @cached_property
    def rvars(self) -> list[str]:
        return [axis.name for axis in self.definition.rvars]

    @cached_property
    def pure(self) -> list[str]:
        """Its Vars, in the order of storage."""
        return [var for var in self.func.order if var in self.extents]

    @cached_property
    def points(self) -> int:
        return math.prod(self.extents.values())

    @cached_property
    def terms(self) -> int:
        """The points of its RDom."""
        return math.prod(self.extents[rvar] for rvar in self.rvars)

    @cached_property
    def slopes(self) -> dict[Expr, Slopes]:
        """For every node of the body."""
        return slopes_of(self.body.roots)

    @property
    def operands(self) -> list[DagLoad]:
        return [access for access in self.accesses if access.source != self.id.func]

    @property
    def vector(self) -> str | None:
        """The Var or RVar that fills its vectors."""
        return self.summed.rvar if self.summed and self.summed.fills_vector else self.func.vector

    def lane_stride(self, access: DagLoad) -> float:
        """How far apart neighbouring lanes are read. Interleaved channels fill the gaps."""
        inside = [(var, self.func.extents[var]) for var in self.func.interleaved]
        if self.summed and not self.summed.fills_vector:
            inside = [self.summed]
        stride = access.stride(self.vector)
        dense = any(access.stride(var) == 1 and stride == count for var, count in inside)
        return 1 if dense else stride

    @property
    def accumulates(self) -> bool:
        """Whether each point is updated over and over, as in f[x, y] += g[x, y, r]."""
        return self.terms > 1 and len(self.pure) == len(self.definition.args)


@dataclass(eq=False)
class DagFunc:
    """A Func that is not inlined."""

    function: Function
    box: Box
    order: list[str]  # of storage, innermost first
    vector: str | None  # the dimension to vectorize along
    strides: tuple[int, ...]
    is_output: bool
    uses: list[DagStage]  # of other Funcs
    interleaved: tuple[str, ...]  # short dimensions inside the vector's, which share its lanes
    stages: list[DagStage] = field(default_factory=list)  # without updates that have no points

    @property
    def name(self) -> str:
        return self.function.name

    @cached_property
    def extents(self) -> dict[str, int]:
        return dict(zip(self.function.args, extents_of(self.box), strict=True))

    @cached_property
    def points(self) -> int:
        return math.prod(self.extents.values())

    @cached_property
    def point_bytes(self) -> int:
        return sum(type_.bytes for type_ in self.function.types)

    def readers(self) -> Iterator[tuple[DagStage, DagLoad]]:
        return ((use, a) for use in self.uses for a in use.accesses if a.source == self.name)

    def domains(self, box: Box) -> dict[DagStage, Box]:
        """Where each stage must run for the Func to be right in `box`."""
        domains = bounds.stage_domains([stage.body for stage in self.stages], box)
        return dict(zip(self.stages, domains, strict=True))


#: Consumers come first. A Func that nothing reads at these sizes is left out.
FunctionDag = dict[str, DagFunc]


def extents_of(box: Box) -> list[int]:
    return [side.hi.hi - side.lo.lo + 1 for side in box]


def needed(name: str, domains: Collection[tuple[DagStage, Box]]) -> Box | None:
    """The box of a Func that some stages read over their domains."""
    return bounds.read_by(name, ((stage.body, domain) for stage, domain in domains))


def function_dag(
    resolved: Resolved, sizes: Sizes, target: Target, inlined: Collection[str], vectors: Vectors
) -> FunctionDag:
    return with_restarts(resolved, sizes, target, lambda context: _build(context, inlined, vectors))


def _build(context: Context, inlined: Collection[str], vectors: Vectors) -> FunctionDag:
    context.inlined = set(inlined)
    funcs: FunctionDag = {}
    uses: dict[str, list[DagStage]] = {}
    for name, function in reversed(context.algorithm.functions.items()):
        box = needed(name, [(use, use.domain) for use in uses.get(name, ())])
        layouts = context.sizes.outputs.get(name)
        if layouts and 0 not in layouts[0].extents:
            box = union_boxes(box, layouts[0].box)
        if box is None:
            continue
        box = tuple(between(side.lo.lo, side.hi.hi) for side in box)
        readers = uses.get(name, [])
        order, x, strides = _layout(context, function, extents_of(box), readers, vectors)
        inside = tuple(v for v in order[: order.index(x)] if v in vectors.interleaved) if x else ()
        func = DagFunc(function, box, order, x, strides, bool(layouts), readers, inside)
        funcs[name] = func
        bodies = list(bounds.stage_bodies(context, function, box))[::-1]
        for body, domain in zip(bodies, bounds.stage_domains(bodies, box), strict=True):
            definition = function.definitions[body.stage.number]
            summed = dict(vectors.summed).get(body.stage)
            func.stages.append(DagStage(body.stage, func, definition, body, domain, summed))
        for stage in reversed(func.stages):
            for source in stage.body.reads.keys() - {name}:
                uses.setdefault(source, []).append(stage)
    for func in funcs.values():
        for own in func.stages:
            own.accesses = [_access(context, funcs, own, e) for e in own.slopes if e.op is Op.LOAD]
    return funcs


def _layout(
    context: Context, function: Function, extents: list[int], uses: list[DagStage], vectors: Vectors
) -> tuple[list[str], str | None, tuple[int, ...]]:
    """An output keeps its layout. Any other Func will be stored with its vectors dense."""
    size = dict(zip(function.args, extents, strict=True))
    layouts = context.sizes.outputs.get(function.name)
    order = [dim.var for dim in context.resolved.funcs[function.name].storage]
    if layouts:
        order.sort(key=lambda var: abs(layouts[0].strides[function.args.index(var)]))
    long = [var for var in order if size[var] > SMALL] or [v for v in order if size[v] == SMALL]
    vector = long[0] if long else None
    if layouts:
        return order, vector, layouts[0].strides
    if chosen := dict(vectors.along).get(function.name):
        vector = chosen
    elif len(wanted := _read_along(function, uses) & {*long}) == 1 and _is_sum(context, function):
        vector = wanted.pop()
    inside = [
        var for var in vectors.interleaved if size.get(var, math.inf) <= SMALL and var != vector
    ]
    order.sort(key=lambda var: (var not in inside, var != vector))
    strides = (math.prod(size[v] for v in order[: order.index(var)]) for var in function.args)
    return order, vector, tuple(strides)


def _read_along(function: Function, uses: list[DagStage]) -> set[str]:
    """The dimensions along which its consumers' vectors run."""
    return {
        dim
        for use in uses
        for dim, side in zip(function.args, use.body.reads[function.name], strict=True)
        if any(use.func.vector in slopes for slopes in slopes_of([*side]).values())
    }


def _is_sum(context: Context, function: Function) -> bool:
    """Or a copy of one. The Vars of `sum(...)` are merely in the order of their use."""
    declared = [dim.var for dim in context.resolved.funcs[function.name].storage]
    if declared != [*function.args]:
        return False
    if len(function.definitions) == 1 and function.definitions[0].values[0].op is Op.CALL:
        function = context.algorithm.functions[function.definitions[0].values[0].value[0]]
    updates = function.definitions[1:]
    return bool(updates) and all(arg.op is Op.VAR for d in updates for arg in d.args)


def _access(context: Context, funcs: FunctionDag, stage: DagStage, load: Expr) -> DagLoad:
    name = load.value.name
    if name in funcs:
        strides = funcs[name].strides
    elif name in context.sizes.inputs:
        strides = context.sizes.inputs[name].strides
    else:  # it will be laid out densely over what is read
        spans = [e.hi - e.lo + 1 for e in load.args]
        strides = tuple(math.prod(spans[:d]) for d in range(len(spans)))
    return DagLoad(name, load, tuple(stage.slopes[e] for e in load.args), strides)
