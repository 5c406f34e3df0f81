"""A plan with the same shape as another, at a size where each point can be drawn.

    split(y, 32).vectorize(x, 16) over 1200×800×3  ->  split(y, 7).vectorize(x, 6) over 24×35×1

Stencils keep their size, so a producer's extents are known only once its consumers are lowered.
Its factors are fitted to those, and that is repeated until nothing transforms.
"""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from loopc.analysis.footprints import lengths, volume
from loopc.analysis.order.bounds import bounded, unbounded
from loopc.analysis.order.factors import BAD_FIT, Variable, fit_loops, log_distance
from loopc.analysis.order.probes import accesses
from loopc.analysis.program_info import ProgramInfo
from loopc.ir.algorithm import Definition, Dimension, StageId
from loopc.ir.directives import LoopKind
from loopc.ir.errors import HalideError
from loopc.ir.expr import Expr, const
from loopc.ir.layout import Region, Sizes, dense
from loopc.ir.ops import Op
from loopc.ir.target import Target
from loopc.ir.types import I32
from loopc.lowering.driver import lower_resolved
from loopc.lowering.tree import Nest
from loopc.schedule.resolved import Resolved, StageSchedule
from loopc.schedule.transforms import Split

_SHORT = 4  # an extent that is kept as it is, such as that of the colours
_USUAL_SIDE = 18
_PLANES, _MOST_PLANES = 3, 8  # of each dimension after the two that are drawn
_MOST_ROUNDS = 5
#: A large pipeline is slow to lower, so it gets fewer tries at a good miniature.
_MOST_TRIES, _FUNCS_IN_ALL_TRIES = 10, 120
LARGEST_SIDE = 64
#: The `_Limits` to try in turn, until the trace is short enough.
_LIMITS = ((LARGEST_SIDE, 16), (LARGEST_SIDE, 6), (32, 4), (20, 3), (12, 3), (8, 2))


class _Limits(NamedTuple):
    side: int  # the most points along each of an output's two long dimensions
    steps: int  # of a long reduction


class Original(NamedTuple):
    """The plan at full size. `sizes` has a layout for every input and a value for every Param."""

    resolved: Resolved
    regions: tuple[Region, ...]
    info: ProgramInfo
    sizes: Sizes
    target: Target

    def constant(self, e: Expr) -> int:
        return int(self.sizes.value_of(e) or 0)


class Miniature(NamedTuple):
    resolved: Resolved
    regions: tuple[Region, ...]
    info: ProgramInfo
    bad_fits: int = 0  # stages with a split that is no longer like the real one


class Reuse(NamedTuple):
    """What a miniature should have in common with the original, for each stored Func."""

    recomputes: bool  # it computes more points than its box holds
    dense: bool  # it computes no fewer
    slides: frozenset[int]  # the dimensions
    folds: frozenset[int]


def work(info: ProgramInfo, name: str) -> float:
    """The points that a stored Func's pure definition computes, for each one in their box."""
    box = info.root_domains[info.lowered.realizations[name][0].nests[0].stage]
    return info.evaluations(StageId(name)) / max(volume(box), 1)


def reuse(info: ProgramInfo, name: str) -> Reuse | None:
    """None for a Func that is not stored."""
    if not (found := info.lowered.realizations.get(name)):
        return None
    ratio = work(info, name)
    slides = frozenset(d for r in found for _, d in r.slides)
    return Reuse(ratio > 1, ratio >= 1, slides, frozenset(d for r in found for d in r.folds))


def miniature(original: Original, side: int, funcs: Collection[str], most: int) -> Miniature:
    """The closest miniature of the largest size at which `funcs` make up to `most` accesses."""
    real = {name: reuse(original.info, name) for name in funcs}

    def flaws(small: Miniature) -> tuple[bool, int, int]:
        unlike = sum(reuse(small.info, name) != real[name] for name in funcs)
        return accesses(small.info, funcs) > most, unlike, small.bad_fits

    for limits in dict.fromkeys(_Limits(min(side, n), steps) for n, steps in _LIMITS):
        found = _candidates(original, limits)
        best = next(found, None) or _Fitter(original, limits, 1, set()).cropped()
        if (least := flaws(best))[0]:
            continue
        while any(least) and (small := next(found, None)):
            if (own := flaws(small)) < least:
                best, least = small, own
        break
    return best


