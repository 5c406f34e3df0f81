"""What an adapter lacks is refused by `lower`, by name and with a way out."""

import numpy as np
import pytest

import loopc as hl
from loopc.ir.adapter import INT64, adapter
from support.gpu_pipelines import TILED, blur, noise, x, y
from support.processes import run_python
from support.webgpu import TARGET, on_device, pretend, pretend_the_least, wgsl


def refusal(out, sizes, schedule):
    with pytest.raises(hl.HalideError) as caught:
        hl.lower(out, sizes, schedule, target=TARGET)
    return str(caught.value)


def test_threads_and_shared_memory_are_the_adapters(monkeypatch):
    pretend_the_least(monkeypatch)
    out, sizes, schedule, _ = blur(300, 300)
    said = refusal(out, sizes, schedule)
    assert "320 threads" in said and "the limit on Least is 256. Use a smaller tile" in said
    large = "out.tile(x, y, xo, yo, x, y, 128, 64).gpu_blocks(xo, yo)\nrows.compute_at(out, xo)"
    assert "needs 16,896 bytes of shared memory, and Least allows 16,384" in refusal(
        out, sizes, large
    )
    pretend(monkeypatch, block=(16, 16, 16))
    assert "the innermost thread loop may have 16. Split it." in refusal(out, sizes, TILED)


def test_the_count_and_the_size_of_buffers_are_the_adapters(monkeypatch):
    pretend_the_least(monkeypatch)
    out, huge = hl.funcs("out huge")
    out[x] = sum(hl.Buffer(noise(4), name=f"a{n}")[x] for n in range(8))
    assert "uses 9 buffers, and Least allows 7: a0, " in refusal(out, [4], "out.gpu_threads(x)")
    huge[x, y] = hl.u8(x + y)
    said = refusal(huge, [8192, 8192], "huge.gpu_tile(x, xi, 64)")
    assert "huge takes 256 MiB on the GPU, at 4 bytes a value, and Least allows 128 MiB" in said


def test_a_threads_own_buffers_are_limited(monkeypatch):
    pretend(monkeypatch, name="Small", array_bytes=1024)
    out, sizes, *_ = blur(2048, 8)
    schedule = "out.split(x, xo, xi, {}).gpu_threads(y)\nrows.compute_at(out, xo)"
    assert "12,288 bytes of its own, most of all for rows" in refusal(
        out, sizes, schedule.format(1024)
    )
    assert "1,536 bytes in arrays of its own" in refusal(out, sizes, schedule.format(128))
    hl.lower(
        out, sizes, schedule.format(128) + ".unroll(x).unroll(y)\nout.unroll(xi)", target=TARGET
    )


@pytest.mark.parametrize(("cast", "feature"), [(hl.f64, "shader-f64"), (hl.u64, "shader-int64")])
def test_a_type_that_the_adapter_lacks_is_left_to_the_host(cast, feature, monkeypatch):
    pretend_the_least(monkeypatch)
    image, (wide, out), r = noise(40, 64), hl.funcs("wide out"), hl.RDom([(0, 40)], "r")
    wide[x] = cast(0)
    wide[x] += cast(hl.Buffer(image, name="src")[x, r.x])
    narrow = hl.Func("narrow")
    narrow[x] = hl.f32(wide[x])
    narrow[x] += 1
    out[x, y] = narrow[x] * y
    said = refusal(out, [64, 64], "wide.compute_root().gpu_threads(x)")
    assert f"Least lacks that ({feature})" in said and "compute wide on the host" in said
    assert not hl.Target(TARGET).supports_type(cast(0).type())
    kernel = on_device(out, [64, 64], hl.autoschedule(out, [64, 64], target=TARGET))
    assert kernel.resources[-1].stage == "out"
    assert np.array_equal(kernel(), (image.sum(0) + 1) * np.arange(64)[:, None])


