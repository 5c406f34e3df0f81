"""The steps that a search may take from one schedule to another.

A schedule that the autoscheduler designed moves by having some of its decisions overruled, and all
that follows from them is designed again. Any schedule, a person's too, moves by an edit of one
factor, level or loop, among those that `Choices` allows.
"""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from loopc.auto.choosing import choose
from loopc.auto.decisions import Answer, Overrides, Question
from loopc.auto.design import Design, Designer
from loopc.auto.pins import named
from loopc.ir.algorithm import StageId
from loopc.ir.directives import LoopKind
from loopc.ir.errors import ScheduleError
from loopc.schedule import edits, loop_edits
from loopc.schedule.choices import Choices
from loopc.schedule.resolve import resolve
from loopc.schedule.value import Schedule

#: Overrides as plain data: (subject, topic, option), sorted.
Recipe = tuple[tuple[str, str, str], ...]

_SCALED = frozenset({"split", "tile", "vectorize", "unroll", "parallel", "gpu_tile"})


class Candidate(NamedTuple):
    """`recipe` designs the schedule, or one that it was edited from. A person's has none."""

    schedule: Schedule
    recipe: Recipe | None = None


class Moves:
    """What it gives keeps the pins and passes `resolve`. Lowering may still refuse it."""

    def __init__(self, designer: Designer, seed: int = 0) -> None:
        self.designer, self.problem = designer, designer.problem
        self.random = random.Random(seed)
        self._pinned = named(self.problem.pins.given)
        self._design = lru_cache(maxsize=256)(self._follow)

    def start(self) -> Candidate:
        schedule, overrides = choose(self.designer)
        return Candidate(schedule, _recipe(overrides))

    def with_pins(self, schedule: Schedule) -> Schedule:
        """The pinned Funcs as they are pinned, and the others moved if that displaces them."""
        if self.problem.pins.hold_in(schedule):
            return schedule
        given = Schedule(self.problem.pins.given)
        schedule = Schedule(schedule.directives, algorithm=self.problem.algorithm)
        return edits.repaired(edits.with_funcs(schedule, self._pinned, given))

    def _follow(self, recipe: Recipe) -> Design:
        return self.designer.design(_overrides(recipe))

    def neighbour(self, parent: Candidate) -> Candidate | None:
        """One random move, or None if it led nowhere."""
        try:
            if parent.recipe is not None and self.random.random() < 0.8:
                found = self._overruled(parent.recipe)
            else:
                found = parent._replace(schedule=self._edited(parent.schedule))
        except ScheduleError:
            return None
        moved = found.schedule != parent.schedule
        return found if moved and self.problem.pins.hold_in(found.schedule) else None

    def crossed(self, first: Candidate, second: Candidate) -> Candidate | None:
        """The overrides of two schedules together, since gains in different stages add up."""
        if first.recipe is None or not second.recipe:
            return None
        try:
            return self._designed({**_overrides(first.recipe), **_overrides(second.recipe)})
        except ScheduleError:
            return None

    def _designed(self, overrides: Overrides) -> Candidate:
        recipe = _recipe(overrides)
        return Candidate(self._design(recipe).schedule, recipe)

    def _overruled(self, recipe: Recipe) -> Candidate:
        answers = self._design(recipe).answers
        overrides = {q: option for q, option in _overrides(recipe).items() if q in answers}
        for _ in range(self.random.choice((1, 1, 1, 2, 2, 3)) if answers else 0):
            overrides |= self._other_answers(answers)
        return self._designed(overrides)

    def _other_answers(self, answers: dict[Question, Answer]) -> dict[Question, str]:
        # The topic is drawn first, or one that every stage has would crowd out the rest.
        topic = self.random.choice(sorted({question.topic for question in answers}))
        peers = [question for question in answers if question.topic == topic]
        question = self.random.choice(peers)
        chosen, options = answers[question]
        option = self.random.choice([other for other in options if other != chosen])
        if self.random.random() < 0.3:  # in a chain of like stages, one alone changes too little
            return {peer: option for peer in peers if answers[peer].chosen == chosen}
        return {question: option}

    def _edited(self, schedule: Schedule) -> Schedule:
        algorithm = self.problem.algorithm
        chosen = edits.Chosen(
            Schedule(schedule.directives, algorithm=algorithm), self.problem.sizes
        )
        choices = Choices(resolve(algorithm, chosen.flat.directives))
        free = [f for name, f in choices.algorithm.functions.items() if name not in self._pinned]
        if not free:
            return schedule
        stage = self.random.choice(self.random.choice(free).stages)
        ways: Sequence[Callable[[Schedule, StageId, Choices], Iterable[Schedule]]] = (
            *(self._rescaled, self._rescaled, self._placed, self._marked, self._reordered),
        )
        edited = next(iter(self.random.choice(ways)(chosen.flat, stage, choices)), chosen.flat)
        return edits.repaired(chosen.rejoined(edited))

    def _shuffled(self, count: int) -> list[int]:
        return self.random.sample(range(count), count)

    def _rescaled(self, schedule: Schedule, stage: StageId, _: Choices) -> Iterable[Schedule]:
        for i in self._shuffled(len(schedule.directives)):
            directive = schedule.directives[i]
            factors = [at for at, arg in enumerate(directive.args) if type(arg) is int]
            if directive.stage == stage and directive.name in _SCALED and factors:
                at, args = self.random.choice(factors), list(directive.args)
                args[at] = max(int(args[at] * self.random.choice((0.25, 0.5, 0.5, 2, 2, 4))), 1)
                new = replace(directive, args=tuple(args))
                yield schedule._with(new if d is directive else d for d in schedule.directives)

    def _placed(self, schedule: Schedule, stage: StageId, choices: Choices) -> Iterable[Schedule]:
        algorithm, func = self.problem.algorithm, stage.func
        if func not in algorithm.outputs:
            compute = self.random.choice(choices.compute_levels(func))
            store = self.random.choice([None, *choices.store_levels(func, compute)])
            moved = edits.set_compute(schedule, func, compute)
            yield edits.set_store(moved, func, store)

    def _marked(self, schedule: Schedule, stage: StageId, choices: Choices) -> Iterable[Schedule]:
        if not (loops := choices.loops(stage)):
            return
        lanes = self.designer.machine.vector_bytes // self.random.choice((1, 2, 4))
        inner = next((loop for loop in reversed(loops) if loop.kind is LoopKind.SERIAL), loops[-1])
        wishes = [
            (loops[0], LoopKind.PARALLEL, None),
            (loops[-1], LoopKind.VECTOR, lanes),
            (inner, LoopKind.UNROLLED, self.random.choice((2, 4))),
        ]
        for i in self._shuffled(len(wishes)):
            loop, kind, factor = wishes[i]
            if loop.kind is LoopKind.SERIAL and choices.kinds(stage, loop.name)[kind] is None:
                yield loop_edits.set_kind(schedule, stage, loop.name, kind, factor)

    def _reordered(
        self, schedule: Schedule, stage: StageId, choices: Choices
    ) -> Iterable[Schedule]:
        loops = [loop for loop in choices.loops(stage) if loop.kind is LoopKind.SERIAL]
        for i in self._shuffled(len(loops)):
            if choices.moves(stage, loops[i].name)[1] is None:
                yield loop_edits.move(schedule, stage, loops[i].name, 1)


def _recipe(overrides: Overrides) -> Recipe:
    return tuple(sorted((*question, option) for question, option in overrides.items()))


def _overrides(recipe: Recipe) -> dict[Question, str]:
    return {Question(subject, topic): option for subject, topic, option in recipe}
