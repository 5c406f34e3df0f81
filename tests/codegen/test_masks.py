"""Two vectorized loops, one inside the other, with guards: wide masks that are shuffled."""

import random

import numpy as np
import pytest

import loopc as hl
from support.guarded import guarded
from support.qemu import run_on_arm

x, y, yi = hl.vars("x y yi")
ri = hl.RVar("ri")


def doubled(data, target, run, lanes, order=(yi, y, ri), above=0):
    """A plan that doubles the values over `above` in all but the first column, and its answer."""
    src, out = hl.Buffer(data, name="src"), hl.Func("out")
    r = hl.RDom([(1, data.shape[1] - 1)], "r")
    if above:
        r.where(src[r.x, y] > above)
    out[x, y] = src[x, y]
    out[r.x, y] *= 2
    update = out.update(0).split(r.x, r.x, ri, run).split(y, y, yi, lanes)
    update.reorder(*order, r.x).vectorize(ri).vectorize(yi)
    chosen = (data > above) & (np.arange(data.shape[1]) > 0)
    return hl.lower(out, data.shape[::-1], target=target), np.where(chosen, 2 * data, data)


def drawn(seed, target):
    draw = random.Random(seed)
    shape = draw.randint(1, 40), draw.choice([4, 8, 8, 11, 16])
    dtype = draw.choice([np.uint8, np.int16, np.int32, np.float32])
    data = np.random.default_rng(seed).integers(1, 99, shape).astype(dtype)
    run, lanes = draw.choice([2, 2, 3, 4, 4]), draw.choice([4, 8, 16, 16, 32])
    order, above = draw.sample([yi, y, ri], 3), draw.choice([0, 50])
    return data, *doubled(data, target, run, lanes, order, above)


def check(data, plan, expected):
    kernel = plan.compile()
    for at_end in (True, False):
        out = guarded(np.zeros_like(data), at_end=at_end)
        actual = kernel({"src": guarded(data, at_end=at_end)}, out=out)
        np.testing.assert_array_equal(actual, expected, plan.loop_nest)


@pytest.mark.parametrize(
    ("target", "run"), [("x86-64-linux-avx512_skylake", 2), ("x86-64-linux-avx2", 4)]
)
def test_a_mask_that_is_spread_in_twos_or_fours_compiles(target, run):
    plan, _ = doubled(np.ones((17, 8), np.int32), target, run, 16)
    assert "masked.load.v128i32" in plan.compile().llvm_ir


@pytest.mark.parametrize("target", ["host", "x86-64-linux-avx2"])
def test_random_nests(target):
    for seed in range(12):
        check(*drawn(seed, target))


def test_random_nests_under_qemu(program, tmp_path):
    _, plans, answers = zip(*(drawn(seed, "arm-64-linux") for seed in range(12, 20)), strict=True)
    for actual, expected in zip(run_on_arm(plans, tmp_path, program), answers, strict=True):
        np.testing.assert_array_equal(actual, expected)
