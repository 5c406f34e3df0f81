"""Thread fusion, barriers, memory and limits. Lowering alone finds all of these."""

from itertools import pairwise

import numpy as np
import pytest

import loopc as hl
from loopc.ir.program import Barrier, For, Produce, statements
from loopc.lowering.gpu.chips import CHIPS
from loopc.lowering.gpu.host import device_program
from loopc.lowering.gpu.tasks import HostLoop, Launch
from support import gpu_pipelines
from support.gpu_pipelines import TILED, blur, matmul, x, y


def device(out, sizes, schedule, target="host-cuda"):
    plan = hl.lower(out, sizes, schedule, target=target)
    return device_program(plan._program, plan.target)


def outline(block):
    """The stages and barriers that a block goes through together."""
    return [
        "barrier"
        if isinstance(s, Barrier)
        else str(s.stages[-1])
        if isinstance(s, Produce)
        else outline(s.body)
        for s in block
    ]


def chain(length):
    funcs = [hl.Func(f"f{n}") for n in range(length)]
    funcs[0][x] = hl.f32(x)
    for before, after in pairwise(funcs):
        after[x] = before[x] + before[x + 1]
    inner = (f"{f.name()}.compute_at(f{length - 1}, xo).gpu_threads(x)" for f in funcs[:-1])
    return funcs[-1], "\n".join([f"f{length - 1}.gpu_tile(x, xo, xi, 61)", *inner])


def test_a_block_is_as_long_as_its_longest_thread_loops():
    (launch,) = device(*blur()[:3]).launches
    assert (launch.grid, launch.threads) == ((3, 6, 1), (32, 10, 1))
    assert launch.shared_bytes == 32 * 10 * 2
    assert outline(launch.body) == ["rows", "barrier", "out"]


def test_a_loop_that_refills_shared_memory_has_a_barrier_on_each_side_of_its_use():
    (launch,) = device(*matmul()[:3]).launches
    turn = ["tile_a", "tile_b", "barrier", "acc.update(0)", "barrier"]
    assert outline(launch.body) == ["acc", turn, "out"]


def test_a_blocks_register_buffer_is_dealt_out_to_its_threads():
    (launch,) = device(*matmul()[:3]).launches
    assert [(s.name, s.extents) for s in launch.private] == [("acc", (4, 4))]
    assert launch.shared_bytes == 2 * 32 * 8 * 4


def test_turns_of_a_pure_loop_need_no_barrier():
    out, sizes, *_ = blur()
    schedule = "out.split(y, yo, yi, 9).gpu_blocks(yo).gpu_threads(x)"
    assert outline(device(out, sizes, schedule).launches[0].body) == [["out"]]


def test_dead_buffers_give_up_their_shared_memory():
    out, schedule = chain(4)
    (launch,) = device(out, [610], schedule).launches
    assert {s.name: span.start for s, span in launch.shared.items()} == {
        "f0": 0,
        "f1": 256,
        "f2": 0,
    }
    assert sum(isinstance(s, Barrier) for s in launch.body) == 3


def test_a_func_computed_in_a_thread_is_its_own():
    out, sizes, *_ = blur()
    (launch,) = device(out, sizes, f"{TILED}\nrows.compute_at(out, xi)").launches
    assert ([s.extents for s in launch.private], launch.shared) == ([(1, 3)], {})


def test_stages_without_gpu_loops_and_loops_around_blocks_stay_on_the_host():
    out, sizes, *_ = gpu_pipelines.unsharp()
    work, loop = device(out, sizes, f"{TILED}\ngrey.compute_root()").tasks
    assert isinstance(work, Produce) and [str(stage) for stage in work.stages] == ["grey"]
    assert isinstance(loop, HostLoop) and loop.extent.value == 3
    assert isinstance(loop.body[0], Launch)


def test_a_grid_too_tall_for_a_gpu_is_laid_along_x():
    out = hl.Func("out")
    out[x, y] = x + 2 * y
    schedule = "out.gpu_blocks(x, y)"
    assert device(out, [2, 70_000], schedule).launches[0].grid == (140_000, 1, 1)
    kernel = hl.lower(out, [2, 70_000], schedule, target="host-cuda").compile(emulate=True)
    assert np.array_equal(kernel().ravel(), np.arange(140_000))


