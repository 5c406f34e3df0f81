"""Edits to the loops of one stage. Each rewrites the stage's directives in their shortest form.

Funcs that are computed or stored at a loop follow it when it is split, fused or renamed.
"""

from dataclasses import replace

from loopc.ir.algorithm import Algorithm, StageId
from loopc.ir.directives import Directive, LoopKind, TailStrategy
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import Expr
from loopc.schedule.draft import FuncBuilder
from loopc.schedule.errors import unknown_func
from loopc.schedule.factors import plain
from loopc.schedule.loops import KINDS, SHORT_FORMS, implied_name
from loopc.schedule.resolve import Replay
from loopc.schedule.resolved import Dim
from loopc.schedule.signatures import aspect, renamed
from loopc.schedule.spelling import as_factor, directives_for, short_form
from loopc.schedule.table import DIRECTIVES, LEVELS, Argument, Aspect
from loopc.schedule.text import identifier
from loopc.schedule.transforms import Skew, Split, Transform
from loopc.schedule.value import Schedule, unlocated

Factor = int | Expr
_SHORT = {KINDS[name]: name for name in SHORT_FORMS}


class _Edit:
    """A stage's loops, being edited. What came before its last rfactor or clone is fixed."""

    def __init__(self, schedule: Schedule, stage: StageId) -> None:
        self.schedule, self.stage = schedule, stage
        self.others: list[Directive] = []
        own: dict[int, Directive] = {}
        for index, d in enumerate(unlocated(schedule.directives)):
            if (d.stage, d.name) in ((stage, "rfactor"), (StageId(stage.func), "clone_in")):
                self.others += [*own.values(), d]
                own = {}
            elif d.stage == stage and aspect(d) is Aspect.LOOPS and not DIRECTIVES[d.name].deferred:
                own[index] = d
            else:
                self.others.append(d)
        self.draft = _draft(schedule._algorithm, self.others, stage.func)
        self.draft.expect([d for d in schedule.directives if d.stage.func == stage.func])
        self.start = self.draft.stage(stage)
        self.loops = self.start.copy()
        #: For a directive's index in the schedule, the indices of the transforms that it makes.
        self.made: dict[int, range] = {}
        for index, directive in own.items():
            first = len(self.loops.transforms)
            self.loops.apply(directive, as_factor)
            self.made[index] = range(first, len(self.loops.transforms))
        self.follow: dict[str, str] = {}  # where whatever was placed at a loop should go

    def name(self, loop: str) -> str:
        return self.loops.dim(loop).name

    def fresh(self, wish: str) -> str:
        taken = {name for t in self.loops.transforms for name in (*t.sources, *t.results)}
        self.loops.avoid = lambda: {*taken, *self.draft.function.args}
        return self.loops.fresh(identifier(wish))

    def origin(self, loop: str) -> int:
        """The index of the last transform that made a loop."""
        for i in reversed(range(len(self.start.transforms), len(self.loops.transforms))):
            if loop in self.loops.transforms[i].results:
                return i
        raise ScheduleError(f"{self.stage} has no split or fuse that makes {loop}.")

    def split(self, loop: str, factor: Factor, tail: TailStrategy) -> tuple[str, str]:
        """The inner loop keeps the vector and the outer one the threads."""
        dim = self.loops.dim(loop)
        stem = dim.name.replace(".", "")
        outer, inner = self.fresh(f"{stem}o"), self.fresh(f"{stem}i")
        self.loops.split(dim.name, outer, inner, as_factor(plain(factor, positive=True)), tail)
        outside = dim.kind in (LoopKind.PARALLEL, LoopKind.GPU_BLOCK)
        self.loops.mark([inner if outside else outer], LoopKind.SERIAL)
        self.follow[dim.name] = outer if dim.kind is LoopKind.PARALLEL else inner
        return outer, inner

    def undo(self, indices: range) -> list[Transform]:
        """Take back some transforms, and the later ones that build on them, which it returns."""
        transforms = self.loops.transforms
        doomed, made = {}, {name for i in indices for name in transforms[i].results}
        for later in range(indices.stop, len(transforms)):
            sources, results = transforms[later].sources, transforms[later].results
            if not made.isdisjoint(sources):
                doomed[later] = transforms[later]
                made = made.difference(sources).union(results)
        for at in reversed([*indices, *doomed]):
            transform = transforms.pop(at)
            if isinstance(transform, Skew):
                continue
            self.loops.dims = _before(transform, self.loops.dims)
            moved = dict.fromkeys(transform.results, transform.sources[0])
            self.follow = moved | {old: moved.get(new, new) for old, new in self.follow.items()}
        return list(doomed.values())

    def redo(self, split: Split, before: list[Dim]) -> None:
        """Make a split again on whatever has replaced its loop, with the kinds it had `before`."""
        old = self.follow.get(split.old, split.old)
        if old not in (dim.name for dim in self.loops.dims):
            return
        kinds = {dim.name: dim.kind for dim in before}
        was = self.loops.dim(old).kind
        outer, inner = old if split.outer == split.old else split.outer, split.inner
        if form := short_form(split, before):
            inner = self.fresh(implied_name(form, old))
        self.loops.split(old, outer, inner, split.factor, split.tail)
        self.loops.mark([inner], kinds.get(split.inner, LoopKind.SERIAL))
        if was is not LoopKind.PARALLEL:
            self.loops.mark([outer], kinds.get(split.outer, LoopKind.SERIAL))
        self.follow = {name: outer if at == old else at for name, at in self.follow.items()}
        self.follow |= {split.outer: outer, split.inner: inner}

    def done(self) -> Schedule:
        transforms = self.loops.transforms[len(self.start.transforms) :]
        own = directives_for(self.start, transforms, self.loops.dims)
        return self.schedule._with([*map(self._following, self.others), *own])

    def _following(self, directive: Directive) -> Directive:
        if directive.stage == self.stage and DIRECTIVES[directive.name].deferred:
            return renamed(directive, self.follow, Argument.LOOP)
        host = directive.args[0] if aspect(directive) in LEVELS and directive.args else None
        if host == self.stage:
            return renamed(directive, self.follow, Argument.HOST_LOOP)
        if host != self.stage.func:
            return directive
        # A level that names no stage stays while another stage has that loop.
        others = {
            d.name for loops in self.draft.loops if loops is not self.start for d in loops.dims
        }
        return renamed(
            directive, {a: b for a, b in self.follow.items() if a not in others}, Argument.HOST_LOOP
        )


