"""Put each stored Func in the tree of loops, from the outputs back to the inputs."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial

from loopc.ir import index
from loopc.ir.algorithm import Function, StageId
from loopc.ir.directives import OUTERMOST, LoopKind, Partition
from loopc.ir.errors import ScheduleError
from loopc.ir.intervals import Box, Interval
from loopc.ir.program import loads
from loopc.lowering import bounds, regions, sliding, storage
from loopc.lowering.bounds import Ranges
from loopc.lowering.context import Context, Restart
from loopc.lowering.loops import LoopBuilder, rounded_splits
from loopc.lowering.ragged import check_row_loops, row_loops
from loopc.lowering.sharing import delays
from loopc.lowering.size import check_size
from loopc.lowering.tree import Loop, Nest, Realization
from loopc.schedule.dependences import check_order
from loopc.schedule.fusion import shared_loops
from loopc.schedule.resolved import INLINE, ROOT, Level

MAX_REALIZATIONS = 5000


class Placement:
    def __init__(self, context: Context, *, every_site: bool) -> None:
        self.context, self.every_site = context, every_site
        self.root = Loop()
        self.realizations: dict[str, list[Realization]] = {}
        self.uses: dict[str, list[Nest]] = defaultdict(list)
        self.rounded: set[StageId] = set()  # whose variables may range over padding
        self.count = 0
        self.sizes: Counter[Loop] = Counter()
        funcs = context.resolved.funcs
        self.levels = {level for f in funcs.values() for level in (f.compute, f.store) if level}
        self.levels |= {
            Level(name, request.at, number)
            for name, f in funcs.items()
            for number, stage in enumerate(f.stages)
            for request in stage.prefetches
        }
        self.shared_names = shared_loops(funcs)
        self.shared_loops: dict[tuple[Loop, tuple[StageId, str]], Loop] = {}
        self.spans: dict[Loop, dict[Nest, Interval]] = defaultdict(dict)  # in each shared loop
        for name, function in reversed(context.algorithm.functions.items()):
            if name not in context.inlined:
                self._place(function)
        for (site, _), loop in self.shared_loops.items():
            group = [r for r in site.computed if any(loop in n.loops for n in r.nests)]
            if len({r.early for r in group}) > 1:  # only some of them would run in the warm-up
                raise Restart(no_warm_up=[site.names[0]])
        self._align()

    def _align(self) -> None:
        """Only now is it known what every stage covers. Any delay gives the right answer."""
        context = self.context
        wanted = {
            (stage, name): count
            for loop, spans in self.spans.items()
            for stage, name, count in delays(context, loop, spans)
        }
        if wanted and not context.constraints.delays:
            raise Restart(delays=[(*key, count) for key, count in wanted.items()])
        for stage, name, count in sorted(context.constraints.delays):
            context.note(stage.func, "align", True, f"{stage} is delayed by {count} in {name}")

    def _place(self, function: Function) -> None:
        name, context = function.name, self.context
        schedule = context.resolved.funcs[name]
        sites: dict[Loop, list[Nest]] = defaultdict(list)
        is_output = name in context.algorithm.outputs
        if is_output and 0 not in context.sizes.outputs[name][0].extents:
            sites[self.root] = []
        for use in self.uses[name]:
            level = ROOT if is_output else schedule.compute
            inner = _innermost_for(name, use)
            site = inner if level == INLINE else self._find(name, level, inner, use)
            sites[site].append(use)
        for site, uses in sites.items():
            store = site
            if schedule.store not in (None, INLINE) and not is_output:
                assert schedule.store is not None
                store = self._find(name, schedule.store, site, uses[0])
            r = Realization(function, schedule, site, store, tuple(uses))
            self._realize(r)
            site.computed += (r,)
            store.stored += (r,)
            self.realizations.setdefault(name, []).append(r)
            self.count += 1
            if self.count > MAX_REALIZATIONS + len(context.algorithm.functions):
                raise ScheduleError(
                    f"{name} is computed anew inside {len(sites):,} copies of its consumers. "
                    f"Give {uses[0].stage.func} or {name} one place, as with compute_root()."
                )

    def _find(self, name: str, level: Level, inner: Loop, use: Nest) -> Loop:
        if level == ROOT:
            return self.root
        for loop in reversed(inner.path):
            if level in _levels(loop.names):
                return loop
        choices = ", ".join(loop.label for loop in inner.path if loop.name != OUTERMOST)
        raise ScheduleError(
            f"{name} is placed at {level.func}.{level.var}, which does not enclose its use by "
            f"{use.stage}. That use is inside: {choices}."
        )

    def _realize(self, r: Realization) -> None:
        context, site = self.context, r.compute
        name = r.function.name
        layouts = context.sizes.outputs.get(name)
        if not layouts or 0 in layouts[0].extents:
            r.needed = bounds.any_runs(use.body for use in r.uses)
        r.required = regions.required_boxes(context, r)
        shares = any(stage in self.shared_names for stage in r.function.stages)
        if context.any_size and site is self.root and not layouts and not shares:
            regions.check_bounded(context, r, r.required[site])
            sides = enumerate(r.required[site])
            r.required = {site: tuple(context.prologue.named_side(name, *s) for s in sides)}
        bodies = bounds.stage_bodies(
            context, r.function, r.required[self.root], partial(self._widened, r), r.needed
        )
        r.nests = tuple(Nest(b.stage, r, r.schedule.stages[b.stage.number], b) for b in bodies)[
            ::-1
        ]
        for outer, box in r.required.items():
            for nest, domain in regions.stage_domains(r, box, outer).items():
                nest.domains = {**nest.domains, outer: domain}
            if outer is not site and not r.schedule.bounds and any(outer in u.slid for u in r.uses):
                _set_slid(
                    r, regions.read_at(outer, r.function.name, r.uses, slid=True) or box, outer
                )
        sharing = [nest for nest in r.nests if nest.stage in self.shared_names]
        window = sliding.slide(context, r, may_warm_up=not any(map(self._shares_a_site, sharing)))
        if window.covering != r.required[site]:
            _set_slid(r, window.covering, site)
        # Shared loops run even when it has nothing to add, and their sites need a valid region.
        box = window.covering if sharing and not r.early else r.computed
        for nest, domain in regions.stage_domains(r, box, site).items():
            builder = LoopBuilder(context, nest, domain, self._may_pad(nest), self._may_shift(nest))
            builder.build(shared := self._shared_loops(nest), partial(self._is_site, nest))
            for loop in shared[1:]:
                self.spans[loop][nest] = builder.span(loop.name)
            check_row_loops(nest)
            check_size(nest, self.sizes)
            for source in nest.body.reads:
                if source != r.function.name:
                    self.uses[source].append(nest)
        r.ring = context.rings.get(name)
        r.storages = storage.allocate(context, r, window)

    def _widened(self, r: Realization, stage: StageId, box: Box, ranges: Ranges) -> Ranges:
        """Check a stage over the ranges of its variables, and add room for rounded-up loops."""
        context, schedule = self.context, r.schedule.stages[stage.number]
        if r.compute is self.root:
            regions.check_bounded(context, r, box)
        if stage.number:
            self._check_order(r, stage, ranges)
        rounded = rounded_splits(schedule, tuple(ranges))
        for name, split in () if stage in context.constraints.no_padding else rounded.items():
            self.rounded.add(stage)
            factor = context.integer(split.factor, f"A factor of {stage}", positive=True)
            ranges[name] = ranges[name][0], ranges[name][1] + factor - 1
        return ranges

    def _check_order(self, r: Realization, stage: StageId, ranges: Ranges) -> None:
        context, schedule = self.context, self.context.with_typical_factors(stage)
        sizes = {name: (lo, hi - lo + 1) for name, (lo, hi) in ranges.items()}
        if context.any_size:  # an RVar's bounds may vary
            for axis in context.algorithm.definition(stage).rvars:
                del sizes[axis.name]
        check_order(r.function, stage.number, schedule, sizes, context.known)

    def _computes_inside(self, nest: Nest) -> bool:
        """Whether it calls a Func that has updates and was left inline."""
        funcs = self.context.resolved.funcs
        sources = (name for name in nest.body.reads if name in funcs and name != nest.stage.func)
        return any(funcs[name].compute == INLINE for name in sources)

    def _shares_a_site(self, nest: Nest) -> bool:
        """Whether other Funcs may be computed in the loops that it shares."""
        names = [name for loop in self.shared_names[nest.stage] for name in loop]
        return not self.levels.isdisjoint(_levels(names)) or self._computes_inside(nest)

    def _is_site(self, nest: Nest, loop: Loop) -> bool:
        if self.every_site or loop.shared or not self.levels.isdisjoint(_levels(loop.names)):
            return True
        inner = [nest.loops[-1], *(row.parent for row in row_loops(nest))]
        return loop in inner and self._computes_inside(nest)

    def _may_shift(self, nest: Nest) -> bool:
        """Whether a tail may repeat points: not in an update, nor where it would undo one."""
        sharers = [stage for loop in self.shared_names.get(nest.stage, ()) for stage, _ in loop]
        return not any(s.number for s in (nest.stage, *sharers) if s.func == nest.stage.func)

    def _may_pad(self, nest: Nest) -> set[str]:
        """The variables along which junk may be computed without harm.

        Not along an output, a reduction, a fold or a moving window, where it would land on real
        values; and not in a stage that has producers inside, which would be asked for it.
        """
        r, stage = nest.realization, nest.stage
        definition = self.context.algorithm.definition(stage)
        if not rounded_splits(nest.schedule, definition.variables):
            return set()
        if (
            stage.func in self.context.algorithm.outputs
            or stage in self.context.constraints.no_padding
        ):
            return set()
        if stage in self.shared_names or nest.body.effects or self._computes_inside(nest):
            return set()
        if any(l.func == stage.func and l.number in (None, stage.number) for l in self.levels):  # noqa: E741
            return set()
        moving = sum(index.loop_bit(loop.depth) for loop in sliding.moving_loops(r))
        folded = {dim.var for dim in r.schedule.storage if dim.fold is not None}
        sides = zip(r.function.args, r.required[r.compute], strict=True)
        return {var for var, side in sides if not side.uses & moving and var not in folded}

    def _shared_loops(self, nest: Nest) -> list[Loop]:
        loops: list[Loop] = []
        parent = nest.realization.compute
        dims = [None, *reversed(nest.schedule.dims)]
        for names, dim in zip(self.shared_names.get(nest.stage, ()), dims, strict=False):
            if (parent, names[0]) not in self.shared_loops:
                loop = Loop(parent, nest, dim.name if dim else OUTERMOST, parent.depth + 1)
                loop.kind, loop.names = dim.kind if dim else LoopKind.SERIAL, tuple(names)
                loop.partition = dim.partition if dim else Partition.Auto
                loop.reduction = bool(dim and dim.reduction)
                loop.variables = dim.variables if dim else frozenset()
                self.shared_loops[parent, names[0]] = loop
            loops.append(parent := self.shared_loops[parent, names[0]])
        return loops


def _innermost_for(name: str, use: Nest) -> Loop:
    """What gives the length of a row must be there before the row's loops start."""
    for loop in row_loops(use):
        lengths = (use.body.rows[rvar][1] for rvar in loop.variables.intersection(use.body.rows))
        if loop.parent and any(load.value.name == name for load in loads(lengths)):
            return loop.parent
    return use.loops[-1]


def _set_slid(r: Realization, box: Box, site: Loop) -> None:
    for nest, domain in regions.stage_domains(r, box, site).items():
        nest.slid = {**nest.slid, site: domain}


def _levels(names: Iterable[tuple[StageId, str]]) -> list[Level]:
    return [Level(s.func, var, number) for s, var in names for number in (None, s.number)]
