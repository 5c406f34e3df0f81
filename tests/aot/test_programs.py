"""Libraries link into C and C++ programs, which then run."""

import os
import re
import subprocess
from itertools import pairwise
from pathlib import Path

import halide
import numpy as np
import pytest

import loopc as hl
from loopc.aot import abi
from support.libraries import PROGRAMS, STRICT, pixels, run, shade

pytestmark = pytest.mark.xdist_group("aot-programs")
HALIDE = Path(halide.__file__).with_name("include")
LINK = ["-I.", "-lpthread", "-lm"]
PLAIN = "needs 14 x 8 of 16 bits\nright on 3 threads\ntoo much gain: 1\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a library for any size."""
    folder, (out, arguments) = tmp_path_factory.mktemp("shade"), shade()
    out.compile_to_static_library(str(folder / "shade"), arguments)
    return folder


@pytest.mark.parametrize(("compiler", "standard"), [("gcc", "c99"), ("g++", "c++11")])
def test_the_header_stands_alone_and_an_error_does_not_abort(folder, program, compiler, standard):
    sources = PROGRAMS / "plain.c", "shade.a"
    run(program(compiler), f"-std={standard}", *STRICT, *sources, *LINK, "-o", "plain", cwd=folder)
    done = run(folder / "plain", cwd=folder)
    assert done.stdout == PLAIN
    assert done.stderr == "Error: shade: The Param gain is 101, but must be at most 100.\n"


def test_a_program_written_for_halide_links_unchanged(folder, program):
    sources = PROGRAMS / "for_halide.cpp", "shade.a"
    run(program("g++"), "-std=c++17", f"-I{HALIDE}", *sources, *LINK, "-o", "cpp", cwd=folder)
    assert run(folder / "cpp", cwd=folder).stdout.splitlines() == [
        "src [-5, 32] x [20, 29]",
        "0 wrong",
        "shade.src: kind 1, 16 bits, rank 2, at most -1",
        "shade.gain: kind 0, 32 bits, rank 0, at most 100",
        "shade.shade: kind 2, 32 bits, rank 2, at most -1",
        "shade: src holds uint16, but its buffer holds float32.",
    ]


def test_the_header_may_follow_halides_and_has_the_same_codes_and_layouts(folder, program):
    facts = [f"halide_error_code_{e.name.lower()} == {e.value}" for e in abi.Error]
    facts += [f"halide_type_{name} == {code}" for code, name in enumerate(abi.TYPE_CODES)]
    fields = {"device": abi.DEVICE, "host": abi.HOST, "flags": abi.FLAGS, "type": abi.TYPE}
    fields |= {"dimensions": abi.RANK, "dim": abi.DIMENSIONS}
    facts += [f"offsetof(halide_buffer_t, {name}) == {at}" for name, at in fields.items()]
    facts += ["sizeof(halide_buffer_t) == 56", "sizeof(struct halide_filter_argument_t) == 64"]
    checks = "".join(f'_Static_assert({fact}, "");\n' for fact in facts)
    for first in (HALIDE / "HalideRuntime.h", "stddef.h"):
        source = f'#include "{first}"\n#include "shade.h"\n{checks}'
        run(program("gcc"), "-fsyntax-only", "-I.", "-xc", "-", cwd=folder, input=source)


def test_two_libraries_share_one_pool_among_many_threads_and_after_a_fork(folder, program):
    target = hl.Target("host-no_runtime")
    plan = hl.lower(shade()[0], [13, 7], inputs={"src": pixels(14, 8)}, target=target)
    plan.build(folder, "other", arguments=["gain", "src"])
    symbols = run(program("nm"), "other.a", cwd=folder).stdout
    assert " U halide_error" in symbols and "halide_set_num_threads" not in symbols
    sources = PROGRAMS / "threads.c", "other.a", "shade.a"
    run(program("gcc"), *STRICT, *sources, *LINK, "-o", "threads", cwd=folder)
    environment = os.environ | {"HL_NUM_THREADS": "3"}
    assert run(folder / "threads", cwd=folder, env=environment).stdout == "3 threads\n"


