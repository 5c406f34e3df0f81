import numpy as np
import pytest

import loopc as hl

x, y = hl.vars("x y")


@pytest.mark.parametrize(
    ("tail", "points"), [("ShiftInwards", 24), ("GuardWithIf", 20), ("RoundUp", 24)]
)
def test_a_tail_strategy_computes_what_it_says(blur, evaluations, tail, points):
    schedule = f"rows.compute_root().split(x, xo, xi, 8, TailStrategy.{tail})"
    assert evaluations(blur, [20, 1], schedule) == points * 3


def test_a_region_narrower_than_the_factor_is_not_widened(blur, evaluations):
    assert evaluations(blur, [5, 1], "rows.compute_root().vectorize(x, 8)") == 5 * 3


def test_rounding_up_gives_way_where_it_would_read_past_an_input():
    rows, out = hl.funcs("rows out")
    rows[x] = hl.Buffer(np.arange(20, dtype=np.int32), name="src")[x] * 2
    out[x] = rows[x] + 1
    plan = hl.lower(out, [20], "rows.compute_root().vectorize(x, 8, TailStrategy.RoundUp)")
    assert plan.lowered.input_regions["src"] == ((0, 20),)
    assert "cannot safely run past the end of x" in plan.program.notes[0].text


def test_a_small_input_is_refused_with_the_region_needed():
    out = hl.Func("out")
    out[x, y] = hl.Buffer(np.zeros((10, 10), np.uint8), name="src")[x - 1, 2 * y]
    with pytest.raises(hl.HalideError, match=r"src is too small: out needs \[-1, 8\] × \[0, 18\]"):
        hl.lower(out, [10, 10])


def test_a_float_coordinate_bounds_its_tile(evaluations):
    rows, out = hl.funcs("rows out")
    rows[x] = x
    out[x] = rows[hl.i32(x * 0.25)]
    assert evaluations(out, [64], "out.split(x, xo, xi, 16)\nrows.compute_at(out, xo)") == 16


def test_a_lookup_through_an_input_computes_one_point(evaluations):
    rows, out = hl.funcs("rows out")
    rows[x] = x * x
    out[x] = rows[hl.Buffer(np.array([7, -1000, 30000], np.int32), name="at")[x]]
    assert evaluations(out, [3], "rows.compute_at(out, x)") == 3
    with pytest.raises(hl.HalideError, match="nothing bounds the x"):
        hl.lower(out, [3], "rows.compute_root()")


def test_a_stored_func_used_as_a_coordinate_keeps_its_clamp():
    at, out = hl.funcs("at out")
    at[x] = hl.clamp(hl.Buffer(np.array([7, -9, 2], np.int32), name="data")[x], 0, 3)
    out[x] = hl.Buffer(np.array([10, 11, 12, 13], np.int32), name="table")[at[x]]
    assert hl.lower(out, [3], "at.compute_root()").compile()().tolist() == [13, 10, 12]


def test_where_keeps_a_read_inside_its_input():
    out, r = hl.Func("out"), hl.RDom([(0, 3)], "r")
    r.where(x + r.x < 4)
    out[x] = 0
    out[x] += hl.Buffer(np.array([1, 2, 4, 8], np.int32), name="src")[x + r.x]
    assert hl.lower(out, [4]).compile()().tolist() == [7, 14, 12, 8]


def test_only_a_param_that_moves_a_region_is_specialised_on():
    shift, gain = hl.Param(hl.Int(32), "shift", 2), hl.Param(hl.Int(32), "gain", 3)
    rows, out = hl.funcs("rows out")
    rows[x] = x * gain
    out[x] = rows[x + shift]
    plan = hl.lower(out, [2], "rows.compute_root()")
    assert plan.program.fixed == {"shift": 2}
    assert plan.compile()({"shift": 10, "gain": 5}).tolist() == [50, 55]


def test_an_output_that_updates_reach_beyond_is_cropped():
    out, r = hl.Func("out"), hl.RDom([(1, 9)], "r")
    out[x] = 1
    out[9 - r.x] += out[10 - r.x]
    assert hl.lower(out, [3]).compile()().tolist() == [10, 9, 8]


def test_a_stored_table_of_coordinates_is_bounded_where_it_is_used():
    step = hl.Param(hl.Float(32), "step", 0.5)
    position, at, out = hl.funcs("position at out")
    position[x] = x * step
    at[x] = hl.i32(position[x])
    out[x] = hl.Buffer(np.array([10, 11, 12], np.int32), name="src")[at[x]]
    kernel = hl.lower(out, [6], "at.compute_root()\nposition.compute_root()").compile()
    assert kernel().tolist() == [10, 10, 11, 11, 12, 12]


def test_an_update_of_the_diagonal():
    out = hl.Func("out")
    out[x, y] = 5
    out[x, x] += x
    assert hl.lower(out, [3, 2]).compile()().tolist() == [[5, 5, 5], [5, 6, 5]]
