"""Blocks, threads, shared memory, barriers, registers and atomics, on the adapter."""

import json
import operator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import loopc as hl
from loopc.ir.adapter import FLOAT32_ATOMICS, adapter
from support import gpu_pipelines
from support.gpu_pipelines import PIPELINES, TILED, blur, noise, x, y
from support.processes import run_python
from support.webgpu import TARGET, need_types, on_device, pretend, pretend_the_least, wgsl

ANDERSON = json.loads(Path(__file__).with_name("anderson2021.json").read_text())


@pytest.mark.parametrize("pipeline", [*PIPELINES, gpu_pipelines.convolution])
def test_written_schedules_give_numpys_answer(pipeline):
    *planned, expected = pipeline()
    assert np.array_equal(on_device(*planned)(), expected)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_automatic_schedules_fit_the_least_adapter(pipeline, monkeypatch):
    pretend_the_least(monkeypatch)
    out, sizes, _, expected = pipeline()
    kernel = on_device(out, sizes, hl.autoschedule(out, sizes, target=TARGET))
    assert kernel.resources and np.array_equal(kernel(), expected)


def test_params_of_each_type_a_reversed_input_and_a_stage_on_the_host():
    need_types(hl.Float(64))
    *planned, expected = gpu_pipelines.every_kind_of_argument()
    assert np.array_equal(on_device(*planned)(), expected)


def halides_pipeline(name):
    """The output, its sizes and NumPy's answer, at the sizes that the schedules were chosen for."""
    if name == "blur":
        out, sizes, _, expected = blur(1536, 2560)
    elif name == "matmul":
        out, sizes, _, expected = gpu_pipelines.matmul(512)
    else:
        expected, sizes = noise(774, 1030), [1024, 768]
        out = hl.Buffer(expected, name="src")
        for stage in ("once", "twice", "out"):
            last, out, a = out, hl.Func(stage), expected
            out[x, y] = last[x, y + 1] + last[x + 2, y + 1] + last[x + 1, y] + last[x + 1, y + 2]
            expected = a[1:-1, :-2] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1]
    return out, sizes, expected


@pytest.mark.parametrize("name", ["blur", "matmul", "diffuse"])
def test_the_schedules_of_halides_gpu_autoscheduler_run(name):
    out, sizes, expected = halides_pipeline(name)
    assert len(ANDERSON[name]) == 8
    for source in ANDERSON[name]:
        kernel = on_device(out, sizes, source)
        assert kernel.resources and np.array_equal(kernel(), expected)


