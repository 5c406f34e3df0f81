"""GPU schedules run on the CPU: their answers, their copies, and the races that are reported."""

from dataclasses import replace

import numpy as np
import pytest

import loopc as hl
from loopc.ir.errors import RaceError
from loopc.ir.program import Barrier, For
from loopc.lowering.gpu import threads
from support import gpu_fuzz, gpu_pipelines
from support.gpu_pipelines import PIPELINES, TILED, blur, emulated, histogram, matmul, noise, x, y


@pytest.mark.parametrize("pipeline", [*PIPELINES, gpu_pipelines.every_kind_of_argument])
def test_emulation_gives_numpys_answer(pipeline):
    *planned, expected = pipeline()
    assert np.array_equal(emulated(*planned)(), expected)


BLUR_SCHEDULES = {
    "a producer in one thread of the block": f"{TILED}; rows.compute_at(out, xo)",
    "a buffer for each row of threads": f"{TILED}; rows.compute_at(out, yi).gpu_threads(x)",
    "shared memory for each thread": f"{TILED}; rows.compute_at(out, xi)"
    ".store_in(MemoryType.GPUShared)",
    "global memory for each block": f"{TILED}; rows.compute_at(out, xo).gpu_threads(x, y)"
    ".store_in(MemoryType.Heap)",
    "threads that fill one buffer": f"{TILED}; rows.compute_at(out, xi).store_at(out, xo)",
    "a window that slides in shared memory": "out.tile(x, y, xo, yo, xi, yi, 32, 15)"
    ".gpu_blocks(xo, yo).gpu_threads(xi); "
    "rows.store_at(out, xo).compute_at(out, yi).gpu_threads(x)",
    "a window that slides across launches": "out.gpu_tile(x, xo, xi, 32); "
    "rows.store_root().compute_at(out, y).gpu_tile(x, xi, 16)",
    "host work between launches": "out.split(y, yo, y, 16).gpu_tile(x, y, xi, yi, 8, 8); "
    "rows.compute_at(out, yo).vectorize(x, 8).parallel(y)",
    "guarded tails": "out.gpu_tile(x, y, xo, yo, xi, yi, 32, 8, TailStrategy.GuardWithIf); "
    "rows.compute_at(out, xo).gpu_threads(x, y)",
    "one thread": "out.gpu_single_thread(); rows.compute_root().gpu_single_thread()",
}


@pytest.mark.parametrize("schedule", BLUR_SCHEDULES.values(), ids=BLUR_SCHEDULES)
def test_every_place_for_a_producer_gives_the_same_blur(schedule):
    out, sizes, _, expected = blur()
    assert np.array_equal(emulated(out, sizes, schedule.replace("; ", "\n"))(), expected)


def test_random_schedules_give_the_plain_schedules_bits():
    verdicts = {seed: gpu_fuzz.judge(seed) for seed in range(30)}
    assert {seed: v for seed, v in verdicts.items() if v.failed} == {}
    assert sum(verdict.status == "ok" for verdict in verdicts.values()) >= 12


def test_an_output_with_gaps_keeps_what_lies_in_them():
    out, sizes, schedule, expected = blur()
    whole = np.full((45, 140), 7, np.uint16)
    emulated(out, sizes, schedule)(out=whole[::-1, ::2])
    assert np.array_equal(whole[::-1, ::2], expected) and (whole[:, 1::2] == 7).all()


def test_a_kernel_serves_other_sizes():
    out, sizes, schedule, expected = blur()
    assert np.array_equal(emulated(out, sizes, schedule)(sizes=[5, 3]), expected[:3, :5])


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32, np.float64])
def test_atomic_updates_lose_nothing(dtype):
    values, out, r = noise(300).astype(dtype), hl.Func("out"), hl.RDom([(0, 300)], "r")
    src = hl.Buffer(values, name="src")
    out[x] = hl.cast(src.type(), 0)
    out[r.x % 50] += src[r.x]
    schedule = "out.update(0).atomic().gpu_tile(r.x, ro, ri, 64)"
    assert np.array_equal(emulated(out, [50], schedule)(), values.reshape(6, 50).sum(0))


