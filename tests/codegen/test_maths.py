"""The accuracy of each maths function, against a reference of higher precision."""

import numpy as np
import pytest

import loopc as hl
from loopc.codegen.maths.functions import expanded
from loopc.ir.expr import node, walk
from loopc.ir.float_ranges import Floats, floats_of
from loopc.ir.ops import FAST_MATHS, MATHS_INSTRUCTIONS, RARELY, Op
from loopc.ir.types import F32, F64
from support.accuracy import NAMES, ULPS, computed, errors, in_c, operands

WITHOUT_FMA = "x86-64-linux-sse41"
VECTORS = "out.vectorize(x, 4)"


def assert_in_range(name, arrays, found):
    """Regions rest on these ranges."""
    type_ = F32 if found.dtype == np.float32 else F64
    for i in range(0, len(found), max(len(found) // 300, 1)):
        args = [Floats(v, v, False) for v in arrays[:, i].tolist()]
        if not np.isnan(arrays[:, i]).any():
            lo, hi, nan = floats_of(Op.MATH, type_, args, name, square=False)
            assert lo <= found[i] <= hi or (nan and np.isnan(found[i])), arrays[:, i]


@pytest.mark.parametrize(("dtype", "count"), [("float32", 20_000), ("float64", 300)])
@pytest.mark.parametrize("name", NAMES)
def test_the_error_is_as_stated_and_scalars_have_the_same_bits(name, dtype, count):
    arrays = operands(name, dtype, count)
    vector = computed(name, arrays, VECTORS)
    np.testing.assert_array_equal(vector, computed(name, arrays, ""))
    for found in (vector, computed(name, arrays, "", WITHOUT_FMA)):
        own = errors(name, arrays, found)
        assert own.max() <= ULPS[name], arrays[:, own.argmax()]
    assert_in_range(name, arrays, vector)


@pytest.mark.parametrize(
    ("name", "lo", "hi", "most"),
    [
        ("exp", -87, 88, 5e-6),
        ("log", 1e-3, 1e3, 5e-6),
        ("sin", -100, 100, 1e-5),
        ("cos", -100, 100, 1e-5),
    ],
)
@pytest.mark.parametrize("target", ["host", WITHOUT_FMA])
def test_fast_functions_are_near_and_never_leave_their_ranges(name, lo, hi, most, target):
    near = np.linspace(lo, hi, 20_001, dtype=np.float32)
    peak = np.arange(*np.float32([1.56, 1.58]).view(np.int32), dtype=np.int32).view(np.float32)
    anything = operands(name, "float32", 280)
    found = computed(f"fast_{name}", np.hstack([near, peak, anything[0]])[None], VECTORS, target)
    exact = in_c(name, near[None])
    assert np.abs((found[: len(near)] - exact) / (exact if name == "exp" else 1)).max() < most
    assert name in ("exp", "log") or np.nanmax(np.abs(found)) == 1
    assert_in_range(f"fast_{name}", anything, found[-anything.shape[1] :])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_whole_powers_are_exact(dtype):
    bases, powers = np.array(np.meshgrid([2.0, -2, 3, 10], range(10)), dtype).reshape(2, -1)
    assert np.array_equal(computed("pow", np.array([bases, powers])), np.float64(bases) ** powers)


def test_no_function_is_a_call_and_a_loop_invariant_one_leaves_its_loop():
    x, out, angle = hl.Var("x"), hl.Func("out"), hl.Param(hl.Float(32), "angle", 1e9)
    out[x] = hl.sin(angle) * hl.tanh(hl.f32(x))
    kernel = hl.lower(out, [64], "out.vectorize(x, 8)").compile()
    assert "call" not in kernel.assembly
    assert "rare" not in kernel.llvm_ir
    assert kernel()[-1] == pytest.approx(np.sin(1e9), 1e-6)


@pytest.mark.parametrize("name", [*NAMES, *FAST_MATHS])
def test_the_count_that_prices_a_function_is_about_right(name):
    for type_, stated in zip(
        (F32, F64), MATHS_INSTRUCTIONS[name][: 2 - (name in FAST_MATHS)], strict=False
    ):
        args = [node(Op.ARG, type_, (), n) for n in "ab"[: 1 + (name in ("pow", "atan2"))]]
        e = expanded(node(Op.MATH, type_, tuple(args), name), fma=True)
        rare = {p for s in walk([e]) if s.value == RARELY for p in s.args[1:2]}
        usual = walk([e], lambda part, rare=rare: part not in rare)
        count = sum(part.op.is_foldable and part.op is not Op.BITCAST for part in usual)
        assert count == pytest.approx(stated, rel=0.2)
