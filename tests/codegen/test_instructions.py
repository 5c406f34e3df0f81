"""Each idiom gets the machine's own instruction. `test_vector_kernels` checks the answers."""

import re

import numpy as np
import pytest

import loopc as hl

x, y, c = hl.vars("x y c")
AVX2, SKYLAKE = "x86-64-linux-avx2", "x86-64-linux-avx512_skylake"
ZEN4, NEON = "x86-64-linux-tune_znver4-avx512_zen4", "arm-64-linux-arm_dot_prod"


def data(dtype, *extents, name):
    return hl.Buffer(np.ones(extents[::-1], dtype), name=name)


def pointwise(formula, dtype):
    out = hl.Func("out")
    out[x] = formula(*(data(dtype, 256, name=name)[x] for name in "ab"))
    return out.vectorize(x, 64), [256]


def row_sum(formula, *dtypes):
    out, r = hl.Func("out"), hl.RDom([(0, 256)], "r")
    out[y] += formula(*(data(t, 256, 4, name=f"in{n}")[r.x, y] for n, t in enumerate(dtypes)))
    out.update(0).atomic().vectorize(r.x, 64)
    return out, [4]


def dot(a, b):
    return row_sum(lambda p, q: hl.i32(p) * hl.i32(q), a, b)


def table(dtype, entries):
    values = data(dtype, entries, name="table")
    return pointwise(lambda a, b: values[hl.i32(a) % entries], np.uint8)


def where(dtype):
    out = hl.Func("out")
    out[x] = data(dtype, 70, name="a")[x] * 3
    n = hl.RDom([(0, 70)], "n")
    n.where(out[n.x] > 2)
    out[n.x] += 1
    out.update(0).vectorize(n.x, 16)
    return out, [70]


def widened(a):
    return hl.cast(a.type().with_bits(2 * a.type().bits()), a)


CASES = {
    "saturating add": (
        lambda: pointwise(hl.saturating_add, np.int16),
        {AVX2: "vpaddsw", ZEN4: r"vpaddsw.*zmm", NEON: "sqadd"},
    ),
    "clamped sum": (
        lambda: pointwise(lambda a, b: hl.u8(hl.min(widened(a) + b, 255)), np.uint8),
        {AVX2: "vpaddusb", NEON: "uqadd"},
    ),
    "saturating subtraction": (
        lambda: pointwise(hl.saturating_sub, np.int8),
        {AVX2: "vpsubsb", NEON: "sqsub"},
    ),
    "rounding mean": (
        lambda: pointwise(hl.rounding_halving_add, np.uint8),
        {AVX2: "vpavgb", NEON: "urhadd"},
    ),
    "high product": (
        lambda: pointwise(lambda a, b: hl.mul_shift_right(a, b, 16), np.int16),
        {AVX2: "vpmulhw", NEON: "smull"},
    ),
    "rounding product": (
        lambda: pointwise(lambda a, b: hl.rounding_mul_shift_right(a, b, 15), np.int16),
        {AVX2: "vpmulhrsw", SKYLAKE: r"vpmulhrsw.*zmm", NEON: r"sqrdmulh.*8h"},
    ),
    "rounding product of 32 bits": (
        lambda: pointwise(lambda a, b: hl.rounding_mul_shift_right(a, b, 31), np.int32),
        {NEON: r"sqrdmulh.*4s"},
    ),
    "saturating cast": (
        lambda: pointwise(lambda a, b: hl.u8_sat(a), np.int16),
        {AVX2: "vpackuswb", NEON: "sqxtun"},
    ),
    "saturating cast of what is never negative": (
        lambda: pointwise(lambda a, b: hl.u8_sat(hl.i16(a) * 3 + b), np.uint8),
        {AVX2: r"^(?!(?s:.*)vpmin)(?s:.*)vpackuswb", NEON: "qxtu?n"},
    ),
    "rounding shift by a Param": (
        lambda: pointwise(
            lambda a, b: hl.rounding_shift_right(a, hl.Param(hl.UInt(16), "n", 3)), np.int16
        ),
        {AVX2: r"^(?!(?s:.*)vpsllw)(?s:.*)vpsraw"},
    ),
    "abs": (lambda: pointwise(lambda a, b: hl.abs(a), np.int16), {AVX2: "vpabsw", NEON: "abs"}),
    "dot product of bytes": (
        lambda: dot(np.uint8, np.int8),
        {AVX2: "vpmaddwd", ZEN4: r"vpdpbusd.*zmm"},
    ),
    "dot product of unsigned bytes": (
        lambda: dot(np.uint8, np.uint8),
        {NEON: "udot", "arm-64-linux": "uad[ad]lp"},
    ),
    "dot product of signed bytes": (lambda: dot(np.int8, np.int8), {NEON: "sdot"}),
    "dot product of 16 bits": (
        lambda: dot(np.int16, np.int16),
        {AVX2: "vpmaddwd", SKYLAKE: r"vpmaddwd.*zmm", NEON: "sm[ul][la]l"},
    ),
    "sum of unsigned 16 bits": (
        lambda: row_sum(hl.i32, np.uint16),
        {AVX2: r"^(?!(?s:.*)vphaddd)(?s:.*)vpsrld", NEON: "uad[ad]lp"},
    ),
    "absolute differences": (
        lambda: row_sum(lambda a, b: hl.abs(hl.i32(a) - b), np.uint8, np.uint8),
        {AVX2: "vpsadbw", SKYLAKE: r"vpsadbw.*zmm", NEON: "uabd(?s:.*)udot"},
    ),
    "16 bytes": (lambda: table(np.uint8, 16), {AVX2: "vpshufb", NEON: "tbl"}),
    "64 bytes": (lambda: table(np.uint8, 64), {ZEN4: "vpermb"}),
    "32 words": (lambda: table(np.uint16, 32), {SKYLAKE: "vpermw"}),
    "8 floats": (lambda: table(np.float32, 8), {AVX2: "vperm(ps|d)"}),
    "a large table": (lambda: table(np.float32, 256), {SKYLAKE: "vgatherdps"}),
    "where on floats": (lambda: where(np.float32), {AVX2: "vblendvps|vmaskmovps", NEON: "fcmgt"}),
    "where on bytes": (lambda: where(np.uint8), {AVX2: "vpcmpeqb", SKYLAKE: r"\{%k|vpmovm2b"}),
}


