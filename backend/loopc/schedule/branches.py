"""`specialize`: a stage's directives as a tree of branches, of which sizes and Params choose one.

A branch starts with the directives that its parent had so far, and gets none of the later ones.

    f.parallel(y)                          if sharp:  parallel(y), vectorize(x, 8)
    f.specialize(sharp).vectorize(x, 8)    else:      parallel(y), unroll(x, 2)
    f.unroll(x, 2)
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

from loopc.ir.algorithm import StageId
from loopc.ir.directives import Directive
from loopc.ir.expr import Expr
from loopc.schedule.signatures import aspect
from loopc.schedule.table import OF_BRANCHES

#: The conditions that lead to a branch, outermost first. The stage itself has none.
Branch = tuple[Expr, ...]
#: The conditions that a stage tests, in order, each with its outcome.
Tests = tuple[tuple[Expr, bool], ...]


def branch_made_by(directive: Directive) -> Branch:
    return (*directive.branch, directive.args[0])


def all_branches(directives: Iterable[Directive]) -> list[tuple[StageId, Branch]]:
    return [(d.stage, branch_made_by(d)) for d in directives if d.name == "specialize"]


def tested(directives: Iterable[Directive], holds: Callable[[Expr], bool]) -> dict[StageId, Tests]:
    """For each stage that has branches. The first condition that holds wins."""
    found: dict[StageId, Tests] = {}
    for stage, (*parent, condition) in all_branches(directives):
        if taken(tests := found.get(stage, ())) == tuple(parent):
            found[stage] = (*tests, (condition, holds(condition)))
    return found


def outcomes(directives: Sequence[Directive]) -> dict[StageId, list[Tests]]:
    """For each stage that has branches, every way that its tests can go, in order of precedence."""
    every = all_branches(directives)

    def ways(stage: StageId, branch: Branch) -> Iterator[Tests]:
        failed: Tests = ()
        for child in (own for owner, own in every if owner == stage and own[:-1] == branch):
            yield from ((*failed, (child[-1], True), *rest) for rest in ways(stage, child))
            failed += ((child[-1], False),)
        yield failed

    return {stage: list(ways(stage, ())) for stage, _ in every}


def taken(tests: Tests) -> Branch:
    return tuple(condition for condition, holds in tests if holds)


def in_force(directives: Sequence[Directive], chosen: Mapping[StageId, Branch]) -> list[int]:
    """The indices of the directives that apply in the chosen branches."""
    entered: dict[StageId, Branch] = {}
    indices = []
    for i, d in enumerate(directives):
        if aspect(d) in OF_BRANCHES and d.branch != entered.get(d.stage, ()):
            continue
        if d.name != "specialize":
            indices.append(i)
        elif chosen.get(d.stage, ())[: len(d.branch) + 1] == branch_made_by(d):
            entered[d.stage] = branch_made_by(d)
    return indices


def flattened(directives: Sequence[Directive], chosen: Mapping[StageId, Branch]) -> list[Directive]:
    """A schedule with no branches, which is the same as this one in the chosen branches."""
    return [replace(directives[i], branch=()) for i in in_force(directives, chosen)]


def rejoined(
    directives: Sequence[Directive], chosen: Mapping[StageId, Branch], edited: Sequence[Directive]
) -> list[Directive]:
    """An edit of the `flattened` directives, with the other branches put back as they were."""

    def own(stage: StageId, flat: Iterable[Directive]) -> list[Directive]:
        return [d for d in flat if d.stage == stage and aspect(d) in OF_BRANCHES]

    whole = [d for d in edited if d.stage not in chosen or aspect(d) not in OF_BRANCHES]
    unmade = {d.result for d in directives} - {d.result for d in edited}
    for stage, branch in chosen.items():
        if stage.func in unmade:
            continue
        branches = [(), *(each for owner, each in all_branches(directives) if owner == stage)]
        lists = {each: own(stage, flattened(directives, {stage: each})) for each in branches}
        if lists[branch] == own(stage, edited):
            whole += own(stage, directives)
        else:
            whole += _tree(stage, lists | {branch: own(stage, edited)}, (), 0)
    return whole


def _tree(
    stage: StageId, lists: Mapping[Branch, list[Directive]], branch: Branch, inherited: int
) -> Iterator[Directive]:
    """From each branch's whole list. What all below a branch start with is written once."""
    below = [each for each in lists if each[: len(branch)] == branch]
    columns = zip(*(lists[each] for each in below), strict=False)
    shared = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
    moved = [replace(d, branch=branch + d.branch) for d in lists[branch]]
    yield from moved[inherited:shared]
    for child in (each for each in below if len(each) == len(branch) + 1):
        yield Directive(stage, "specialize", child[-1:], branch=branch)
        yield from _tree(stage, lists, child, shared)
    yield from moved[shared:]
