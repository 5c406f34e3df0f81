"""The loops of one stage over a region: splits, fuses, skews, their tails, and guards.

Every loop counts from zero. `split(x, xo, xi, 8)` over 20 points gives, by tail strategy:

    ShiftInwards   x = min(8*xo, 12) + xi
    GuardWithIf    x = 8*xo + xi, only where that is below 20
    RoundUp        x = 8*xo + xi, so 4 points of padding are computed

Only RoundUp ever leaves the region, and only where `may_pad` allows it.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from loopc.ir import build, index
from loopc.ir.algorithm import StageId
from loopc.ir.directives import EXPANDED_KINDS, OUTERMOST, LoopKind, TailStrategy
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import TRUE, Expr, evaluate
from loopc.ir.extremes import greatest, least
from loopc.ir.inequalities import solve
from loopc.ir.intervals import Box, Interval, keeping_points
from loopc.ir.ops import Op
from loopc.ir.symbols import SymbolId
from loopc.lowering.context import Context, Restart
from loopc.lowering.strip_mining import LONGEST, factor_for
from loopc.lowering.tree import Loop, Nest
from loopc.lowering.trimming import simple_tests
from loopc.schedule.resolved import Dim, StageSchedule
from loopc.schedule.transforms import Skew, Split, Transform

MAX_DEPTH = 120
MAX_LANES = 1024
_ANY_COUNT = 1 << 31


@dataclass(eq=False)
class _Variable:
    """A loop variable at some point in a stage's history of splits. Names may be reused."""

    extent: Expr
    start: Expr = index.ZERO  # by Halide's count, in which only a loop over a whole Var has one
    reduction: bool = False


class _Step(NamedTuple):
    """A transform with its variables. The last two say what a split does about its tail."""

    transform: Transform
    sources: list[_Variable]
    results: list[_Variable]
    shifted: bool = False
    guarded: bool = False


def rounded_splits(schedule: StageSchedule, variables: tuple[str, ...]) -> dict[str, Split]:
    """The RoundUp splits of whole variables. Rounding up an inner loop would repeat points."""
    whole, found = {name: name for name in variables}, {}
    for transform in schedule.transforms:
        name, *others = [whole.pop(source, None) for source in transform.sources]
        if name and isinstance(transform, Split) and transform.tail is TailStrategy.RoundUp:
            found[name] = transform
        elif name and not others and len(transform.results) == 1:
            whole[transform.results[0]] = name
    return found