@pytest.mark.parametrize(
    ("name", "target"), [(name, target) for name, (_, own) in CASES.items() for target in own]
)
def test_the_instruction_is_used(name, target):
    build, patterns = CASES[name]
    assert re.search(patterns[target], hl.lower(*build(), target=target).compile().assembly)


@pytest.mark.parametrize("lanes", [16, 32, 64])
def test_three_packed_bytes_take_whole_register_permutes_where_there_are_any(lanes):
    pixels = np.random.default_rng(0).integers(0, 256, (256, 3), np.uint8)
    a, out = hl.Buffer(pixels, name="a"), hl.Func("out")
    out[c, x] = a[c, x] + a[(c + 1) % 3, x] // 2
    out.unroll(c).vectorize(x, lanes)
    narrow, wide = (hl.lower(out, [3, 256], target=t).compile().assembly for t in (SKYLAKE, ZEN4))
    assert "vpalignr" in narrow and "vpalignr" not in wide
    np.testing.assert_array_equal(out.realize([3, 256]), pixels + np.roll(pixels, -1, 1) // 2)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
@pytest.mark.parametrize("entries", [9, 17, 65, 250])
def test_a_table_may_end_within_a_register(dtype, entries):
    values = (np.arange(entries + 3) * 0x09E3779B).astype(dtype)
    picks, out = np.arange(256, dtype=np.uint8), hl.Func("out")
    at = hl.i32(hl.Buffer(picks, name="picks")[x]) % entries + 3
    out[x] = hl.Buffer(values, name="table")[at]
    found = out.vectorize(x, 64).realize([256])
    np.testing.assert_array_equal(found, values[picks % entries + 3])


def test_the_least_value_squared_saturates():
    values = np.array([-32768, -32767, -1, 0, 1, 16384, 32767, -16384] * 2, np.int16)
    a, out = hl.Buffer(values, name="a"), hl.Func("out")
    out[x, y] = hl.rounding_mul_shift_right(a[x], a[y], 15)
    products = np.multiply.outer(values.astype(int), values.astype(int))
    expected = np.minimum((products + 16384) >> 15, 32767)
    np.testing.assert_array_equal(out.vectorize(x).realize([16, 16]), expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint32])
@pytest.mark.parametrize("count", [-128, -33, -16, -3, 0, 5, 8, 16, 32, 127])
def test_a_shift_by_any_param_is_the_same_in_vectors(dtype, count):
    values = (np.arange(32) * 0x09E3779B).astype(dtype)
    a, n, out = hl.Buffer(values, name="a"), hl.Param(hl.Int(8), "n", count), hl.Func("out")
    out[x] = (a[x] >> n, a[x] << n)
    scalar, vector = (hl.lower(out, [32], s).compile()() for s in ("", "out.vectorize(x, 16)"))
    np.testing.assert_array_equal(vector, scalar)


@pytest.mark.parametrize("schedule", ["", "out.vectorize(x, 16)"])
def test_a_large_unsigned_count_does_not_shift_the_other_way(schedule):
    values = np.arange(-8, 8, dtype=np.int16)
    a, n, out = hl.Buffer(values, name="a"), hl.Param(hl.UInt(16), "n", 65535), hl.Func("out")
    out[x] = (a[x] >> n, a[x] << n)
    right, left = hl.lower(out, [16], schedule).compile()()
    assert (right.tolist(), left.tolist()) == ([-1] * 8 + [0] * 8, [0] * 16)


def test_a_sum_across_lanes_is_reduced_once_after_its_loop():
    text = hl.lower(*row_sum(lambda a: a, np.float32)).compile().llvm_ir
    assert text.count("call reassoc float @llvm.vector.reduce.fadd") == 1
    assert "reduce" not in text.split("fadd <64 x float>")[1].split("br i1")[0]


def test_nested_vectors_over_packed_channels_are_flat():
    out = hl.Func("out")
    out[c, x] = data(np.uint8, 3, 64, name="a")[c, x] * 3
    kernel = hl.lower(out, [3, 64], "out.vectorize(c).vectorize(x, 16)").compile()
    assert re.findall(r"store (<\d+ x i8>|i8) ", kernel.llvm_ir) == ["<32 x i8>", "<16 x i8>"]
    assert "shufflevector" not in kernel.llvm_ir
    np.testing.assert_array_equal(kernel(), np.full((64, 3), 3))


def test_a_func_in_a_vector_loop_is_computed_for_every_lane_at_once():
    values = np.arange(40, dtype=np.int32)
    f, out, a = hl.Func("f"), hl.Func("out"), hl.Buffer(values, name="a")
    f[x] = a[x] * a[x]
    out[x] = f[x] + f[x + 1]
    schedule = "out.split(x, x, xi, 8).vectorize(xi)\nf.compute_at(out, xi)"
    kernel = hl.lower(out, [39], schedule).compile()
    assert "mul <8 x i32>" in kernel.llvm_ir and "mul i32" not in kernel.llvm_ir
    np.testing.assert_array_equal(kernel(), values[1:] ** 2 + values[:-1] ** 2)
