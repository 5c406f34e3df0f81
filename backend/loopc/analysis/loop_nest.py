"""The loops of a program as rows for people to read, with storage, sliding and recomputation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from loopc.analysis.nest_rows import Footprint, LoopNest, NestRow, Remark
from loopc.analysis.program_info import ProgramInfo
from loopc.analysis.touched import touched_in_loops
from loopc.ir.algorithm import StageId
from loopc.ir.directives import OUTERMOST, LoopKind, MemoryType
from loopc.ir.expr import Expr
from loopc.ir.extremes import greatest
from loopc.ir.hardware import Cache, level_names
from loopc.ir.ops import Op
from loopc.ir.program import (
    Allocate,
    Block,
    For,
    If,
    Prefetch,
    Produce,
    Role,
    Statement,
    Store,
    children,
    statements,
)
from loopc.ir.text import show, size_text
from loopc.lowering.tree import Realization

#: Recomputation by this factor or more is shown as a warning.
_WASTEFUL = 2.0
_MOST_NAMES = 4


def loop_nest(info: ProgramInfo, caches: Sequence[Cache] = ()) -> LoopNest:
    """With `caches`, each loop has its footprint."""
    rows = _Rows(info, caches)
    for step in info.program.steps:
        rows.step(step)
    return LoopNest(tuple(rows.rows), tuple(info.algorithm.functions))


def _unwrapped(block: Block) -> Iterator[Statement]:
    """The statements of a block, seen through guards and the loop that wraps every stage."""
    for s in block:
        wrapper = isinstance(s, For) and s.name == OUTERMOST and s.kind is LoopKind.SERIAL
        if wrapper or isinstance(s, If):
            yield from _unwrapped(children(s))
        elif isinstance(s, For | Allocate | Produce | Store):
            yield s


class _Rows:
    def __init__(self, info: ProgramInfo, caches: Sequence[Cache]) -> None:
        self.info, self.caches = info, caches
        self.touched = touched_in_loops(info) if caches else {}
        self.rows: list[NestRow] = []
        self.shown: set[Realization] = set()
        self.stores: Counter[Statement] = Counter()  # how many lie inside each statement
        for s in reversed(list(statements(info.program.steps))):
            self.stores[s] = isinstance(s, Store) + sum(self.stores[c] for c in children(s))

    def step(self, step: Produce) -> None:
        for stage in step.stages:
            for r in self.info.lowered.realizations.get(stage.func, ()):
                if r.storages[0].role is not Role.LOCAL and r not in self.shown:
                    self._storage(r, 0)
        self._block((step,), 0)

    def _add(self, depth: int, kind: str, name: str, stage: StageId, **rest: Any) -> None:
        self.rows.append(NestRow(depth, kind, name, stage.func, str(stage), **rest))

    def _block(self, block: Block, depth: int) -> None:
        for s in _unwrapped(block):
            inner = list(statements((s,))) if self.stores[s] <= 1 else []
            if isinstance(s, Allocate):
                for storage in s.storages:
                    if storage in self.info.owners:
                        self._storage(self.info.owners[storage], depth)
                self._block(s.body, depth)
            elif stores := [x for x in inner if isinstance(x, Store)]:
                self._compute(stores[0], depth)
                self._own_loops((s,), depth + 1, self._implied_lanes(stores[0]))
            elif isinstance(s, For) and self.stores[s]:
                self._loop(s, f"{s.stage}.{s.name}", depth)
                self._block(s.body, depth + 1)
            elif isinstance(s, For):
                self._prefetch(s, depth)
            else:
                self._block(children(s), depth)

    def _implied_lanes(self, store: Store) -> set[tuple[str, str]]:
        """The (outer, inner) loops of each `vectorize(x, n)`. The user did not name the inner."""
        nest = self.info.lowered.nests.get(store)
        dims = [dim for dim in nest.schedule.dims if dim.short_form == "vectorize"] if nest else []
        return {(dim.origin.results[-1], dim.name) for dim in dims if dim.origin}

    def _own_loops(self, block: Block, depth: int, implied: set[tuple[str, str]]) -> None:
        """Loops that hold one stage alone. One that runs once says nothing, and is left out."""
        for s in _unwrapped(block):
            if not isinstance(s, For) or (s.extent.hi == 1 and s.kind is LoopKind.SERIAL):
                self._own_loops(children(s), depth, implied)
            elif not self.stores[s]:
                self._prefetch(s, depth)
            else:
                lanes, vector, body = next(_unwrapped(s.body)), "", s.body
                if (
                    isinstance(lanes, For)
                    and lanes.kind is LoopKind.VECTOR
                    and s.kind is not lanes.kind
                ):
                    named = "" if (s.name, lanes.name) in implied else f"{lanes.name} ×"
                    vector, body = f"vector {named}{lanes.extent.value}", lanes.body
                self._loop(s, s.name, depth, vector)
                self._own_loops(body, depth + 1, implied)

    def _loop(self, loop: For, name: str, depth: int, vector: str = "") -> None:
        warm_up = -loop.min.lo
        remarks = (Remark(f"and {warm_up} more to warm up"),) if warm_up > 0 else ()
        word = "vector" if loop.kind is LoopKind.VECTOR else loop.kind.value
        extent = f"×{'' if loop.extent.op is Op.CONST else '≤'}{greatest(loop.extent) - warm_up}"
        shown = {"extent": extent, "vector": vector, "remarks": remarks}
        footprint = self._footprint(loop)
        self._add(depth, word, name, loop.stage, loop=loop.name, footprint=footprint, **shown)

    def _footprint(self, loop: For) -> Footprint | None:
        nests = (
            self.info.lowered.nests.get(s) for s in statements(loop.body) if isinstance(s, Store)
        )
        around = (x for nest in nests if nest for x in nest.loops[-1].path)
        own = next((x for x in around if x.depth == loop.depth), None)
        if own not in self.touched:
            return None
        parts, names = self.touched[own].values(), level_names(self.caches)
        size = sum(part.rows * part.length for part in parts)
        roomy = [n for n, cache in enumerate(self.caches) if size <= cache.bytes]
        free = [n for n in roomy if not any(part.collides_in(self.caches[n]) for part in parts)]
        crowded = names[roomy[0]] if roomy[:1] != free[:1] else ""
        return Footprint(size, names[free[0] if free else -1], crowded)

    def _prefetch(self, loop: For, depth: int) -> None:
        for s in statements((loop,)):
            if isinstance(s, Prefetch):
                self._add(depth, "prefetch", s.storage.name, loop.stage)

    def _storage(self, r: Realization, depth: int) -> None:
        self.shown.add(r)
        first, name = r.storages[0], r.function.name
        remarks = [Remark("×".join(map(str, first.extents)) or "one point")]
        if r.ring and r.ring.forgets:
            remarks.append(Remark(f"folded along {r.function.args[r.ring.time]}", "good"))
        if r.ring and len(r.ring.phase) > 1:
            remarks.append(Remark("stored by wavefronts", "good"))
        if first.folded:
            along = " and ".join(r.function.args[d] for d in sorted(first.folded))
            remarks.append(Remark(f"folded along {along}", "good"))
        for dim in r.schedule.storage:
            asked = dim.may_widen and dim.fold and self.info.program.sizes.value_of(dim.fold)
            if asked and asked < first.extents[r.function.args.index(dim.var)]:
                remarks.append(Remark(f"widened from a fold of {asked}, to hold its window"))
        remarks.append(Remark(size_text(sum(storage.bytes for storage in r.storages))))
        if first.role is Role.OUTPUT:
            remarks.append(Remark("output"))
        elif first.memory is not MemoryType.Auto:
            remarks.append(Remark(f"in {first.memory.name}"))
        self._add(depth, "store", name, StageId(name), remarks=tuple(remarks))

    def _compute(self, store: Store, depth: int) -> None:
        info, stage = self.info, store.stage
        remarks = [
            Remark(
                "cropped to the output"
                if store.storages[0].role is Role.OUTPUT
                else "copied from the output"
            )
        ]
        if nest := info.lowered.nests.get(store):
            r, remarks = nest.realization, []
            if slides := dict.fromkeys(r.function.args[d] for _, d in r.slides):
                remarks.append(Remark(f"slides along {' and '.join(slides)}", "good"))
            if tests := nest.schedule.tests:
                texts = (_outcome(condition, holds) for condition, holds in tests)
                remarks.append(Remark(f"specialized for {' and '.join(texts)}"))
            if r.schedule.async_:
                remarks.append(Remark("async, but run in order"))
            notes = (note for note in info.program.notes if note.func == stage.func)
            remarks += [Remark(note.text) for note in notes if note.topic in ("memoize", "align")]
            if (waste := info.recomputation(stage)) >= 1.005:
                text = f"{_times(waste)} the least work"
                remarks.append(Remark(text, "warning" if waste >= _WASTEFUL else "plain"))
            if names := info.inlined_into(nest):
                remarks.append(self._inlining(names))
        self._add(depth, "compute", str(stage), stage, remarks=tuple(remarks))

    def _inlining(self, names: list[str]) -> Remark:
        info, parts, worst = self.info, [], 1.0
        for name in names[:_MOST_NAMES]:
            waste = info.recomputation(StageId(name)) if info.does_work(name) else 1
            parts.append(f"{name} ({_times(waste)})" if waste >= 1.005 else name)
            worst = max(worst, waste)
        more = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
        text = f"inlines {', '.join(parts)}{more}"
        return Remark(text, "warning" if worst >= _WASTEFUL else "plain")


def _outcome(condition: Expr, holds: bool) -> str:
    text = f"({show(condition)})" if condition.args else show(condition)
    return text if holds else f"not {text}"


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×"
