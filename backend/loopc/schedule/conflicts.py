"""Find two iterations of an update that depend on each other and that a schedule would upset.

The question goes to isl as one set of integer points. What is not affine becomes an unknown that
is free within its range, so the answer errs only towards a conflict.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from loopc.ir.algorithm import Definition, Function, StageId
from loopc.ir.directives import LoopKind
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import Expr, walk
from loopc.ir.ops import Op
from loopc.ir.types import BOOL, I32, I64, LIMITS
from loopc.schedule.factors import written_size
from loopc.schedule.loops import ends
from loopc.schedule.order import IN_ORDER, own_calls
from loopc.schedule.resolved import Fuse, Split, StageSchedule

_MOST_NODES = 200  # a larger coordinate or condition is one unknown
_MOST_CASES = 4  # each min, max or `or` doubles the solver's work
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
        self.rvars: list[dict[str, str]] = [{}, {}]
        self.guessed: set[Expr] = set()
        self.cases = 0

    def unknown(self, low: int, high: int) -> str:
        self.unknowns.append(name := f"u{len(self.unknowns)}")
        self.facts.append(f"{low} <= {name} <= {high}")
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
        if e.op is Op.VAR:
            return self.unknown(*LIMITS[I32])  # a loop may be rounded up past its bounds
        if e.op is Op.CAST and not e.args[0].type.is_float and e.args[0].type != BOOL:
            fits = e.lo <= e.args[0].lo and e.args[0].hi <= e.hi
            return get(e.args[0]) if fits else None
        if e.type not in (I32, I64) or not Op.ADD <= e.op <= Op.MAX:
            return None
        a, b = map(get, e.args)
        if e.op is Op.MUL and not _is_number(a):
            a, b = b, a
        if e.op is Op.ADD or e.op is Op.SUB:
            return self._named(f"{a} {'+' if e.op is Op.ADD else '-'} ({b})")
        if e.op is Op.MUL:
            return self._named(f"{a} * ({b})") if _is_number(a) else None
        if e.op in (Op.DIV, Op.MOD) and _is_number(b) and int(b) > 0:
            return self._named(f"floor(({a}) / {b})" if e.op is Op.DIV else f"({a}) mod {b}")
        if e.op in (Op.MIN, Op.MAX) and self._another_case():
            return self._named(f"{e.op.name.lower()}({a}, {b})")
        return None

    def _named(self, text: str) -> str:
        self.unknowns.append(name := f"u{len(self.unknowns)}")
        self.facts.append(f"{name} = {text}")
        return name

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
        counters: dict[str, tuple[str, int]] = {}
        for axis in definition.rvars:
            low, extent = self.bounds.get(axis.name) or map(self.known, (axis.min, axis.extent))
            self.rvars[side][axis.name] = name = self.unknown(low, low + extent - 1)
            counters[axis.name] = f"({name} - ({low}))", extent
        for change in schedule.changes:
            sources, made = ends(change)
            if sources[0] not in counters:
                continue
            old, extent = counters.pop(sources[0])
            if isinstance(change, Split):
                factor = max(self.known(change.factor), 1)
                counters[change.inner] = self._named(f"{old} mod {factor}"), factor
                counters[change.outer] = (
                    self._named(f"floor({old} / {factor})"),
                    -(-extent // factor),
                )
            elif isinstance(change, Fuse):
                outer, count = counters.pop(change.outer)
                counters[change.fused] = self._named(f"{extent} * {outer} + {old}"), extent * count
            else:
                counters[made[0]] = old, extent
        return {name: counter for name, (counter, _) in counters.items()}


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
    write = definition.args
    reads = list(dict.fromkeys(call.args for call in own_calls(stage.func, definition)))
    pairs = [(write, read, ("write", "read")) for read in reads]
    pairs += [(read, write, ("read", "write")) for read in reads if read != write]
    if write not in reads:
        pairs.append((write, write, ("write", "write")))
    dims = [dim for dim in reversed(schedule.dims) if dim.reduction]
    names = [axis.name for axis in definition.rvars]
    # A predicate that reads the Func does so even in the iterations that it rejects.
    guard = definition.predicate
    guards = not any(e.op is Op.CALL and e.value[0] == stage.func for e in walk([guard]))
    for first, second, accesses in pairs:
        system = _System(stage, bounds, constant)
        loops = [system.iteration(definition, schedule, side) for side in (0, 1)]
        if guards and written_size(guard) <= _MOST_NODES:
            system.facts += [system.condition(guard, side) for side in (0, 1)]
        else:
            system.guessed.add(guard)
        point = [system.term(arg, 0) for arg in first]
        meet = [f"{a} = {system.term(arg, 1)}" for a, arg in zip(point, second, strict=True)]
        rvars = [[system.rvars[side][name] for name in reversed(names)] for side in (0, 1)]
        facts = [*system.facts, *meet, _before(*rvars)]
        for dim in dims:
            a, b = (counters[dim.name] for counters in loops)
            at_once = races and dim.kind not in IN_ORDER
            if at_once or order:
                found = _solve(
                    system.unknowns, [*facts, f"{a} {'!=' if at_once else '>'} {b}"], rvars
                )
                if found is not None:
                    values = [{n: found[system.rvars[side][n]] for n in names} for side in (0, 1)]
                    shown = tuple(
                        _coordinate(e, str(found.get(t, t)), system.guessed)
                        for e, t in zip(first, point, strict=True)
                    )
                    kind = dim.kind if at_once else LoopKind.SERIAL
                    certain = not system.guessed
                    return Conflict(
                        stage, values[0], values[1], shown, accesses, dim.name, kind, certain
                    )
            facts.append(f"{a} = {b}")
    return None


def _coordinate(e: Expr, value: str, guessed: set[Expr]) -> str:
    if e.op is Op.VAR:
        return str(e.value)
    return "?" if any(part in guessed or part.op is Op.VAR for part in walk([e])) else value


def _solve(unknowns: list[str], facts: list[str], rvars: list[list[str]]) -> dict[str, int] | None:
    """Values that meet all the facts, with the earliest iterations that do."""
    import islpy  # slow to load, and few schedules need it

    names = list(dict.fromkeys([*rvars[1], *rvars[0], *unknowns]))
    points: Any = islpy.Set(f"{{ [{', '.join(names)}] : {' and '.join(facts)} }}")
    if points.is_empty():
        return None
    point = points.lexmin().sample_point()
    values = (point.get_coordinate_val(islpy.dim_type.set, n) for n in range(len(names)))
    return {name: int(value.to_python()) for name, value in zip(names, values, strict=True)}
