import numpy as np
import pytest

import loopc as hl
from loopc._tooling import stage_code
from loopc.runtime.mnemonics import kind_of
from support.random_plans import random_plans
from support.small_pipelines import product

AVX2 = "x86-64-linux-avx2"
x, y = hl.vars("x y")


def kernel(schedule, target=AVX2, **options):
    src, (roots, out) = hl.ImageParam(hl.Float(32), 2, "src"), hl.funcs("roots out")
    roots[x, y] = hl.sqrt(src[x, y])
    out[x, y] = roots[x, y] / roots[x, y + 1]
    return hl.lower(out, [256, 64], schedule, target=target, **options).compile()


@pytest.mark.parametrize("target", [AVX2, "x86-64-linux-avx512", "arm-64-linux", "arm-64-osx"])
@pytest.mark.parametrize("any_size", [False, True])
def test_stages_that_share_a_module_each_get_their_own_loops(target, any_size):
    schedule = "out.parallel(y).vectorize(x, 8)\nroots.compute_at(out, y).vectorize(x, 8)"
    made = kernel(schedule, target, any_size=any_size)
    roots, out = made.assembly_of("roots"), made.assembly_of("out")
    assert ("sqrt" in roots, "div" in roots, "sqrt" in out, "div" in out) == (1, 0, 0, 1)
    assert "sqrt" in roots.partition("hot loop:")[2].partition("end of the hot loop")[0]


def test_an_inlined_func_gives_the_stage_that_holds_it():
    made = kernel("out.vectorize(x, 8)")
    assert made.assembly_of("roots") == made.assembly_of("out")


def test_a_stage_is_a_name_a_func_or_an_update():
    total, r = hl.Func("total"), hl.RDom([(0, 9)])
    total[x] = x
    total[x] *= r.x + 3
    made = hl.lower(total, [64]).compile()
    assert made.assembly_of(total) == made.assembly_of("total") != made.assembly_of(total.update(0))
    with pytest.raises(hl.HalideError, match=r"They are: total, total.update\(0\)"):
        made.assembly_of("sum")


def tile(width, height):
    schedule = f"""
        out.tile(j, i, ji, ii, {width}, {height}).vectorize(ji, 8)
        dot.compute_at(out, j).vectorize(j, 8).unroll(j).unroll(i)
        dot.update(0).reorder(j, i, k.x).vectorize(j, 8).unroll(j).unroll(i)
    """
    made = hl.lower(product(100), [192, 48], schedule, target=AVX2).compile()
    return stage_code(made, "dot.update(0)")


def test_the_hot_loop_of_a_register_tile_has_its_sums_and_spills_only_if_it_is_too_large():
    fitting = tile(24, 4)
    assert (fitting.mix["vector arithmetic"], fitting.mix["loads"]) == (12, 3 + 4)
    assert fitting.passes == 8 * 12 * 100
    assert "spills" not in fitting.mix and tile(48, 6).mix["spills"] > 20


def test_the_hot_loop_is_the_interior_and_not_an_edge():
    src, out = hl.Buffer(np.ones((8, 800), np.float32)), hl.Func("out")
    out[x, y] = sum(hl.BoundaryConditions.repeat_edge(src)[x + d, y] for d in (-1, 1))
    code = stage_code(hl.lower(out, [800, 8], "out.vectorize(x, 8)", target=AVX2).compile(), "out")
    assert (code.passes, code.mix["vector arithmetic"], code.mix["stores"]) == (8 * 98, 1, 1)


def test_a_lookup_shows_as_gathers():
    out, keys = hl.Func("out"), hl.ImageParam(hl.UInt(8), 1, "keys")
    out[x] = hl.ImageParam(hl.Float(32), 1, "table")[keys[x]]
    made = hl.lower(out, [800], "out.vectorize(x, 8)", target=AVX2).compile()
    assert stage_code(made, "out").mix["gathers"] > 0


def test_a_gpu_stage_gives_its_own_launch():
    tiles = "gpu_tile(x, y, xi, yi, 16, 8)"
    made = kernel(f"out.{tiles}\nroots.compute_root().{tiles}", "host-cuda")
    assert "sqrt" in made.assembly_of("roots") and "sqrt" not in made.assembly_of("out")


def test_random_schedules_list_only_instructions_that_are_in_their_code():
    listed = 0
    for seed, plan in random_plans(range(20)):
        made = plan.compile()
        whole = set(made.assembly.splitlines())
        for stage in plan.features:
            lines = [line.text for line in stage_code(made, stage).lines if line.kind]
            assert whole.issuperset(lines), (seed, stage)
            listed += bool(lines)
    assert listed > 40


@pytest.mark.parametrize(
    ("arch", "kind", "instructions"),
    [
        (
            "x86",
            "vector arithmetic",
            ["vaddps (%rdi), %ymm0, %ymm1", "vpminsd %xmm0, %xmm1, %xmm2"],
        ),
        ("x86", "scalar arithmetic", ["vmulss %xmm0, %xmm1, %xmm1", "popcntl %eax, %ecx"]),
        ("x86", "loads", ["vbroadcastss (%rax), %ymm2", "vpmovzxbw 8(%rax,%rcx), %ymm0"]),
        ("x86", "stores", ["vmovups %zmm0, (%rdi) {%k1}", "movb %al, 1(%rsi,%rdx)"]),
        ("x86", "shuffles", ["vpermq $216, %ymm6, %ymm6", "vpmovzxbw %xmm0, %ymm0"]),
        ("x86", "gathers", ["vgatherdps (%rax,%zmm0,4), %zmm1 {%k1}", "vpinsrb $1, (%rax), %xmm0"]),
        ("x86", "branches", ["jne .LBB0_2", "callq loopc_alloc@PLT"]),
        ("arm", "vector arithmetic", ["fmla v0.4s, v1.4s, v2.s[0]", "add.8h v1, v2, v3"]),
        ("arm", "scalar arithmetic", ["fadd s0, s1, s2", "bic x0, x1, x2"]),
        ("arm", "gathers", ["ld1 { v0.s }[1], [x8]"]),
        ("arm", "shuffles", ["uzp1 v0.8h, v1.8h, v2.8h", "mov v0.s[1], w8"]),
        ("arm", "branches", ["b.ne .LBB0_1", "cbz x0, .LBB0_3"]),
    ],
)
def test_the_kinds_of_instructions(arch, kind, instructions):
    assert [kind_of(text, "", arch) for text in instructions] == [kind] * len(instructions)
