import operator
import random

import numpy as np
import pytest

import loopc as hl
from support.agreement import region_read
from support.guarded import guarded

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
    assert region_read(plan, "src") == ((0, 20),)
    assert "cannot safely run past the end of x" in plan._program.notes[0].text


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
    assert plan._program.fixed == {"shift": 2}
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


BOUNDARIES = {
    "repeat_edge": "edge",
    "repeat_image": "wrap",
    "mirror_image": "symmetric",
    "mirror_interior": "reflect",
}


def stencil_through(kind, size, window):
    rows, out, r = hl.Func("rows"), hl.Func("out"), hl.RDom([(-2, 5)], "r")
    rows[x] = x * x
    edged = getattr(hl.BoundaryConditions, kind)(rows, [(0, size)])
    if window:
        out[x] = hl.sum(edged[x + r.x])
    else:
        out[x] = sum(edged[x + d] for d in range(-2, 3))
    return out


@pytest.mark.parametrize("window", [False, True])
@pytest.mark.parametrize("kind", BOUNDARIES)
def test_a_tile_needs_only_what_it_reads_through_a_boundary(evaluations, kind, window):
    out, tiles = (
        stencil_through(kind, 200, window),
        "out.split(x, xo, xi, 20)\nrows.compute_at(out, xo)",
    )
    read = np.pad(np.arange(200), 2, BOUNDARIES[kind])
    hulls = [np.ptp(read[start : start + 24]) + 1 for start in range(0, 200, 20)]
    assert evaluations(out, [200], tiles) == sum(hulls)
    (storage,) = hl.lower(out, [200], tiles)._lowered.realizations["rows"][0].storages
    assert storage.extents == (max(hulls),)


@pytest.mark.parametrize("kind", BOUNDARIES)
def test_an_image_that_is_repeated_many_times_is_whole_only_at_its_seams(evaluations, kind):
    tiles = "out.split(x, xo, xi, 10)\nrows.compute_at(out, xo)"
    seams, others = 2 * 12, 240 - 2 * 12
    assert (
        evaluations(stencil_through(kind, 200, False), [2400], tiles) <= 200 * seams + 14 * others
    )


@pytest.mark.parametrize("kind", ["repeat_edge", "mirror_image", "mirror_interior"])
def test_a_window_slides_through_a_boundary(evaluations, kind):
    out = stencil_through(kind, 200, False)
    assert evaluations(out, [200], "rows.store_root().compute_at(out, x)") == 200


@pytest.mark.parametrize("kind", ["mirror_image", "mirror_interior"])
def test_a_read_through_a_mirror_after_a_shift_needs_only_what_it_reads(evaluations, kind):
    rows, out = hl.funcs("rows out")
    rows[x] = x * x
    out[x] = getattr(hl.BoundaryConditions, kind)(rows, [(0, 200)])[(x - 6) >> 1]
    assert evaluations(out, [20], "rows.compute_root()") == 7


def test_a_buffer_that_a_boundary_makes_too_large_names_the_read():
    text = "out.gpu_tile(x, xo, xi, 32)\nrows.compute_at(out, xo)"
    with pytest.raises(hl.HalideError, match="out reads rows through rows_tiled at any of 90,000"):
        hl.lower(stencil_through("repeat_image", 90_000, False), [90_000], text, target="host-cuda")


@pytest.mark.parametrize(("width", "points"), [(64, 64 * 3), (40, 6 * 16 + 2 * 40 + 8)])
def test_a_piece_of_a_fused_loop_needs_whole_rows_only_where_it_crosses_one(
    evaluations, width, points
):
    rows, out = hl.funcs("rows out")
    rows[x, y] = x + 100 * y
    out[x, y] = rows[x, y] * 2
    text = (
        "out.fuse(x, y, t).split(t, to, ti, 16, TailStrategy.GuardWithIf)\nrows.compute_at(out, to)"
    )
    assert evaluations(out, [width, 3], text) == points


