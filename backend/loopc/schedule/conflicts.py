"""Find two iterations of an update that depend on each other and that a schedule would upset.

The question goes to isl as one set of integer points. What is not affine becomes an unknown that
is free within its range, so the answer errs only towards a conflict. Arithmetic that may leave
its type wraps, as it does in generated code.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

from loopc.ir.algorithm import Definition, Function, StageId
from loopc.ir.directives import LoopKind
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import Expr, const, node, walk
from loopc.ir.ops import Op
from loopc.ir.ranges import Known, unwrapped_range
from loopc.ir.types import BOOL, I32, I64, LIMITS
from loopc.schedule.distances import flow_distance, is_kept
from loopc.schedule.factors import written_size
from loopc.schedule.order import IN_ORDER, own_reads
from loopc.schedule.resolved import StageSchedule
from loopc.schedule.transforms import counters_after

_MOST_NODES = 200  # a larger coordinate or condition is one unknown
_MOST_CASES = 4  # each min, max, `or` or wrapping doubles the solver's work
_MOST_OPERATIONS = 2_000_000  # of isl's, which is a second or two
_RELATIONS = {Op.LT: "<", Op.LE: "<=", Op.EQ: "=", Op.NE: "!="}
_OPPOSITES = {Op.LT: ">=", Op.LE: ">", Op.EQ: "!=", Op.NE: "="}


@dataclass(frozen=True)
class Conflict:
    """`first` comes before `second` in the algorithm, and both touch `point`."""

    stage: StageId
    first: dict[str, int]  # the value of each RVar
    second: dict[str, int]
    point: tuple[str, ...]  # a number, a Var's name, or "?" where data decides
    accesses: tuple[str, str]  # "write" or "read", for each of the two
    loop: str  # the outermost loop on which they differ
    kind: LoopKind
    certain: bool  # False if data or a non-affine index decides whether they meet


class _System:
    """Integer unknowns and constraints on them, over two iterations called 0 and 1."""

    def __init__(
        self,
        stage: StageId,
        bounds: Mapping[str, tuple[int, int]],
        constant: Callable[[Expr], int | None],
    ) -> None:
        self.stage, self.bounds, self.constant = stage, bounds, constant
        self.unknowns: list[str] = []
        self.facts: list[str] = []
        self.terms: dict[tuple[Expr, int], str] = {}
        self.ranges: dict[str, tuple[int, int]] = {}  # of the unknowns that stand for values
        self.rvars: list[dict[str, str]] = [{}, {}]
        self.guessed: set[Expr] = set()
        self.cases = 0

    def unknown(self, low: int, high: int) -> str:
        self.unknowns.append(name := f"u{len(self.unknowns)}")
        self.facts.append(f"{low} <= {name} <= {high}")
        self.ranges[name] = low, high
        return name

    def known(self, e: Expr) -> int:
        value = e.value if e.op is Op.CONST else self.constant(e)
        if value is None:
            raise ScheduleError(
                f"{self.stage}: its dependences turn on a size or Param that is not known."
            )
        return int(value)

    def term(self, root: Expr, side: int) -> str:
        """The value of an integer expression in one iteration, in isl's notation."""
        nodes = walk([root])
        varying: set[Expr] = set()  # differs between the two iterations
        fixed: set[Expr] = set()  # depends on shapes and Params alone
        for e in nodes:
            own = e.op is Op.CALL and e.value[0] == self.stage.func
            if e.op is Op.RVAR or own or not varying.isdisjoint(e.args):
                varying.add(e)
            elif e.op not in (Op.VAR, Op.CALL, Op.READ) and fixed.issuperset(e.args):
                fixed.add(e)
        small = len(nodes) <= _MOST_NODES

        def get(e: Expr) -> str:
            key = e, side if e in varying else 0
            if key not in self.terms:
                value = (e.value if e.op is Op.CONST else self.constant(e)) if e in fixed else None
                found = str(int(value)) if value is not None else None
                found = found or (self._affine(e, side, get) if small else None)
                if found is None:
                    self.guessed.add(e)
                self.terms[key] = found or self.unknown(e.lo, e.hi)
            return self.terms[key]

        return get(root)

    def _affine(self, e: Expr, side: int, get: Callable[[Expr], str]) -> str | None:
        if e.op is Op.RVAR:
            return self.rvars[side][e.value]
        if e.op is Op.VAR:  # what a loop computes past its bounds is never read
            low, extent = self.bounds.get(e.value, (0, 0))
            return self.unknown(*((low, low + extent - 1) if extent else LIMITS[I32]))
        if e.op is not Op.CAST and not e.op.is_arithmetic:
            return None
        if any(part.type.is_float or part.type == BOOL for part in (e, *e.args)):
            return None
        operands = [get(arg) for arg in e.args]
        if (text := self._text(e.op, operands[0], operands[-1])) is None:
            return None
        known = [
            Known(arg.type, *(self.ranges.get(term) or (int(term), int(term))))
            for arg, term in zip(e.args, operands, strict=True)
        ]
        (low, high), span = LIMITS[e.type], 1 << e.type.bits
        lo, hi = unwrapped_range(e.op, e.type, known, None) or (low, high)
        if lo < low or hi > high:
            if not self._another_case():
                return None
            text = f"{text} - {span} * {self.unknown((lo - low) // span, (hi - low) // span)}"
            lo, hi = low, high
        self.facts.append(f"{(name := self.unknown(lo, hi))} = {text}")
        return name

    def _text(self, op: Op, a: str, b: str) -> str | None:
        """An operation on unbounded integers, if isl has it."""
        if op is Op.CAST:
            return a
        if op is Op.MUL and not _is_number(a):
            a, b = b, a
        if op is Op.ADD or op is Op.SUB:
            return f"{a} {'+' if op is Op.ADD else '-'} ({b})"
        if op is Op.MUL:
            return f"{a} * ({b})" if _is_number(a) else None
        if op in (Op.DIV, Op.MOD) and _is_number(b) and int(b) > 0:
            return f"floor(({a}) / {b})" if op is Op.DIV else f"({a}) mod {b}"
        if op in (Op.MIN, Op.MAX) and self._another_case():
            return f"{op.name.lower()}({a}, {b})"
        return None

    def _another_case(self) -> bool:
        self.cases += 1
        return self.cases <= 2 * _MOST_CASES

    def condition(self, e: Expr, side: int, holds: bool = True) -> str:
        """A constraint that is met wherever `e` has the value `holds`."""
        if e.op is Op.NOT:
            return self.condition(e.args[0], side, not holds)
        if e.op in (Op.AND, Op.OR):
            both = (e.op is Op.AND) == holds
            if both or self._another_case():
                a, b = (self.condition(arg, side, holds) for arg in e.args)
                return f"({a} {'and' if both else 'or'} {b})"
        elif e.op in _RELATIONS and not e.args[0].type.is_float and e.args[0].type != BOOL:
            a, b = (self.term(arg, side) for arg in e.args)
            return f"{a} {(_RELATIONS if holds else _OPPOSITES)[e.op]} {b}"
        elif e.op is Op.CONST:
            return f"{e.value} = {int(holds)}"
        self.guessed.add(e)
        return "0 = 0"

    def iteration(
        self, definition: Definition, schedule: StageSchedule, side: int
    ) -> dict[str, str]:
        """Declare one iteration, and give the counter of each of its reduction loops."""
        counters, extents = {}, {}
        for axis in definition.rvars:
            ends = axis.min, axis.extent
            known = self.bounds.get(axis.name) or map(self.constant, ends)
            low, extent = (
                node(Op.CAST, I64, (e,)) if value is None else const(I64, value)
                for e, value in zip(ends, known, strict=True)
            )
            last = min(low.hi + extent.hi - 1, LIMITS[I32][1])
            self.rvars[side][axis.name] = self.unknown(low.lo, last)
            rvar = node(Op.CAST, I64, (node(Op.RVAR, I32, (), axis.name),))
            counters[axis.name], extents[axis.name] = node(Op.SUB, I64, (rvar, low)), extent
            if low.op is not Op.CONST or extent.op is not Op.CONST:  # in code for any size
                counter = self.term(counters[axis.name], side)
                self.facts.append(f"0 <= {counter} < {self.term(extent, side)}")
        made = counters_after(schedule.transforms, extents, counters, self.known)
        return {name: self.term(counter, side) for name, counter in made.items()}


