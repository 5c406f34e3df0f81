"""Whole designs are compared by the cost model."""

import numpy as np
import pytest

import loopc as hl
from loopc import _tooling
from loopc.api.automatic import scheduling_problem
from loopc.auto.pins import pinning
from loopc.auto.scheduling import designer_for
from loopc.schedule.resolved import INLINE
from support import unscheduled as u
from support.unscheduled import c, data, x, y

MACHINE = {"target": "x86-64-linux-avx2", "cores": 2}


def price(out, sizes, schedule):
    return _tooling.estimate(hl.lower(out, sizes, schedule, **MACHINE)).time


def blurred_pixels():
    src, (down, out) = data("src", (402, 602, 3), np.uint8), hl.funcs("down out")
    down[c, x, y] = sum(hl.u16(src[c, x, y + d]) for d in range(3))
    out[c, x, y] = hl.u8(sum(down[c, x + d, y] for d in range(3)) >> 4)
    return out, [3, 600, 400]


def test_channels_stay_interleaved_where_the_rules_alone_would_part_them():
    out, sizes = blurred_pixels()
    first = designer_for(scheduling_problem(out, sizes, **MACHINE)).first().schedule
    chosen = hl.autoschedule(out, sizes, **MACHINE)
    assert "unroll(c)" in str(first) and "vectorize(c)" in str(chosen)
    assert price(out, sizes, chosen) < 0.8 * price(out, sizes, first)
    result = hl.lower(out, sizes, chosen).compile()()
    np.testing.assert_array_equal(result, u.plain_answer(out, sizes))


def test_neighbours_that_share_costly_values_share_their_loops():
    src, (left, right, out) = data("src", (520, 1030)), hl.funcs("left right out")
    roots = [hl.sqrt(src[x + d, y + d]) for d in range(4)]
    left[x, y], right[x, y] = sum(roots), roots[0] * roots[1] - roots[2] * roots[3]
    out[x, y] = sum(left[x, y + d] * right[x, y + d] for d in range(5))
    assert "compute_with" in str(hl.autoschedule(out, [1024, 512], **MACHINE))


def test_each_step_behind_a_boundary_condition_is_computed_once():
    f = data("src", (512, 512))
    for step in range(6):
        edge, f = hl.BoundaryConditions.repeat_edge(f, [(0, 512)] * 2), hl.Func(f"step{step}")
        f[x, y] = (edge[x - 1, y] + edge[x + 1, y] + edge[x, y - 1] + edge[x, y + 1]) * 0.25
    plan = hl.lower(f, [512, 512], hl.autoschedule(f, [512, 512], **MACHINE), **MACHINE)
    for step in range(5):
        assert plan._resolved.funcs[f"step{step}"].compute != INLINE
        assert _tooling.recomputation(plan, f"step{step}") < 1.3


@pytest.mark.parametrize("with_hosts", [True, False])
def test_pinning_one_of_its_own_choices_changes_no_loop(with_hosts):
    out, sizes = u.product(256)
    free = hl.autoschedule(out, sizes, **MACHINE)
    expected = _tooling.lowered_text(hl.lower(out, sizes, free, **MACHINE))
    for func in ("b_in_dot", "dot"):
        own = hl.Schedule(d for d in free.directives if func in (d.stage.func, d.result))
        pinned = pinning(free, [func], ["out"]) if with_hosts else own
        answer = hl.autoschedule(out, sizes, pinned=pinned, **MACHINE)
        assert _tooling.lowered_text(hl.lower(out, sizes, answer, **MACHINE)) == expected


def test_a_target_brings_its_cores_unless_others_are_given():
    out, sizes = u.chain(1000, 2000)
    target = hl.Target(MACHINE["target"], cores=1)
    assert "parallel" not in str(hl.autoschedule(out, sizes, target=target))
    assert hl.lower(out, sizes, target=target).cores == 1
    assert hl.lower(out, sizes, target=target, cores=3).cores == 3
