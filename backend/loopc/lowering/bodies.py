"""The body of a stage: its definition, with inlined Funcs written out and sizes put in."""

from collections.abc import Generator, Iterable
from functools import partial
from itertools import islice

from loopc.ir import build, index
from loopc.ir.algorithm import Assignment, Function, StageId
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import ARGS, COORDS, FALSE, MEMORY, TRUE, Coord, Expr, const, node, walk
from loopc.ir.intervals import Box, Interval, contains
from loopc.ir.ops import Op
from loopc.ir.piecewise import envelope
from loopc.ir.program import Message, Storage, loads
from loopc.ir.types import I32, INDEX, Type
from loopc.lowering import rings
from loopc.lowering.context import Context, Restart
from loopc.lowering.contraction import with_product_fused
from loopc.lowering.footprints import footprint, int32_range
from loopc.lowering.overflow import without_wrapping
from loopc.lowering.predicates import narrowed, on_coordinates
from loopc.lowering.tree import Body, Effect, Ring, Source
from loopc.lowering.value_ranges import (
    TABLE_LIMIT,
    cap_distances,
    clamp_loads,
    distance_in_coordinates,
    distance_operands,
)

#: Operations that repeated inlining may add to one stage. Each Func's first copy is free.
INLINING_LIMIT = 60_000

_Call = tuple[str, tuple[Expr, ...]]
_Expansion = Generator[_Call, tuple[Expr, ...], tuple[Expr, ...]]


def stage_body(
    context: Context, stage: StageId, domain: Box, ranges: list[tuple[int, int]]
) -> Body:
    """The stage's variables cover `domain`. `ranges` holds every value of each, padding too."""
    definition = context.algorithm.definition(stage)
    variables = _variables(definition.variables, ranges)
    inliner = _Inliner(context, stage, domain)
    inliner.assume(context.resolved.funcs[stage.func].stages[stage.number].tests)
    roots = [e for at, values in definition.assignments for e in at + values]
    predicate, ring = definition.predicate, rings.ring_of(context, stage.func)
    is_recurrence = ring is not None and stage.number == len(ring.sweeps)
    if is_recurrence:
        inliner.writing = inliner.run(definition.args, variables)
    elif ring and not ring.filled:  # the starting values are computed where they are read
        roots = [*definition.args, *(const(value.type, 0) for value in definition.values)]
        predicate = FALSE if stage.number else TRUE
    ends = [e for pair in definition.rows.values() for e in pair]
    results = iter(inliner.run((*roots, predicate, *ends), variables))
    place = inliner.stored_at if is_recurrence else inliner.coordinates
    assignments = [
        Assignment(
            place(stage.func, tuple(islice(results, len(at)))),
            tuple(islice(results, len(values))),
        )
        for at, values in definition.assignments
    ]
    calls = [call for call in inliner.inlined if call[0] in context.inlined]
    if calls and context.may_fuse_term(stage, {name for name, _ in calls}):
        assignments = [
            Assignment(at, tuple(with_product_fused(value, stage.func) for value in values))
            for at, values in assignments
        ]
    (at, values), predicate, effects = assignments[0], next(results), tuple(inliner.effects)
    predicate = inliner.exact(predicate)
    rows = {
        name: (build.cast(INDEX, inliner.exact(next(results))), build.cast(INDEX, next(results)))
        for name in definition.rows
    }
    lengths = loads(length for _, length in rows.values())  # read before any test is made
    roots = [e for at, values in assignments for e in at + values]
    nodes = walk([*roots, predicate, *lengths, *(e for fx in effects for e in (fx[0], *fx.args))])
    first = on_coordinates(predicate)
    tested = set(walk([predicate], lambda e: e.uses & MEMORY))
    pure_dimensions = tuple(d for d, arg in enumerate(definition.args) if arg.op is Op.VAR)
    pure = {at[d] for d in pure_dimensions}
    by_data: list[Expr] = []

    def bound(name: str, coordinate: Expr, condition: Expr) -> Expr:
        """The Func's own Vars stay as they are: each stage must cover the same points of them."""
        if name == stage.func and coordinate in pure:
            return coordinate
        found = narrowed(coordinate, condition, len(definition.rvars))
        if condition is not first and found is not narrowed(
            coordinate, first, len(definition.rvars)
        ):
            by_data.append(coordinate)
        return found

    reads: dict[str, list[dict[Expr, None]]] = {}
    for e in nodes:
        if e.op is Op.LOAD:
            sides = reads.setdefault(e.value.name, [{} for _ in e.args])
            for side, coordinate in zip(sides, e.args, strict=True):
                where = TRUE if e in lengths else first if e in tested else predicate
                side[bound(e.value.name, coordinate, where)] = None
    inlined: dict[str, list[tuple[Expr, ...]]] = {}
    for name, args in calls:
        inlined.setdefault(name, []).append(args)
    return Body(
        stage,
        domain[: len(definition.rvars)],
        pure_dimensions,
        at,
        values,
        predicate,
        effects,
        {name: _bounding(context, name, sides, first) for name, sides in reads.items()},
        tuple(
            envelope(tuple(dict.fromkeys(bound(stage.func, e, predicate) for e in side)))
            for side in zip(*(each.at for each in assignments), strict=True)
        ),
        len(nodes),
        inlined,
        tuple(assignments[1:]),
        bool(by_data),
        rows,
    )


