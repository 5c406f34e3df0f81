"""Generated code, scalar and vector, must agree with constant folding on every operation."""

import itertools

import numpy as np
import pytest

import loopc as hl
from loopc.ir.expr import evaluate
from loopc.ir.snapshot import snapshot

x = hl.Var("x")
INTEGERS = ["int8", "uint16", "int32", "uint32", "int64"]
CASTS = [hl.i8, hl.u8, hl.i16, hl.u16, hl.i32, hl.u32, hl.i64, hl.u64, hl.f32, hl.f64]


def awkward_values(dtype):
    if dtype.startswith("float"):
        return [0.0, -0.0, 0.5, -2.5, 255.9, 7e4, 2.0**31, -3e9, 1e19, np.inf, -np.inf, np.nan]
    limits = np.iinfo(dtype)
    values = (limits.min, limits.min + 1, -70, -3, -1, 0, 1, 2, 7, 64, limits.max)
    return [value for value in values if value >= limits.min]


def check(dtype, operations):
    pairs = list(itertools.product(awkward_values(dtype), repeat=2))
    a, b = (np.array(side, dtype) for side in zip(*pairs, strict=True))
    out = hl.Func("out")
    out[x] = tuple(operations(hl.Buffer(a, name="a")[x], hl.Buffer(b, name="b")[x]))
    values = snapshot(out).algorithm.functions["out"].definitions[0].values

    def folded(value, n):
        return evaluate(value, lambda e: {"a": a[n].item(), "b": b[n].item()}.get(e.value, n))

    expected = [[folded(value, n) for n in range(len(a))] for value in values]
    for schedule in ("", "out.vectorize(x, 8)"):
        results = hl.lower(out, [len(a)], schedule).compile()()
        for place, result in enumerate(results):
            wanted = np.array(expected[place], result.dtype)
            np.testing.assert_array_equal(result, wanted, f"operation {place}, {schedule!r}")


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operations(dtype):
    def operations(a, b):
        yield from (
            a + b,
            a - b,
            a * b,
            a // b,
            a % b,
            a // 7,
            a % 7,
            a // 4,
            a % 4,
            a << b,
            a >> b,
        )
        yield from ((a & 63) // 9, hl.min(a, b), hl.max(a, b), a < b, hl.saturating_add(a, b))
        yield from (cast(a) for cast in CASTS)

    check(dtype, operations)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_operations(dtype):
    def operations(a, b):
        yield from (a + b, a * b, a / b, hl.min(a, b), hl.max(a, b), a < b, a != b, hl.round(a))
        yield from (hl.floor(a), hl.sqrt(a), hl.i32(hl.clamp(a, -9, 9)))
        yield from (cast(a) for cast in CASTS)

    check(dtype, operations)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
def test_wide_arithmetic_that_is_done_narrow(dtype):
    def operations(a, b):
        a, b = hl.i32(a), hl.i32(b)
        yield from map(hl.u8, ((a + b + 1) >> 1, a * b // 255, a // b, (a - b) % 5, (a * b) << 3))
        yield hl.i16(hl.clamp(a * 3 - b, -100, 300))
        yield hl.u8(hl.select(a < b, a * a, b) + hl.i32(a == b))

    check(dtype, operations)


def test_pow_of_negative_numbers_and_zero():
    bases, powers = (
        np.array(v, np.float32) for v in ([-2, -2, -2, 0, 0, 9], [2, 3, 0.5, 0, 2, 0.5])
    )
    out = hl.Func("out")
    out[x] = hl.pow(hl.Buffer(bases, name="bases")[x], hl.Buffer(powers, name="powers")[x])
    np.testing.assert_allclose(out.realize([6]), [4, -8, np.nan, 1, 0, 3], rtol=1e-6)
