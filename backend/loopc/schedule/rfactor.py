"""Factor a reduction into partial results, which are independent, and a merge of them.

f[x] += g[r.x, r.y]   with rfactor(r.y, u)  ->  part[x, u] = 0
                                                part[x, u] += g[r.x, u]
                                                f[x] += part[x, r.y]

An argmin settles ties by order. If its parts interleave, as the lanes of a vector do, each also
records the position of its winner in the RDom, and a second update moves the winner of all into
the first part.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from loopc.ir import build
from loopc.ir.algorithm import Axis, Definition, Function, StageId
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import FALSE, TRUE, Expr, const, node, rewrite, with_args
from loopc.ir.ops import Op
from loopc.ir.types import BOOL, I32, I64
from loopc.schedule.associativity import Component, Monoid, Values, monoid_of
from loopc.schedule.errors import listing
from loopc.schedule.loops import StageLoops
from loopc.schedule.order import natural_order
from loopc.schedule.resolved import Dim
from loopc.schedule.transforms import Skew, Split, Transform

ZERO, ONE = const(I32, 0), const(I32, 1)


@dataclass(frozen=True)
class Factored:
    source: Function  # with the merge in place of the update
    merge_loops: StageLoops
    partial: Function
    partial_loops: StageLoops  # of its update
    exact: bool


@dataclass
class _Domain:
    """An RDom after splits and fuses: its axes, the old RVars in terms of them, and guards."""

    axes: dict[str, Axis]
    values: dict[str, Expr]
    guards: list[Expr]


def rfactor(
    function: Function, loops: StageLoops, pairs: Sequence[tuple[str, str]], name: str
) -> Factored:
    number = loops.stage.number
    definition = function.definitions[number]
    if not definition.rvars:
        raise ScheduleError(f"{loops.stage} has no RVars. Only an update over an RDom has them.")
    kept = _preserved(function, loops, pairs)
    monoid = monoid_of(function.name, definition, overwrites=True)
    if monoid is None:
        raise ScheduleError(
            f"{loops.stage} is not known to be associative, so its partial results could not be "
            "merged.\nrfactor needs f[p] = f[p] combined with something else by +, -, *, min, "
            "max, &, | or ^; or an unsigned saturating sum, an argmin, an argmax or a complex "
            "product."
        )
    domain, pure_transforms = _apply_transforms(definition, loops.transforms)
    if ragged := next((rvar for rvar in kept if domain.axes[rvar].ragged), None):
        raise ScheduleError(
            f"the extent of {ragged} varies, so there cannot be a part for each of its steps. "
            "Split it, and keep the inner loop."
        )
    order = natural_order([axis.name for axis in definition.rvars], loops.transforms)
    ordered = [component for component in monoid.components if not component.commutative]
    if order is not None and set(order[len(order) - len(kept) :]) == {*kept}:
        ordered = []  # each part is one stretch of the RDom, and they are merged in order
    elif order is not None and definition.predicate is TRUE and not domain.guards:
        # A running sum needs only that the last part ends with the last iteration.
        ordered = [component for component in ordered if component.wins is not None]
    if ordered and (order is None or any(component.wins is None for component in ordered)):
        way = f"Keep the outermost RVars, starting from {order[-1]}." if order else "Undo the fuse."
        raise ScheduleError(
            f"The answer of {loops.stage} depends on its order, which these parts lose. {way}"
        )
    order = order or [dim.name for dim in loops.dims if dim.reduction]
    kept = {rvar: kept[rvar] for rvar in order if rvar in kept}
    inner_axes = tuple(domain.axes[rvar] for rvar in order if rvar not in kept)
    merge_axes = tuple(domain.axes[rvar] for rvar in kept)
    tracked = _tracked(definition, monoid, ordered, function.name)
    partial = _partial(function, *tracked, domain, kept, inner_axes, name)
    if ordered:
        settle = _settle(function, partial, merge_axes, ordered)
        partial = replace(partial, definitions=(*partial.definitions, settle))
    merge = _merge(function, partial, merge_axes, monoid, ordered)

    dims = [_as_variable(dim, dim.name) if dim.reduction else dim for dim in loops.dims]
    partial_dims = [
        replace(_as_variable(dim, kept[dim.name]), reduction=False) if dim.name in kept else dim
        for dim in dims
    ]
    merge_dims = [dim for dim in dims if dim.name in kept or not dim.reduction]
    for arg in function.args:
        if arg not in definition.variables:
            if any(arg in transform.results for transform in loops.transforms):
                raise ScheduleError(f"the merge needs the Var {arg}, so no loop may take its name.")
            merge_dims.append(_as_variable(Dim(arg), arg))
    definitions = (*function.definitions[:number], merge, *function.definitions[number + 1 :])
    rows = frozenset(axis.name for axis in inner_axes if axis.ragged)
    return Factored(
        replace(function, definitions=definitions),
        StageLoops(loops.stage, merge_dims, list(pure_transforms), loops.avoid),
        partial,
        StageLoops(StageId(name, 1), partial_dims, list(pure_transforms), ragged=rows),
        monoid.exact,
    )


def _as_variable(dim: Dim, name: str) -> Dim:
    """The loop over a variable of a new definition, which no transform has made."""
    return Dim(name, dim.kind, dim.reduction, dim.partition, variables=frozenset([name]))


def _preserved(
    function: Function, loops: StageLoops, pairs: Sequence[tuple[str, str]]
) -> dict[str, str]:
    kept: dict[str, str] = {}
    used = {*function.args, *(name for transform in loops.transforms for name in transform.results)}
    for rvar, var in pairs:
        dim = loops.dim(rvar)
        if not dim.reduction:
            rvars = listing(dim.name for dim in loops.dims if dim.reduction)
            raise ScheduleError(f"{rvar} is not an RVar. The RVars of {loops.stage} are: {rvars}.")
        if dim.name in kept:
            raise ScheduleError(f"{rvar} is named twice.")
        if var in used or var in kept.values():
            raise ScheduleError(f"{function.name} already uses the name {var}. Use a new Var.")
        loops.check_new(var)
        kept[dim.name] = var
    return kept


def _substitute(roots: Sequence[Expr], values: dict[str, Expr]) -> tuple[Expr, ...]:
    def change(e: Expr, args: tuple[Expr, ...]) -> Expr:
        return values.get(e.value, e) if e.op is Op.RVAR else with_args(e, args)

    return rewrite(roots, change)


def _rvar(name: str) -> Expr:
    return node(Op.RVAR, I32, (), name)


def _apply_transforms(
    definition: Definition, transforms: Sequence[Transform]
) -> tuple[_Domain, list[Transform]]:
    """Fold the transforms of reduction loops into the RDom, and return the others."""
    axes = {axis.name: axis for axis in definition.rvars}
    domain = _Domain(axes, {name: _rvar(name) for name in axes}, [])
    others = []
    for transform in transforms:
        if transform.sources[0] not in axes:
            others.append(transform)
            continue
        if isinstance(transform, Skew):
            raise ScheduleError("its RVars are skewed. Factor it first, and then skew the parts.")
        olds, guards, new = [axes.pop(name) for name in transform.sources], [], {}
        extents = [axis.extent for axis in olds]
        # Two negative extents are an empty RDom, and their product must not say otherwise.
        clamped = [build.binary(Op.MAX, n, ZERO) for n in extents] if olds[1:] else extents
        made = transform.result_extents(clamped)
        axes |= {name: Axis(name, ZERO, n) for name, n in zip(transform.results, made, strict=True)}
        if olds[0].ragged:  # the outer part is ragged in its place
            axes[transform.results[-1]] = replace(axes[transform.results[-1]], ragged=True)
        offsets = transform.backward([*map(_rvar, transform.results)], extents)
        for old, offset in zip(olds, offsets, strict=True):
            if (
                isinstance(transform, Split)
                and not old.ragged
                and build.binary(Op.MOD, old.extent, made[0]) is not ZERO
            ):
                # The guard skips the tail, and the min shows bounds inference that it does.
                guards.append(node(Op.LT, BOOL, (offset, old.extent)))
                offset = build.binary(Op.MIN, offset, build.binary(Op.SUB, old.extent, ONE))
            new[old.name] = build.binary(Op.ADD, offset, old.min)
        values = _substitute(list(domain.values.values()), new)
        domain.values = dict(zip(domain.values, values, strict=True))
        domain.guards = [*_substitute(domain.guards, new), *guards]
    return domain, others


def _position(axes: Sequence[Axis]) -> Expr:
    """How many iterations of an RDom come before the present one."""
    counts = [axis.extent.hi for axis in axes]
    type_ = I32 if math.prod(counts) < 1 << 31 else I64
    position = const(type_, 0)
    for axis in reversed(axes):
        offset, extent = build.binary(Op.SUB, _rvar(axis.name), axis.min), axis.extent
        offset, extent = (e if type_ == I32 else node(Op.CAST, I64, (e,)) for e in (offset, extent))
        position = node(Op.ADD, type_, (node(Op.MUL, type_, (position, extent)), offset))
    return position


def _tracked(
    definition: Definition, monoid: Monoid, ordered: list[Component], name: str
) -> tuple[Definition, list[Expr]]:
    """The update with the further elements that a part needs, and the values that it starts from.

    Each of `ordered` gets its winner's position, or -1. If another component has no neutral
    value, a last element says whether the point was ever updated.
    """
    values, position = list(definition.values), _position(definition.rvars)
    identities = {
        p: e for c in monoid.components for p, e in zip(c.elements, c.identity, strict=True)
    }
    start = [identities[element] for element in range(len(values))]
    for component in ordered:
        old = node(Op.CALL, position.type, definition.args, (name, len(values)))
        values.append(
            position if component.test is TRUE else _choose(component.test, position, old)
        )
        start.append(const(position.type, -1))
    if any(not c.neutral and c not in ordered for c in monoid.components):
        values.append(TRUE)
        start.append(FALSE)
    return replace(definition, values=tuple(values)), start


def _choose(test: Expr, yes: Expr, no: Expr) -> Expr:
    return node(Op.SELECT, yes.type, (test, yes, no))


def _has_winner(position: Expr) -> Expr:
    return node(Op.LE, BOOL, (const(position.type, 0), position))


def _calls(function: Function, at: Values) -> list[Expr]:
    return [node(Op.CALL, t, tuple(at), (function.name, n)) for n, t in enumerate(function.types)]


def _partial(
    function: Function,
    definition: Definition,
    start: Values,
    domain: _Domain,
    kept: dict[str, str],
    axes: tuple[Axis, ...],
    name: str,
) -> Function:
    extra = {rvar: node(Op.VAR, I32, (), var) for rvar, var in kept.items()}
    values = dict(zip(domain.values, _substitute([*domain.values.values()], extra), strict=True))
    # A Var may stand alone only in its own place, so f[r] must not become f_intm[v, v].
    values |= {r: node(Op.ADD, I32, (e, ZERO)) for r, e in values.items() if e.op is Op.VAR}

    def change(e: Expr, args: tuple[Expr, ...]) -> Expr:
        if e.op is Op.CALL and e.value[0] == function.name:
            return node(Op.CALL, e.type, (*args, *extra.values()), (name, e.value[1]))
        return values.get(e.value, e) if e.op is Op.RVAR else with_args(e, args)

    predicate, *rest = rewrite([definition.predicate, *definition.args, *definition.values], change)
    for guard in _substitute(domain.guards, extra):
        predicate = guard if predicate is TRUE else node(Op.AND, BOOL, (guard, predicate))
    count = len(definition.args)
    args = (*function.args, *kept.values())
    pure = Definition(tuple(node(Op.VAR, I32, (), a) for a in args), tuple(start))
    update = Definition((*rest[:count], *extra.values()), tuple(rest[count:]), axes, predicate)
    return Function(name, args, (pure, update))


def _settle(
    function: Function, partial: Function, axes: tuple[Axis, ...], ordered: list[Component]
) -> Definition:
    """The update that moves each winner among the parts into the first part."""
    args = function.definitions[0].args
    first = (*args, *(axis.min for axis in axes))
    olds = _calls(partial, first)
    news = _calls(partial, (*args, *(_rvar(axis.name) for axis in axes)))
    values = list(olds)
    for element, component in enumerate(ordered, len(function.types)):
        assert component.wins is not None
        old, new = component.of(olds), component.of(news)
        holds = node(Op.NOT, BOOL, (component.wins(new, old),))
        is_later = node(Op.LT, BOOL, (olds[element], news[element]))
        wins = _choose(is_later, component.wins(old, new), holds)
        wins = _choose(_has_winner(olds[element]), wins, TRUE)
        wins = node(Op.AND, BOOL, (_has_winner(news[element]), wins))
        for n in (*component.elements, element):
            values[n] = _choose(wins, news[n], olds[n])
    return Definition(first, tuple(values), axes)


def _merge(
    function: Function,
    partial: Function,
    axes: tuple[Axis, ...],
    monoid: Monoid,
    ordered: list[Component],
) -> Definition:
    args = function.definitions[0].args
    olds = _calls(function, args)
    news = _calls(partial, (*args, *(_rvar(axis.name) for axis in axes)))
    values = list(olds)
    for component in monoid.components:
        counts = TRUE if component.neutral else news[-1]
        if component in ordered:
            counts = _has_winner(news[len(olds) + ordered.index(component)])
            for axis in axes:
                counts = node(
                    Op.AND, BOOL, (counts, node(Op.EQ, BOOL, (_rvar(axis.name), axis.min)))
                )
        merged = component.combine(component.of(olds), component.of(news))
        for element, value in zip(component.elements, merged, strict=True):
            values[element] = value if counts is TRUE else _choose(counts, value, olds[element])
    return Definition(args, tuple(values), axes)