def _variables(names: Iterable[str], ranges: Iterable[tuple[int, int]]) -> dict[str, Expr]:
    return {
        name: build.cast(I32, node(Op.COORD, INDEX, (), Coord(i, name, *own)))
        for i, (name, own) in enumerate(zip(names, ranges, strict=True))
    }


def _bounding(
    context: Context, name: str, sides: list[dict[Expr, None]], where: Expr
) -> tuple[tuple[Expr, ...], ...]:
    """The coordinates at which a Func or input is read, in the form that bounds them best."""
    found = []
    for dimension, side in enumerate(map(tuple, sides)):
        if not all(_inside_input(context, name, dimension, e) for e in side):
            if name in context.sizes.inputs:  # a Param in the `where` may keep the reads inside
                _specialise(context, [c for c in build.conjuncts(where) if c.uses & COORDS])
            side = envelope(side)
        found.append(side)
    return tuple(found)


def _inside_input(context: Context, name: str, dimension: int, e: Expr) -> bool:
    if name not in context.sizes.inputs:
        return False
    side = context.inputs[name].box[dimension]
    if side.uses:
        return contains((side,), (Interval(e, e),)) is TRUE
    return bool(side.lo.value <= e.lo and e.hi <= side.hi.value)


def _specialise(context: Context, roots: list[Expr]) -> None:
    """Start again with the Params of some expressions as constants or symbols, if they have any."""
    if names := {e.value for e in walk(roots, lambda e: e.uses & ARGS) if e.op is Op.ARG}:
        raise Restart(fixed=names)