def _draft(algorithm: Algorithm, directives: list[Directive], func: str) -> FuncBuilder:
    """Replay only the directives of a Func and of those that it is made from."""
    lineage = {func}
    for directive in reversed(directives):
        if directive.result in lineage:
            lineage.add(directive.stage.func)
    functions = {name: algorithm.functions[name] for name in lineage if name in algorithm.functions}
    own = [directive for directive in directives if directive.stage.func in lineage]
    drafts = Replay.of(algorithm, own, functions).drafts
    if func not in drafts:
        raise ScheduleError(unknown_func(func, algorithm.functions))
    return drafts[func]


def _before(transform: Transform, dims: list[Dim]) -> list[Dim]:
    """The loops as they were before a transform. Only an outer loop stays parallel."""
    sources, made = transform.sources, transform.results
    anchor = next((dim for dim in reversed(dims) if dim.name == made[-1]), None)
    restored: list[Dim] = []
    for dim in dims:
        if dim is anchor:
            parallel = dim.kind is LoopKind.PARALLEL
            restored += (replace(dim, name=name, kind=LoopKind.SERIAL) for name in sources)
            if parallel or len(sources) == len(made):
                restored[-1] = replace(restored[-1], kind=dim.kind)
        elif dim.name not in made:
            restored.append(dim)
    return restored


def split(
    schedule: Schedule,
    stage: StageId,
    loop: str,
    factor: Factor,
    tail: TailStrategy = TailStrategy.Auto,
) -> Schedule:
    """y  ->  yo, yi"""
    edit = _Edit(schedule, stage)
    edit.split(loop, factor, tail)
    return edit.done()


def tile(
    schedule: Schedule,
    stage: StageId,
    loops: tuple[str, ...],
    factors: tuple[Factor, ...],
    tail: TailStrategy = TailStrategy.Auto,
) -> Schedule:
    """y, x  ->  yo, xo, yi, xi, for `loops` (x, y)"""
    edit = _Edit(schedule, stage)
    pairs = [edit.split(loop, factor, tail) for loop, factor in zip(loops, factors, strict=True)]
    edit.loops.reorder([inner for _, inner in pairs] + [outer for outer, _ in pairs])
    return edit.done()


