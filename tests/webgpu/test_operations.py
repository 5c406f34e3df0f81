"""Each operation on the adapter, at the values where WGSL's meaning is not ours."""

import numpy as np
import pytest

import loopc as hl
from support import accuracy
from support.webgpu import need_types, on_device, wgsl

x, y = hl.vars("x y")
INTEGERS = [kind(bits) for bits in (8, 16, 32, 64) for kind in (hl.Int, hl.UInt)]
SCHEDULE = "out.reorder(y, x).unroll(y).gpu_tile(x, xi, 64)"


def edges(type_):
    info = np.iinfo(str(type_))
    near = [0, 1, 2, 3, 7, 8, 9, 15, 16, 31, 32, 33, 63, 64, 65, 100, info.max // 2, info.max]
    values = {n for each in near for n in (each, -each, -each - 1) if info.min <= n <= info.max}
    return np.array(sorted(values), str(type_))


def both(formulas, *arrays):
    """A row for each of `formulas(*operands)`, from the adapter and from the CPU."""
    operands = [hl.Buffer(array, name=f"a{n}")[x] for n, array in enumerate(arrays)]
    out, rows = hl.Func("out"), formulas(*operands)
    out[x, y] = hl.mux(y, rows)
    sizes = [len(arrays[0]), len(rows)]
    return on_device(out, sizes, SCHEDULE)(), hl.lower(out, sizes).compile()()


def pairs(values):
    return [side.ravel() for side in np.meshgrid(values, values)]


@pytest.mark.parametrize("type_", INTEGERS, ids=str)
def test_integer_operations_are_the_cpus(type_):
    need_types(type_)

    def formulas(a, b):
        rows = [a + b, a - b, a * b, a // b, a % b, a << b, a >> b, ~a, a & b, a | b, a ^ b]
        rows += [hl.min(a, b), hl.max(a, b), a // 7, a % 7, a // 8, a % 8, a << 3, a >> 3]
        rows += [(a + b) // 3, (a * b) >> 1, (a << 5) // 3, (a // b) >> 1, (a << b) >> 1, ~a // 3]
        rows += [hl.popcount(a), hl.count_leading_zeros(a), hl.count_trailing_zeros(a)]
        rows += [hl.absd(a, b), hl.saturating_add(a, b), hl.rounding_halving_add(a, b)]
        rows += [a < b, a <= b, a == b, (a < 3) ^ (b < 3), hl.min(a < 3, b < 3), a << (b & 7)]
        rows += [a // -7, a % -7, a << -2] if type_.is_int() else []
        return [hl.cast(type_, row) for row in rows]

    np.testing.assert_array_equal(*both(formulas, *pairs(edges(type_))))


def test_division_and_shifts_have_the_values_that_the_manual_gives():
    a = np.array([-7, -7, 7, 5, -(2**31), 1, -8, 8], np.int32)
    b = np.array([2, -2, -2, 0, -1, 32, 40, -2], np.int32)
    found, _ = both(lambda a, b: [a // b, a % b, a << b, a >> b], a, b)
    assert found[:2, :5].tolist() == [[-4, 4, -3, 0, -(2**31)], [1, 1, 1, 0, 0]]
    assert found[2:, 5:].tolist() == [[0, 0, 2], [0, -1, 32]]


@pytest.mark.parametrize("type_", INTEGERS, ids=str)
def test_casts_between_integers_extend_by_the_sources_sign(type_):
    need_types(hl.Int(64))

    def formulas(a):
        casts = [hl.cast(other, a) for other in (*INTEGERS, hl.Bool())]
        tests = [hl.i64(a) <= 0, hl.i64(a) > 5, hl.i64(a) < 2**31, hl.u64(a) < 2**31]
        return list(map(hl.i64, casts + tests))

    np.testing.assert_array_equal(*both(formulas, edges(type_)))


@pytest.mark.parametrize("bits", [32, 64])
def test_floats_saturate_and_nan_gives_zero(bits):
    need_types(hl.Int(64), hl.Float(bits))
    limits = np.array([2.0**n for n in (7, 8, 15, 16, 31, 32, 63, 64, 100)], f"float{bits}")
    sizes = np.hstack([limits, np.nextafter(limits, 0), limits - 1, [0, 0.9, 2.5, np.inf, np.nan]])
    values = np.hstack([sizes, -sizes]).astype(limits.dtype)
    found, expected = both(lambda a: [hl.i64(hl.cast(t, a)) for t in INTEGERS], values)
    np.testing.assert_array_equal(found, expected)
    assert found[4, [4, 30, 31]].tolist() == [2**31 - 1, 2**31 - 1, 0]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_floats_need_nothing_of_the_adapter(dtype):
    half = hl.Float(16) if dtype == "float16" else hl.BFloat(16)
    values = np.random.default_rng(0).normal(0, 30, (2, 99)).astype(np.float32)
    found, expected = both(
        lambda a, b: [hl.cast(half, a) * hl.cast(half, b) + hl.cast(half, 0.1)], *values
    )
    assert found.dtype.name == dtype and found.tobytes() == expected.tobytes()


def test_an_infinite_constant_is_made_at_run_time():
    values = np.array([-3e38, 0, np.inf, np.nan], np.float32)
    found, _ = both(
        lambda a: [hl.max(-np.inf, a), hl.f32(hl.is_nan(a)), a * 0 + 3.4028235e38], values
    )
    assert found[0, :3].tolist() == values[:3].tolist() and found[1].tolist() == [0, 0, 0, 1]
    assert found[2, 1] == np.finfo(np.float32).max


def test_a_nan_is_unequal_to_a_number():
    found, _ = both(lambda a: [a != 1, a == 1], np.float32([np.nan, 1, 0]))
    assert found.tolist() == [[True, False, True], [False, True, False]]


def test_strict_float_keeps_the_driver_from_reassociating():
    values = np.array([2.3, -7.75, 100.5], np.float32)
    found, _ = both(lambda a: [hl.strict_float((a + 12582912.0) - 12582912.0)], values)
    assert found.tolist() == [[2, -8, 100]]


def maths(names, arrays):
    out = hl.Func("out")
    a, b = (hl.Buffer(array, name=f"a{n}") for n, array in enumerate(arrays))
    calls = [
        (name, [a[x, n], b[x, n]][: 1 + (name in ("pow", "atan2"))]) for n, name in enumerate(names)
    ]
    out[x, y] = hl.mux(y, [getattr(hl, name)(*args) for name, args in calls])
    kernel = on_device(out, [arrays.shape[2], len(names)], SCHEDULE)
    return kernel(), wgsl(kernel)


@pytest.mark.parametrize(
    ("dtype", "names"), [("float32", accuracy.NAMES), ("float64", ["sin", "pow", "tanh"])]
)
def test_maths_functions_are_nearly_as_exact_as_the_cpus(dtype, names):
    need_types(hl.Float(np.dtype(dtype).itemsize * 8))
    arrays = np.stack(
        [np.resize(accuracy.operands(n, dtype, 400)[:, :400], (2, 400)) for n in names], 1
    )
    found, text = maths(names, arrays)
    assert ("f64" in text) == ("u64" in text) == (dtype == "float64")
    for n, name in enumerate(names):
        own = arrays[: 1 + (name in ("pow", "atan2")), n]
        exact, tiny = accuracy.in_c(name, own), np.finfo(dtype).smallest_normal * 2**24
        sizes = np.abs(np.vstack([own, exact]))
        usual = ((tiny < sizes) & (sizes < 1 / tiny)).all(0)
        own, exact, result = own[:, usual], exact[usual], found[n, usual]
        assert usual.sum() > 100
        errors, allowed = accuracy.errors(name, own, result), 2 * accuracy.ULPS[name]
        if dtype == "float32" and name == "pow":
            allowed += 2 * np.abs(np.log(np.abs(exact)))
        if dtype == "float32" and name in ("sin", "cos", "tan"):
            slope = 1 + exact**2 if name == "tan" else 1
            errors[(np.abs(own[0]) > 1024) & (np.abs(result - exact) < 2e-7 * slope)] = 0
        assert (errors <= allowed).all(), (name, own[:, errors.argmax()], errors.max())
