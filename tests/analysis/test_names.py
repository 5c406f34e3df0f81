"""Features, loop nests, advice and automatic schedules do not depend on what things are called."""

import random

import pytest

import loopc as hl
from loopc.analysis.affine.marks import with_scopes
from loopc.ir.snapshot import snapshot
from support import unscheduled
from support.fuzz.checks import check, numbered_case
from support.odd_names import clashing_names
from support.renaming import nameless, nameless_schedule, renamed
from support.small_pipelines import box_blur, histogram, product, reading

CPU, GPU = "x86-64-linux-avx2", "host-cuda"
THREADED = "out.vectorize(x, 16).parallel(y)\nrows.compute_root().vectorize(x, 16).parallel(y)"
#: For each kind of advice that makes a loop or a Func, a case that gets it.
ADVISED = {
    "working_set": (box_blur, [4096, 4096], THREADED, CPU),
    "few_tasks": (box_blur, [1024, 1024], "rows.compute_at(out, y)", CPU),
    "few_tasks by rfactor": (lambda: histogram(1024, 1024), [256], "counts.compute_root()", CPU),
    "scalar": (lambda: product(400), [400, 400], "dot.compute_root()", CPU),
    "stride": (lambda: reading(lambda x, y: (y, x)), [2048, 2048], "", CPU),
    "reload": (
        lambda: product(400),
        [400, 400],
        "dot.compute_root().update(0).reorder(k.x, j, i).vectorize(j, 8)",
        CPU,
    ),
    "on_host": (box_blur, [1024, 1024], "", GPU),
}


def planned(out, sizes, schedule, target=CPU):
    return hl.lower(out, sizes, schedule, target=target, cores=4)


@pytest.mark.parametrize("kind", ADVISED)
def test_advice_is_the_same_under_names_that_clash_with_those_that_it_makes(kind):
    make, sizes, text, target = ADVISED[kind]
    taken, schedule = snapshot(make()), hl.Schedule.parse(text)
    expected = nameless(planned(taken, sizes, schedule, target))
    assert kind.split()[0] in dict(expected["advice"])
    for seed in range(8):
        aliases = clashing_names(random.Random(seed), taken.algorithm)
        plan = planned(renamed(taken, aliases), sizes, renamed(schedule, aliases), target)
        assert nameless(plan) == expected, aliases


@pytest.mark.parametrize("target", [CPU, GPU])
@pytest.mark.parametrize("kind", unscheduled.KINDS)
def test_autoschedule_is_the_same_under_names_that_clash_with_those_that_it_makes(kind, target):
    out, sizes = unscheduled.KINDS[kind]()
    taken = snapshot(out)
    expected = nameless_schedule(hl.autoschedule(taken, sizes, target=target, cores=4))
    for seed in range(2):
        aliases = clashing_names(random.Random(f"{kind} {seed}"), taken.algorithm)
        chosen = hl.autoschedule(renamed(taken, aliases), sizes, target=target, cores=4)
        assert nameless_schedule(chosen) == expected, aliases


@pytest.mark.parametrize("number", [1201406, 1202290])
def test_the_search_weighs_a_func_that_is_named_like_an_update_as_any_other(number):
    case = numbered_case(number)
    assert "f.update(0)" in snapshot(case.build()).algorithm.functions
    assert check(case, ["names"]).made == ("other names changed nothing",)


def test_strips_run_along_a_var_that_is_named_like_the_loop_of_a_task():
    aliases = {"y": "y_task"}
    taken, schedule = (
        renamed(part, aliases) for part in (snapshot(box_blur()), hl.Schedule.parse(THREADED))
    )
    (item,) = planned(taken, [4096, 4096], schedule).advice
    after = planned(taken, [4096, 4096], item.fix).features
    assert item.kind == "working_set" and after["rows"].bytes_at_realization <= 4096 * 2 * 4096 / 4


def test_the_loop_nest_hides_only_a_name_that_the_user_did_not_give():
    def last_row(schedule):
        return planned(box_blur(), [64, 64], schedule).loop_nest.rows[-1]

    assert last_row("out.vectorize(x, 8)").vector == "vector 8"
    assert last_row("out.split(x, x, x_vec, 8).vectorize(x_vec)").vector == "vector x_vec ×8"


def test_a_func_that_is_named_like_a_stage_keeps_its_own_features():
    x, (f, other) = hl.Var("x"), (hl.Func("f"), hl.Func("f.update(0)"))
    other[x] = x
    f[x] = other[x] + other[x + 3]
    f[x] += 1
    other.compute_root()
    features = hl.lower(f, [10]).features
    points = {stage: found.points_computed_total for stage, found in features.items()}
    assert points == {"f.update(0)_2": 13, "f": 10, "f.update(0)": 10}


@pytest.mark.parametrize("name", ["x", "f.x"])
def test_a_scope_is_marked_on_its_loop_whatever_that_is_called(name):
    x, y, f = hl.Var(name), hl.Var("y"), hl.Func("f")
    f[x, y] = hl.ImageParam(hl.Int(32), 1, "src")[x * y]
    plan = planned(f, [8, 8], "")
    rows = with_scopes(plan.loop_nest, plan.scopes).rows
    assert [row.name for row in rows if "scope 1" in str(row)] == [name]
