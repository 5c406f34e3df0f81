import re

import numpy as np
import pytest

import loopc as hl
from loopc.codegen.cpu import optimized, unit
from loopc.codegen.passes.partition import partition
from loopc.ir.program import STACK_BYTES, For, statements
from loopc.ir.text import show_block
from support.guarded import guarded

x, y, c = hl.vars("x y c")
TILED = "out.split(x, xo, xi, 48).vectorize(xi, 16).parallel(xo)"

#: Each is an index as a function of x, written so that it works on Exprs and on arrays.
PATTERNS = {
    "reversed": lambda x, clamp: 200 - x,
    "stride 2": lambda x, clamp: 2 * x + 1,
    "stride 3": lambda x, clamp: 3 * x,
    "stride 9": lambda x, clamp: 9 * x,
    "upsampled": lambda x, clamp: (x + 1) // 2,
    "by threes": lambda x, clamp: x // 3 + 1,
    "clamped": lambda x, clamp: clamp(x - 20, 0, 90),
    "wrapped": lambda x, clamp: (x + 50) % 101,
}


@pytest.mark.parametrize("schedule", ["out.vectorize(x, 16)", "out.vectorize(x, 19)", TILED])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_vector_load_reads_only_its_input(pattern, schedule):
    at = PATTERNS[pattern](np.arange(131), np.clip)
    data = np.arange(at.min(), at.max() + 1).astype(np.int16)
    source, out = hl.Buffer(data, name="source"), hl.Func("out")
    out[x] = source[PATTERNS[pattern](x, hl.clamp) - int(at.min())]
    kernel = hl.lower(out, [131], schedule).compile()
    for at_end in (True, False):
        np.testing.assert_array_equal(kernel({"source": guarded(data, at_end=at_end)}), at)


def ir_of(out, sizes, schedule):
    return hl.lower(out, sizes, schedule).compile().llvm_ir


@pytest.fixture
def stencil():
    source = hl.BoundaryConditions.repeat_edge(hl.Buffer(np.ones((9, 160), np.float32), name="src"))
    out = hl.Func("out")
    out[x, y] = source[x - 1, y] + source[x + 1, y]
    return out


def test_a_clamped_stencil_makes_no_scalar_loads(stencil):
    text = ir_of(stencil, [160, 9], "out.vectorize(x, 8)")
    assert "load <8 x float>" in text
    assert "load float" not in text


def test_llvm_neither_vectorizes_nor_unrolls_by_itself():
    out = hl.Func("out")
    out[x] = hl.Buffer(np.ones(256, np.float32), name="src")[x] * 3
    assembly = hl.lower(out, [256], target="x86-64-linux-avx2").compile().assembly
    assert re.findall(r"vmul[sp]s", assembly) == ["vmulss"]


def test_channels_are_interleaved_into_one_store():
    out = hl.Func("out")
    out[c, x] = hl.u8(hl.Buffer(np.arange(64, dtype=np.uint8), name="src")[x] + c)
    kernel = hl.lower(out, [3, 64], "out.unroll(c).vectorize(x, 16)").compile()
    stores = re.findall(r"store (<\d+ x i8>|i8) ", kernel.llvm_ir)
    assert stores == ["<16 x i8>", "<16 x i8>", "<48 x i8>"]  # two channels wait in registers
    np.testing.assert_array_equal(kernel(), np.add.outer(np.arange(64), np.arange(3)))


def test_a_window_that_slides_by_vectors_has_no_loop_over_rows_in_its_steady_state():
    rows, out = hl.funcs("rows out")
    rows[x, y] = hl.Buffer(np.ones((66, 64), np.float32), name="src")[x, y] * 2
    out[x, y] = rows[x, y] + rows[x, y + 2]
    schedule = "out.split(y, y, yi, 32).vectorize(x, 8)\n"
    schedule += "rows.store_at(out, y).compute_at(out, x).vectorize(x, 8)"
    loops = statements(partition(hl.lower(out, [64, 64], schedule)._program.steps))
    steady = [s for s in loops if isinstance(s, For) and s.name == "yi"][-1]
    assert (steady.min.value, steady.extent.value) == (1, 31)


def test_a_sum_stays_in_a_register_while_its_loop_runs():
    data = np.arange(800, dtype=np.float32).reshape(100, 8)
    out, r = hl.Func("out"), hl.RDom([(0, 100)], "r")
    out[x] += hl.Buffer(data, name="src")[x, r.x]
    plan = hl.lower(out, [8], "out.update(0).vectorize(x)", target="x86-64-linux-avx2")
    (loop,) = re.findall(r"(?s)\.LBB\d+_\d+:.*?jne", plan.compile().assembly)[-1:]
    assert "vaddps" in loop
    assert "vmov" not in loop.split(".LBB")[-1]


def test_an_inline_sum_is_vectorized_with_its_consumer():
    data = np.arange(40, dtype=np.int32)
    out, r = hl.Func("out"), hl.RDom([(0, 3)], "r")
    out[x] = hl.sum(hl.Buffer(data, name="src")[x + r.x])
    kernel = hl.lower(out, [38], "out.vectorize(x, 8)").compile()
    assert "load <8 x i32>" in kernel.llvm_ir
    np.testing.assert_array_equal(kernel(), 3 * np.arange(38) + 3)


