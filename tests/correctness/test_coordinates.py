"""Coordinates that come from data, or that simple ranges bound badly."""

import numpy as np
import pytest

import loopc as hl
from support.agreement import assert_agrees, image, region_read
from support.guarded import guarded

x, y = hl.vars("x y")
ODD = np.array([np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**31, -0.0, 4.5, -np.nan], np.float32)


@pytest.mark.parametrize("schedule", ["", "out.vectorize(x, 8)", "place.compute_root()"])
@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (lambda v: hl.clamp(hl.i32(v), 0, 9), [0, 9, 0, 9, 0, 9, 0, 4, 0]),
        (lambda v: hl.i32(hl.clamp(v, 0.0, 9.0)), [9, 9, 0, 9, 0, 9, 0, 4, 9]),
        (lambda v: hl.i32(hl.min(9.0, hl.max(0.0, v))), [0, 9, 0, 9, 0, 9, 0, 4, 0]),
        (lambda v: hl.i32(hl.floor(hl.clamp(v, 0.0, 1.0) * 8.0)) + 1, [9, 9, 1, 9, 1, 9, 1, 9, 9]),
        (lambda v: hl.u8(v) % 10, [0, 5, 0, 5, 0, 5, 0, 4, 0]),
        (lambda v: hl.unsafe_promise_clamped(hl.i32(v), 0, 9), [0, 9, 0, 9, 0, 9, 0, 4, 0]),
    ],
)
def test_nan_and_infinity_as_an_index_stay_inside_the_table(index, expected, schedule):
    place, out = hl.funcs("place out")
    place[x] = index(hl.Buffer(ODD)[x])
    out[x] = hl.Buffer(guarded(np.arange(10)))[place[x]]
    assert assert_agrees(out, [9], schedule).tolist() == expected


@pytest.mark.parametrize("index", [hl.i32, lambda v: hl.i32(hl.select(v > 9.0, 9.0, v))])
def test_an_index_that_nothing_bounds_is_refused(index):
    out = hl.lambda_func(x, image([10], name="table")[index(hl.Buffer(ODD)[x])])
    with pytest.raises(hl.HalideError, match="table"):
        out.realize([9])


@pytest.mark.parametrize("schedule", ["", "distance.compute_root()"])
@pytest.mark.parametrize(
    "distance_of",
    [
        lambda a, b: hl.abs(hl.i16(a) - hl.i16(b)),
        lambda a, b: hl.i32(hl.abs(hl.i32(a) - hl.i32(b))),
        lambda a, b: hl.absd(hl.u16(a), hl.u16(b)),
        lambda a, b: hl.i32(hl.absd(a, 7)),
        lambda a, b: hl.i32(hl.abs(x * 17 - 255)),
    ],
)
def test_a_distance_needs_a_table_no_longer_than_it_can_be(distance_of, schedule):
    src, (distance, out) = image([31], np.uint8, high=256), hl.funcs("distance out")
    distance[x] = distance_of(src[x], src[x + 1])
    out[x] = image([256], name="table")[distance[x]]
    assert_agrees(out, [30], schedule)


def test_a_where_that_leaves_some_rows_empty_asks_no_more_of_the_input():
    out, r = hl.Func("out"), hl.RDom([(0, 4)], "r")
    r.where(r <= y)
    out[y] += image([4])[r]
    assert_agrees(out, [(-3, 9)])


def test_a_strict_target_rounds_every_operation():
    a = np.random.default_rng(0).random(64, np.float32)
    out = hl.lambda_func(x, hl.Buffer(a)[x] / 3.0 * 1.25 + 0.5)
    strict = hl.get_host_target().with_feature(hl.TargetFeature.StrictFloat)
    assert not np.array_equal(out.realize([64]), a / 3 * 1.25 + 0.5)
    assert np.array_equal(out.realize([64], strict), a / 3 * 1.25 + 0.5)


def polar(part):
    dx, dy = hl.f32(x) - 20.0, hl.f32(y) - 3.0
    angle, radius = hl.atan2(dy, dx), hl.hypot(dx, dy)
    return radius * part(angle + radius / 9.0)


WARPS = {
    **{
        name: lambda name=name: 8 * getattr(hl, name)(hl.f32(x - y) / 10)
        for name in ("sin", "tan", "asin", "exp", "log", "sqrt", "cosh", "atanh", "erf")
    },
    "pow": lambda: hl.pow(hl.f32(x - 9), hl.f32(y) / 2),
    "polar": lambda: polar(hl.cos),
    "float64": lambda: 5 * hl.cos(hl.f64(x * y)),
    "popcount": lambda: hl.popcount(x * y) + hl.count_leading_zeros(y),
    "bits": lambda: hl.reinterpret(hl.Int(32), hl.sqrt(hl.f32(x - 7))) % 5 * (x >= 7),
}


@pytest.mark.parametrize("warp", WARPS)
def test_a_warp_by_any_function_reads_where_that_function_says(warp):
    array = np.random.default_rng(0).integers(0, 1000, 40, np.int32)
    shift, row, out = hl.funcs("shift row out")
    shift[x, y] = hl.clamp(hl.i32(WARPS[warp]()), -50, 50)
    row[x] = hl.BoundaryConditions.repeat_edge(hl.Buffer(guarded(array)))[x]
    out[x, y] = row[x + shift[x, y]]
    expected = array[np.clip(np.arange(43) + np.asarray(shift.realize([43, 6])), 0, 39)]
    for schedule in (
        "",
        "out.vectorize(x, 8)",
        "row.store_root().compute_at(out, x)",
        "shift.compute_root()\nout.split(x, xo, xi, 4)\nrow.store_root().compute_at(out, xo)",
    ):
        plan = hl.lower(out, [43, 6], schedule)
        assert np.array_equal(plan.compile()(), expected), schedule
        assert plan.features["out"].points_computed_total >= 43 * 6


@pytest.mark.parametrize(
    ("shift", "region"),
    [
        (lambda v: 8 * hl.sin(v), (-8, 25)),  # NaN becomes 0, which is inside
        (lambda v: 4 * hl.exp(-hl.abs(v)), (0, 13)),
        (lambda v: hl.atan2(v, 1 - v), (-3, 15)),
        (lambda v: 3 + 2 * hl.tanh(v), (0, 14)),
    ],
)
def test_a_bounded_function_of_data_needs_no_clamp(shift, region):
    src, out = hl.ImageParam(hl.Int(32), 1, "src"), hl.Func("out")
    out[x] = src[x + hl.i32(shift(hl.Buffer(ODD)[x]))]
    assert region_read(hl.lower(out, [9]), "src") == (region,)
