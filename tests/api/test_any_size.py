"""One compile serves every extent, min and outer stride."""

import numpy as np
import pytest

import loopc as hl
from loopc.codegen.cpu import optimized
from loopc.ir.expr import walk
from loopc.ir.ops import Op
from loopc.ir.program import Store, expressions, statements
from loopc.runtime.memory import poisoned
from support.guarded import guarded

x, y, c = hl.vars("x y c")
SIZES = [(1, 1), (2, 9), (8, 3), (19, 1), (37, 21)]
STRIPS = "out.split(y, yo, yi, 8).parallel(yo).vectorize(x, 8)\n"
SLIDING = STRIPS + "rows.store_at(out, yo).compute_at(out, yi).vectorize(x, 8)"


def image(width, height):
    return guarded(np.random.default_rng(width).integers(0, 100, (height, width), np.int32))


def source():
    return hl.ImageParam(hl.Int(32), 2, "src")


def blur(extend=hl.BoundaryConditions.repeat_edge):
    edge, (rows, out) = extend(source()), hl.funcs("rows out")
    rows[x, y] = edge[x - 1, y] + edge[x + 1, y]
    out[x, y] = rows[x, y - 1] + rows[x, y + 1]
    return out


def blurred(array, mode="edge"):
    wide = np.pad(array, 1, mode)
    return wide[:-2, :-2] + wide[:-2, 2:] + wide[2:, :-2] + wide[2:, 2:]


def compiled(out, schedule=None, sizes=(64, 48), **inputs):
    inputs = {"src": image(64, 48), **inputs}
    return hl.lower(out, list(sizes), schedule, inputs=inputs, any_size=True).compile()


def programs(kernel):
    return len(kernel._runner._executables)


def assert_serves(kernel, expected, **parameters):
    """At each size, between guard pages, and with no more compiling."""
    for array in (image(*size) for size in SIZES):
        wanted = expected(array)
        found = guarded(np.full_like(wanted, 77))
        with poisoned():
            kernel({"src": array, **parameters}, out=found)
        np.testing.assert_array_equal(found, wanted)
    assert programs(kernel) == 1


@pytest.mark.parametrize("tail", [t.name for t in hl.TailStrategy])
def test_every_tail_works_down_to_one_point(tail):
    loops = f"tile(x, y, xi, yi, 8, 2, TailStrategy.{tail}).vectorize(xi).unroll(yi)"
    assert_serves(compiled(blur(), f"out.{loops}\nrows.compute_root().{loops}"), blurred)


@pytest.mark.parametrize(
    ("name", "mode"),
    [("repeat_image", "wrap"), ("mirror_image", "symmetric"), ("mirror_interior", "reflect")],
)
def test_boundary_conditions_follow_the_inputs_size(name, mode):
    kernel = compiled(blur(getattr(hl.BoundaryConditions, name)), SLIDING)
    assert_serves(kernel, lambda array: blurred(array, mode))


def test_mins_and_outer_strides_need_no_compile():
    kernel, array = compiled(blur(), SLIDING), image(40, 30)
    moved = hl.Buffer(array)
    moved.set_min([-7, 100])
    window = kernel({"src": moved}, sizes=[(-2, 20), (103, 9)])
    np.testing.assert_array_equal(window, blurred(array)[3:12, 5:25])
    for view in (array[::-1], array[::3, 4:29], np.broadcast_to(array[0], (6, 40))):
        canvas = np.zeros((70, 70), np.int32)
        kernel({"src": view}, out=canvas[: 2 * len(view) : 2, : view.shape[1]])
        np.testing.assert_array_equal(canvas[: 2 * len(view) : 2, : view.shape[1]], blurred(view))
        assert canvas.sum() == blurred(view).sum()
    assert programs(kernel) == 1