def random_where(rng, depth=2):
    """A function of three coordinates, which may be Exprs or arrays."""
    if depth and rng.random() < 0.6:
        join = rng.choice([operator.and_, operator.and_, operator.or_, lambda p, q: ~(p & q)])
        first, second = random_where(rng, depth - 1), random_where(rng, depth - 1)
        return lambda *at: join(first(*at), second(*at))
    a, b, c, k = *(rng.randint(-2, 2) for _ in "abc"), rng.randint(-6, 12)
    left = rng.choice(
        [
            lambda v, p, q: a * v + b * p + c * q,
            lambda v, p, q: (a or 1) * p + b * q,
            lambda v, p, q: p * p + (q - a) * (q - a),
            lambda v, p, q: (p + b * v) % 4 + c,
            lambda v, p, q: (v + p) // 2 + q * b,
        ]
    )
    compare = rng.choice([operator.lt, operator.ge, operator.le, operator.eq, operator.ne])
    return lambda *at: compare(left(*at), k)


def test_an_input_is_read_over_just_the_range_that_a_where_leaves():
    points = np.meshgrid(np.arange(7), np.arange(-3, 5), np.arange(6), indexing="ij")
    for seed in range(150):
        rng = random.Random(seed)
        where, (a, b, c) = random_where(rng), (rng.choice([0, 1, 1, -1, 2]) for _ in "abc")
        if not (kept := where(*points)).any():
            continue
        src, r = hl.ImageParam(hl.Int(32), 1, "src"), hl.RDom([(-3, 8), (0, 6)], "r")
        f, out = hl.funcs("f out")
        r.where(where(x, r.x, r.y))
        f[x] = src[x]
        out[x] = 0
        out[x] += f[a * x + b * r.x + c * r.y]
        read = a * points[0] + b * points[1] + c * points[2]
        text = rng.choice(
            ["", "f.compute_root()", "f.compute_at(out, x)", "f.compute_at(out, r.y)"]
        )
        ((low, extent),) = region_read(hl.lower(out, [7], text), "src")
        data = hl.Buffer(guarded(np.arange(low, low + extent, dtype=np.int32)))
        data.set_min([low])
        result = hl.lower(out, [7], text, inputs={"src": data}).compile()()
        assert result.tolist() == (read * kept).sum((1, 2)).tolist(), seed
        assert (low, extent) == (read[kept].min(), np.ptp(read[kept]) + 1), seed


@pytest.mark.parametrize(
    ("where", "points"),
    [
        (lambda r: r <= x, 55),
        (lambda r: 2 * r <= x, 30),
        (lambda r: r == x, 10),
        (lambda r: (r == x) | (r == x - 1), 19),
        (lambda r: ~((r < x) | (r > x + 1)), 19),
    ],
)
def test_a_where_narrows_each_production(evaluations, where, points):
    r, (rows, out) = hl.RDom([(0, 10)], "r"), hl.funcs("rows out")
    r.where(where(r.x))
    rows[x] = x * x
    out[x] = 0
    out[x] += rows[r.x]
    assert evaluations(out, [10], "rows.compute_at(out, x)") == points


def test_a_where_with_a_param_keeps_a_later_test_of_data_inside_its_input():
    src, count = hl.Buffer(guarded(np.array([3, 0, 5], np.int32))), hl.Param(hl.Int(32), "n", 3)
    r, out = hl.RDom([(0, 4)], "r"), hl.Func("out")
    r.where((x + r.x < count) & (src[x + r.x] > 0))
    out[x] = 0
    out[x] += 10 + r.x
    for text in ("", "out.update(0).vectorize(x, 4)", "out.update(0).unroll(r.x)"):
        assert hl.lower(out, [4], text).compile()().tolist() == [22, 11, 10, 0]


@pytest.mark.parametrize("where", [lambda r: hl.min(r, x) > 2, lambda r: x + r < 3])
def test_a_where_on_a_var_does_not_make_a_window_start_again_elsewhere(where):
    r, (f, out) = hl.RDom([(0, 5)], "r"), hl.funcs("f out")
    r.where(where(r.x))
    f[x] = 100 * x
    f[x] += r.x + 1
    out[x] = f[x] + f[x + 1]
    slid = hl.lower(out, [8], "f.store_root().compute_at(out, x)").compile()()
    assert slid.tolist() == hl.lower(out, [8], "f.compute_root()").compile()().tolist()


def test_the_result_of_lowering_cannot_be_changed():
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = x
    (realization,) = hl.lower(f, [4])._lowered.realizations["f"]
    for part, field in ((realization, "early"), (realization.nests[0].loops[0], "warm_up")):
        with pytest.raises(AttributeError, match="lowering has finished"):
            setattr(part, field, 1)