def test_64_bit_atomics_are_optional_too(monkeypatch):
    pretend(monkeypatch, features=frozenset({INT64}))
    out, r = hl.Func("out"), hl.RDom([(0, 64)], "r")
    out[x] = hl.i64(0)
    out[r.x % 2] += 1
    said = refusal(out, [2], "out.update(0).atomic().gpu_threads(r.x)")
    assert "has no 64-bit atomics" in said and "rfactor" in said


def test_coordinates_need_no_64_bits(monkeypatch):
    """Neither an offset by a Param, nor the counter of a loop that two stages share."""
    pretend_the_least(monkeypatch)
    image, shift, (f, g, out) = noise(8, 8), hl.Param(hl.Int(32), "shift", 3), hl.funcs("f g out")
    src = hl.BoundaryConditions.repeat_edge(hl.Buffer(image, name="src"))
    f[x, y] = src[x + shift, y]
    g[x, y] = src[x, y] * 2
    out[x, y] = f[x, y] + g[x, y + 1]
    schedule = """
        out.tile(x, y, xo, yo, x, y, 8, 7).gpu_blocks(xo, yo).gpu_threads(x)
        f.compute_at(out, xo).gpu_threads(x)
        g.compute_at(out, xo).gpu_threads(x).compute_with(f, y)
    """
    kernel = on_device(out, [8, 7], schedule)
    assert "i64" not in wgsl(kernel)
    assert np.array_equal(kernel(), image[:7, np.minimum(np.arange(8) + 3, 7)] + image[1:] * 2)


def test_a_loop_that_the_driver_cuts_short_is_an_error():
    count, out = hl.Param(hl.Int(32), "count", 60_000), hl.Func("out")
    r = hl.RDom([(0, hl.clamp(hl.Buffer(np.int32([1]), name="one")[0] * count, 0, 70_000))], "r")
    out[x] = 0
    out[x] += r.x % 3
    kernel = on_device(out, [2], "out.gpu_threads(x).update(0).gpu_threads(x)")
    assert kernel().tolist() == [60_000] * 2
    if adapter().most_iterations is None:
        assert kernel({"count": 69_000}).tolist() == [69_000] * 2
    else:
        with pytest.raises(hl.HalideError, match=r"after 65,535 iterations.*out.update\(0\)"):
            kernel({"count": 69_000})


def test_a_kernel_cannot_print():
    out = hl.Func("out")
    out[x] = hl.print(x)
    with pytest.raises(hl.HalideError, match="out prints, traces or has a `require`"):
        on_device(out, [4], "out.gpu_threads(x)")


def test_a_target_has_one_gpu():
    assert hl.Target(TARGET).supported() and not hl.Target(f"{TARGET}-cuda").supported()


@pytest.mark.parametrize(
    ("lacking", "cause"),
    [
        ("sys.modules['wgpu'] = None", "needs wgpu"),
        ("os.environ['WGPUPY_WGPU_ADAPTER_NAME'] = '?'", "No WebGPU adapter"),
    ],
)
def test_with_no_adapter_a_schedule_is_planned_and_emulated(lacking, cause):
    printed = run_python(f"""
        import os, sys
        {lacking}
        import loopc as hl
        x, out = hl.Var("x"), hl.Func("out")
        out[x] = x * 2
        plan = hl.lower(out, [3], "out.gpu_threads(x)", target="host-webgpu")
        print(hl.host_supports_target_device(plan.target), plan.compile(emulate=True)())
        assert "@workgroup_size(3, 1, 1)" in plan.compile().assembly
        try:
            plan.compile()()
        except hl.HalideError as error:
            print(error)
    """)
    assert printed.startswith("False [0 2 4]") and cause in printed and "emulate=True" in printed


def test_a_forked_process_is_refused_rather_than_left_to_hang():
    printed = run_python("""
        import os, loopc as hl
        x, out = hl.Var("x"), hl.Func("out")
        out[x] = x
        kernel = hl.lower(out, [3], "out.gpu_threads(x)", target="host-webgpu").compile()
        if os.fork() == 0:
            try:
                kernel()
            except hl.HalideError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert '"spawn"' in printed
