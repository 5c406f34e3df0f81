"""The loops of one stage, as its directives change them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from loopc.ir.algorithm import Definition, StageId
from loopc.ir.directives import OUTERMOST, Directive, LoopKind, Partition, TailStrategy
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import Expr
from loopc.schedule.errors import listing, nearest
from loopc.schedule.names import Names
from loopc.schedule.resolved import Dim
from loopc.schedule.signatures import without_tail
from loopc.schedule.transforms import Fuse, Rename, Skew, Split, Transform

MOST_LOOPS = 64
MOST_SKEWS, STEEPEST_SKEW = 8, 64
_POLICIES = dict.fromkeys(("never_partition", "never_partition_all"), Partition.Never)
_POLICIES |= dict.fromkeys(("always_partition", "always_partition_all"), Partition.Always)

KINDS = {
    "serial": LoopKind.SERIAL,
    "parallel": LoopKind.PARALLEL,
    "vectorize": LoopKind.VECTOR,
    "unroll": LoopKind.UNROLLED,
    "gpu_blocks": LoopKind.GPU_BLOCK,
    "gpu_threads": LoopKind.GPU_THREAD,
}
#: The directives that may split as they mark. `vectorize(x, 8)` calls its inner loop x_vec.
SHORT_FORMS = {"vectorize": "vec", "unroll": "unr", "parallel": "task"}


def position(dims: Sequence[Dim], name: str) -> int | None:
    """Where a loop is, from the innermost. `r`, `r[0]` and C++'s `r_x` all mean the RVar `r.x`."""
    for i, dim in enumerate(dims):
        if dim.name == name:
            return i
    for i, dim in enumerate(dims):
        domain, _, axis = dim.name.rpartition(".")
        if dim.reduction and domain:
            index = f"{domain}[{'xyzw'.find(axis)}]"
            if name in (f"{domain}_{axis}", f"{domain}${axis}", index) or f"{name}.x" == dim.name:
                return i
    return len(dims) if name == OUTERMOST else None


def legal_tails(stage: StageId, dim: Dim) -> tuple[TailStrategy, ...]:
    """The tail strategies with which a loop may be split."""
    if dim.reduction:
        return TailStrategy.Auto, TailStrategy.GuardWithIf, TailStrategy.Predicate
    banned = [TailStrategy.Auto]
    if stage.number:
        banned += [TailStrategy.ShiftInwards, *[TailStrategy.RoundUp] * dim.is_inner]
    return TailStrategy.Auto, *(tail for tail in TailStrategy if tail not in banned)


def implied_name(directive: str, old: str) -> str:
    """What a short form such as `vectorize(old, 8)` calls its inner loop, if that name is free."""
    return f"{old}_{SHORT_FORMS[directive]}"


