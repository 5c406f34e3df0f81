"""Write the body of `apply_schedule` for Halide: find the Funcs and Vars, then the directives."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from itertools import groupby, zip_longest
from typing import Any

from loopc.interop.dialects import Python, type_text
from loopc.interop.identifiers import Identifiers
from loopc.interop.naming import halide_name, is_unnamed
from loopc.ir.algorithm import Algorithm, StageId
from loopc.ir.directives import OUTERMOST, Directive
from loopc.ir.errors import HalideError
from loopc.ir.expr import Expr
from loopc.ir.ops import Op
from loopc.ir.types import BOOL
from loopc.schedule import factors
from loopc.schedule.branches import branch_made_by
from loopc.schedule.canonical import in_making_order
from loopc.schedule.loops import position
from loopc.schedule.numbering import halide_order
from loopc.schedule.resolve import Replay
from loopc.schedule.resolved import Dim
from loopc.schedule.signatures import LOOP_NAMES, arguments, map_arguments
from loopc.schedule.table import DIRECTIVES, Argument
from loopc.schedule.text import CASTS, alias_text, factor_text

_REDUCTIONS = ("sum", "product", "minimum", "maximum", "argmin", "argmax")
_CAST_TYPES = {name: type_ for type_, name in CASTS.items()}


class ScheduleCode:
    """`lines` is the body. `arguments` are the inputs and Params that the caller must pass in."""

    def __init__(
        self,
        algorithm: Algorithm,
        directives: Sequence[Directive],
        dialect: Python,
        *,
        as_written: bool,
    ) -> None:
        self.algorithm, self.dialect = algorithm, dialect
        self.names = Identifiers()
        self.arguments: dict[str, str] = {}
        self.func_lines: list[str] = []
        self.var_lines: list[str] = []
        self.found: dict[str, tuple[str, int]] = {}
        counts: Counter[str] = Counter()
        for name, label, hidden, _ in halide_order(algorithm, as_written=as_written):
            if not hidden or label == f"{name}_im":
                self.found[name] = halide_name(label), counts[label]
            counts[label] += 1
        self.made_from = {d.result: d.stage for d in directives if d.result}
        self.factored = {d.result for d in directives if d.name == "rfactor"}
        for name in algorithm.outputs:
            self.names.of(name, name)
        self.final = Replay.of(algorithm, directives, algorithm.functions)
        replay = Replay.of(algorithm, (), algorithm.functions)
        methods: dict[int, str] = {}
        self.declared: set[str] = set()
        for directive in directives:
            methods[id(directive)] = self._method(directive, replay)
        calls = list(self._statements(_without_bare_branches(self._ordered(directives)), methods))
        calls += self._untouched_updates(directives)
        aliases = [f"{dialect.comment} {alias_text(*pair)}" for pair in self.names.aliases.items()]
        groups = (group for group in (aliases, self.func_lines, self.var_lines, calls) if group)
        self.lines = [line for group in groups for line in ("", *group)][1:]

    def _ordered(self, directives: Sequence[Directive]) -> Iterator[Directive]:
        """Consumers first, except that a Func must be made before anything names it."""
        rank = {name: at for at, name in enumerate(reversed(self.algorithm.functions))}
        key = {id(d): rank.get(self._root(d.stage).func, len(rank)) for d in directives}
        return in_making_order(sorted(directives, key=lambda d: key[id(d)]))

    def _statements(
        self, directives: Iterator[Directive], methods: dict[int, str]
    ) -> Iterator[str]:
        for stage, run in groupby(directives, lambda d: d if d.result else (d.stage, d.branch)):
            own = list(run)
            tests = (self._condition(e) for e in own[0].branch)
            head = self._stage(own[0].stage) + "".join(f".specialize({test})" for test in tests)
            if isinstance(stage, Directive):
                made = self.names.of(stage.result, str(stage.result))
                yield self.dialect.declare("Func", made, head + methods[id(stage)])
                continue
            # What follows `specialize` in a chain would belong to the specialization.
            for _, part in groupby(own, lambda d: d.name == "specialize" and id(d)):
                yield from self.dialect.chain(head, [methods[id(directive)] for directive in part])

    def _untouched_updates(self, directives: Sequence[Directive]) -> Iterator[str]:
        """Halide warns of an update that has no directives where another stage has some."""
        touched = {d.stage for d in directives if not DIRECTIVES[d.name].of_func}
        for func in dict.fromkeys(d.stage.func for d in directives if d.stage in touched):
            for stage in self.final.drafts[func].function.stages[1:]:
                if stage not in touched and func not in self.made_from:
                    yield from self.dialect.chain(self._stage(stage), [".unscheduled()"])

    def _root(self, stage: StageId) -> StageId:
        """The stage of the algorithm that a stage of a made Func comes from."""
        while stage.func in self.made_from:
            source = self.made_from[stage.func]
            stage = source if stage.func in self.factored else source._replace(number=stage.number)
        return stage

    def _func(self, name: str) -> str:
        variable = self.names.of(name, name)
        if name not in self.declared and name not in self.made_from:
            self.declared.add(name)
            if name in self.algorithm.outputs:
                value = f"outputs[{self.algorithm.outputs.index(name)}]"
            elif name in self.found:
                value = self.dialect.find(*self.found[name])
            else:
                raise HalideError(
                    f"Halide cannot wrap the Buffer {name} with in_(). Make it an ImageParam, or "
                    "export with algorithm=True."
                )
            self.func_lines.append(self.dialect.declare("Func", variable, value))
        return variable

    def _stage(self, stage: StageId) -> str:
        func = self._func(stage.func)
        return f"{func}.update({stage.number - 1})" if stage.number else func

    def _argument(self, name: str) -> str:
        return self.arguments.setdefault(name, self.names.of(("argument", name), name))

    def _loop(self, stage: StageId, dim: Dim) -> str:
        if dim.name == OUTERMOST:
            return f"{self.dialect.prefix}Var{self.dialect.scope}outermost()"
        root = self._root(stage)
        function = self.algorithm.functions.get(root.func)
        rvars = [axis.name for axis in function.definitions[root.number].rvars] if function else []
        kind = "RVar" if dim.reduction else "Var"
        in_rdom = dim.reduction and dim.name in rvars
        is_arg = function is not None and not dim.reduction and dim.name in function.args
        from_rvar = is_arg and self._replaces_rvar(root.func, dim.name)
        key = (kind, dim.name, root if in_rdom else root.func if from_rvar else None)
        if key in self.names:
            return self.names[key]
        variable = self.names.of(key, dim.name)
        if in_rdom:  # Halide's names for RVars, and for unnamed Vars, change from run to run
            value = f"{self._func(root.func)}.rvars({root.number - 1})[{rvars.index(dim.name)}]"
        elif function and is_arg and (from_rvar or is_unnamed(dim.name)):
            value = f"{self._func(root.func)}.args()[{function.args.index(dim.name)}]"
        else:
            label = variable if dim.reduction else halide_name(dim.name)
            label = "" if is_unnamed(label) else label  # Halide may use such a name itself
            self.var_lines.append(self.dialect.variable(kind, variable, label))
            return variable
        self.names.aliases.pop(variable, None)  # its index identifies it
        self.var_lines.append(self.dialect.declare(kind, variable, value))
        return variable

    def _replaces_rvar(self, func: str, var: str) -> bool:
        """Whether a Var is one that `sum` and its like made, for an RVar of the caller."""
        functions = self.algorithm.functions
        callers = (functions[name].args for name in self.algorithm.consumers[func])
        return functions[func].label in _REDUCTIONS and not any(var in args for args in callers)

    def _method(self, directive: Directive, replay: Replay) -> str:
        """The text of one call. Whether a name is a Var or an RVar depends on the loops so far."""
        stage, draft = directive.stage, replay.drafts.get(directive.stage.func)
        loops = draft and draft.stage(stage, directive.branch)
        known, count = ([*loops.dims], len(loops.transforms)) if loops else ([], 0)
        replay.apply(directive)
        if loops and directive.name != "rfactor":
            for transform in loops.transforms[count:]:
                reduction = any(d.reduction and d.name == transform.sources[0] for d in known)
                known += (Dim(name, reduction=reduction) for name in transform.results)

        def loop(name: str) -> str:
            i = position(known, name)
            dim = Dim(name) if i is None or name == OUTERMOST else known[i]
            return self._loop(stage, dim)

        def text(role: Argument, arg: Any) -> str:
            if role is Argument.DIMENSION or (
                role is Argument.NEW_LOOP and directive.name == "rfactor"
            ):
                return self._loop(stage, Dim(arg))
            if role is Argument.CONDITION:
                return self._condition(arg)
            return loop(arg) if role in LOOP_NAMES else self._value(directive, arg)

        def grouped(part: Any, *, pair: bool = False) -> str:
            if isinstance(part, str):
                return part
            return self.dialect.group((grouped(item, pair=True) for item in part), pair=pair)

        if arguments(directive, Argument.HOST_LOOP):
            texts = [self._level(*directive.args)]
        elif directive.name == "rfactor" and len(directive.args[0]) == 1:
            texts = list(map_arguments(directive, text)[0][0])
        else:
            texts = list(map(grouped, map_arguments(directive, text)))
        if directive.name in ("never_partition", "always_partition"):
            texts = [self.dialect.group(texts)]
        return f".{self.dialect.method(directive.name)}({', '.join(texts)})"

    def _level(self, host: str | StageId, var: str) -> str:
        name, number = (host, None) if isinstance(host, str) else host
        stages = self.final.drafts[name].loops
        found = [
            (loops.stage, loops.dims[i])
            for loops in (stages if number is None else stages[number : number + 1])
            if (i := position(loops.dims, var)) is not None and var != OUTERMOST
        ]
        found.sort(key=lambda place: place[1].name != var)  # a loop's own name before an alias
        stage, dim = found[0] if found else (StageId(name), Dim(var))
        # A legal level has every use in the stage that it names, so Halide needs no number.
        return f"{self._func(name)}, {self._loop(stage, dim)}"

    def _value(self, directive: Directive, arg: Any) -> str:
        dialect = self.dialect
        if isinstance(arg, Enum):
            return f"{dialect.prefix}{type(arg).__name__}{dialect.scope}{arg.name}"
        if isinstance(arg, bool):
            return dialect.literal(arg)
        if isinstance(arg, StageId):
            return self._stage(arg)
        if isinstance(arg, str):
            is_input = directive.name == "prefetch" and arg in self.algorithm.inputs
            return self._argument(arg) if is_input else self._func(arg)
        if isinstance(arg, Expr):
            return factor_text(factors.bind(arg, self.algorithm), self._leaf, self._call)
        return str(arg)

    def _condition(self, e: Expr) -> str:
        return factor_text(factors.bind(e, self.algorithm, BOOL), self._leaf, self._call)

    def _leaf(self, e: Expr) -> str:
        if e.op is Op.PARAM:
            return self._argument(e.value)
        name, dimension, what = e.value
        is_input = name in self.algorithm.inputs
        owner = self._argument(name) if is_input else f"{self._func(name)}.output_buffer()"
        return f"{owner}.dim({dimension}).{what}()"

    def _call(self, name: str, *args: str) -> str:
        prefix = self.dialect.prefix
        if name in _CAST_TYPES:
            return f"{prefix}cast({type_text(_CAST_TYPES[name], prefix)}, {args[0]})"
        return f"{prefix or 'Halide::'}{name}({', '.join(args)})"


def _without_bare_branches(directives: Iterable[Directive]) -> Iterator[Directive]:
    """`f.specialize(c).unroll(x)` makes its branch, so `f.specialize(c)` need not precede it."""
    listed = list(directives)
    for d, after in zip_longest(listed, listed[1:]):
        opens = d.name == "specialize" and after and after.stage == d.stage
        if not (opens and after.branch == branch_made_by(d)):
            yield d