def without_barrier(monkeypatch, number):
    """Take one barrier out of what lowering makes."""
    place = threads.with_barriers

    def dropped(block, counter):
        return tuple(
            replace(s, body=dropped(s.body, counter)) if isinstance(s, For) else s
            for s in block
            if not isinstance(s, Barrier) or next(counter) != number
        )

    monkeypatch.setattr(threads, "with_barriers", lambda *a: dropped(place(*a), iter(range(9))))


@pytest.mark.parametrize(
    ("pipeline", "number", "words"),
    [
        (blur, 0, r"thread \(0, 1\) of block \(0, 0\) overwrites rows\[0, 1\] in shared memory"),
        (matmul, 0, r"overwrites tile_a\[1, 0\] in shared memory, which thread \(0, 0\) read"),
        (matmul, 1, "overwrites tile_[ab].* which other threads read, with no barrier between"),
    ],
)
def test_each_missing_barrier_is_reported(monkeypatch, pipeline, number, words):
    without_barrier(monkeypatch, number)
    with pytest.raises(RaceError, match=words):
        emulated(*pipeline()[:3])()


@pytest.mark.parametrize(
    ("loops", "words"),
    [
        ("gpu_threads(r.x)", r"thread \d+ of block 0 reads out\[\d+\] in global memory, which thr"),
        ("gpu_blocks(r.y)", "which another block wrote, and blocks run in any order"),
    ],
)
def test_a_histogram_without_atomics_is_reported(loops, words):
    out, sizes, *_ = histogram()
    with pytest.raises(RaceError, match=words):
        emulated(out, sizes, f"out.update(0).allow_race_conditions().{loops}")()


def test_blocks_that_overlap_and_store_the_same_values_do_not_race():
    out, sizes, _, expected = blur(33, 9)
    assert np.array_equal(emulated(out, sizes, TILED)(), expected)


def test_an_emulated_kernel_is_never_timed():
    kernel = emulated(*blur()[:3])
    for timing in (kernel.benchmark, lambda: hl.compare(kernel, kernel)):
        with pytest.raises(hl.HalideError, match="emulated kernel has no time"):
            timing()


def test_print_and_require_work_under_emulation_only(capsys):
    out = hl.Func("out")
    out[x] = hl.require(x < 40, hl.print_when(x == 33, x * 2, "at", x), "too far:", x)
    plan = hl.lower(out, [40], "out.gpu_tile(x, xi, 8)", target="host-cuda")
    kernel = plan.compile(emulate=True)
    assert kernel()[39] == 78 and capsys.readouterr().out == "66 at 33\n"
    with pytest.raises(hl.HalideError, match="too far: 40"):
        kernel(sizes=[48])
    with pytest.raises(hl.HalideError, match=r"GPU kernel cannot. Use compile\(emulate=True\)"):
        plan.compile()


def test_coordinates_beyond_32_bits_are_not_wrapped():
    out = hl.Func("out")
    out[x, y] = hl.i64(x) * 3 + hl.i64(y)
    start = 2**31 - 50
    result = emulated(out, [(start, 40), (-start, 9)], TILED)()
    assert np.array_equal(result, (np.arange(40) + start) * 3 + np.arange(9)[:, None] - start)


def test_a_bound_on_the_host_may_rest_on_a_maths_function():
    table, out = hl.funcs("table out")
    table[x, y] = x + 100 * y
    out[x, y] = table[x, hl.i32(hl.exp(hl.f32(y)))] + table[x, 1]
    schedule = "out.gpu_threads(x)\ntable.compute_at(out, y).gpu_threads(x)"
    expected = 2 * np.arange(3) + np.array([[200], [300], [800]])
    assert np.array_equal(emulated(out, [3, 3], schedule)(), expected)


def test_stages_of_one_func_in_one_launch_share_all_their_block_loops():
    out = hl.Func("out")
    out[x, y] = x
    out[x, y] += y
    schedule = "out.gpu_blocks(y)\nout.update(0).gpu_blocks(x, y).compute_with(out, y)"
    with pytest.raises(hl.HalideError, match=r"share a launch, but not the block loop out\.x"):
        emulated(out, [4, 4], schedule)
