"""`compute_with`: which points of two stages are computed in one iteration."""

import halide
import numpy as np
import pytest

import loopc
from support.agreement import assert_agrees, image

x, y = loopc.vars("x y")


def siblings():
    """For 2 rows of `out`, f covers the rows 0 to 5, and g the rows 1 and 2."""
    shared, f, g, out = loopc.funcs("shared f g out")
    shared[x, y] = x + 10 * y
    f[x, y], g[x, y] = shared[x, y] + 1, shared[x, y] * 2
    out[x, y] = f[x, y] + f[x, y + 4] + g[x, y + 1]
    return out


def stores(out, sizes, schedule, capsys):
    """Each traced store as its Func and its row."""
    loopc.lower(out, sizes, schedule).compile()()
    lines = capsys.readouterr().out.splitlines()
    return " ".join(line.split()[1][0] + line.split(")")[0][-1] for line in lines)


@pytest.mark.parametrize(
    ("how", "order"),
    [
        ("AlignStart", "f0 g1 f1 g2 f2 f3 f4 f5"),
        ("NoAlign", "f0 f1 g1 f2 g2 f3 f4 f5"),
        ("Auto", "f0 f1 g1 f2 g2 f3 f4 f5"),
        ("AlignEnd", "f0 f1 f2 f3 f4 g1 f5 g2"),
    ],
)
def test_loops_line_up_as_asked(how, order, capsys):
    schedule = f"f.compute_root()\ng.compute_root().compute_with(f, y, LoopAlignStrategy.{how})\n"
    for inside in ("", "shared.compute_at(f, y)", "shared.store_root().compute_at(f, y)"):
        assert_agrees(siblings(), [3, 2], schedule + inside)
    assert (
        stores(siblings(), [1, 2], schedule + "f.trace_stores()\ng.trace_stores()", capsys) == order
    )


def test_aligned_rows_share_their_producer():
    schedule = "f.compute_root()\ng.compute_root().compute_with(f, y)\nshared.compute_at(f, y)"
    plan = loopc.lower(siblings(), [1, 40], schedule)
    assert plan.features["shared"].points_computed_total < 44 + 8
    assert "g is delayed by 1 in y" in str(plan.loop_nest)


def updated(hl=loopc):
    x, y = hl.vars("x y")
    f, r = hl.Func("f"), hl.RDom([(1, 6)], "r")
    f[x, y] = x + 10 * y
    f[r, y] += f[r - 1, y]
    f[x, y] *= 3
    return f


def test_stages_of_one_func_take_turns(capsys):
    f = loopc.Func("f")
    f[x, y] = x
    f[x, y] += y
    assert stores(f, [1, 2], "f.trace_stores()\nf.update(0).compute_with(f, y)", capsys) == (
        "f0 f0 f1 f1"
    )


def test_a_short_last_strip_does_not_undo_an_update():
    strips = "".join(f"{s}.split(y, yo, yi, 4)\n" for s in ("f", "f.update(0)", "f.update(1)"))
    joins = "f.update(0).compute_with(f, yo)\nf.update(1).compute_with(f.update(0), yi)"
    expected = assert_agrees(updated(), [7, 6], strips + joins)
    exec(loopc.export(updated(), [7, 6], strips + joins, format="halide"), module := {})
    module["apply_schedule"](theirs := updated(halide))
    assert np.array_equal(theirs.realize([7, 6]), expected)


def test_two_stages_that_halide_joins_to_a_third_are_imported_so():
    f, (g, out), (x, y) = updated(halide), halide.funcs("g out"), halide.vars("x y")
    g[x, y] = x - y
    out[x, y] = f[x, y] + g[x, y]
    g.compute_root()
    f.compute_root().compute_with(g, y)
    f.update(0).compute_with(g, y)
    plan = loopc.lower(loopc.from_halide(out), [7, 6])
    assert str(plan.schedule).count("compute_with(g, y)") == 2
    assert np.array_equal(plan.compile()(), out.realize([7, 6]))


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("f.update(1).compute_with(f, y)", "no longer run in their order"),
        (
            "f.split(y, y, yi, 2)\nf.update(0).split(y, y, yi, 3).compute_with(f, y)",
            "both split and fuse alike",
        ),
        (
            "f.update(0).rename(r.x, x).compute_with(f, x)",
            "must match in name and kind",
        ),
        (
            "f.update(0).compute_with(f, y)\nf.update(1).compute_with(f, x)",
            "no longer run in their order",
        ),
    ],
)
def test_stages_that_would_overtake_each_other_are_refused(schedule, message):
    with pytest.raises(loopc.HalideError, match=message):
        loopc.lower(updated(), [7, 6], schedule)


def test_a_stage_that_sits_out_an_iteration_does_not_move_the_others_bounds():
    """In the fourth strip only f has rows. g's limit there is -2, and no loop may start from it."""
    src, (f, g, out) = image([4, 27], np.int64), loopc.funcs("f g out")
    f[x, y], g[x, y] = src[x, y] * 3, loopc.i64(x + y)
    out[x, y] = f[x % 4, y] + f[x % 4, y + 8] + g[x, y]
    loops = "compute_root().vectorize(x, 8).parallel(y, 7, TailStrategy.GuardWithIf)"
    assert_agrees(out, [9, 19], f"f.{loops}\ng.{loops}.compute_with(f, x_vec)")