def test_another_innermost_stride_or_count_of_channels_compiles_again():
    src, out = hl.ImageParam(hl.Int(32), 3, "src"), hl.Func("out")
    out[x, y, c] = src[x, y, c] + c

    def interleaved(width, channels):
        return np.zeros((5, width, channels), np.int32).transpose(2, 0, 1)

    kernel = compiled(out, "out.vectorize(x, 4)", [9, 5, 3], src=interleaved(9, 3))
    for array, count in [(interleaved(30, 3), 1), (interleaved(7, 4), 2), (interleaved(9, 4), 2)]:
        found = kernel({"src": array}, sizes=list(array.shape[::-1]))
        assert (found[:, 0, 0].tolist(), programs(kernel)) == ([*range(len(array))], count)


def test_a_window_slides_and_folds(capsys):
    kernel = compiled(blur(), SLIDING + ".trace_stores()")
    kernel({"src": image(16, 24)}, sizes=[16, 24])
    assert len(capsys.readouterr().out.splitlines()) == 16 * 3 * 10  # three strips of ten rows
    (storage,) = kernel.plan._made.realizations["rows"][0].storages
    assert (storage.folded, storage.extent_exprs[1].value) == ({1}, 4)


def test_a_loop_has_a_steady_state_with_no_clamp_along_its_vector():
    plan = compiled(blur(hl.BoundaryConditions.mirror_interior), "out.vectorize(x, 8)").plan
    block = optimized(plan._made.program.steps, plan.target)
    lanes = plan._made.realizations["out"][0].nests[0].loops[-1].var.uses

    def is_clamped(store):
        return any(e.op is Op.MIN and e.uses & lanes for e in walk(expressions(store)))

    clamped = [is_clamped(s) for s in statements(block) if isinstance(s, Store)]
    assert sorted(clamped) == [False, True, True]  # the steady state, its edges, and narrow images


def test_an_empty_rdom_reads_and_writes_nothing():
    src, (steps, total, out) = source(), hl.funcs("steps total out")
    r = hl.RDom([(1, src.height() - 1)], "r")
    steps[x, y] = src[x, y] * 2
    total[x, y] = src[x, 0] * 2
    total[x, r] = total[x, r - 1] + steps[x, r]
    out[x, y] = total[x, y]
    schedule = "steps.compute_root()\ntotal.compute_root().update(0).vectorize(x, 4)"
    assert_serves(compiled(out, schedule), lambda array: 2 * array.cumsum(0, np.int32))


def test_a_param_that_a_region_depends_on_needs_no_compile():
    edge, (rows, out) = hl.BoundaryConditions.repeat_edge(source()), hl.funcs("rows out")
    radius = hl.Param(hl.Int(32), "radius", 2)
    r = hl.RDom([(-radius, 2 * radius + 1)], "r")
    rows[x, y] = edge[x, y]
    out[x, y] = 0
    out[x, y] += rows[x, y + r]
    kernel = compiled(out, "rows.store_root().compute_at(out, y)")

    def summed(array, n):
        wide = np.pad(array, [(max(n, 0),) * 2, (0, 0)], "edge")
        return sum((wide[k : k + len(array)] for k in range(2 * n + 1)), 0 * array)

    for n in (-1, 0, 3):
        assert_serves(kernel, lambda array, n=n: summed(array, n), radius=n)


def test_a_scaled_coordinate_keeps_its_bounds_and_a_hash_still_wraps():
    src, (small, out) = source(), hl.funcs("small out")
    small[x, y] = hl.BoundaryConditions.repeat_edge(src)[x, y]
    out[x, y] = small[16 * x, y] + small[x * 1103515245 >> 30, y]

    def expected(array):
        hashed = np.arange(array.shape[1], dtype=np.int32) * np.int32(1103515245) >> 30
        scaled = 16 * np.arange(array.shape[1])
        return sum(array.take(at, 1, mode="clip") for at in (hashed, scaled))

    assert_serves(compiled(out, "small.compute_root()"), expected)


def test_a_stored_coordinate_is_bounded_by_the_sizes():
    src, (flipped, out) = source(), hl.funcs("flipped out")
    flipped[x] = src.width() - 1 - x
    out[x, y] = src[flipped[x], y]
    assert_serves(compiled(out, "flipped.compute_root()"), lambda array: array[:, ::-1])


