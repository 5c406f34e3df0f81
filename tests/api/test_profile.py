import numpy as np
import pytest

import loopc as hl
from loopc.ir.program import Mark, Store, statements
from loopc.runtime.sampling import Samples, with_marks
from support.small_pipelines import transpose

x, y = hl.vars("x y")
SCHEDULE = "out.parallel(y)\ncostly.compute_at(out, y)\ncheap.compute_root()"


def plan(cores=2):
    cheap, costly, out = hl.funcs("cheap costly out")
    cheap[x] = hl.Buffer(np.ones(64, np.float32))[x] + 1
    costly[x, y] = hl.f32(y)
    costly[x, y] = costly[x, y] * 0.5 + cheap[x] * hl.f32(hl.RDom([(0, 2000)]).x)
    out[x, y] = costly[x, y] * 2
    return hl.lower(out, [64, 16], SCHEDULE, cores=cores)


def test_every_store_runs_under_its_own_stages_mark():
    program, groups = with_marks(plan()._program)
    current, stores = 0, 0
    for statement in statements(program.steps):
        if isinstance(statement, Mark):
            current = statement.number
        elif isinstance(statement, Store):
            assert groups[current - 1] == (statement.stage,)
            stores += 1
    assert (stores, current) == (4, 0)


def test_a_look_is_shared_among_the_threads_at_work():
    samples = Samples()
    for marks in ([1], [2, 2], [2, 3]):
        samples.add(marks)
    assert samples.weight == {1: 1, 2: 1.5, 3: 0.5}


@pytest.mark.parametrize("cores", [1, 2])
def test_the_profile_finds_the_stage_with_two_thousand_times_the_work(cores):
    profile = plan(cores).compile().profile(seconds=0.1)
    assert list(profile) == ["cheap", "costly", "costly.update(0)", "out"]
    assert sum(stage.share for stage in profile.values()) == pytest.approx(1)
    heavy = profile["costly.update(0)"]
    assert heavy is max(profile.values(), key=lambda stage: stage.share)
    assert 1 <= round(heavy.threads, 6) <= cores
    assert [stage.peak_bytes for stage in profile.values()] == [256, 256 * cores, 256 * cores, 4096]
    cheap = profile["cheap"]
    assert (cheap.operations, cheap.traffic, cheap.intensity) == (64, 512, 0.125)
    assert cheap.attainable == min(profile.roofline.peak, profile.roofline.bandwidth / 8)
    assert "costly.update(0)" in str(profile)


def test_benchmark_and_compare_time_real_kernels_without_printing(capsys):
    def kernel(terms):
        out = hl.Func("out")
        out[x] = hl.print_when(x == 0, hl.sum(hl.sin(hl.f32(x + hl.RDom([(0, terms)]).x))))
        return hl.lower(out, [64]).compile()

    light, heavy = kernel(2), kernel(2000)
    timing = heavy.benchmark(seconds=0.02)
    assert 0 < timing.low <= timing.median <= timing.high <= max(timing.samples)
    comparison = hl.compare(light, heavy, seconds=0.05)
    assert len(comparison.a.samples) == len(comparison.b.samples) >= 8
    assert comparison.ratio > 1
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("scatters", [False, True])
def test_arithmetic_inside_a_coordinate_counts(scatters):
    x, r, out = hl.Var("x"), hl.RDom([(0, 64)]), hl.Func("out")
    value = first = hl.Buffer(np.ones(64, np.float32))[r.x if scatters else x]
    for _ in range(10):
        value = value * 0.5 + first
    place = hl.clamp(hl.i32(value), 0, 63)
    out[x] = 0.0 if scatters else hl.Buffer(np.zeros(64, np.float32))[place]
    if scatters:
        out[place] = 1.0
    profile = hl.lower(out, [64]).compile().profile(seconds=0.01)
    assert profile["out.update(0)" if scatters else "out"].operations == (2 * 10 + 1) * 64


def test_the_traffic_of_a_transpose_falls_when_it_is_tiled():
    def profiled(schedule):
        inputs = {"src": np.ones((1024, 1024), np.float32)}
        return (
            hl.lower(transpose(), [1024, 1024], schedule, inputs=inputs)
            .compile()
            .profile(seconds=0)
        )

    plain, tiled = profiled(""), profiled("out.tile(x, y, xi, yi, 4, 4)")
    assert plain["out"].traffic == 17 << 22 > 3 * tiled["out"].traffic
    assert (
        list(plain.roofline.bandwidths) == list(plain["out"].served) == ["L1", "L2", "L3", "memory"]
    )
    assert plain["out"].verdict.label in str(plain)