class LoopBuilder:
    """Gives a Nest its loops, coordinates, guards, padding and the domains of its own loops."""

    def __init__(
        self, context: Context, nest: Nest, region: Box, may_pad: set[str], may_shift: bool
    ) -> None:
        self.context, self.nest, self.region = context, nest, region
        names = context.algorithm.definition(nest.stage).variables
        self.whole = [
            _Variable(side.extent, side.lo, d < len(nest.body.rdom))
            for d, side in enumerate(region)
        ]
        self.live = dict(zip(names, self.whole, strict=True))
        self.live[OUTERMOST] = _Variable(index.ONE)
        self.rounded = rounded_splits(nest.schedule, names)
        self.padding = dict.fromkeys(names, 0)
        self.may_pad, self.may_shift = may_pad, may_shift
        delays = context.constraints.delays
        self.delays = {name: count for stage, name, count in delays if stage == nest.stage}
        self.history = [self._step(transform) for transform in nest.schedule.transforms]
        nest.padding = tuple(self.padding.values())

    def _step(self, transform: Transform) -> _Step:
        what = f"The factor by which {self.nest.stage} splits {transform.sources[0]}"
        known = transform.specialized(lambda e: self.context.integer(e, what, positive=True))
        sources = [self.live.pop(name) for name in known.sources]
        reduction = any(source.reduction for source in sources)
        if isinstance(transform, Split) and not reduction and self._may_vary(transform):
            factor = self.context.size(transform.factor, what, positive=True)
            id_ = SymbolId(f"{self.nest.stage}.{transform.inner}", "extent")
            known = replace(transform, factor=self.context.prologue.named(id_, factor))
        extents = known.result_extents([source.extent for source in sources])
        results = [_Variable(n, reduction=reduction) for n in extents]
        self.live |= zip(known.results, results, strict=True)
        if len(sources) == len(results):
            results[0].start = sources[0].start
        if not isinstance(transform, Split):
            return _Step(known, sources, results)
        tail = self._tail(transform, sources[0].extent, results[0].extent)
        return _Step(known, sources, results, *tail)

    def _may_vary(self, split: Split) -> bool:
        """Whether a factor that rests on the sizes follows them. If not, it is the typical one."""
        if not self.context.any_size or split.factor.op is Op.CONST:
            return False
        expanded = [dim.name for dim in self.nest.schedule.dims if dim.kind in EXPANDED_KINDS]
        return split.inner not in expanded and split not in self.rounded.values()

    def _tail(self, split: Split, extent: Expr, factor: Expr) -> tuple[bool, bool]:
        """Whether the last piece is shifted inwards, and whether it needs a guard."""
        stage = self.nest.stage
        if index.mod(extent, factor) is index.ZERO:
            return False, False
        for name in self.may_pad:
            if self.rounded.get(name) is split:
                n = factor.value
                self.padding[name] = -extent.value % n if _is_const(extent) else n - 1
                return False, False
        if split.tail is TailStrategy.RoundUp:
            text = f"{stage} cannot safely run past the end of {split.old}, so it stays inside"
            self.context.note(stage.func, "tail", False, text)
        shifting = (TailStrategy.Auto, TailStrategy.ShiftInwards, TailStrategy.RoundUp)
        spare = index.sub(extent, factor)
        shifted = self.may_shift and split.tail in shifting and greatest(spare) > 0
        return shifted, not shifted or least(spare) < 0

    def build(self, shared: list[Loop], is_site: Callable[[Loop], bool]) -> None:
        """`shared` are the leading loops, if `compute_with` has already made them."""
        nest = self.nest
        dims = [Dim(OUTERMOST), *reversed(nest.schedule.dims)]
        self.variables = [self.live[dim.name] for dim in dims]
        parent, self.counters = nest.realization.compute, []
        if parent.depth + len(dims) > MAX_DEPTH:
            raise ScheduleError(
                f"The loops of {nest.stage} lie more than {MAX_DEPTH} deep. "
                f"Compute {nest.stage.func} or one of its consumers further out."
            )
        for i, (dim, variable) in enumerate(zip(dims, self.variables, strict=True)):
            depth, label = parent.depth + 1, f"{nest.stage.func}.{dim.name}"
            if dim.kind in EXPANDED_KINDS and self.context.any_size:
                names = shared[i].names if i < len(shared) else [(nest.stage, dim.name)]
                self._check_bounded(names, dim.kind, variable.extent)
            delay, last = self.delays.get(dim.name, 0), max(greatest(variable.extent), 1) - 1
            counter = index.loop_var(depth, label, delay, delay + last)
            self.counters.append(index.plus(counter, -delay) if delay else counter)
            if i < len(shared):
                loop = shared[i]
                self._join(loop, variable.extent)
            else:
                loop = Loop(parent, nest, dim.name, depth, self.counters[-1], variable.extent)
                loop.kind, loop.partition, loop.reduction = dim.kind, dim.partition, dim.reduction
                loop.variables, loop.origin = dim.variables, dim.origin
                loop.names += ((nest.stage, dim.name),)
                if dim.kind in EXPANDED_KINDS and not _is_const(loop.extent):
                    loop.guards += (index.below(loop.var, loop.extent),)
                    loop.extent = index.number(greatest(loop.extent))
            nest.loops += (parent := loop,)
        for loop in nest.loops:
            loop.is_site = is_site(loop)
            if loop.is_site or loop is nest.loops[-1]:
                self._bound_site(loop)
        box, guards = self._box(len(dims), clamp=False)
        nest.coordinates = tuple(side.lo for side in box)
        for guard in guards:
            self._guard(guard)
        if nest.schedule.is_skewed:  # each loop skips the corners in which there are no points
            for count in range(2, len(dims)):
                for guard in self._box(count, clamp=False)[1]:
                    for test in simple_tests(guard):
                        self._guard(test)
        self._skip_if_idle()
        self._check_lanes()

    def _check_bounded(self, names: Iterable[tuple[StageId, str]], kind: LoopKind, n: Expr) -> None:
        values = self.context.prologue.typical
        typical = evaluate(n, lambda e: values.get(e.value.id) if e.op is Op.SYMBOL else 0) or 1
        if not _is_const(n) and greatest(n) > min(max(4 * typical, LONGEST), MAX_LANES):
            raise Restart(strip_mined=[(*name, factor_for(kind, typical)) for name in names])

    def _skip_if_idle(self) -> None:
        """Test whether the stage runs, unless the stage that it is computed in has done so."""
        site = self.nest.realization.compute
        tested = build.conjuncts(site.nest.body.runs) if site.nest and not site.shared else ()
        for test in build.conjuncts(self.nest.body.runs):
            if test not in tested:
                self._guard(test)

    def span(self, name: str) -> Interval:
        """What one of its loops would cover alone."""
        variable = self.live[name]
        return Interval(variable.start, index.add(variable.start, _last(variable)))

    def _join(self, loop: Loop, extent: Expr) -> None:
        """A shared loop runs for as long as any of its stages needs."""
        delay = self.delays.get(loop.name, 0)
        end = index.plus(extent, delay)
        constant = loop.kind in EXPANDED_KINDS
        loop.extent = index.maximum(loop.extent, index.number(greatest(end)) if constant else end)
        loop.var = index.loop_var(loop.depth, loop.label, 0, _ANY_COUNT)
        self.nest.guards += (index.below(loop.var, end),)
        if any(outer.kind is LoopKind.VECTOR for outer in loop.path):
            # That guard may become a mask, under which the counter must still be in its range.
            self.nest.guards += (index.below(loop.var, index.number(greatest(end))),)
        if delay:
            self.nest.guards += (index.at_most(index.number(delay), loop.var),)

    def _bound_site(self, loop: Loop) -> None:
        # A stage that sits out an iteration of a shared loop still needs a valid region there.
        count = loop.depth - self.nest.loops[0].depth + 1
        domain, guards = self._box(count, clamp=loop.shared)
        own = self.nest.loops[: count - 1]
        outer = next(
            (self.nest.domains[x] for x in reversed(own) if x in self.nest.domains), self.region
        )
        self.nest.domains = {**self.nest.domains, loop: keeping_points(outer, domain)}
        for guard in () if loop.shared else guards:
            self._guard(guard)

    def _box(self, outer_loops: int, *, clamp: bool) -> tuple[Box, list[Expr]]:
        """The points visited for one value of the outer loops, and the tests that there are any."""
        spans: dict[_Variable, Interval] = {}  # a variable that is missing covers its extent
        for loop, variable, counter in zip(
            self.nest.loops[:outer_loops], self.variables, self.counters, strict=False
        ):
            at = self._clamped(loop, variable) if clamp else counter
            if variable.extent is not index.ONE:
                spans[variable] = Interval(at, at)

        def span(variable: _Variable) -> Interval:
            return spans.get(variable) or Interval(index.ZERO, _last(variable))

        guards = []
        for transform, sources, results, shifted, guarded in reversed(self.history):
            if spans.keys().isdisjoint(results):
                continue
            own, extents = list(map(span, results)), [source.extent for source in sources]
            spans |= zip(sources, transform.covered(own, extents), strict=True)
            (lo, hi), last, inner = spans[sources[0]], _last(sources[0]), own[0]
            if shifted:  # only a first piece can be too long, so it is the inner part that is cut
                starts = list(map(index.sub, (lo, hi), inner))
                lo, hi = inner
            if guarded:
                guards.append(index.at_most(lo, last))
                hi = index.minimum(hi, last) if clamp or lo is not hi else hi
                lo = index.minimum(lo, last) if clamp else lo
            if isinstance(transform, Skew):
                guards += index.at_most(lo, last), index.at_most(index.ZERO, hi)
                if clamp:
                    lo, hi = index.minimum(lo, last), index.maximum(hi, index.ZERO)
                if clamp or lo is not hi:
                    lo, hi = index.maximum(lo, index.ZERO), index.minimum(hi, last)
            if shifted:
                latest = index.maximum(index.sub(extents[0], results[0].extent), index.ZERO)
                lo, hi = map(index.add, (lo, hi), (index.minimum(s, latest) for s in starts))
            spans[sources[0]] = Interval(lo, hi)
        box = tuple(
            Interval(*(index.add(side.lo, end) for end in spans[whole])) if whole in spans else side
            for side, whole in zip(self.region, self.whole, strict=True)
        )
        return box, guards

    def _clamped(self, loop: Loop, variable: _Variable) -> Expr:
        delay = self.delays.get(loop.name, 0)
        at = index.maximum(index.plus(loop.var, -delay), index.ZERO) if delay else loop.var
        return index.minimum(at, _last(variable))

    def _guard(self, condition: Expr) -> None:
        """Test a condition as far out as it can be, or shorten a loop in its stead."""
        if condition is TRUE:
            return
        loops = self.nest.loops
        loop = loops[max(index.deepest_loop(condition) - loops[0].depth, 0)]
        if loop.shared:
            self.nest.guards += (condition,)
            return
        first, extent = solve(condition, loop.depth, index.ZERO, loop.extent) or (None, loop.extent)
        may_vary = loop.kind in (LoopKind.SERIAL, LoopKind.PARALLEL)
        if first is index.ZERO and (may_vary or _is_const(extent)):
            loop.extent = extent
        elif condition not in loop.guards:
            loop.guards += (condition,)

    def _check_lanes(self) -> None:
        vectors = [loop for loop in self.nest.loops if loop.kind is LoopKind.VECTOR]
        if (lanes := math.prod(loop.extent.hi for loop in vectors)) > MAX_LANES:
            name = max(vectors, key=lambda loop: loop.extent.hi).name
            loops = "the loop has" if len(vectors) == 1 else "the nested vector loops have"
            raise ScheduleError(
                f"{self.nest.stage}.vectorize({name}): {loops} {lanes:,} iterations, and a vector "
                f"may have {MAX_LANES:,} lanes. Give a width, as in vectorize({name}, 16)."
            )


def _last(variable: _Variable) -> Expr:
    return index.plus(variable.extent, -1)


def _is_const(e: Expr) -> bool:
    return e.op is Op.CONST
