"""The choices for where a Func is computed and stored, and for each loop of a stage."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from loopc.analysis.features import native_lanes
from loopc.api.plan import Plan
from loopc.ir.algorithm import StageId
from loopc.ir.directives import LoopKind
from loopc.ir.errors import HalideError
from loopc.ir.extremes import greatest, least
from loopc.lowering.loops import MAX_LANES
from loopc.schedule import edits, loop_edits
from loopc.schedule.choices import Choices
from loopc.schedule.levels import level_text
from loopc.schedule.resolve import resolve, specialized
from loopc.schedule.resolved import INLINE, Dim, Level
from loopc.schedule.value import Schedule

Edit = Callable[[Plan], Schedule]

KINDS = {
    LoopKind.SERIAL: "serial",
    LoopKind.PARALLEL: "parallel",
    LoopKind.VECTOR: "vector",
    LoopKind.UNROLLED: "unrolled",
    LoopKind.GPU_BLOCK: "gpu blocks",
    LoopKind.GPU_THREAD: "gpu threads",
}
#: A loop of up to so many iterations takes the kind whole. A longer one is split first.
_WHOLE = {LoopKind.VECTOR: 64, LoopKind.UNROLLED: 16, LoopKind.GPU_THREAD: 256}


@dataclass(frozen=True)
class Menu:
    """Each choice by its label, and the label of the one in force."""

    choices: dict[str, Edit]
    chosen: str = ""


@dataclass(frozen=True)
class LoopControls:
    name: str
    extent: int | None  # the most iterations that it has
    varies: bool  # whether it may have fewer
    reduction: bool
    kinds: Menu
    #: "split", "tile", "fuse", "skew", "out" and "in": each an Edit, or why there is none.
    actions: dict[str, Edit | str]


def bound(edit: Callable[..., Schedule], *arguments: Any) -> Edit:
    """An edit of the specializations that are on show."""
    return lambda plan: plan._chosen.rejoined(edit(plan._chosen.flat, *arguments))


def repairing(edit: Edit) -> Edit:
    """The edit, after which whatever it displaced moves to the nearest legal place."""
    return lambda plan: edits.repaired(edit(plan))


def choices_of(plan: Plan) -> Choices:
    return Choices(plan._resolved, plan._program.sizes.value_of)


def compute_menu(plan: Plan, choices: Choices, func: str) -> Menu:
    level = plan._resolved.funcs[func].compute
    return _levels(edits.set_compute, func, choices.compute_levels(func), level)


def store_menu(plan: Plan, choices: Choices, func: str) -> Menu:
    own = plan._resolved.funcs[func]
    if own.compute == INLINE or func in plan._resolved.algorithm.outputs:
        return Menu({})
    return _levels(edits.set_store, func, choices.store_levels(func), own.store or own.compute)


def _levels(edit: Callable[..., Schedule], func: str, levels: list[Level], now: Level) -> Menu:
    found = {level_text(level): repairing(bound(edit, func, level)) for level in levels}
    found.setdefault(level_text(now), lambda plan: plan.schedule)
    return Menu(found, level_text(now))


def loop_controls(plan: Plan, choices: Choices, stage: StageId) -> list[LoopControls]:
    """From the outermost loop inwards."""
    loops, extents = choices.loops(stage), _extents(plan, stage)
    definition = plan._resolved.algorithm.definition(stage)
    lanes = native_lanes(definition, plan.target.machine.vector_bytes)

    def size(name: str, wish: int) -> int:
        """A factor to start from: `wish`, or a power of two that leaves two iterations."""
        most = extents.get(name, (0, 2 * wish))[1] // 2
        return max(2, min(wish, 1 << max(0, most.bit_length() - 1)))

    verdicts = (
        {}
        if stage.number
        else _verdicts(
            stage,
            _without_factors(plan.schedule),
            tuple(plan._chosen.indices),
            plan._snapshot.algorithm,
        )
    )

    def legal(edit: Callable[..., Schedule], *arguments: Any) -> Edit | str:
        made = bound(edit, stage, *arguments)
        if (key := (edit, arguments)) not in verdicts:
            verdicts[key] = _objection(plan, choices, stage, made)
        return verdicts[key] or made

    vectors = (loop.name for loop in loops if loop.kind is LoopKind.VECTOR)
    found, lanes_so_far = [], math.prod(extents.get(name, (1, 1))[1] for name in vectors)
    for i, loop in enumerate(loops):
        name = loop.name
        least, most = extents.get(name, (0, None))
        kinds: dict[str, Edit] = {}
        for kind, label in KINDS.items():
            if label.startswith("gpu") and plan.target.gpu is None and kind is not loop.kind:
                continue
            whole = kind not in _WHOLE or (least == most and 1 < least <= _WHOLE[kind])
            wish = {LoopKind.VECTOR: lanes, LoopKind.UNROLLED: 4}.get(kind, 16)
            factor = None if whole or kind is loop.kind else min(wish, 2 * size(name, wish))
            if kind is loop.kind:
                kinds[label] = lambda plan: plan.schedule
            elif kind is LoopKind.VECTOR and lanes_so_far * (factor or least) > MAX_LANES:
                continue
            elif callable(edit := legal(loop_edits.set_kind, name, kind, factor)):
                kinds[label] = _unless_idle(edit, name, label) if factor else edit
        own: dict[str, Edit | str] = dict.fromkeys(("tile", "fuse"), f"No loop is inside {name}.")
        own["split"] = legal(loop_edits.split, name, size(name, 32))
        if i + 1 < len(loops):
            inner = loops[i + 1].name
            factors = size(inner, 64), size(name, 32)
            own["tile"] = legal(loop_edits.tile, (inner, name), factors)
            own["fuse"] = legal(loop_edits.fuse, inner, name)
            for each in loops[i : i + 2]:
                if each.kind in _WHOLE:  # the fused loop would have that kind, at any length
                    own["fuse"] = f"Make {each.name} serial first."
        own["skew"] = _skew(loops, i, legal)
        for step, reason in choices.moves(stage, name).items():
            own["out" if step > 0 else "in"] = reason or bound(loop_edits.move, stage, name, step)
        menu = Menu(kinds, KINDS[loop.kind])
        found.append(LoopControls(name, most, least != most, loop.reduction, menu, own))
    return found


def _skew(loops: list[Dim], i: int, legal: Callable[..., Edit | str]) -> Edit | str:
    """The outermost RVar is skewed by the next, for a wavefront. Others are skewed by it."""
    kin = [loop.name for loop in loops if loop.reduction == loops[i].reduction]
    if len(kin) < 2:
        return f"There is no other loop over {'an RVar' if loops[i].reduction else 'a Var'}."
    return legal(loop_edits.skew, loops[i].name, kin[kin[0] == loops[i].name])


def _unless_idle(edit: Edit, loop: str, kind: str) -> Edit:
    """After `unroll(x, 4)`, x is the outer loop. To unroll it would only set that 4 again."""

    def checked(plan: Plan) -> Schedule:
        schedule = edit(plan)
        if _without_factors(schedule) == _without_factors(plan.schedule):
            raise HalideError(
                f"{loop} is too long to be {kind} whole, and a piece of it is {kind} already. "
                "Move that piece's factor to take more of it."
            )
        return schedule

    return checked


def _without_factors(schedule: Schedule) -> tuple[Any, ...]:
    return tuple(
        (d.stage, d.branch, d.name, *(arg for arg in d.args if not isinstance(arg, int)))
        for d in schedule.directives
    )


@lru_cache(maxsize=16)
def _verdicts(*key: Hashable) -> dict[Hashable, str | None]:
    """Where objections are kept. Without a reduction no factor bears on them, so a slider that is
    dragged need not have them found again.
    """
    return {}


def _extents(plan: Plan, stage: StageId) -> dict[str, tuple[int, int]]:
    """The least and the most iterations of each loop."""
    found: dict[str, tuple[int, int]] = {}
    for nest in plan._lowered.nests_of(stage):
        for loop in nest.loops:
            for name in (name for owner, name in loop.names if owner == stage):
                own = least(loop.extent), greatest(loop.extent)
                fewest, most = found.get(name, own)
                found[name] = min(fewest, own[0]), max(most, own[1])
    return found


def _objection(plan: Plan, choices: Choices, stage: StageId, edit: Edit) -> str | None:
    """Why an edit of a stage's loops would be refused, as far as can be told without lowering."""
    try:
        resolved = resolve(plan._snapshot.algorithm, edit(plan).directives)
    except HalideError as error:
        return str(error)
    resolved = specialized(resolved, plan._program.sizes)
    loops = resolved.funcs[stage.func].stages[stage.number]
    return Choices(resolved, choices.constant).objection(stage, loops) if stage.number else None
