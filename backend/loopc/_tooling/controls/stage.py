"""All the controls of one Plan."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from loopc._tooling.controls import gpu, loops, templates
from loopc._tooling.controls.factors import Factor, factors, other_directives
from loopc._tooling.controls.loops import Edit, LoopControls, Menu
from loopc.api.plan import Plan
from loopc.auto.pins import pinning
from loopc.ir.algorithm import StageId
from loopc.schedule import edits
from loopc.schedule.choices import Choices
from loopc.schedule.signatures import usages
from loopc.schedule.value import Schedule


class Controls:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @cached_property
    def _choices(self) -> Choices:
        return loops.choices_of(self._plan)

    def levels(self, func: str) -> tuple[Menu, Menu]:
        """Where it can be computed, and where stored."""
        menus = loops.compute_menu, loops.store_menu
        compute, store = (menu(self._plan, self._choices, func) for menu in menus)
        return compute, store

    def loops(self, stage: StageId) -> list[LoopControls]:
        return loops.loop_controls(self._plan, self._choices, stage)

    def factors(self, stage: StageId | None = None) -> list[Factor]:
        return factors(self._plan, stage)

    def other_directives(self, stage: StageId) -> list[tuple[str, Edit]]:
        return other_directives(self._plan, stage)

    def templates(self, stage: StageId) -> dict[str, tuple[str, list[str]]]:
        """For each directive that could be added, a call to adjust and all its signatures."""
        calls = templates.templates(self._plan, self._choices, stage)
        return {name: (call, usages(name)) for name, call in calls.items()}

    @staticmethod
    def adding(stage: StageId, call: str, others: Sequence[StageId] = ()) -> Edit:
        return templates.adding(stage, call, others)

    def to_gpu(self, stage: StageId) -> Edit | None:
        possible = self._plan.target.gpu and gpu.free_loops(self._plan, stage)
        return (lambda plan: gpu.to_gpu(plan, stage)) if possible else None

    def reset(self, func: str) -> Edit:
        return loops.repairing(loops.bound(edits.with_funcs, [func], Schedule()))

    def pinning(self, funcs: Iterable[str]) -> Schedule:
        return pinning(self._plan.schedule, funcs, self._plan._resolved.algorithm.outputs)