def test_a_launch_has_no_loop_that_a_thread_cannot_run():
    out, sizes, schedule, _ = matmul()
    body = device(out, sizes, schedule).launches[0].body
    assert {s.kind.value for s in statements(body) if isinstance(s, For)} == {"for", "unrolled"}


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        ("out.gpu_tile(x, y, xi, yi, 64, 32)", r"2,048 threads, for out.xi \(64\) × out.yi \(32\)"),
        (
            "out.gpu_tile(x, y, xi, yi, 32, 32); rows.compute_at(out, x).gpu_threads(x, y)",
            r"1,088 threads, for .* × rows.y \(34\)",
        ),
        (
            "out.tile(x, y, xi, yi, 256, 128).gpu_blocks(x, y); rows.compute_at(out, x)",
            "66,560 bytes of shared memory, and sm_70 allows 49,152: rows takes",
        ),
        (
            "out.tile(x, y, xi, yi, 256, 128).gpu_threads(x); rows.compute_at(out, x)",
            "Each thread of out needs 66,560 bytes",
        ),
        (f"{TILED}; rows.compute_at(out, yo)", "between the block loops.*at out.xo"),
        (f"{TILED}; rows.compute_at(out, xo).gpu_blocks(x)", "rows has block loops"),
        (f"{TILED}; rows.compute_at(out, xo).parallel(y)", "rows.y is parallel"),
        ("out.gpu_threads(y).gpu_blocks(x)", "Blocks go outside threads"),
        (f"{TILED}; rows.compute_root().store_in(MemoryType.GPUShared)", "outside any"),
        (
            f"{TILED}; rows.compute_at(out, xo).gpu_threads(x, y).store_in(MemoryType.Register)",
            "only points of its own",
        ),
        (
            "out.tile(x, y, xi, yi, 2, 2).split(y, yo, y, 2).split(x, xo, x, 2)"
            ".reorder(xi, yi, x, y, xo, yo).gpu_threads(xi, yi, x).gpu_threads(y)",
            "4 thread loops",
        ),
    ],
)
def test_what_no_gpu_can_run_is_refused_by_lower(schedule, words):
    out, sizes, *_ = blur(512, 256)
    with pytest.raises(hl.HalideError, match=words):
        hl.lower(out, sizes, schedule.replace("; ", "\n"), target="host-cuda")


def test_amd_has_more_shared_memory():
    out, sizes, *_ = blur(512, 256)
    schedule = "out.tile(x, y, xi, yi, 256, 112).gpu_blocks(x, y)\nrows.compute_at(out, x)"
    assert device(out, sizes, schedule, "amdgpu-gfx90a").launches[0].shared_bytes == 58_368
    with pytest.raises(hl.HalideError, match="shared memory"):
        device(out, sizes, schedule)


def test_threads_may_not_update_one_anothers_points_of_a_buffer():
    total, out, r = hl.Func("total"), hl.Func("out"), hl.RDom([(0, 3)], "r")
    total[x] = 0
    total[x] += x + r.x
    out[x] = total[x] + total[x + 1]
    schedule = "out.gpu_tile(x, xo, xi, 8)\ntotal.compute_at(out, xi).store_at(out, xo)"
    with pytest.raises(hl.HalideError, match="would race"):
        hl.lower(out, [32], schedule, target="host-cuda")


def test_a_tuple_cannot_be_updated_atomically():
    out, r = hl.Func("out"), hl.RDom([(0, 64)], "r")
    out[x] = (0, 0)
    out[x] = (out[x][0] + r.x, out[x][1] + 1)
    with pytest.raises(hl.HalideError, match="Tuple"):
        hl.lower(out, [4], "out.update(0).atomic().gpu_threads(r.x)", target="host-cuda")


@pytest.mark.parametrize(
    ("target", "words"),
    [
        (
            "host",
            'rows.x is a gpu_thread loop, but the target has no GPU. Pass target="host-webgpu"',
        ),
        ("amdgpu-gfx803", "It knows: gfx906, gfx90a, gfx942, gfx1100"),
        (hl.Target("host-cuda", options={"use-amdgpu-trackers": True}), "mean nothing to"),
        (hl.Target("amdgpu-gfx906", options={"trackers": True}), "no Target option 'trackers'"),
        (hl.Target("amdgpu-gfx906", options={"schedule-metric-bias": 101}), "takes 0 to 100"),
        (hl.Target("amdgpu-gfx906", options={"sched-strategy": "iterative-ilp"}), "'max-ilp'"),
    ],
)
def test_a_target_that_does_not_suit_is_refused(target, words):
    with pytest.raises(hl.HalideError, match=words):
        hl.lower(*blur()[:3], target=target)


def test_a_gpu_schedules_loop_nest_prints_without_a_target(capsys):
    out = hl.Func("out")
    out[x] = x
    out.gpu_tile(x, hl.Var("xi"), 32).print_loop_nest()
    assert "gpu_thread" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("chip", "threads", "shared", "registers", "expected"),
    [
        ("sm_70", 256, 0, 40, {"block size": 64, "registers": 48}),
        ("sm_70", 32, 0, 16, {"block size": 32, "registers": 64}),
        ("sm_86", 1024, 0, 32, {"block size": 32, "registers": 32}),
        ("sm_80", 128, 40 << 10, 64, {"block size": 64, "shared memory": 16, "registers": 32}),
        ("sm_80", 32, 4368, None, {"block size": 32, "shared memory": 30}),  # 5,504 bytes each
        ("sm_70", 32, 4368, None, {"block size": 32, "shared memory": 21}),  # 4,608
        ("gfx906", 256, 16 << 10, 65, {"block size": 10, "shared memory": 4, "registers": 3}),
    ],
)
def test_occupancy_counts_whole_blocks_and_register_steps(
    chip, threads, shared, registers, expected
):
    assert CHIPS[chip].ceilings(threads, shared, registers) == expected