@dataclass
class StageLoops:
    """A stage's loops while its directives are replayed."""

    stage: StageId
    dims: list[Dim]
    transforms: list[Transform] = field(default_factory=list)
    avoid: Callable[[], Collection[str]] = tuple  # the names that the user gives to new loops
    ragged: frozenset[str] = frozenset()  # the RVars whose extents vary

    @classmethod
    def of(cls, stage: StageId, definition: Definition) -> "StageLoops":
        count = len(definition.rvars)
        names = definition.variables
        dims = (
            Dim(v, reduction=at < count, variables=frozenset([v])) for at, v in enumerate(names)
        )
        return cls(stage, list(dims), ragged=frozenset(definition.rows))

    def copy(self) -> "StageLoops":
        return replace(self, dims=[*self.dims], transforms=[*self.transforms])

    def find(self, name: str) -> int:
        i = position(self.dims, name)
        if i == len(self.dims):
            raise ScheduleError("Var.outermost() only marks a level, and stays as it is.")
        if i is not None:
            return i
        names = [dim.name for dim in reversed(self.dims)]
        fate = nearest(name, names)
        for transform in self.transforms:
            if name in transform.sources and not isinstance(transform, Skew):
                fate = f" It has become {' and '.join(reversed(transform.results))}."
        raise ScheduleError(
            f"{self.stage} has no loop called {name}.{fate}\n"
            f"Its loops, from the outermost, are: {listing(names)}."
        )

    def dim(self, name: str) -> Dim:
        return self.dims[self.find(name)]

    def check_new(self, name: str, *replaced: str) -> None:
        if name not in replaced and (name == OUTERMOST or any(d.name == name for d in self.dims)):
            raise ScheduleError(f"{self.stage} already has a loop called {name}. Use a new name.")

    def fresh(self, name: str) -> str:
        return Names([*self.avoid(), *(dim.name for dim in self.dims)]).fresh(name)

    def implied_inner(self, directive: str, old: str) -> str:
        """What a short form such as `vectorize(old, 8)` would now call its inner loop."""
        return self.fresh(implied_name(directive, old))

    def split(
        self,
        old: str,
        outer: str,
        inner: str,
        factor: Expr,
        tail: TailStrategy,
        *,
        short_form: str | None = None,
    ) -> None:
        """for old  ->  for outer: for inner in range(factor)"""
        if outer == inner:
            raise ScheduleError(f"the outer and inner loops cannot both be called {inner}.")
        if len(self.dims) >= MOST_LOOPS:
            raise ScheduleError(f"a stage may have at most {MOST_LOOPS} loops.")
        if old == outer == OUTERMOST:
            self.check_new(inner)
            self.add(Split(old, outer, inner, factor, TailStrategy.GuardWithIf))
            return
        dim = self.dim(old)
        outer, inner = (dim.name if name == old else name for name in (outer, inner))
        self.check_new(outer, dim.name)
        self.check_new(inner, dim.name)
        if tail is not TailStrategy.Auto:
            self._check_tail(dim, tail)
        self.add(Split(dim.name, outer, inner, factor, tail, short_form))

    def add(self, transform: Transform) -> None:
        """Its results take the place, and the kind, of its innermost source."""
        self.transforms.append(transform)
        if transform.sources == (OUTERMOST,):  # which stays where it is, outside them all
            self.dims.append(Dim(transform.results[0], origin=transform))
            return
        if isinstance(transform, Skew):  # a step of `by` now moves both variables
            moved, at = self.dim(transform.var).variables, self.find(transform.by)
            self.dims[at] = replace(self.dims[at], variables=self.dims[at].variables | moved)
            return
        old = [dim for name in transform.sources for dim in self.dims if dim.name == name]
        variables = frozenset().union(*(dim.variables for dim in old))
        first = replace(old[0], origin=transform, variables=variables)
        inner = [any(dim.is_inner for dim in old)] * len(transform.results)
        inner[0] |= isinstance(transform, Split)
        i = self.dims.index(old[0])
        self.dims[i : i + 1] = (
            replace(first, name=name, is_inner=is_inner)
            for name, is_inner in zip(transform.results, inner, strict=True)
        )
        self.dims = [dim for dim in self.dims if not any(dim is other for other in old)]

    def _check_tail(self, dim: Dim, tail: TailStrategy) -> None:
        legal = legal_tails(self.stage, dim)
        if tail not in legal:
            harm = "visit points outside its RDom" if dim.reduction else "update some points twice"
            raise ScheduleError(
                f"with {tail.name}, {self.stage} could {harm}.\n"
                f"{dim.name} can be split with: {listing(t.name for t in legal)}."
            )

    def fuse(self, inner: str, outer: str, fused: str) -> None:
        """for outer: for inner  ->  for fused, where inner was"""
        first, second = self.dim(inner), self.dim(outer)
        if first is second:
            raise ScheduleError(f"{inner} cannot be fused with itself.")
        if first.reduction != second.reduction:
            raise ScheduleError("an RVar can be fused only with an RVar, and a Var with a Var.")
        self._check_even("fused", first, second)
        fused = {inner: first.name, outer: second.name}.get(fused, fused)
        self.check_new(fused, first.name, second.name)
        self.add(Fuse(first.name, second.name, fused))

    def skew(self, var: str, by: str, factor: Any = 1) -> None:
        """for by: for var  ->  for by: for var from factor * by"""
        first, second = self.dim(var), self.dim(by)
        if first is second:
            raise ScheduleError(f"{var} cannot be skewed by itself.")
        if first.reduction != second.reduction:
            raise ScheduleError("an RVar can be skewed only by an RVar, and a Var by a Var.")
        if not isinstance(factor, int) or factor > STEEPEST_SKEW:
            raise ScheduleError(f"the factor of a skew must be a number from 1 to {STEEPEST_SKEW}.")
        if sum(isinstance(transform, Skew) for transform in self.transforms) >= MOST_SKEWS:
            raise ScheduleError(f"a stage may have at most {MOST_SKEWS} skews.")
        self._check_even("skewed", first, second)
        self.add(Skew(first.name, second.name, factor))

    def _check_even(self, done: str, *dims: Dim) -> None:
        if ragged := self.ragged.intersection(name for dim in dims for name in dim.variables):
            raise ScheduleError(f"the extent of {min(ragged)} varies, so it cannot be {done}.")

    def rename(self, old: str, new: str) -> None:
        old = self.dim(old).name
        self.check_new(new, old)
        self.add(Rename(old, new))

    def reorder(self, names: Sequence[str]) -> None:
        """The named loops, innermost first, fill the positions that they held. Others stay."""
        if names and names[-1] == OUTERMOST:
            names = names[:-1]
        indices = [self.find(name) for name in names]
        if len(set(indices)) < len(indices):
            twice = next(self.dims[i].name for i in indices if indices.count(i) > 1)
            raise ScheduleError(f"{twice} is named twice.")
        for i, dim in zip(sorted(indices), [self.dims[p] for p in indices], strict=True):
            self.dims[i] = dim

    def mark(self, names: Sequence[str], kind: LoopKind) -> None:
        for i in map(self.find, names):
            self.dims[i] = replace(self.dims[i], kind=kind)

    def partition(self, names: Sequence[str], policy: Partition) -> None:
        for i in map(self.find, names):
            self.dims[i] = replace(self.dims[i], partition=policy)

    def apply(self, directive: Directive, factor: Callable[[Any], Expr]) -> None:
        args, tail = without_tail(directive)
        match directive.name, args:
            case "split", (old, outer, inner, size):
                self.split(old, outer, inner, factor(size), tail)
            case "vectorize" | "unroll" | "parallel" as name, (old, size):
                old = self.dims[self.find(old)].name
                inner = self.implied_inner(name, old)
                self.split(old, old, inner, factor(size), tail, short_form=name)
                self.mark([old if name == "parallel" else inner], KINDS[name])
            case name, _ if name in KINDS:
                self.mark(args, KINDS[name])
            case "tile" | "gpu_tile" as name, _:
                olds, outers, inners, sizes = tile_parts(args)
                for old, outer, inner, size in zip(olds, outers, inners, sizes, strict=True):
                    self.split(old, outer, inner, factor(size), tail)
                self.reorder([*inners, *outers])
                if name == "gpu_tile":
                    self.mark(outers, LoopKind.GPU_BLOCK)
                    self.mark(inners, LoopKind.GPU_THREAD)
            case "reorder", _:
                self.reorder(args)
            case "fuse", _:
                self.fuse(*args)
            case "skew", _:
                self.skew(*args)
            case "rename", _:
                self.rename(*args)
            case "gpu", _:
                self.mark(args[: len(args) // 2], LoopKind.GPU_BLOCK)
                self.mark(args[len(args) // 2 :], LoopKind.GPU_THREAD)
            case "gpu_single_thread", _:
                for base, kind in (("thread", LoopKind.GPU_THREAD), ("block", LoopKind.GPU_BLOCK)):
                    inner = self.fresh(base)
                    self.split(OUTERMOST, OUTERMOST, inner, factor(1), tail)
                    self.mark([inner], kind)
            case "partition", (var, policy):
                self.partition([var], policy)
            case "never_partition" | "always_partition" as name, _:
                self.partition(args, _POLICIES[name])
            case name, _:
                self.partition([dim.name for dim in self.dims], _POLICIES[name])


def tile_parts(args: tuple[Any, ...]) -> tuple[tuple[Any, ...], ...]:
    """The old loops, outer loops, inner loops and factors of any form of `tile` or `gpu_tile`."""
    if not isinstance(args[0], tuple):
        count = sum(not isinstance(arg, str) for arg in args)
        args = tuple(args[start : start + count] for start in range(0, len(args), count))
    if len({len(part) for part in args}) > 1:
        raise ScheduleError("the lists must be equally long.")
    return args if len(args) == 4 else (args[0], *args)