def test_random_schedules_give_the_cpus_answer():
    code = "import json, support.webgpu_fuzz as fuzz; print(json.dumps(fuzz.main(0, 30)))"
    *failures, tally = run_python(code, PYTHONPATH=Path(__file__).parents[1]).splitlines()
    assert failures == [] and json.loads(tally)["equal"] >= 12


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "float16"])
@pytest.mark.parametrize("packed", [False, True])
def test_narrow_values_pass_through_buffers_and_shared_memory(dtype, packed, monkeypatch):
    """The sizes are odd, the tiles overlap, and `first` goes up and down by way of the host."""
    image = (np.random.default_rng(0).integers(-128, 128, (11, 37)) // 3 % -5 * 50).astype(dtype)
    src, (first, second, third, out) = (
        hl.Buffer(image, name="src"),
        hl.funcs("first second third out"),
    )
    first[x, y] = src[36 - x, y]
    second[x, y] = first[x, y]
    third[x, y] = second[x, y]
    out[x, y] = hl.max(third[x, y], third[x + 2, y])
    schedule = """
        first.compute_root().gpu_tile(x, y, xi, yi, 8, 2)
        second.compute_root()
        out.gpu_tile(x, y, xo, yo, xi, yi, 13, 3)
        third.compute_at(out, xo).split(x, xa, xb, 4).gpu_threads(xa, y)
    """
    pretend(monkeypatch, shared_bytes=100 if packed else 1000)
    kernel, mirrored = on_device(out, [35, 11], schedule), image[:, ::-1]
    assert np.array_equal(kernel(), np.maximum(mirrored[:, :-2], mirrored[:, 2:]))
    assert kernel.resources[-1].shared_bytes == 45 * (image.itemsize if packed else 4)


def test_shared_memory_is_reused_by_other_types():
    image, (a, b, c, d, out) = noise(64), hl.funcs("a b c d out")
    a[x] = hl.Buffer(image, name="src")[x] * 0.5
    b[x] = hl.i8(a[63 - x] * -4)
    c[x] = hl.i32(b[63 - x]) * 1000
    d[x] = hl.f32(c[63 - x]) + 0.25
    out[x] = d[63 - x]
    shared = "\n".join(f"{name}.compute_at(out, xo).gpu_threads(x)" for name in "abcd")
    kernel = on_device(out, [64], f"out.gpu_tile(x, xo, xi, 64)\n{shared}")
    assert np.array_equal(kernel(), image * -2000 + 0.25)
    assert kernel.resources[0].shared_bytes == 2 * 64 * 4


UPDATES = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
ATOMICS = [
    ("int32", "add"),
    ("uint32", "max"),
    ("int32", "mul"),
    ("float32", "add"),
    ("float32", "min"),
]
ATOMICS += [
    ("uint8", "add"),
    ("int8", "min"),
    ("int16", "max"),
    ("int64", "add"),
    ("float64", "add"),
]


def scattered(dtype, update):
    values = (np.random.default_rng(0).integers(-50, 50, 640) * 2 + 1).astype(dtype)
    src, (bins, out), r = (
        hl.Buffer(values, name="src"),
        hl.funcs("bins out"),
        hl.RDom([(0, 640)], "r"),
    )
    need_types(src.type())
    combine = getattr(hl if update in ("min", "max") else operator, update)
    bins[x] = hl.cast(src.type(), 1)
    bins[r.x % 5] = combine(bins[r.x % 5], src[r.x])
    out[x] = bins[x] // 2 if values.dtype.kind != "f" else bins[x]
    expected = UPDATES[update].reduce(values.reshape(-1, 5), dtype=dtype, initial=1)
    return out, expected // 2 if values.dtype.kind != "f" else expected


IN_GLOBAL = """
    bins.compute_root().gpu_threads(x).update(0).atomic().gpu_tile(r.x, ro, ri, 64)
    out.gpu_threads(x)
"""
IN_SHARED = """
    out.gpu_tile(x, xo, xi, 5)
    bins.compute_at(out, xo).gpu_threads(x)
    bins.update(0).atomic().split(r.x, ro, ri, 64).gpu_threads(ri)
"""


@pytest.mark.parametrize("schedule", [IN_GLOBAL, IN_SHARED], ids=["global", "shared"])
@pytest.mark.parametrize(("dtype", "update"), ATOMICS)
def test_no_atomic_update_is_lost(dtype, update, schedule):
    out, expected = scattered(dtype, update)
    assert np.array_equal(on_device(out, [5], schedule)(), expected)


def test_floats_are_added_by_exchange_where_the_adapter_cannot(monkeypatch):
    pretend(monkeypatch, features=adapter().features - {FLOAT32_ATOMICS})
    out, expected = scattered("float32", "add")
    kernel = on_device(out, [5], IN_GLOBAL)
    assert "atomicCompareExchangeWeak" in wgsl(kernel) and np.array_equal(kernel(), expected)


def test_a_grid_longer_than_a_dispatch_is_folded():
    out = hl.Func("out")
    out[x, y] = x * 3 + y
    found = on_device(out, [70_001, 2], "out.gpu_blocks(x, y)")()
    assert np.array_equal(found, np.arange(70_001) * 3 + np.arange(2)[:, None])


def test_a_loop_on_the_host_launches_more_than_a_batch():
    out, r = hl.Func("out"), hl.RDom([(1, 599)], "r")
    out[x, y] = x + y
    out[x, r.x] += out[x, r.x - 1]
    schedule = "out.gpu_blocks(y).gpu_threads(x)\nout.update(0).reorder(x, r.x).gpu_threads(x)"
    expected = np.cumsum(np.arange(4) + np.arange(600)[:, None], axis=0)
    assert np.array_equal(on_device(out, [4, 600], schedule)(), expected)


def test_a_bound_from_shared_memory_around_a_barrier_is_broadcast():
    out, sizes, schedule, expected = gpu_pipelines.bounded_by_shared_memory()
    kernel = on_device(out, sizes, schedule)
    assert "workgroupUniformLoad" in wgsl(kernel) and np.array_equal(kernel(), expected)


def test_an_output_with_gaps_keeps_what_lies_in_them():
    out, sizes, schedule, expected = blur()
    whole = np.full((45, 140), 7, np.uint16)
    on_device(out, sizes, schedule)(out=whole[::-1, ::2])
    assert np.array_equal(whole[::-1, ::2], expected) and (whole[:, 1::2] == 7).all()


def test_threads_may_call_one_kernel_at_once():
    gain, out = hl.Param(hl.Int(32), "gain", 0), hl.Func("out")
    out[x, y] = x * gain + y
    kernel = on_device(out, [64, 8], TILED)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: kernel({"gain": n})[1, 2], range(24)))
    assert results == [2 * n + 1 for n in range(24)]


@pytest.mark.parametrize("name", ["main", "params", "_", "fn\u2028x */ \0", "猫", "9 lives", "v0"])
def test_names_stay_text(name):
    out, gain = hl.Func(name), hl.Param(hl.Int(32), f"{name} ", 3)
    out[x] = x * gain
    out.gpu_threads(x)
    assert out.realize([3], hl.Target(TARGET))[2] == 6