def test_stages_that_differ_only_in_name_share_their_code():
    a, b, out = hl.funcs("a b out")
    for f in (a, b):
        f[x] = hl.Buffer(np.ones(8, np.int32), name=f"{f.name()}_data")[x] * 5
    out[x] = a[x] + b[x]
    plan = hl.lower(out, [8], "a.compute_root()\nb.compute_root()")
    first, second, last = (unit(step, plan.target).key for step in plan._program.steps)
    assert first == second != last


@pytest.mark.parametrize(
    "schedule", ["", "out.update(0).vectorize(x, 8)", "out.update(0).reorder(x, r.x).vectorize(x)"]
)
def test_a_scan_that_is_carried_in_a_register(schedule):
    data = np.arange(160, dtype=np.int32).reshape(20, 8)
    out, r = hl.Func("out"), hl.RDom([(1, 19)], "r")
    out[x, y] = hl.Buffer(data, name="src")[x, y]
    out[x, r.x] += out[x, r.x - 1]
    kernel = hl.lower(out, [8, 20], schedule).compile()
    assert "alloca [1 x i32]" in kernel.llvm_ir or "alloca [8 x i32]" in kernel.llvm_ir
    np.testing.assert_array_equal(kernel(), data.cumsum(axis=0))


@pytest.mark.parametrize("kind", ["vectorize", "unroll"])
def test_a_guard_that_only_generated_code_can_work_out_leaves_the_width_constant(kind):
    """In a peeled iteration the reach is `ceil(acos(12.0))`, which no loop moves."""
    data = np.arange(17, dtype=np.float32)
    edge, f, out = (
        hl.BoundaryConditions.repeat_edge(hl.Buffer(data, name="src")),
        *hl.funcs("f out"),
    )
    f[x] = edge[x + hl.i32(hl.ceil(hl.acos(x) + 0.3125))] + edge[x]
    out[x] = hl.BoundaryConditions.constant_exterior(f, 7.0, [(0, 13)])[x]
    schedule = "f.compute_at(f_padded, x)\nf_padded.compute_root()\n"
    schedule += f"src_edge.compute_at(f, x).{kind}(_0, 4)"
    expected = [2, 3, *range(4, 26, 2), 7, 7, 7]  # a NaN becomes the offset 0
    assert hl.lower(out, [16], schedule).compile()().tolist() == expected


@pytest.mark.parametrize("joined", [False, True])
def test_a_loop_whose_length_differs_by_lane_reads_only_its_input(joined):
    data = np.arange(16, dtype=np.float32)
    short, long, out = hl.funcs("short long out")
    short[x], long[x] = hl.Buffer(data, name="source")[x], hl.f32(x)
    out[x] = short[x] + short[3] + long[0] + long[40]
    schedule = "out.split(x, x, xi, 4).vectorize(xi)\nshort.compute_at(out, xi)\n"
    schedule += "long.compute_at(out, xi)" + ".compute_with(short, x)" * joined
    kernel = hl.lower(out, [16], schedule).compile()
    np.testing.assert_array_equal(kernel({"source": guarded(data, at_end=True)}), data + 43)


def test_a_steady_state_reaches_the_edge_though_stages_have_other_loops_at_one_depth():
    x, r, (total, out) = hl.Var("x"), hl.RDom([(0, 3)], "r"), hl.funcs("total out")
    src = hl.BoundaryConditions.repeat_edge(hl.Buffer(np.ones(2048, np.float32), name="src"))
    total[x] += src[x + r.x - 1]
    out[x] = total[x]
    schedule = (
        "out.split(x, x, xv, 16).vectorize(xv, 8).unroll(xv)\n"
        "total.compute_at(out, x).vectorize(x, 8).unroll(x)\n"
        "total.update(0).reorder(x, r.x).unroll(r.x).vectorize(x, 8).unroll(x)"
    )
    plan = hl.lower(out, [2048], schedule)
    assert "for out.x in [1, 127)" in show_block(optimized(plan._made.program.steps, plan.target))


def test_a_register_tile_stays_off_the_heap_beside_a_buffer_that_fills_the_stack():
    (x, y), (row, tile, out) = hl.vars("x y"), hl.funcs("row tile out")
    row[x, y] = hl.f32(x + y)
    tile[x, y] = row[x, y] * 2
    out[x, y] = tile[x, y] + 1
    schedule = "out.vectorize(x, 8)\nrow.compute_at(out, y)\ntile.compute_at(out, x).vectorize(x)"
    code = hl.lower(out, [STACK_BYTES // 4, 2], schedule).compile().llvm_ir
    assert "@loopc_alloc(i64 32)" not in code and "alloca [8 x float]" in code


@pytest.mark.parametrize("target", ["host", "x86-64-linux"])
@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
@pytest.mark.parametrize("distance", [hl.absd, lambda a, b: hl.select(a > b, a - b, b - a)])
def test_a_distance_between_unsigned_values_may_have_its_top_bit_set(distance, dtype, target):
    x, out, most = hl.Var("x"), hl.Func("out"), np.iinfo(dtype).max
    large, small = np.array([most, most - 3, 1, 2], dtype), np.array([1, 2, 3, 0], dtype)
    a, b = hl.Buffer(large, name="a"), hl.Buffer(small, name="b")
    out[x] = distance(a[x] | (hl.cast(a.type(), 1) << a.type().bits() - 1), b[x] & 7)
    result = hl.lower(out, [4], "out.vectorize(x, 4)", target=target).compile()()
    np.testing.assert_array_equal(result, (large | (most // 2 + 1)) - small)