class _Inliner:
    def __init__(self, context: Context, stage: StageId, domain: Box) -> None:
        self.context, self.stage, self.domain = context, stage, domain
        self.effects: dict[Effect, None] = {}
        self.inlined: dict[_Call, tuple[Expr, ...]] = {}
        self.cost: dict[str, int] = {}  # of each Func's copies after the first
        self.spent = 0
        self.facts: dict[Expr, Expr] = {}  # what a specialization knows to be constant
        self.distances: dict[Expr, int] = {}  # the most that each `abs` and `absd` can be
        self.writing: tuple[Expr, ...] | None = None  # the point, in a recurrence that is folded

    def assume(self, tests: Iterable[tuple[Expr, bool]]) -> None:
        """In a specialization, `select(sharp, a, b)` is `a`, and under `n == 4`, n is 4."""
        for condition, holds in tests:
            # `known` also makes lowering depend on its Params, so that other values choose again.
            if not self.context.any_size and self.context.known(condition) != holds:
                continue
            pending = [(self.run((condition,), {})[0], holds)]
            for e, outcome in pending:
                self.facts[e] = TRUE if outcome else FALSE
                if e.op is Op.NOT or (e.op, outcome) in ((Op.AND, True), (Op.OR, False)):
                    pending += [(arg, outcome != (e.op is Op.NOT)) for arg in e.args]
                exact = e.op is Op.EQ and not e.args[0].type.is_float  # 0.0 equals -0.0
                if exact and outcome and e.args[1].op is Op.CONST:
                    self.facts[e.args[0]] = e.args[1]

    def run(self, roots: tuple[Expr, ...], variables: dict[str, Expr]) -> tuple[Expr, ...]:
        """Expand with a stack of generators, since chains of inlined Funcs may be long."""
        self.own_variables = variables
        stack: list[tuple[_Call | None, _Expansion]] = [(None, self._expand(roots, variables))]
        result: tuple[Expr, ...] | None = None
        while stack:
            try:
                call = next(stack[-1][1]) if result is None else stack[-1][1].send(result)
            except StopIteration as done:
                result = done.value
                if (finished := stack.pop()[0]) is not None:
                    self.inlined[finished] = done.value
                continue
            function = self.context.algorithm.functions[call[0]]
            self._charge(call[0], len(function.definitions[0].nodes), stack)
            stack.append((call, self._starting_values(function, call[1])))
            result = None
        assert result is not None
        return result

    def _starting_values(self, function: Function, args: tuple[Expr, ...]) -> _Expansion:
        """A Func at one point, as all its definitions but a folded recurrence leave it."""
        arguments = dict(zip(function.args, args, strict=True))
        values = yield from self._expand(function.definitions[0].values, arguments)
        if ring := self.context.rings.get(function.name):
            at = self.coordinates(function.name, args)
            for number, update in enumerate(function.definitions[1:-1], 1):
                variables = arguments | dict(rings.iteration(ring, number, at))
                new = yield from self._expand(update.values, variables)
                values = tuple(
                    map(partial(build.select, rings.writes(ring, number, at)), new, values)
                )
        return values

    def _from_ring(
        self, ring: Ring, type_: Type, source: Source, args: tuple[Expr, ...]
    ) -> Generator[_Call, tuple[Expr, ...], Expr]:
        held = node(Op.LOAD, type_, self.stored_at(source.name, args), source)
        if source.name == self.stage.func and args == self.writing:
            is_held = FALSE
        elif ring.filled:
            is_held = TRUE
        else:
            is_held = rings.writes(ring, len(ring.sweeps), self.coordinates(source.name, args))
        if is_held is TRUE:
            return held
        call = source.name, args
        return build.select(is_held, held, (self.inlined.get(call) or (yield call))[source.element])

    def stored_at(self, name: str, args: tuple[Expr, ...]) -> tuple[Expr, ...]:
        ring, at = self.context.rings[name], self.coordinates(name, args)
        return rings.slot(ring, at) if ring else at

    def _charge(self, name: str, size: int, stack: list[tuple[_Call | None, _Expansion]]) -> None:
        cost = size if name in self.cost else 0
        self.cost[name] = self.cost.get(name, 0) + cost
        self.spent += cost
        if self.spent > INLINING_LIMIT:
            chain = [call[0] for call, _ in stack if call] + [name]
            worst = max(self.cost, key=self.cost.__getitem__)
            raise ScheduleError(
                f"Inlining into {self.stage} takes more than {INLINING_LIMIT:,} operations a "
                f"point, most of them copies of {worst}. Store a Func on the way there, as with "
                f"{chain[(len(chain) - 1) // 2]}.compute_root()."
            )

    def _expand(self, roots: tuple[Expr, ...], variables: dict[str, Expr]) -> _Expansion:
        context = self.context
        steps, results = context.steps(roots)
        made: list[Expr] = []
        for op, type_, indices, value in steps:
            args = tuple([made[i] for i in indices])
            if op.is_foldable or op is Op.CONST:
                e = build.apply(op, type_, args, value)
                if type_.code == "uint" and (pair := distance_operands(steps, len(made))):
                    a, b = made[pair[0]], made[pair[1]]
                    self.distances[e] = max(a.hi - b.lo, b.hi - a.lo)
                    if context.any_size and a.type == I32 and not e.uses & MEMORY:
                        e = distance_in_coordinates(a, b) or e
            elif op is Op.VAR or op is Op.RVAR:
                e = variables[value]
            elif op is Op.CALL and value[0] in context.inlined:
                call = value[0], tuple(map(self.exact, args)) if context.any_size else args
                e = (self.inlined.get(call) or (yield call))[value[1]]
            elif op is Op.CALL and (ring := rings.ring_of(context, value[0])):
                e = yield from self._from_ring(ring, type_, Source(*value), args)
            elif op is Op.CALL:
                e = self._load(type_, Source(*value), args)
            elif op is Op.READ:
                e = self._load(type_, context.inputs.get(value) or Source(value, 0), args)
            elif op is Op.UNDEF and variables is self.own_variables:
                e = self._load(type_, Source(self.stage.func, value), tuple(variables.values()))
            elif op is Op.UNDEF:  # of an inlined Func, which has no memory
                e = const(type_, 0)
            elif op is Op.SHAPE:
                e = context.shape(*value)
            elif op is Op.PARAM and value in context.constraints.fixed:
                e = context.parameter(value)
            elif op is Op.PARAM:
                e = node(Op.ARG, type_, (), value)
            else:
                e, condition = args[0], args[1] if op is Op.PRINT else build.negate(args[1])
                if condition is not FALSE:
                    message = Message("print" if op is Op.PRINT else "require", value)
                    self.effects[Effect(condition, message, args[2:])] = None
            made.append(self.facts.get(e, e))
        return tuple(made[i] for i in results)

    def _load(self, type_: Type, source: Source | Storage, args: tuple[Expr, ...]) -> Expr:
        return node(Op.LOAD, type_, self.coordinates(source.name, args), source)

    def exact(self, e: Expr) -> Expr:
        if not self.context.any_size:
            return e
        return without_wrapping(self.context, self.stage.func, e, self.domain)

    def _values_of(self, load: Expr) -> Interval | None:
        """In code for any size, the range of an int32 that is loaded from a Func, in symbols."""
        context, (name, element) = self.context, load.value
        function = context.algorithm.functions[name]
        if load.type != I32 or len(function.definitions) > 1 or function.starts_undefined:
            return None
        box = footprint([[e] for e in load.args], self.domain)
        inliner = _Inliner(context, StageId(name), box)
        variables = _variables(function.args, map(int32_range, box))
        (value,) = inliner.run((function.definitions[0].values[element],), variables)
        return footprint([inliner.coordinates(name, (value,))], box)[0]

    def coordinates(self, name: str, args: tuple[Expr, ...]) -> tuple[Expr, ...]:
        found = []
        for dimension, arg in enumerate(args):
            arg = cap_distances(arg, self.distances) if self.distances else arg
            e = build.cast(INDEX, self.exact(arg))
            if e.uses & MEMORY and not _inside_input(self.context, name, dimension, e):
                e = clamp_loads(self.context, e, self._values_of)
            if e.uses & ARGS and not _inside_input(self.context, name, dimension, e):
                self._fix_parameters(e, is_input=name in self.context.algorithm.inputs)
            found.append(e)
        return tuple(found)

    def _fix_parameters(self, coordinate: Expr, *, is_input: bool) -> None:
        """Specialise on the Params that the region read depends on."""
        atoms = [
            atom
            for atom in index.terms(coordinate)[0]
            if is_input or not atom.uses & MEMORY or atom.hi - atom.lo >= TABLE_LIMIT
        ]
        _specialise(self.context, atoms)
