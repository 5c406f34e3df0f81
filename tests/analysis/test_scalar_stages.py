"""A stage with no Vars has no loop to vectorize, share out or cut into strips."""

import numpy as np
import pytest

import loopc as hl
from loopc.ir.snapshot import snapshot
from loopc.schedule.plain import plain_schedule

x, y = hl.vars("x y")
SIDE = 1000


def large():
    big = hl.Func("big")
    big[x, y] = x * y
    return big


def corners():
    big, out = large(), hl.Func("out")
    out[()] = big[SIDE - 1, SIDE - 1] - big[0, 0]
    return out, [], (SIDE - 1) ** 2


def peak():
    r, out = hl.RDom([(0, SIDE), (0, SIDE)], "r"), hl.Func("out")
    out[()] = 0
    out[()] = hl.max(out[()], large()[r.x, r.y])
    return out, [], (SIDE - 1) ** 2


def peak_inline():
    r, out = hl.RDom([(0, SIDE), (0, SIDE)], "r"), hl.Func("out")
    out[()] = hl.maximum(large()[r.x, r.y]) + 1
    return out, [], (SIDE - 1) ** 2 + 1


def chain_of_scalars():
    (first, _, value), (second, out) = corners(), hl.funcs("second last")
    second[()] = (first[()] + 1, first[()] - 1)
    out[()] = second[()][0] + second[()][1]
    return out, [], 2 * value


def scalar_between_images():
    (top, _, value), out = peak(), hl.Func("last")
    out[x, y] = top[()] - x - y
    return out, [SIDE, SIDE], value - np.add.outer(range(SIDE), range(SIDE))


def update_of_one_point():
    big, out = large(), hl.Func("out")
    out[x] = x
    out[1] = big[SIDE - 1, SIDE - 1] - big[0, 0]
    return out, [3], [0, (SIDE - 1) ** 2, 2]


KINDS = [corners, peak, peak_inline, chain_of_scalars, scalar_between_images, update_of_one_point]


@pytest.mark.parametrize("target", ["host", "host-cuda"])
@pytest.mark.parametrize("make", KINDS)
def test_every_fix_and_the_automatic_schedule_keep_the_answer(make, target):
    out, sizes, expected = make()
    options = {"target": target, "cores": 4}
    plan = hl.lower(out, sizes, plain_schedule(snapshot(out).algorithm), **options)
    assert plan.features["big"].points_computed_total == SIDE**2
    assert plan.advice
    schedules = {hl.autoschedule(out, sizes, **options), *(item.fix for item in plan.advice)}
    for schedule in schedules:
        after = hl.lower(out, sizes, schedule, **options)
        assert all(item.gain > 0 for item in after.advice)
        np.testing.assert_array_equal(after.compile(emulate=target != "host")(), expected)


def test_a_large_func_that_a_scalar_reads_twice_is_inlined():
    out, sizes, _ = corners()
    schedule, actions = "big.compute_root()", []
    while advice := hl.lower(out, sizes, schedule, target="x86-64-linux-avx2", cores=4).advice:
        schedule, actions = advice[0].fix, [*actions, advice[0].action]
    assert len(actions) <= 3 and actions[-1] == "Autoschedule big, with inlining"
