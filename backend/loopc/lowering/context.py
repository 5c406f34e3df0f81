"""What one attempt at lowering knows, and how it restarts with more constraints."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from loopc.ir import build, index
from loopc.ir.algorithm import StageId
from loopc.ir.errors import HalideError, ScheduleError
from loopc.ir.expr import Expr, const, evaluate, node, rewrite
from loopc.ir.intervals import Interval
from loopc.ir.layout import SHAPE_FIELDS, Sizes
from loopc.ir.ops import Op
from loopc.ir.program import Note, Role, Storage
from loopc.ir.ranges import Known
from loopc.ir.symbols import LARGE, value_of
from loopc.ir.target import Target, TargetFeature
from loopc.ir.text import show
from loopc.ir.types import I32, INDEX
from loopc.lowering.contraction import Step, contracted
from loopc.lowering.prologue import PrologueBuilder
from loopc.lowering.strip_mining import strip_mined
from loopc.lowering.tree import Ring
from loopc.schedule.resolved import INLINE, Resolved, StageSchedule

T = TypeVar("T")


@dataclass(frozen=True)
class Constraints:
    """What earlier attempts learnt from producers, too late for the consumers placed before."""

    fixed: frozenset[str] = frozenset()  # Params that a region depends on: constants, or symbols
    no_warm_up: frozenset[tuple[StageId, str]] = frozenset()  # loops that may not start early
    no_padding: frozenset[StageId] = frozenset()  # stages whose padding would read past an input
    delays: frozenset[tuple[StageId, str, int]] = frozenset()  # of stages, in loops that they share
    #: Vector and unrolled loops whose extent has no bound, each with the factor to split it by.
    strip_mined: frozenset[tuple[StageId, str, int]] = frozenset()


class Restart(Exception):
    """Asks for another attempt, with more in some fields of `Constraints`."""

    def __init__(self, **found: Iterable[Any]) -> None:
        self.found = found


def with_restarts(
    resolved: Resolved, sizes: Sizes, target: Target, attempt: Callable[["Context"], T]
) -> T:
    constraints = Constraints()
    while True:  # each restart adds to a finite set, so this ends
        try:
            return attempt(Context(resolved, sizes, target, constraints))
        except Restart as restart:
            more = {
                name: getattr(constraints, name).union(new) for name, new in restart.found.items()
            }
            constraints = replace(constraints, **more)


class Context:
    def __init__(
        self, resolved: Resolved, sizes: Sizes, target: Target, constraints: Constraints
    ) -> None:
        self.resolved = strip_mined(resolved, constraints.strip_mined)
        self.sizes, self.target, self.constraints = sizes, target, constraints
        self.algorithm, self.any_size = resolved.algorithm, sizes.varying is not None
        self.prologue = PrologueBuilder(self.algorithm, sizes)
        self.fixed: dict[str, int | float] = {}
        self.notes: dict[Note, None] = {}
        self.value_ranges: dict[tuple[str, int], Known] = {}
        self.load_ranges: dict[Expr, Known] = {}  # tighter, since their coordinates are known
        self.rings: dict[str, Ring | None] = {}  # see `rings.ring_of`
        self._strict = target.has_feature(TargetFeature.StrictFloat)
        self.inlined = {
            name
            for name, function in self.algorithm.functions.items()
            if resolved.funcs[name].compute == INLINE
            and len(function.definitions) == 1
            and name not in self.algorithm.outputs
        }
        shape = self.prologue.shape
        self.inputs = {
            name: Storage(name, i.type, Role.INPUT, *shape(name, at))
            for name, i in self.algorithm.inputs.items()
            if (at := sizes.inputs.get(name)) is not None
        }
        self.outputs = {
            name: tuple(
                Storage(name, type_, Role.OUTPUT, *shape(name, layouts[element], element), element)
                for element, type_ in enumerate(self.algorithm.functions[name].types)
            )
            for name, layouts in sizes.outputs.items()
        }
        self.output_regions = {name: own[0].box for name, own in self.outputs.items()}

    def note(self, func: str, topic: Any, done: bool, text: str) -> None:
        self.notes[Note(func, topic, done, text)] = None

    def steps(self, roots: tuple[Expr, ...]) -> tuple[list[Step], list[int]]:
        """The steps of one definition, with the float rewrites that the target allows."""
        if self._strict:
            roots = tuple(node(Op.STRICT, root.type, (root,)) for root in roots)
        return contracted(roots, self.target.machine.fma)

    def may_fuse_term(self, stage: StageId, inlined: Iterable[str]) -> bool:
        """Whether a sum may round anew, and so take an inlined product without rounding it."""
        if stage not in self.resolved.reassociated or self._strict or not self.target.machine.fma:
            return False
        parts = map(self.algorithm.definition, (stage, *map(StageId, inlined)))
        return all(e.op is not Op.STRICT for definition in parts for e in definition.nodes)

    def with_typical_factors(self, stage: StageId) -> StageSchedule:
        """In code for any size, an RVar is split by the typical factor."""
        schedule = self.resolved.funcs[stage.func].stages[stage.number]
        if not self.any_size:
            return schedule
        typical = partial(self.integer, what=f"A factor of {stage}", positive=True)
        return replace(
            schedule, transforms=tuple(t.specialized(typical) for t in schedule.transforms)
        )

    def parameter(self, name: str) -> Expr:
        """A Param's symbol, or else its value, which the program is from now on specialised on."""
        if self.any_size:
            return self.prologue.parameter(name)
        if name not in self.sizes.parameters:
            raise HalideError(
                f"A loop bound depends on the Param {name}, which has no value. "
                f"Call {name}.set(...) or {name}.set_estimate(...), or pass it in `inputs`."
            )
        self.fixed[name] = self.sizes.parameters[name]
        return const(self.algorithm.parameters[name].type, self.fixed[name])

    def shape(self, name: str, dimension: int, part: str) -> Expr:
        """As an int32."""
        if (at := self.outputs[name][0] if name in self.outputs else self.inputs.get(name)) is None:
            raise HalideError(
                f"The pipeline depends on the shape of {name}, which is not known. "
                f"Give {name} data, or call {name}.set_estimates(...)."
            )
        e = (at.mins, at.extent_exprs, at.stride_exprs)[SHAPE_FIELDS.index(part)][dimension]
        return build.cast(I32, e)

    def is_unbounded(self, side: Interval) -> bool:
        """Whether a side of a whole region has only the range of an int32, or that of a symbol."""
        lo, hi = (value_of(end, self.prologue.typical) for end in side)
        most = 1 << 31
        if self.any_size:
            arrays = [*self.sizes.inputs.values(), *(own[0] for own in self.sizes.outputs.values())]
            longest = max((n for layout in arrays for n in layout.extents), default=0)
            most = min(most, max(64 * LARGE, 64 * longest))
        return bool(lo < -(1 << 31) or hi >= 1 << 31 or hi - lo + 1 >= most)

    def known(self, e: Expr) -> Any:
        """The value of an expression over constant shapes and Params, or None for any other."""

        def leaf(e: Expr) -> Any:
            if e.op is Op.PARAM and not self.any_size:
                return self.parameter(e.value).value
            found = self.shape(*e.value) if e.op is Op.SHAPE else e
            return found.value if found.op is Op.CONST else None

        return e.value if e.op is Op.CONST else evaluate(e, leaf)

    def size(self, e: Expr, what: str, *, positive: bool = False) -> Expr:
        """An expression over shapes and Params as an INDEX: a number, or else over symbols."""
        number = self.integer(e, what, positive=positive and self.known(e) is not None)
        if self.known(e) is not None:
            return index.number(number)

        def change(part: Expr, args: tuple[Expr, ...]) -> Expr:
            if part.op is Op.SHAPE:
                return self.shape(*part.value)
            if part.op is Op.PARAM:
                return self.parameter(part.value)
            return args[0] if part.op is Op.STRICT else build.rebuild(part, args)

        made = build.cast(INDEX, build.cast(I32, rewrite([e], change)[0]))
        if not positive:
            return made
        text = f"{what} must be at least 1, but {show(e)} is ", made, "."
        self.prologue.check(index.below(index.ZERO, made), "bound", *text)
        return index.maximum(made, index.ONE)

    def integer(self, e: Expr, what: str, *, positive: bool = False) -> int:
        """For any size it is the typical value, so the answer must not rest on it."""
        value = self.known(e)
        if value is None and self.any_size and (typical := self.sizes.value_of(e)) is not None:
            value = max(typical, 1) if positive else typical
        if value is None:
            raise ScheduleError(f"{what} may depend only on shapes and Params, not on {show(e)}.")
        if value % 1 != 0 or (positive and value < 1):
            kind = "a whole number of at least 1" if positive else "a whole number"
            raise ScheduleError(f"{what} must be {kind}, but {show(e)} is {value}.")
        return int(value)