def _candidates(original: Original, limits: _Limits) -> Iterator[Miniature]:
    """Miniatures of several sizes, the likeliest first. Any that cannot be lowered is left out."""
    tried: set[tuple[int, int]] = set()
    tries = min(max(_FUNCS_IN_ALL_TRIES // len(original.resolved.funcs), 2), _MOST_TRIES)
    for attempt in range(tries):
        fitter = _Fitter(original, limits, attempt, tried)
        with contextlib.suppress(HalideError):
            yield fitter.fixed_point()
        if fitter.regions == original.regions:
            return
        if attempt or not fitter.flattened:
            tried |= {(d, n) for region in fitter.regions for d, (_, n) in enumerate(region)}


class _Fitter:
    """One attempt. Each later one asks for a larger grid, and for extents not yet tried."""

    def __init__(
        self, original: Original, limits: _Limits, attempt: int, tried: set[tuple[int, int]]
    ) -> None:
        self.original, self.limits, self.attempt, self.tried = original, limits, attempt, tried
        self.algorithm = original.resolved.algorithm
        self.nests = _nests(original.info)
        self.factors: dict[StageId, dict[int, int]] = {}
        self.steps: dict[tuple[StageId, str], int] = {}  # the small extent of each RVar
        self.bad_fits: set[StageId] = set()
        self.sides: dict[tuple[int, int], int] = {}  # small extents, by dimension and real extent
        self.flattened = False  # whether an outermost dimension, such as colour, was cut to 1
        fits = all(n <= limits.side for region in original.regions for _, n in region)
        outputs = zip(self.algorithm.outputs, original.regions, strict=True)
        self.regions = original.regions if fits else tuple(self._region(*o) for o in outputs)
        for stage in self.nests:
            self._fit(stage, {})

    def fixed_point(self) -> Miniature:
        small = self.lowered()
        for _ in range(_MOST_ROUNDS):
            before = dict(self.factors), dict(self.steps)
            for stage, nest in _nests(small.info).items():
                if stage in self.nests:
                    self._fit(stage, self._known(stage, small.info, nest))
            if before == (self.factors, self.steps):
                break
            small = self.lowered()
        return small._replace(bad_fits=len(self.bad_fits))

    def cropped(self) -> Miniature:
        """The real factors over a corner of the outputs, for when no other factors are legal."""
        self.factors.clear()
        return self.lowered()

    def lowered(self) -> Miniature:
        original, real = self.original, self.original.resolved
        functions = {
            name: replace(f, definitions=tuple(map(self._definition, f.stages)), dimensions=())
            for name, f in self.algorithm.functions.items()
        }
        inputs = {
            name: replace(source, dimensions=(Dimension(),) * len(source.dimensions))
            for name, source in self.algorithm.inputs.items()
        }
        algorithm = replace(self.algorithm, functions=functions, inputs=inputs, requirements=())
        funcs = {
            name: replace(f, stages=tuple(map(self._loops, functions[name].stages)))
            for name, f in real.funcs.items()
        }
        free = {name: unbounded(f) for name, f in funcs.items()}
        resolved = replace(real, algorithm=algorithm, funcs=free, keeps_every_step=True)
        info = self._lower(resolved)
        if any(f.bounds or any(dim.fold for dim in f.storage) for f in funcs.values()):
            if self.regions != original.regions:
                funcs = {name: bounded(f, name, original.info, info) for name, f in funcs.items()}
            with contextlib.suppress(HalideError):  # the caption tells if that loses a fold
                info = self._lower(replace(resolved, funcs=funcs))
                resolved = replace(resolved, funcs=funcs)
        return Miniature(resolved, self.regions, info)

    def _lower(self, resolved: Resolved) -> ProgramInfo:
        outputs = {}
        for name, region in zip(self.algorithm.outputs, self.regions, strict=True):
            layout = dense(tuple(low for low, _ in region), tuple(n for _, n in region))
            outputs[name] = (layout,) * len(self.algorithm.functions[name].types)
        sizes = replace(self.original.sizes, outputs=outputs)
        return ProgramInfo(lower_resolved(resolved, sizes, self.original.target))

    def _definition(self, stage: StageId) -> Definition:
        definition = self.algorithm.definition(stage)
        axes = []
        for axis in definition.rvars:
            steps = self.steps.get((stage, axis.name), self.original.constant(axis.extent))
            axes.append(replace(axis, extent=const(I32, steps)))
        if self._is_folded(stage):  # its consumers read the last step, so those are the ones kept
            real = definition.rvars[-1]
            end = self.original.constant(real.min) + self.original.constant(real.extent)
            axes[-1] = replace(axes[-1], min=const(I32, end - axes[-1].extent.value))
        return replace(definition, rvars=tuple(axes))

    def _is_folded(self, stage: StageId) -> bool:
        ring = self.nests[stage].realization.ring if stage in self.nests else None
        return ring is not None and stage.number == len(ring.sweeps) and ring.forgets

    def _schedule(self, stage: StageId) -> StageSchedule:
        return self.original.resolved.funcs[stage.func].stages[stage.number]

    def _loops(self, stage: StageId) -> StageSchedule:
        schedule, factors = self._schedule(stage), self.factors.get(stage, {})
        transforms = (
            replace(transform, factor=const(I32, factors[i]))
            if i in factors and isinstance(transform, Split)
            else transform
            for i, transform in enumerate(schedule.transforms)
        )
        return replace(schedule, transforms=tuple(transforms))

    def _region(self, name: str, region: Region) -> Region:
        """An output's stage with the most splits decides its size."""
        function = self.algorithm.functions[name]
        stages = [stage for stage in function.stages if stage in self.nests]
        if not stages or any(n == 0 for _, n in region):
            return tuple((low, min(n, _SHORT)) for low, n in region)
        stage = max(stages, key=lambda stage: len(self._schedule(stage).transforms))
        long = [d for d, (_, n) in enumerate(region) if n > _SHORT][:2]
        choices = [self._sides(stage, d, n, long) for d, (_, n) in enumerate(region)]
        args = self.algorithm.definition(stage).args
        free = {arg.value: c for arg, c in zip(args, choices, strict=True) if arg.op is Op.VAR}
        chosen = self._fit(stage, free)
        small = []
        for d, (arg, (low, n), sides) in enumerate(zip(args, region, choices, strict=True)):
            side = chosen[arg.value] if arg.op is Op.VAR else min(sides, key=sides.__getitem__)
            small.append((low, self.sides.setdefault((d, n), side)))
        return tuple(small)

    def _sides(self, stage: StageId, d: int, extent: int, long: list[int]) -> dict[int, float]:
        """The extents that one dimension of an output may have, each with a penalty."""
        if (d, extent) in self.sides:
            return {self.sides[d, extent]: 0.0}
        if d in long:
            usual = min(_USUAL_SIDE * 1.15 ** max(self.attempt - 1, 0), self.limits.side, extent)
            sides = range(1, min(extent, self.limits.side) + 1)
            return {n: log_distance(n, usual) + 10 * ((d, n) in self.tried) for n in sides}
        name, dims = self.algorithm.functions[stage.func].args[d], self._schedule(stage).dims
        outermost = dims and dims[-1].name == name and dims[-1].kind is LoopKind.SERIAL
        if outermost and len(long) == 2 and extent > 1 and not self.attempt:
            self.flattened = True  # every plane would look like the first
            return {1: 0.0}
        if extent <= _SHORT:
            return {extent: 0.0}
        return {n: 4 * log_distance(n, _PLANES) for n in range(2, min(extent, _MOST_PLANES) + 1)}

    def _known(self, stage: StageId, info: ProgramInfo, nest: Nest) -> dict[str, dict[int, float]]:
        """The extents that a stage has in a miniature. A scan shrinks by as much as its Func."""
        definition, real = self.algorithm.definition(stage), self.nests[stage]
        extents = _extents(info, nest)
        known = {name: extents[name] for name in definition.variables[len(definition.rvars) :]}
        was, now = (
            lengths(s.footprints.sample(r.required[s.lowered.root], s.lowered.root))
            for s, r in ((self.original.info, real.realization), (info, nest.realization))
        )
        whole = _extents(self.original.info, real)
        for arg, before, after in zip(definition.args, was, now, strict=True):
            if arg.op is Op.RVAR and whole[arg.value] > self.limits.steps:
                steps = min(whole[arg.value] - before + after, whole[arg.value])
                if self.limits.steps < steps <= self.limits.steps**2:
                    known[arg.value] = steps
        return {name: {extent: 0.0} for name, extent in known.items()}

    def _fit(self, stage: StageId, given: dict[str, dict[int, float]]) -> dict[str, int]:
        """Choose a stage's factors, and the extents of its reductions that are not given."""
        schedule, axes = self._schedule(stage), self.algorithm.definition(stage).rvars
        real = _extents(self.original.info, self.nests[stage])
        reductions = [axis.name for axis in axes]
        long = sum(real[name] > self.limits.steps for name in reductions)
        variables = {
            name: Variable(real[name], given.get(name) or {real[name]: 0.0})
            for name in real
            if name not in reductions
        }
        for i, name in enumerate(reductions):
            choices = given.get(name) or self._steps(real[name], i, long)
            variables[name] = Variable(real[name], choices)
        splits = ((n, c) for n, c in enumerate(schedule.transforms) if isinstance(c, Split))
        factors = {i: self.original.constant(split.factor) for i, split in splits}
        extents, fit = fit_loops(schedule, factors, variables)
        self.steps |= {(stage, name): extents[name] for name in reductions}
        if given or stage not in self.factors:
            self.factors[stage] = dict(fit.factors)
            (self.bad_fits.add if fit.penalty >= BAD_FIT else self.bad_fits.discard)(stage)
        return extents

    def _steps(self, extent: int, i: int, long: int) -> dict[int, float]:
        """The extents that an RVar may have. One as long as an output prefers to stay so."""
        most = self.limits.steps
        if extent <= most:
            return {extent: 0.0}
        usual = most if long == 1 else max(most // 2, 2)
        if (side := self.sides.get((i, extent), 0)) and side <= 2 * most:
            usual = side
        return {n: 4 * log_distance(n, usual) for n in range(2, min(extent, 2 * most) + 1)}


def _nests(info: ProgramInfo) -> dict[StageId, Nest]:
    """Each stage that runs, at the compute level where it does the most work."""
    return {stage: runs[0].nest for stage, runs in info.by_stage.items()}


def _extents(info: ProgramInfo, nest: Nest) -> dict[str, int]:
    """Of a stage's variables, in one production."""
    site = nest.realization.compute
    sides = lengths(info.footprints.sample(nest.current(site), site))
    names = info.algorithm.definition(nest.stage).variables
    return {name: max(side, 1) for name, side in zip(names, sides, strict=True)}