def _is_number(term: str) -> bool:
    return term.lstrip("-").isdigit()


def _before(first: Sequence[str], second: Sequence[str]) -> str:
    """`first` is lexicographically less than `second`."""
    same = [f"{a} = {b}" for a, b in zip(first, second, strict=True)]
    cases = (" and ".join([*same[:n], f"{first[n]} < {second[n]}"]) for n in range(len(first)))
    return "(" + " or ".join(f"({case})" for case in cases) + ")"


def find_conflict(
    stage: StageId,
    function: Function,
    schedule: StageSchedule,
    bounds: Mapping[str, tuple[int, int]],
    constant: Callable[[Expr], int | None],
    *,
    order: bool,
    races: bool,
) -> Conflict | None:
    """Look for a pair that is swapped, if `order`, or that runs at once, if `races`.

    A Var of the update has its own place in every access, so only iterations that agree on every
    Var can meet, and the loops over Vars play no part.
    """
    definition = function.definitions[stage.number]
    writes = list(dict.fromkeys(each.at for each in definition.assignments))
    reads = own_reads(stage.func, definition)
    pairs = dict.fromkeys(product(writes, reads), ("write", "read"))
    for pair in product(reads, writes):
        pairs.setdefault(pair, ("read", "write"))
    for pair in product(writes, writes):
        pairs.setdefault(pair, ("write", "write"))
    dims = [dim for dim in reversed(schedule.dims) if dim.reduction]
    names = [axis.name for axis in definition.rvars]
    # A predicate that reads the Func does so even in the iterations that it rejects.
    guard = definition.predicate
    guards = not any(e.op is Op.CALL and e.value[0] == stage.func for e in walk([guard]))
    for (first, second), accesses in pairs.items():
        distance = flow_distance(definition, first if accesses[0] == "read" else second)
        if distance and is_kept(definition, distance, schedule, _System(stage, {}, constant).known):
            continue
        system = _System(stage, bounds, constant)
        loops = [system.iteration(definition, schedule, side) for side in (0, 1)]
        if guards and written_size(guard) <= _MOST_NODES:
            system.facts += [system.condition(guard, side) for side in (0, 1)]
        else:
            system.guessed.add(guard)
        point = [system.term(arg, 0) for arg in first]
        meet = [f"{a} = {system.term(arg, 1)}" for a, arg in zip(point, second, strict=True)]
        rvars = [[system.rvars[side][name] for name in reversed(names)] for side in (0, 1)]
        facts = " and ".join([*system.facts, *meet, _before(*rvars)])
        # Each loop may be the first on which the two iterations differ.
        cases: dict[str, tuple[str, LoopKind]] = {}
        same: list[str] = []
        for dim in dims:
            a, b = (counters[dim.name] for counters in loops)
            at_once = races and dim.kind not in IN_ORDER
            if at_once or order:
                case = " and ".join([*same, f"{a} {'!=' if at_once else '>'} {b}"])
                cases[case] = dim.name, dim.kind if at_once else LoopKind.SERIAL
            same.append(f"{a} = {b}")
        unknowns = tuple(dict.fromkeys([*rvars[1], *rvars[0], *system.unknowns]))
        if solution := _solve(stage, unknowns, facts, tuple(cases)):
            case, found = solution
            early, late = ({n: found[system.rvars[side][n]] for n in names} for side in (0, 1))
            shown = tuple(
                _coordinate(e, str(found.get(t, t)), system.guessed)
                for e, t in zip(first, point, strict=True)
            )
            return Conflict(stage, early, late, shown, accesses, *cases[case], not system.guessed)
    return None


