"""Which tails get guards in an export, and that Halide is right without the others."""

import halide
import numpy as np
import pytest

import loopc
from support.halide_exports import outcomes, stencil_case

STRIPS = "out.split(y, yo, yi, 4).vectorize(x, 8)\nrows.compute_at(out, yo).vectorize(x, 16)"


def blur(first=lambda x: x):
    """With no boundary condition, so one point too many reads outside the input."""
    (x, y), (rows, out) = loopc.vars("x y"), loopc.funcs("rows out")
    src = loopc.ImageParam(loopc.Int(32), 2, "src")
    rows[x, y] = src[x, y] + src[x + 1, y]
    out[x, y] = rows[first(x), y] + rows[first(x), y + 1]
    return out


def exported(out, schedule, **options):
    return loopc.export(out, [70, 9], schedule, format="halide", **options)


def check(source, sizes):
    exec(source, module := {})
    out, arguments = module["define"]()
    module["apply_schedule"](out)
    for width, height in sizes:
        data = np.random.default_rng(0).integers(99, size=(height + 1, width + 1), dtype=np.int32)
        arguments["src"].set(halide.Buffer(data))
        rows = data[:, :-1] + data[:, 1:]
        assert np.array_equal(out.realize([width, height]), rows[:-1] + rows[1:])


def test_large_sizes_take_a_fast_path_and_small_ones_stay_right():
    source = exported(blur(), STRIPS, algorithm=True)
    assert "no limit on sizes" in source
    assert "at least 16 along x of out, 4 along y of out" in source
    check(source, [(70, 9), (16, 4), (15, 4), (16, 3), (1, 1)])
    for size, guards in (([16, 4], False), ([15, 4], True)):
        plan = loopc.lower(blur(), size, exported(blur(), STRIPS))
        split = plan._resolved.funcs["rows"].stages[0].transforms[0]
        assert (split.tail is loopc.TailStrategy.GuardWithIf) == guards


def test_a_promise_leaves_no_guard_and_halide_refuses_less():
    source = exported(blur(), STRIPS, algorithm=True, min_sizes=[20, 4])
    assert "GuardWithIf" not in source and "specialize" not in source
    assert "along x must be at least 16" in source and "along y must be at least 4" in source
    with pytest.raises(halide.HalideError, match="before the min"):
        check(source, [(16, 4), (37, 7), (15, 4)])


def test_a_promise_that_falls_short_of_a_factor_keeps_the_fast_path():
    source = exported(blur(), STRIPS, min_sizes=[8, 4])
    assert "along x must be at least 8" in source and "takes at least 16 along x" in source
    assert source.count("GuardWithIf") == 1


@pytest.mark.parametrize(
    ("first", "schedule", "least"),
    [
        (lambda x: x // 2, "rows.compute_root().vectorize(x, 8)", 15),
        (lambda x: 3 * x - 1, "rows.compute_root().vectorize(x, 8)", 4),
        (lambda x: x, "out.vectorize(x, 8).unroll(x, 3)", 24),
        (lambda x: x, "out.split(x, xo, xi, 32)\nrows.compute_at(out, xo).vectorize(x, 8)", 32),
    ],
)
def test_the_least_size_follows_coordinates_and_splits(first, schedule, least):
    source = exported(blur(first), schedule, min_sizes=[70, 9])
    assert f"along x must be at least {least}." in source and "GuardWithIf" not in source


@pytest.mark.parametrize(
    ("first", "level"),
    [
        (lambda x: loopc.clamp(x, 0, 3), "compute_root()"),
        (lambda x: 9 - x, "compute_root()"),
        (lambda x: x, "compute_at(out, xi)"),
        (lambda x: x, "store_root().compute_at(out, xo)"),
    ],
)
def test_a_region_that_may_be_narrow_at_any_size_keeps_its_guard(first, level):
    schedule = f"out.split(x, xo, xi, 8)\nrows.{level}.vectorize(x, 8)"
    source = exported(blur(first), schedule, min_sizes=[70, 9])
    assert "vectorize(x, 8, hl.TailStrategy.GuardWithIf)" in source


def test_a_func_is_guarded_only_along_the_vars_that_reach_an_input():
    (x, c), (f, out) = loopc.vars("x c"), loopc.funcs("f out")
    gains = loopc.ImageParam(loopc.Int(32), 1, "gains")
    f[x, c] = x * gains[c]
    out[x, c] = f[x, c]
    source = loopc.export(
        out, [9, 3], "f.compute_root().vectorize(x, 8).unroll(c, 4)", format="cpp"
    )
    assert "vectorize(x, 8).unroll(c, 4, TailStrategy::GuardWithIf)" in source


@pytest.mark.parametrize(
    ("least", "words"),
    [([71, 9], "at least 71 along x, but sizes gives it 70"), ([8], "min_sizes")],
)
def test_a_promise_that_the_sizes_break_is_refused(least, words):
    with pytest.raises(loopc.HalideError, match=words):
        exported(blur(), STRIPS, min_sizes=least)


def test_a_random_schedule_stays_right_around_its_limits():
    for promise in (False, True):
        assert set(outcomes(stencil_case(54), promise=promise).values()) == {"right"}
