"""A call of every directive that suits a stage, in its own names, for the user to adjust."""

from collections.abc import Iterator, Sequence
from itertools import cycle

from loopc._tooling.controls.loops import Edit, bound
from loopc.api.plan import Plan
from loopc.ir.algorithm import StageId
from loopc.ir.types import BOOL
from loopc.schedule import edits
from loopc.schedule.choices import Choices
from loopc.schedule.resolved import INLINE, ROOT
from loopc.schedule.table import DIRECTIVES, Argument, Aspect
from loopc.schedule.text import name_text, stage_text
from loopc.schedule.value import Schedule
from loopc.schedule.wrappers import sources

_CONSTANTS: dict[object, str] = {
    Argument.FACTOR: "8",
    Argument.MEMORY: "MemoryType.Stack",
    Argument.PARTITION: "Partition.Never",
}
_FOR_INLINED = frozenset({"compute_at", "compute_root", "in_", "clone_in"})
_NOT_FOR_OUTPUTS = ("compute_at", "compute_inline", "store_", "hoist_", "fold_", "in_", "clone_in")


def templates(plan: Plan, choices: Choices, stage: StageId) -> dict[str, str]:
    """From a directive's name to a call such as `fold_storage(y, 8)`."""
    algorithm = plan._resolved.algorithm
    loops = choices.loops(stage)
    found = {}
    for name, spec in sorted(DIRECTIVES.items()):
        unsuited = (
            spec.aspect is Aspect.DECLARATION,
            name.startswith("gpu") and plan.target.gpu is None,
            not loops and name not in _FOR_INLINED,
            stage.func in algorithm.outputs and name.startswith(_NOT_FOR_OUTPUTS),
            stage.number > 0 and spec.of_func,
            spec.aspect is Aspect.RACES and not stage.number,
            name == "specialize" and not algorithm.parameters,
            name == "rfactor" and not choices.can_rfactor(stage),
        )
        if not any(unsuited):
            found[name] = f"{name}({', '.join(_arguments(plan, choices, stage, name))})"
    return found


def adding(stage: StageId, call: str, others: Sequence[StageId] = ()) -> Edit:
    """The edit that adds a call, or a chain of them, as the user typed it, to each stage."""

    def edit(plan: Plan) -> Schedule:
        stages = stage, *others
        typed = (Schedule.parse(f"{stage_text(s)}.{call.strip().lstrip('.')}") for s in stages)
        return bound(edits.add, *(d for own in typed for d in own.directives))(plan)

    return edit


def _arguments(plan: Plan, choices: Choices, stage: StageId, name: str) -> list[str]:
    algorithm, func = plan._resolved.algorithm, stage.func
    dims = plan._resolved.funcs[func].stages[stage.number].dims
    loops = [name_text(dim.name) for dim in dims] or ["x"]
    variables = [name_text(var) for var in algorithm.functions[func].args] or ["x"]
    consumers = [name_text(consumer) for consumer in algorithm.consumers[func]] or ["func"]
    roles = [p.kind for p in DIRECTIVES[name].signatures[0] if p.default is None]
    if DIRECTIVES[name].variadic:
        return loops if roles == [Argument.LOOP] else variables
    if name == "rfactor":
        return [*([name_text(d.name) for d in dims if d.reduction] or loops)[-1:], "u"]
    if Argument.HOST_LOOP in roles:
        levels = [level for level in choices.compute_levels(func) if level not in (ROOT, INLINE)]
        return [name_text(part) for part in levels[0][:2]] if levels else [consumers[0], "x"]
    if name == "specialize":
        parameter = next(iter(algorithm.parameters.values()))
        return [name_text(parameter.name) + " > 0" * (parameter.type != BOOL)]
    if name == "prefetch":
        read = [*sources(algorithm.functions[func])] or ["func"]
        return [name_text(read[0]), loops[-1], loops[-1], "1"]
    if name == "fold_storage":
        variables.reverse()
    stems = [loop.replace(".", "") for loop in loops[: roles.count(Argument.LOOP)]]
    fresh = [f"{stem}{end}" for end in "oi" for stem in stems]
    supplies: dict[object, Iterator[str]] = {
        Argument.LOOP: cycle(loops),
        Argument.NEW_LOOP: iter(fresh if roles.count(Argument.NEW_LOOP) > 1 else ["t"]),
        Argument.DIMENSION: cycle(variables),
        Argument.INTEGER: iter(["0", "64"][-roles.count(Argument.INTEGER) :]),
        Argument.FUNC: cycle(consumers),
        Argument.HOST: cycle(["func"]),
    }
    return [_CONSTANTS.get(role) or next(supplies[role], "t") for role in roles]