def test_a_whole_vector_loop_and_a_factor_from_the_size_work_at_any_size():
    out = blur()
    out.parallel(y, (out.output_buffer().height() + 3) // 4).vectorize(x)
    assert_serves(compiled(out, sizes=[8, 48]), blurred)


def test_dependences_must_allow_the_schedule_at_every_size():
    src, out = source(), hl.Func("out")
    r = hl.RDom([(0, src.width())], "r")
    out[x] = x
    out[r + 64] = out[r] + 1
    inputs, schedule = {"src": image(64, 48)}, "out.update(0).parallel(r)"
    hl.lower(out, [128], schedule, inputs=inputs)
    with pytest.raises(hl.HalideError, match=r"(?s)cannot be run in parallel.*just these sizes"):
        hl.lower(out, [128], schedule, inputs=inputs, any_size=True)


def test_a_small_input_is_refused_before_anything_is_written():
    src, out = source(), hl.Func("out")
    out[x, y] = src[x + 1, y]
    kernel, found = compiled(out, sizes=[63, 48]), np.full((6, 9), 77, np.int32)
    with pytest.raises(hl.HalideError, match=r"needs \[1, 9\] × \[0, 5\], but it covers \[0, 8\]"):
        kernel({"src": image(9, 6)}, out=found)
    assert (found == 77).all()


def test_each_specialization_is_compiled_when_it_is_first_taken():
    out = blur()
    out.specialize(out.output_buffer().width() >= 16).vectorize(x, 16)
    kernel = compiled(out)
    for size, count in [((20, 7), 1), ((9, 7), 2), ((3, 1), 2), ((16, 9), 2)]:
        found = kernel({"src": image(*size)}, sizes=list(size))
        np.testing.assert_array_equal(found, blurred(image(*size)))
        assert programs(kernel) == count


def test_it_is_analysed_at_its_own_sizes_and_needs_no_data_to_compile():
    kernel = compiled(blur(), SLIDING)
    assert kernel.plan.features["rows"].points_computed_total == 64 * 6 * 10
    assert set(kernel.profile(seconds=0.02).stages) == {"rows", "out"}
    assert_serves(hl.lower(blur(), [64, 48], SLIDING, any_size=True).compile(), blurred)


def test_a_gpu_is_refused():
    with pytest.raises(hl.HalideError, match="is for CPUs"):
        hl.lower(blur(), [64, 48], inputs={"src": image(64, 48)}, target="host-cuda", any_size=True)


@pytest.mark.parametrize("any_size", [False, True])
def test_a_region_that_only_generated_code_knows_is_checked_at_its_widest(any_size):
    src, (near, out) = source(), hl.funcs("near out")
    near[x, y] = src[x, y]
    out[x, y] = near[x + hl.i32(hl.round(2 * hl.sin(hl.f32(src.height())))), y]
    array = image(9, 8)  # 2 sin(8) is 1.98
    options = {"inputs": {"src": array}, "any_size": any_size}
    kernel = hl.lower(out, [(2, 5), 8], "near.compute_root()", **options).compile()
    np.testing.assert_array_equal(kernel(), array[:, 4:])
    with pytest.raises(hl.HalideError, match="too small"):
        kernel(sizes=[(2, 6), 8])


@pytest.mark.parametrize("fold", ["", ".fold_storage_at_least(x, 2)"])
def test_a_buffer_has_room_for_a_coordinate_that_only_generated_code_can_compute(fold):
    n, (table, out) = hl.Param(hl.Int(32), "n", 6), hl.funcs("table out")
    table[x] = 10 * x
    out[x] = table[hl.i32(2 * hl.sin(hl.f32(n)))] + table[n]
    schedule = f"table.compute_at(out, x){fold}"
    kernel = hl.lower(out, [1], schedule, any_size=True).compile()
    assert [kernel({"n": value})[0] for value in (6, 2, 5)] == [60, 30, 40]