def _coordinate(e: Expr, value: str, guessed: set[Expr]) -> str:
    if e.op is Op.VAR:
        return str(e.value)
    return "?" if any(part in guessed or part.op is Op.VAR for part in walk([e])) else value


@lru_cache(maxsize=256)
def _solve(
    stage: StageId, names: tuple[str, ...], facts: str, cases: tuple[str, ...]
) -> tuple[str, dict[str, int]] | None:
    """The first case that can hold beside the facts, with early values of `names` that do."""
    import islpy  # slow to load, and few schedules need it

    context = islpy.Context()
    context.set_max_operations(_MOST_OPERATIONS)

    def where(text: str) -> Any:
        return islpy.Set(f"{{ [{', '.join(names)}] : {text} }}", context)

    try:
        pairs = where(facts)
        for case in cases:
            if not (points := pairs & where(case)).is_empty():
                return case, dict(zip(names, _early_point(points, len(names)), strict=True))
    except islpy.Error:
        raise ScheduleError(
            f"The dependences of {stage} are too intricate to settle, so its RVars must keep their "
            "order and stay serial. Split them less, or simplify its coordinates."
        ) from None
    return None


def _early_point(points: Any, count: int) -> list[int]:
    """The least point if isl finds it within its operations, and else any: it is only an example.

    It goes one unknown at a time, since on long loops `lexmin` can run on past that limit.
    """
    import islpy

    axis, some = islpy.dim_type.set, points.sample_point()
    found = [some.get_coordinate_val(axis, n).to_python() for n in range(count)]
    with suppress(islpy.Error):
        least = []
        for n in range(count):
            value = points.dim_min_val(n)
            points = points.fix_val(axis, n, value)
            least.append(value.to_python())
        found = least
    return list(map(int, found))
