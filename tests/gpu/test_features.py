"""The 73 GPU features, against counts made by hand and against Halide's own autoscheduler."""

import json
import math
import pickle
import re

import pytest

import loopc as hl
from support.gpu_pipelines import TILED, blur, histogram, matmul, noise, x, y
from support.processes import run_python


def features(out, sizes, schedule, target="host-cuda"):
    return hl.lower(out, sizes, schedule, target=target).features


def assert_has(record, **expected):
    assert {name: record[name] for name in expected} == pytest.approx(expected)


def test_a_gpu_record_has_73_fields_and_survives_storage():
    record = features(*blur()[:3])["out"]
    assert record.num_features() == len(record) == 73 and record[50] == record.num_blocks == 18
    assert hl.ScheduleFeatures(**record.as_dict()) == record == pickle.loads(pickle.dumps(record))


def test_a_blur_through_shared_memory():
    found = features(*blur(64, 32)[:3])
    assert_has(
        found["rows"],
        num_realizations=8,
        num_threads_per_block=320,
        shared_bytes_at_task=640,
        global_bytes_at_task=0,
        unique_global_bytes_read_per_realization=34 * 10 * 2,
        num_global_mem_loads_per_block=10 * 3 * 2,  # warps, taps, and sectors in 32 uint16
        num_shared_mem_stores_per_block=10,
        shared_mem_store_efficiency=0.5,
    )
    assert_has(
        found["out"],
        num_warps_per_block=10,
        num_active_warps_per_block=8,
        block_occupancy=0.25,
        unique_shared_bytes_read_per_thread=6,
        unique_shared_lines_read_per_thread=3,
        num_shared_mem_loads_per_block=8 * 3,
        num_global_mem_loads_per_block=0,
        global_mem_store_efficiency=1,
        shared_mem_occupancy=640 / 49152,
    )


def test_a_matmul_in_registers():
    assert_has(
        features(*matmul()[:3])["acc.update(0)"],
        points_computed_per_thread=16 * 64,
        unique_register_bytes_read_per_realization=32 * 32 * 4,
        num_shared_mem_stores_per_block=0,
        num_global_mem_loads_per_block=0,
    )


@pytest.mark.parametrize(("stride", "sectors"), [(1, 4), (2, 8), (8, 32), (100, 32)])
def test_a_warp_pays_for_each_sector_that_it_touches(stride, sectors):
    out = hl.Func("out")
    out[x] = hl.Buffer(noise(32 * stride), name="src")[x * stride]
    assert_has(
        features(out, [32], "out.gpu_threads(x)")["out"],
        num_global_mem_loads_per_block=sectors,
        global_mem_load_efficiency=4 / sectors,
    )


@pytest.mark.parametrize(("row", "rounds"), [(32, 32), (33, 1), (34, 2)])
def test_reading_down_a_column_of_shared_memory_depends_on_the_rows_length(row, rounds):
    tile, out = hl.funcs("tile out")
    tile[x, y] = x + y
    out[x, y] = tile[y, x]
    schedule = f"""out.gpu_tile(x, y, xi, yi, 32, 32)
        tile.compute_at(out, x).gpu_threads(x, y).align_storage(x, {row})"""
    assert features(out, [64, 64], schedule)["out"].num_shared_mem_loads_per_block == 32 * rounds


def test_lanes_are_counted_in_the_targets_own_waves():
    out, sizes, *_ = blur(80, 8)
    schedule = "out.gpu_tile(x, xi, 40).gpu_blocks(y)"
    assert_has(
        features(out, sizes, schedule)["out"], warp_lane_utilization=40 / 64, num_warps_per_block=2
    )
    assert features(out, sizes, schedule, "amdgpu-gfx90a")["out"].num_warps_per_block == 1


def test_a_scatter_costs_a_transaction_for_each_lane():
    update = features(*histogram(64, 32)[:3])["out.update(0)"]
    assert_has(update, num_global_mem_stores_per_block=128, num_scalars=64 * 32)


def test_a_copy_in_registers_changes_no_other_record():
    out, sizes, *_ = blur(64, 32)
    schedule = f"{TILED}\nrows.compute_root().gpu_tile(x, y, xi, yi, 32, 2)"
    copy = "held = rows.in_(out)\nheld.compute_at(out, xi).store_in(MemoryType.Register).unroll(y)"
    plain, staged = (features(out, sizes, s) for s in (schedule, f"{schedule}\n{copy}"))
    assert staged["out"] == plain["out"] and staged["held"].register_bytes_at_task == 6


def test_a_stage_on_the_host_has_no_blocks():
    out, sizes, *_ = blur()
    assert_has(features(out, sizes, "")["out"], num_blocks=0, points_computed_total=70 * 45)


SHARPEN = """
def sharpen(hl):
    (x, y), (soft, out) = hl.vars("x y"), hl.funcs("soft out")
    src = hl.ImageParam(hl.Float(32), 2, "src")
    src.set_estimates([(0, 1026), (0, 514)])
    soft[x, y] = src[x, y + 1] + src[x + 2, y + 1] + src[x + 1, y + 2]
    out[x, y] = src[x + 1, y + 1] * 4 - soft[x, y]
    out.set_estimates([(0, 1024), (0, 512)])
    return out
"""
ASK_HALIDE = """
import json, sys, halide as hl, numpy as np
hl.load_plugin(f"{hl.install_dir()}/lib64/libautoschedule_anderson2021.so")
search = {"parallelism": 80, "beam_size": 1, "random_dropout": 1, "randomize_tilings": 1}
search = hl.AutoschedulerParams("Anderson2021", search | {"random_dropout_seed": sys.argv[1]})
target = hl.Target("host-cuda-cuda_capability_70")
found = hl.Pipeline(sharpen(hl)).apply_autoscheduler(target, search)
rows = np.frombuffer(bytes(found.featurization), np.float32).reshape(2, -1)[:, :73]
print(json.dumps([found.schedule_source, rows.tolist()]))
"""


@pytest.mark.parametrize("seed", [1, 3])
def test_halides_autoscheduler_reports_the_same_values(seed):
    source, rows = json.loads(run_python(SHARPEN + ASK_HALIDE, seed))
    names = {}
    exec(SHARPEN, names)
    ours = features(names["sharpen"](hl), [1024, 512], source)
    # Halide files every Func under global memory, so a nested one's memory is no reference.
    unsound = "global|shared|register|working_set|_task" if "compute_at(" in source else "^$"
    pairs = [
        (value, theirs)
        for stage, row in zip(("out", "soft"), rows, strict=True)
        for (name, value), theirs in zip(ours[stage].as_dict().items(), row, strict=True)
        if theirs and not re.search(unsound, name)
    ]
    assert len(pairs) > 40
    assert sum(math.isclose(*pair, rel_tol=1e-5) for pair in pairs) >= 0.9 * len(pairs)