def test_an_aarch64_library_and_its_benchmark_run_under_qemu(tmp_path, program):
    plan = hl.lower(shade()[0], [30, 20], target="arm-64-linux", any_size=True)
    plan.build(tmp_path, "shade", benchmark=True)
    compiler, qemu = program("aarch64-linux-gnu-gcc"), program("qemu-aarch64")
    for source, name in ((PROGRAMS / "plain.c", "plain"), ("shade_benchmark.c", "benchmark")):
        run(compiler, "-static", *STRICT, source, "shade.a", *LINK, "-o", name, cwd=tmp_path)
    assert run(qemu, "plain", cwd=tmp_path).stdout == PLAIN
    assert "the answer is right; median" in run(qemu, "benchmark", "0", cwd=tmp_path).stdout

    data = tmp_path / "shade_benchmark.data"
    data.write_bytes(data.read_bytes()[:-8] + b"spoilt!!")
    done = subprocess.run([qemu, "benchmark"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "shade: the answer is wrong at 2 values\n")


FUSES = """
#include <stdio.h>
#include "fused.h"
int main(void) {
    float out[16];
    halide_dimension_t dim = {0, 16, 1, 0};
    halide_buffer_t result = {0, 0, (uint8_t *)out, 0, {halide_type_float, 32, 1}, 1, &dim, 0};
    int status = fused(4097, -16785408, &result);
    return printf("%d %g", status, status ? -1 : out[0]) < 0;
}
"""


def test_a_library_runs_the_best_of_its_targets_that_the_cpu_has(tmp_path, program):
    """4097 * 4097 is 16785409, which a float32 holds only inside a fused multiply-add."""
    x, fused = hl.Var("x"), hl.Func("fused")
    a, b = hl.Param(hl.Float(32), "a"), hl.Param(hl.Float(32), "b")
    fused[x] = (a + x) * a + b
    fused.vectorize(x, 16)
    targets = [hl.Target(f"x86-64-linux-{name}") for name in ("avx512_skylake", "avx2", "sse41")]
    fused.compile_to_multitarget_static_library(str(tmp_path / "fused"), [a, b], targets)
    (tmp_path / "main.c").write_text(FUSES)
    run(program("gcc"), "main.c", "fused.a", *LINK, cwd=tmp_path)
    listing = run(program("objdump"), "-d", "fused.a", cwd=tmp_path).stdout
    assert re.search(r"vfmadd\w+ps .*%zmm", listing) and re.search(r"vfmadd\w+ps .*%ymm", listing)

    assert run(tmp_path / "a.out", cwd=tmp_path).stdout == "0 1"
    for cpu, expected in {"Haswell": "0 1", "Haswell,-xsave": "0 0", "Penryn": "0 0"}.items():
        assert run(program("qemu-x86_64"), "-cpu", cpu, "a.out", cwd=tmp_path).stdout == expected
    done = run(program("qemu-x86_64"), "-cpu", "core2duo", "a.out", cwd=tmp_path)
    assert done.stdout == "-1 -1" and "lacks instructions of x86-64-linux-sse41" in done.stderr


def test_the_benchmark_accepts_the_rounding_of_each_target(tmp_path, program):
    x, out, gain = hl.Var("x"), hl.Func("out"), hl.Param(hl.Float(32), "gain", 4097)
    src = hl.ImageParam(hl.Float(32), 1, "src")
    out[x] = hl.i32(src[x] * gain - 16785408), hl.cast(hl.Float(16), hl.sin(src[x]))
    plan = hl.lower(out, [9], inputs={"src": np.full(18, 4097, np.float32)[::-2]})
    targets = ["x86-64-linux-avx2-user_context", "x86-64-linux-user_context"]
    plan.build(tmp_path, "near", benchmark=True, targets=targets)
    run(program("gcc"), *STRICT, "near_benchmark.c", "near.a", *LINK, cwd=tmp_path)
    for cpu in ("Haswell", "core2duo"):
        done = run(program("qemu-x86_64"), "-cpu", cpu, "a.out", "0", cwd=tmp_path)
        assert "the answer is right" in done.stdout


CONTEXT = """
#include <stdio.h>
#include "talk.h"
void halide_error(void *context, const char *text) { printf("%s: %s\\n", (char *)context, text); }
static void hear(void *context, const char *text) { printf("%s: %s", (char *)context, text); }
int main(void) {
    int32_t out[2];
    halide_dimension_t dim = {0, 2, 1, 0};
    halide_buffer_t result = {0, 0, (uint8_t *)out, 0, {halide_type_int, 32, 1}, 1, &dim, 0};
    halide_set_custom_print(hear);
    if (talk("first", true, -3, 0, &result)) return 1;
    result.host = NULL;
    return talk("second", true, -3, 0, &result) != halide_error_code_host_is_null;
}
"""


def test_prints_and_errors_reach_the_programs_own_functions_with_its_context(tmp_path, program):
    x, talk = hl.Var("x"), hl.Func("talk")
    loud, step = hl.Param(hl.Bool(), "loud"), hl.Param(hl.Int(8), "step")
    talk[x] = hl.print_when(x == 1, x * step, "100%s", loud, hl.f32(x) / 4)
    talk.trace_stores()
    target, unused = hl.Target("host-user_context-no_bounds_query"), hl.Param(hl.Float(64))
    talk.compile_to_file(str(tmp_path / "talk"), [loud, step, unused], target=target)
    (tmp_path / "main.c").write_text(CONTEXT)
    run(program("gcc"), "main.c", "talk.o", *LINK, cwd=tmp_path)
    assert run(tmp_path / "a.out", cwd=tmp_path).stdout.splitlines() == [
        "first: Store talk.0(0) = 0",
        "first: -3 100%s true 0.250000",
        "first: Store talk.0(1) = -3",
        "second: talk: The buffer for talk has a null host pointer.",
    ]


FAULTS = """
#include <stdio.h>
#include <sys/resource.h>
#include "roomy.h"
static int32_t out[1 << 18];
static long faults(int size) {
    halide_dimension_t dim = {0, size, 1, 0};
    halide_buffer_t result = {0, 0, (uint8_t *)out, 0, {halide_type_int, 32, 1}, 1, &dim, 0};
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    if (roomy(&result) || out[size - 1] != 8 * (size - 1) + 12) return -1;
    getrusage(RUSAGE_SELF, &after);
    return after.ru_minflt - before.ru_minflt;
}
int main(void) {
    int sizes[] = {100, 1 << 17, 1 << 18, 1 << 18, 1 << 16, 1 << 18};
    for (int n = 0; n < 6; n++) printf("%ld ", faults(sizes[n]));
}
"""


def test_repeated_calls_reuse_the_memory_at_root_and_inside_loops(tmp_path, program):
    x, outer, stages = hl.Var("x"), hl.Var("outer"), hl.funcs("a b c roomy")
    stages[0][x] = x
    for producer, stage in pairwise(stages):
        stage[x] = producer[x] + producer[x + 1]
    stages[0].compute_root()
    for stage in stages[1:3]:
        stage.compute_at(stages[3], outer)
    stages[3].split(x, outer, x, 1 << 18, hl.TailStrategy.GuardWithIf)
    stages[3].compile_to_static_library(tmp_path / "roomy", [])
    (tmp_path / "main.c").write_text(FAULTS)
    run(program("gcc"), "main.c", "roomy.a", *LINK, cwd=tmp_path)
    faults = list(map(int, run(tmp_path / "a.out", cwd=tmp_path).stdout.split()))
    assert min(faults) >= 0 and max(faults[3:]) < 16, "a fresh buffer has 256 pages"