def set_split(
    schedule: Schedule,
    stage: StageId,
    loop: str,
    *,
    factor: Factor | None = None,
    tail: TailStrategy | None = None,
) -> Schedule:
    """Change the last split that made `loop`. Name its inner loop to be sure of which is meant."""
    edit = _Edit(schedule, stage)
    i = edit.origin(loop)
    transform = edit.loops.transforms[i]
    if not isinstance(transform, Split):
        raise ScheduleError(f"{loop} does not come from a split.")
    size = transform.factor if factor is None else as_factor(plain(factor, positive=True))
    edit.loops.transforms[i] = replace(transform, factor=size, tail=tail or transform.tail)
    return edit.done()


def take_back(schedule: Schedule, index: int) -> Schedule | None:
    """Undo the transforms of `schedule.directives[index]`. None if it makes none.

    Later splits of its loops move to the loop that comes back:
    tile(x, y, xi, yi, 64, 8).vectorize(xi, 16)  ->  vectorize(x, 16)
    """
    if aspect(directive := schedule.directives[index]) is not Aspect.LOOPS:
        return None
    edit = _Edit(schedule, directive.stage)
    if not (indices := edit.made.get(index)):
        return None
    if directive.name == "skew":  # its loops stay, and so can all that is made from them
        del edit.loops.transforms[indices[0]]
        return edit.done()
    before = list(edit.loops.dims)
    splits = [transform for transform in edit.undo(indices) if isinstance(transform, Split)]
    for split in splits:
        edit.redo(split, before)
    remade = {name for split in splits for name in (split.outer, split.inner)}
    remade &= {dim.name for dim in edit.loops.dims}
    edit.loops.reorder([dim.name for dim in before if dim.name in remade])
    return edit.done()


def fuse(schedule: Schedule, stage: StageId, inner: str, outer: str) -> Schedule:
    """yo, xo  ->  xo_yo, which is parallel if either was"""
    edit = _Edit(schedule, stage)
    pair = [edit.loops.dim(name) for name in (inner, outer)]
    fused = edit.fresh("_".join(dim.name for dim in pair))
    edit.loops.fuse(inner, outer, fused)
    if any(dim.kind is LoopKind.PARALLEL for dim in pair):
        edit.loops.mark([fused], LoopKind.PARALLEL)
    edit.follow = {dim.name: fused for dim in pair}
    return edit.done()


def skew(schedule: Schedule, stage: StageId, loop: str, by: str, factor: int = 1) -> Schedule:
    edit = _Edit(schedule, stage)
    edit.loops.skew(loop, by, factor)
    return edit.done()


def move(schedule: Schedule, stage: StageId, loop: str, steps: int) -> Schedule:
    """Outwards by `steps`, or inwards if that is negative, as far as there is room."""
    edit = _Edit(schedule, stage)
    i = edit.loops.find(loop)
    edit.loops.dims.insert(max(i + steps, 0), edit.loops.dims.pop(i))
    return edit.done()


def set_kind(
    schedule: Schedule, stage: StageId, loop: str, kind: LoopKind, factor: Factor | None = None
) -> Schedule:
    """With a factor this is the short form, as in `vectorize(x, 8)`, and replaces an earlier one.

    The inner loop of a short form exists only for its kind, so making it serial removes it.
    """
    edit = _Edit(schedule, stage)
    loops, loop = edit.loops, edit.name(loop)
    for i in reversed(range(len(edit.start.transforms), len(loops.transforms))):
        transform = loops.transforms[i]
        if not isinstance(transform, Split) or not (form := short_form(transform, loops.dims)):
            continue
        if transform.inner == loop and form != "parallel" and kind is not KINDS[form]:
            edit.undo(range(i, i + 1))
            if kind is LoopKind.SERIAL:
                return edit.done()
            loop, factor = transform.old, factor or transform.factor
            break
        if loop in transform.results and kind is KINDS[form] and factor is not None:
            return set_split(schedule, stage, transform.inner, factor=factor)
    if factor is None or kind is LoopKind.SERIAL:
        loops.mark([loop], kind)
    elif kind in _SHORT:
        outer = loops.dim(loop).kind
        loops.mark([loop], LoopKind.SERIAL)
        loops.apply(Directive(stage, _SHORT[kind], (loop, plain(factor, positive=True))), as_factor)
        if LoopKind.PARALLEL is outer:
            loops.mark([loop], outer)
    else:
        outer_name, inner = edit.split(loop, factor, TailStrategy.Auto)
        loops.mark([outer_name if kind is LoopKind.GPU_BLOCK else inner], kind)
    return edit.done()
