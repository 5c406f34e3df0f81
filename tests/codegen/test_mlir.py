import math

import numpy as np
import pytest

import loopc as hl
from support import mlir
from support.exploring import FAST, SIZES, blur
from support.fuzz import difference
from support.lookups import histogram, matmul, noise, ragged, shifted_rows, x, y


@pytest.fixture(autouse=True)
def tools(program):
    program("mlir-opt-22")
    program("mlir-translate-22")


def checked(out, sizes, schedule=None, **options):
    """The module, once it has been seen to give our bits."""
    plan = hl.lower(out, sizes, schedule, **options)
    assert difference(mlir.run(plan), mlir.ours(plan)) is None
    return plan.to_mlir()


def test_parallel_and_vector_loops_are_kept():
    text = checked(blur(), SIZES, FAST)
    assert "affine.parallel (%out.yo) = (0) to (4)" in text
    assert "affine.vector_load %rows[%out.yi mod 4, %out.x * 16]" in text
    assert "vector.gather" in text  # at the clamped edges


def test_mlir_can_tile_the_plain_matmul():
    plan = hl.lower(matmul(), [24, 24])
    assert "memref." not in plan.to_mlir() and "scf." not in plan.to_mlir()
    tiled = mlir.tool("mlir-opt", plan.to_mlir(), "--affine-loop-tile=tile-size=8")
    assert tiled.count("affine.for") == 2 * (2 + 3) and tiled.count("step 8") == 2 + 3
    assert difference(mlir.run(plan, tiled), mlir.ours(plan)) is None


def test_a_loaded_bound_verifies_only_in_its_own_scope():
    text = checked(ragged(), [10, 6], "f.compute_at(out, y)")
    assert "func.call @scope1" in text
    assert "func.call @scope1" in mlir.tool("mlir-opt", text, "--inline")  # MLIR will not undo it


@pytest.mark.parametrize("schedule", ["", "f.compute_root()", "f.compute_at(out, y)"])
def test_lookups(schedule):
    assert "scf." not in checked(shifted_rows(), [10, 6], schedule + "\nout.vectorize(x, 4)")


@pytest.mark.parametrize(
    ("directives", "expected"),
    [
        ("split(r.x, a, b, 3)", "memref.store"),
        ("atomic().parallel(r.y)", "memref.atomic_rmw addi"),
        ("atomic().vectorize(r.x)", "{loopc.vectorized}"),
    ],
)
def test_histograms(directives, expected):
    assert expected in checked(histogram(), [16], f"bins.update(0).{directives}")


def test_a_where_on_data_masks_the_lanes():
    src, r, out = noise("src", 5, 11), hl.RDom([(0, 5)], "r"), hl.Func("out")
    r.where(src[x, r.x] > 20)
    out[x] = 0
    out[x] += src[x, r.x]
    text = checked(out, [11], "out.update(0).vectorize(x, 4)")
    assert "vector.maskedstore" in text and "scf.if" in text


def test_an_inline_reduction_has_a_copy_for_each_lane():
    r, out = hl.RDom([(0, 5)], "r"), hl.Func("out")
    out[x] = hl.sum(noise("src", 20)[x + r.x])
    assert "memref<1x8xi32>" in checked(out, [16], "out.vectorize(x, 8)")


@pytest.mark.parametrize("schedule", ["", "out.vectorize(x, 4)"])
def test_a_reversed_array_is_given_from_its_lowest_address(schedule):
    data = np.arange(60, dtype=np.float32).reshape(5, 12)[::-1, ::-1]
    src, out = hl.Buffer(data, name="src"), hl.Func("out")
    out[x, y] = src[x, y] + src[hl.max(x, 1) + 1, y]
    text = checked(out, [8, 5], schedule)
    assert "flipped along the axes [0, 1]" in text and "%src: memref<5x12xf32>" in text


def test_gpu_loops_are_parallel():
    plan = hl.lower(blur(), SIZES, "out.gpu_tile(x, y, xi, yi, 8, 8)", target="host-cuda")
    assert plan.to_mlir().count("affine.parallel") == 4
    assert difference(mlir.run(plan), mlir.ours(hl.lower(blur(), SIZES))) is None


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64", "float32", "float64"])
def test_arithmetic_at_its_edges(dtype):
    if dtype[0] == "f":
        data = np.array([math.nan, -math.inf, math.inf, -0.0, 0.5, -2.5, 3e9, 1e19], dtype)
    else:
        limits = np.iinfo(dtype)
        data = np.array([limits.min, limits.max, 0, 1, 7, 70, limits.max // 2 + 1, 3], dtype)
        data[-1:] -= 4
    src, out = hl.Buffer(data, name="src"), hl.Func("out")
    a, b = src[x], src[y]
    values = [a / b, a % b, hl.min(a, b), hl.max(a, b), a < b, hl.abs(a)]
    values += [cast(a) for cast in (hl.i8, hl.u8, hl.i32, hl.u32, hl.i64, hl.u64, hl.f32, hl.f64)]
    if dtype[0] == "f":
        values += [hl.pow(a, b), hl.atan2(a, b)]
        values += [f(a) for f in (hl.exp, hl.log, hl.round, hl.sin, hl.tanh, hl.asinh, hl.erf)]
    else:
        values += [a << b, a >> b, ~a, hl.popcount(a), hl.count_trailing_zeros(a)]
    out[x, y] = tuple(values)
    checked(out, [8, 8], "out.vectorize(x, 4)")


def test_names_and_messages_stay_text():
    name = 'a"b\n} // %c é'
    f, out, gain = hl.Func(name), hl.Func("1st"), hl.Param(hl.Int(32), "c1_i32", 2)
    f[x] = hl.require(x < gain, x * gain + 1, name)
    out[x] = hl.print_when(x == 99, f[x] + hl.u8(x), name, hl.u8(x), 1.5)
    f.compute_root().trace_stores()
    text = hl.lower(out, [4]).to_mlir()
    lowered = mlir.tool("mlir-opt", text, *mlir.LOWERING)
    assert "cf.assert" in text and "vector.print" in text and "llvm.func @pipeline" in lowered


def test_a_param_that_a_factor_fixes_is_not_an_argument():
    width, out = hl.Param(hl.Int(32), "width", 3), hl.Func("out")
    out[x] = x * width
    out.split(x, x, y, width)
    assert "%width" not in checked(out, [9])


def test_a_sum_of_thousands_of_terms():
    src, out = noise("src", 3003), hl.Func("out")
    out[x] = sum(src[x + n] for n in range(3000))
    assert hl.lower(out, [4]).to_mlir().count("affine.load") == 3000


def test_random_pipelines_give_our_bits():
    verdicts = dict(enumerate(map(mlir.check, range(30))))
    assert not {seed: verdict for seed, verdict in verdicts.items() if verdict.failed}
    assert sum(verdict.status == "ok" for verdict in verdicts.values()) > 20
