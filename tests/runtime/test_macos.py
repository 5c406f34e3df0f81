"""Apple silicon's code, linked by loopc's loader far from the C library and run under qemu."""

import numpy as np

import loopc as hl
from support import macho

WAVES = ["sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "atanh"]
#: C99 and POSIX functions, all of which macOS has under these names.
SYSTEM = {"malloc", "free", "memset", "sched_yield", "clock_gettime"}
SCHEDULE = """
out.split(y, yo, yi, 4).parallel(yo).vectorize(x, 8)
rows.store_at(out, yo).store_in(MemoryType.Heap).compute_at(out, yi).vectorize(x, 4)
"""


def every_maths_function(v):
    total = sum(getattr(hl, name)(v) for name in [*WAVES, "erf", "exp", "sqrt"])
    return total + hl.acosh(v + 1) + hl.atan2(v, v + 1) + hl.log(v) + hl.pow(v, v) + v % 0.25


def test_maths_threads_and_allocation_run_right(program, tmp_path):
    image = np.random.default_rng(0).uniform(0.1, 0.9, (23, 37)).astype(np.float32)
    (x, y), (rows, out) = hl.vars("x y"), hl.funcs("rows out")
    src = hl.BoundaryConditions.repeat_edge(hl.Buffer(image, name="src"))
    values = map(every_maths_function, (src[x - 1, y], hl.f64(src[x + 1, y])))
    rows[x, y] = sum(map(hl.f32, values))
    out[x, y] = rows[x, y - 1] + rows[x // 2, y + 1] * 0.3
    plan, result = hl.lower(out, [37, 23], SCHEDULE, target="arm-64-osx"), np.empty_like(image)
    called = macho.run(plan, image, result, tmp_path, program)
    np.testing.assert_allclose(result, hl.lower(out, [37, 23]).compile()(), rtol=1e-5)
    assert {name for name in called if not name.startswith("pthread_")} == SYSTEM


def test_a_block_that_is_cut_for_its_length_runs_right(program, tmp_path):
    image, (x, y), out = np.ones((20, 20), np.float32).cumsum(1), hl.vars("x y"), hl.Func("out")
    out[x, y] = hl.Buffer(image, name="src")[x, y] * 2
    plan = hl.lower(out, [20, 20], "out.unroll(x).unroll(y)", target="arm-64-osx")
    assert "callbr" in plan.compile().llvm_ir
    macho.run(plan, image, result := np.empty_like(image), tmp_path, program)
    assert np.array_equal(result, image * 2)
