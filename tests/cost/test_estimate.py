"""The model ranks schedules whose order is plain from first principles."""

from itertools import pairwise

import pytest

import loopc as hl
from loopc.cost.estimate import estimate
from loopc.cost.machine import machine_of
from support.gpu_pipelines import TILED, blur
from support.small_pipelines import box_blur, product

AVX2 = "x86-64-linux-avx2"
SUMS = "dot.compute_root().update(0)"
FROM_SLOW_TO_FAST = {
    "vectors": (box_blur, ["", "out.vectorize(x, 4)", "out.vectorize(x, 16)"]),
    "gathers": (box_blur, ["out.vectorize(y, 16)", "out.vectorize(x, 16)"]),
    "tasks": (box_blur, [f"out.vectorize(x, 16){t}" for t in (".parallel(x)", "", ".parallel(y)")]),
    "strides": (lambda: product(512), ["dot.compute_root()", f"{SUMS}.reorder(j, k.x, i)"]),
}


def cycles(out, sizes, schedule, target=AVX2):
    plan = hl.lower(out, sizes, schedule, target=target, cores=4)
    return estimate(plan._info, plan.target, plan.cores).time


@pytest.mark.parametrize("what", FROM_SLOW_TO_FAST)
def test_each_schedule_is_priced_well_below_the_one_before(what):
    build, schedules = FROM_SLOW_TO_FAST[what]
    prices = [cycles(build(), [512, 512], schedule) for schedule in schedules]
    assert all(slow > 1.3 * fast for slow, fast in pairwise(prices)), prices


def test_coalesced_warps_beat_scattered_ones_and_either_beats_the_host():
    schedules = TILED, "out.gpu_tile(y, x, yi, xi, 32, 8)", ""
    tiled, scattered, host = (cycles(*blur(256, 128)[:2], s, "host-cuda") for s in schedules)
    assert tiled < scattered < host


@pytest.mark.parametrize(
    ("target", "registers"), [(AVX2, 16), ("x86-64-linux-avx512", 32), ("arm-64-linux", 32)]
)
def test_a_machine_has_the_registers_of_its_instruction_set(target, registers):
    assert machine_of(hl.Target(target), 1).registers == registers


def counts(out, sizes, schedule, stage):
    """The instructions for each point of a stage."""
    plan = hl.lower(out, sizes, schedule, target=AVX2)
    demands = estimate(plan._info, plan.target, 1).demands
    run = next(run for run in demands if str(run.nest.stage) == stage)
    return {name: count / run.points for name, count in vars(demands[run].instructions).items()}


@pytest.mark.parametrize(("rows", "spills"), [(6, False), (8, True)])
def test_a_register_tile_shares_its_loads_and_keeps_its_sums(rows, spills):
    schedule = (
        f"out.tile(j, i, v, u, 16, {rows}).vectorize(v, 8).unroll(v).unroll(u)\n"
        "dot.compute_at(out, j).vectorize(j, 8).unroll(j).unroll(i)\n"
        "dot.update(0).reorder(j, i, k.x).vectorize(j, 8).unroll(j).unroll(i)"
    )
    found = counts(product(96), [96, 96], schedule, "dot.update(0)")
    assert found["multiplies"] == pytest.approx(1 / 8)
    assert found["loads"] == pytest.approx((2 + rows) / (16 * rows), rel=0.1)
    assert (found["spills"] > 0) == spills


def test_a_smaller_cache_is_missed_more():
    def missed(size):
        target = hl.Target(AVX2, caches=[size])
        plan = hl.lower(product(128), [128, 128], "dot.compute_root()", target=target)
        demands = estimate(plan._info, target, 1).demands.values()
        return sum(demand.misses.lines[0] for demand in demands)

    assert missed(16 << 10) > 128**3 / 16 > 20 * missed(1 << 20)
