"""Directives that make new Funcs, after which the rest of the design treats them as any other.

Reductions are factored, as `factoring` says. A sum that cannot be computed inside its consumer gets
a wrapper to be computed in. An operand that is read down its columns gets a packed or transposed
copy.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from loopc.auto import patterns
from loopc.auto.dag import DagFunc, DagLoad, DagStage, FunctionDag, LaneSum, Vectors
from loopc.auto.decisions import Decisions
from loopc.auto.factoring import Factorer
from loopc.auto.vectors import direction, interleaved_channels
from loopc.cost.machine import Machine
from loopc.ir.algorithm import Algorithm, StageId
from loopc.ir.directives import Directive
from loopc.schedule.names import func_names

#: Points of a stage below which it is left as it was written.
_WORTH_REWRITING = 1 << 14


@dataclass
class MadeFuncs:
    directives: list[Directive] = field(default_factory=list)
    #: Copies that exist to be stored, and that inlining would undo.
    kept: set[str] = field(default_factory=set)
    #: Of those, the panels that are packed for a tile of a contraction.
    packed: set[str] = field(default_factory=set)
    #: Of those, the ones that are transposed in registers, in blocks such as 8×8.
    transposed: set[str] = field(default_factory=set)
    #: Sums that were factored into one part, and now only add that to their first value.
    merges: set[str] = field(default_factory=set)
    vectors: Vectors = field(default_factory=Vectors)


class FuncMaker:
    def __init__(
        self,
        algorithm: Algorithm,
        frozen: Collection[str],
        machine: Machine,
        decisions: Decisions,
        *,
        reassociate: bool,
    ) -> None:
        self.algorithm, self.frozen = algorithm, frozen
        self.machine, self.decisions = machine, decisions
        self.names = func_names(algorithm)
        self.factorer = Factorer(self.names, machine, decisions, reassociate)
        self.made = MadeFuncs()
        self.wrapped: set[str] = set()
        #: Each takes the DAG as those before it have left it.
        self.passes = self._parts, self._directions, self._reductions, self._transposes

    def _large_sums(self, funcs: FunctionDag) -> list[DagStage]:
        free = (func for func in funcs.values() if func.name not in self.frozen)
        longest = (max(func.stages, key=lambda stage: stage.points) for func in free)
        return [s for s in longest if s.accumulates and s.points >= _WORTH_REWRITING]

    def _parts(self, funcs: FunctionDag) -> None:
        for stage in self._large_sums(funcs):
            if patterns.accumulation(stage.func) is not stage:
                continue
            if blocks := self.factorer.into_blocks(stage):
                self.made.directives += blocks
            elif part := self.factorer.into_one_part(stage):
                self.made.directives += part
                self.made.merges.add(stage.id.func)

    def _directions(self, funcs: FunctionDag) -> None:
        along, summed = set(), set()
        for stage in self._large_sums(funcs):
            monoid = self.factorer.monoid(stage)
            # Where only strips can give the cores work, the partial results have the lanes too.
            shared = patterns.contraction(stage) or self.factorer.has_tasks(stage)
            any_order = bool(monoid and monoid.commutative and shared)
            way = direction(stage, self.machine, self.decisions, any_order=any_order)
            if isinstance(way, LaneSum):
                summed.add((stage.id, way))
            elif way:
                along.add((stage.id.func, way))
        channels = interleaved_channels(funcs, self.decisions)
        self.made.vectors = Vectors(channels, frozenset(along), frozenset(summed))

    def _reductions(self, funcs: FunctionDag) -> None:
        for func in funcs.values():
            if func.name not in self.frozen:
                self._reduction(func, funcs)

    def _transposes(self, funcs: FunctionDag) -> None:
        for name, func in funcs.items():
            if name not in self.frozen and func.stages[0].points >= _WORTH_REWRITING:
                self._transpose(func.stages[0], funcs)

    def _reduction(self, func: DagFunc, funcs: FunctionDag) -> None:
        large = [stage for stage in func.stages if stage.points >= _WORTH_REWRITING]
        sums = (stage for stage in large if stage.rvars)
        if factored := [d for stage in sums for d in self.factorer.into_lanes_and_strips(stage)]:
            self.made.directives += factored
            return
        stage = patterns.accumulation(func)
        if stage is not None and stage in large:
            self._give_registers(func)
            if found := patterns.contraction(stage):
                for access in patterns.streamed(stage):
                    self._pack(stage, access, funcs.get(access.source), access in found.panels)
        elif large and not func.is_output and (across := patterns.across_scan(func)):
            # Transposing twice pays where each step is slow, as with floats, or there are several.
            slow = func.function.types[0].is_float or len(func.stages) > 2
            if self.decisions.whether(func.name, "scan in vectors", slow):
                order = across, *func.order[: func.order.index(across)]
                self.made.directives.append(Directive(StageId(func.name), "reorder_storage", order))

    def _give_registers(self, func: DagFunc) -> None:
        """See that a sum has a consumer to be computed in."""
        use = patterns.pointwise_use(func)
        hosted = use and use[1].get(func.vector or "") == use[0].func.vector
        if func.is_output or (use and hosted and use[0].id.func not in self.frozen):
            return
        if self._may_wrap(func.name) and self.decisions.whether(func.name, "wrap", True):
            along = self.made.vectors.along | {(self._wrap(func.name, None), func.vector or "")}
            self.made.vectors = self.made.vectors._replace(along=along)

    def _pack(self, stage: DagStage, access: DagLoad, source: DagFunc | None, panel: bool) -> None:
        """Copy what many register tiles will read, so that it is dense along the vectors."""
        x, name, made = stage.vector, access.source, self.made
        dims = [d for d, slopes in enumerate(access.slopes) if x in slopes]
        alone = sum(a.source == name for a in stage.accesses) == 1
        if not alone or len(dims) != 1 or access.slopes[dims[0]] != {x: 1}:
            return
        reader = self._caller(stage, name)
        if not reader or not self._may_wrap(name) or (x in stage.rvars and access.stride(x) == 1):
            return
        readers = math.prod(stage.extents[var] for var in stage.pure if not access.stride(var))
        wanted = readers >= (32 if stage.lane_stride(access) == 1 else 8)
        if not self.decisions.whether(stage.id, f"pack {name}", wanted):
            return
        if source and len(source.stages) == 1 == len(source.uses) and not source.is_output:
            made.kept.add(copy := name)
        else:
            copy = self._wrap(name, reader)
        if panel:
            made.packed.add(copy)
        if stage.lane_stride(access) < access.stride(x):  # its dot products' terms stay together
            inside = _dimensions(source, access)[: dims[0]]
            made.vectors = made.vectors._replace(interleaved=made.vectors.interleaved | {*inside})
        else:
            self._store_first(copy, dims[0], source, access)

    def _caller(self, stage: DagStage, name: str) -> str | None:
        """The one Func that calls `name` for this stage: its own, or one that is inlined in it."""
        functions = self.algorithm.functions
        callers = [f for f in stage.body.inlined if name in functions[f].definitions[0].callees]
        callers += [stage.id.func] * (name in stage.definition.callees)
        return callers[0] if len(callers) == 1 else None

    def _transpose(self, stage: DagStage, funcs: FunctionDag) -> None:
        found = patterns.transposed(stage)
        if found is None or len(found[1]) > 1:
            return
        name = found[1][0].source
        # A wrapper would serve the updates too, and one block is too small for that.
        reads = sum(a.source == name for own in stage.func.stages for a in own.accesses)
        if reads > 1 or name not in stage.definition.callees:
            return
        if self._may_wrap(name) and self.decisions.whether(stage.id, "turn in registers", True):
            self.made.transposed.add(copy := self._wrap(name, stage.id.func))
            dense = next(d for d, slopes in enumerate(found[1][0].slopes) if found[0] in slopes)
            self._store_first(copy, dense, funcs.get(name), found[1][0])

    def _store_first(self, copy: str, dim: int, source: DagFunc | None, access: DagLoad) -> None:
        args = _dimensions(source, access)
        if dim:
            order = args[dim], *args[:dim]
            self.made.directives.append(Directive(StageId(copy), "reorder_storage", order))

    def _may_wrap(self, name: str) -> bool:
        return name not in self.frozen and name not in self.wrapped

    def _wrap(self, name: str, reader: str | None) -> str:
        copy = self.names.fresh(f"{name}_in_{reader}" if reader else f"{name}_in")
        self.made.directives.append(
            Directive(StageId(name), "in_", (reader,) if reader else (), copy)
        )
        self.made.kept.add(copy)
        self.wrapped.add(name)
        return copy


def _dimensions(source: DagFunc | None, access: DagLoad) -> list[str]:
    """Of a Func, or of an input's wrapper."""
    return [*source.function.args] if source else [f"_{d}" for d in range(len(access.slopes))]
