"""What one attempt at lowering knows, and how it restarts with more constraints."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from loopc.ir.algorithm import StageId
from loopc.ir.errors import HalideError, ScheduleError
from loopc.ir.expr import Expr, evaluate, node
from loopc.ir.layout import SHAPE_FIELDS, Sizes
from loopc.ir.ops import Op
from loopc.ir.program import Note, Role, Storage
from loopc.ir.ranges import Known
from loopc.ir.target import Target, TargetFeature
from loopc.ir.text import show
from loopc.lowering.contraction import Step, contracted
from loopc.schedule.resolved import INLINE, Resolved

T = TypeVar("T")


@dataclass(frozen=True)
class Constraints:
    """What earlier attempts learnt from producers, too late for the consumers placed before."""

    fixed: frozenset[str] = frozenset()  # Params that a region depends on
    no_warm_up: frozenset[tuple[StageId, str]] = frozenset()  # loops that may not start early
    no_padding: frozenset[StageId] = frozenset()  # stages whose padding would read past an input
    delays: frozenset[tuple[StageId, str, int]] = frozenset()  # of stages, in loops that they share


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
        self.resolved, self.sizes, self.target, self.constraints = (
            resolved,
            sizes,
            target,
            constraints,
        )
        self.algorithm = resolved.algorithm
        self.fixed: dict[str, int | float] = {}
        self.notes: dict[Note, None] = {}
        self.value_ranges: dict[tuple[str, int], Known] = {}
        self.load_ranges: dict[Expr, Known] = {}  # tighter, since their coordinates are known
        self._strict = target.has_feature(TargetFeature.StrictFloat)
        self.inlined = {
            name
            for name, function in self.algorithm.functions.items()
            if resolved.funcs[name].compute == INLINE
            and len(function.definitions) == 1
            and name not in self.algorithm.outputs
        }
        self.inputs = {
            name: Storage(name, i.type, Role.INPUT, *at.exprs)
            for name, i in self.algorithm.inputs.items()
            if (at := sizes.inputs.get(name)) is not None
        }

    def note(self, func: str, topic: Any, done: bool, text: str) -> None:
        self.notes[Note(func, topic, done, text)] = None

    def steps(self, roots: tuple[Expr, ...]) -> tuple[list[Step], list[int]]:
        """The steps of one definition, with the float rewrites that the target allows."""
        if self._strict:
            roots = tuple(node(Op.STRICT, root.type, (root,)) for root in roots)
        return contracted(roots, self.target.machine.fma)

    def parameter(self, name: str) -> int | float:
        """A Param's value, which the program is from now on specialised on."""
        if name not in self.sizes.parameters:
            raise HalideError(
                f"A loop bound depends on the Param {name}, which has no value. "
                f"Call {name}.set(...) or {name}.set_estimate(...), or pass it in `inputs`."
            )
        self.fixed[name] = self.sizes.parameters[name]
        return self.fixed[name]

    def shape(self, name: str, dimension: int, part: str) -> int:
        if (layout := self.sizes.layout(name)) is None:
            raise HalideError(
                f"The pipeline depends on the shape of {name}, which is not known. "
                f"Give {name} data, or call {name}.set_estimates(...)."
            )
        return layout[SHAPE_FIELDS.index(part)][dimension]

    def known(self, e: Expr) -> Any:
        """The value of an expression over shapes and Params, or None for any other."""

        def leaf(e: Expr) -> Any:
            if e.op is Op.SHAPE:
                return self.shape(*e.value)
            return self.parameter(e.value) if e.op is Op.PARAM else None

        return e.value if e.op is Op.CONST else evaluate(e, leaf)

    def integer(self, e: Expr, what: str, *, positive: bool = False) -> int:
        value = self.known(e)
        if value is None:
            raise ScheduleError(f"{what} may depend only on shapes and Params, not on {show(e)}.")
        if value % 1 != 0 or (positive and value < 1):
            kind = "a whole number of at least 1" if positive else "a whole number"
            raise ScheduleError(f"{what} must be {kind}, but {show(e)} is {value}.")
        return int(value)
