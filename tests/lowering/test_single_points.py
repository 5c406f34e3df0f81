import numpy as np

import loopc as hl


def test_what_is_computed_for_one_point_fits_the_room_that_was_made_for_it():
    """At `piece` the loops cover one point, and at `copy` they seem to cover a range."""
    (x, y), (grid, step, out) = hl.vars("x y"), hl.funcs("grid step out")
    grid[x, y] = x + 100 * y
    step[x, y] = grid[x, y] - grid[x, x // 2]
    out[x, y] = hl.BoundaryConditions.mirror_image(step, [(0, 15)])[x, y]
    schedule = (
        "out.split(x, x, one, 1).split(one, piece, lane, 16).split(piece, piece, copy, 4)\n"
        "out.unroll(copy)\n"
        "grid.store_at(out, piece).compute_at(out, copy)"
    )
    mirrored = np.array([*range(15), *range(14, -1, -1), 0, 1, 2])
    expected = 100 * (np.arange(2)[:, None] - mirrored // 2)
    np.testing.assert_array_equal(hl.lower(out, [33, 2], schedule).compile()(), expected)


def test_a_stage_of_one_point_asks_for_that_point_at_its_first_site():
    """The rounded-up loops seem to cover a range of y, at which `table` is read anywhere."""
    y, (table, out) = hl.Var("y"), hl.funcs("table out")
    table[y] = y * 10
    out[y] = table[(-2147483646 - y) % 9] + table[y * y % 7]
    schedule = (
        "out.split(y, yo, yi, 8, TailStrategy.RoundUp)\n"
        "out.split(yo, a, b, 5, TailStrategy.PredicateLoads)\n"
        "table.compute_at(out, b)"
    )
    plan = hl.lower(out, [(-5, 1)], schedule)
    assert (
        plan.features["table"].points_computed_total
        <= plan.features["table"].bytes_at_realization / 4
    )
    assert plan.compile()().tolist() == [50 + 40]
