"""The last, partial step of a split loop."""

import numpy as np
import pytest

import loopc as hl
from support.agreement import assert_agrees, image, outputs

x, y = hl.vars("x y")
TAILS = [f"TailStrategy.{tail.name}" for tail in hl.TailStrategy]


def stencil(width):
    """The input has not one point to spare."""
    src, (f, out) = image([width + 1]), hl.funcs("f out")
    f[x] = src[x] * 3
    out[x] = f[x] + f[x + 1]
    return out


def agrees_or_is_refused(out, sizes, schedule, tail):
    """The default must work. Another strategy may be refused, by name."""
    try:
        assert_agrees(out, sizes, schedule)
    except hl.HalideError as error:
        assert tail != "TailStrategy.Auto" and tail.split(".")[1] in str(error)


@pytest.mark.parametrize("width", [0, 1, 3, 7, 8, 9, 13])
@pytest.mark.parametrize("tail", TAILS)
def test_every_tail_at_every_awkward_extent(tail, width):
    schedule = f"out.vectorize(x, 8, {tail})\nf.compute_root().vectorize(x, 8, {tail})"
    assert_agrees(stencil(width), [width], schedule)


@pytest.mark.parametrize("width", [1, 5, 17])
@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize(
    "loops",
    [
        "vectorize(x, 4, {0})",
        "split(x, xo, xi, 6, {0}).vectorize(xi, 4, {0})",
        "split(x, xo, xi, 2, {0}).split(xo, xoo, xoi, 3, {0}).reorder(xoi, xi).parallel(xoo)",
    ],
)
def test_no_point_of_an_update_is_done_twice(loops, tail, width):
    f, out = hl.funcs("f out")
    f[x] = image([width])[x]
    f[x] = f[x] * 2 + 1
    out[x] = f[x]
    for func in (f, out):
        schedule = "f.compute_root()\n" * (func is out) + f"f.update(0).{loops.format(tail)}"
        agrees_or_is_refused(func, [width], schedule, tail)


@pytest.mark.parametrize("tail", TAILS)
def test_a_split_reduction_takes_each_term_once(tail):
    out, r = hl.Func("out"), hl.RDom([(2, 11)], "r")
    out[()] += image([13])[r]
    schedule = f"out.update(0).split(r.x, ro, ri, 4, {tail}).unroll(ri, 3)"
    agrees_or_is_refused(out, [], schedule, tail)


@pytest.mark.parametrize("level", ["compute_root()", "compute_at(out, y)"])
def test_the_padding_of_a_rounded_up_loop_is_never_an_index(level):
    table, where, looked_up, out = image([10], name="table"), *hl.funcs("where looked_up out")
    where[x, y] = hl.clamp(image([5, 3])[x, y], 0, 9)
    looked_up[x, y] = table[where[x, y]]
    out[x, y] = looked_up[x, y]
    schedule = f"where.{level}\nlooked_up.{level}.vectorize(x, 16, TailStrategy.RoundUp)"
    assert_agrees(out, [5, 3], schedule)


def test_rounding_up_asks_no_more_of_an_input_behind_a_coordinate_that_turns():
    f, g, out = hl.funcs("f g out")
    f[x] = image([4])[x]
    g[x] = f[hl.i32(hl.abs(x - 3))]
    out[x] = g[x]
    for inner in ("", "f.compute_root()\n"):
        assert_agrees(out, [4], inner + "g.compute_root().vectorize(x, 16, TailStrategy.RoundUp)")


def test_the_padding_of_a_rounded_up_scatter_lands_nowhere():
    values, counts, out = hl.funcs("values counts out")
    r = hl.RDom([(0, 6)], "r")
    values[x, y] = image([5, 6], high=4)[x, y] % 4
    counts[x, y] = 0
    counts[x, values[x, r]] += 1
    out[x, y] = counts[x, y]
    schedule = "values.compute_root()\ncounts.compute_root()"
    assert_agrees(out, [5, 4], schedule + ".update(0).vectorize(x, 8, TailStrategy.RoundUp)")


@pytest.mark.parametrize("factor", [0, -4, 2.5])
@pytest.mark.parametrize("directive", ["vectorize", "parallel", "unroll", "fold_storage"])
def test_a_factor_must_be_a_positive_whole_number(directive, factor):
    with pytest.raises(hl.HalideError, match=r"whole number|at least 1"):
        outputs(stencil(8), [8], f"f.compute_root().{directive}(x, {factor})")
    with pytest.raises(hl.HalideError, match=r"whole number|at least 1"):
        getattr(stencil(8), directive)(x, factor).realize([8])


def test_a_factor_from_shapes_and_params_is_checked_at_each_run():
    src, pieces = hl.ImageParam(hl.Int(32), 1), hl.Param(hl.Int(32), "pieces", 3)
    out = hl.lambda_func(x, src[x] + 1).parallel(x, src.width() // pieces)
    src.set(np.arange(10, dtype=np.int32))
    assert np.asarray(out.realize([10])).tolist() == list(range(1, 11))
    for value in (11, -1, 0):
        pieces.set(value)
        with pytest.raises(hl.HalideError, match="whole number of at least 1"):
            out.realize([10])
