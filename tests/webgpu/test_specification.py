"""Chromium's compiler checks what wgpu's does not, such as uniform control flow at barriers."""

import contextlib

from playwright.sync_api import sync_playwright

import loopc as hl
from support import accuracy
from support.gpu_fuzz import gpu_case
from support.gpu_pipelines import PIPELINES, bounded_by_shared_memory, x
from support.lab import QUIET_CHROMIUM
from support.webgpu import on_device, pretend

ERRORS = """async (texts) => {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  const found = texts.map((code) => device.createShaderModule({ code }).getCompilationInfo());
  return (await Promise.all(found)).map(({ messages }) =>
    messages.filter((m) => m.type === "error").map((m) => m.message));
}"""


def every_function():
    out, a = hl.Func("out"), hl.f32(x)
    calls = [getattr(hl, n)(*[a] * (1 + (n in ("pow", "atan2")))) for n in accuracy.NAMES]
    integers = hl.i8(a) // hl.i8(x) + (x << x) + (hl.u32(a) >> hl.u32(x)) + hl.i32(-(2**31))
    out[x] = hl.max(sum(calls) + integers + hl.exp(hl.f32(100)), -float("inf"))
    return out, [70_000], "out.gpu_blocks(x)"


def test_kernels_are_valid_wgsl(program, tmp_path, monkeypatch):
    pretend(monkeypatch, features=frozenset())  # the others are wgpu's extensions
    kernels = [on_device(*p()[:3]) for p in (bounded_by_shared_memory, every_function, *PIPELINES)]
    for case in map(gpu_case, range(40)):
        with contextlib.suppress(hl.HalideError):
            kernels.append(on_device(case.build(), case.sizes, case.schedule))
    texts = [launch.assembly for kernel in kernels for launch in kernel.resources]
    not_uniform = texts[0].replace("workgroupUniformLoad(&uniform_i32)", "uniform_i32")
    (page_file := tmp_path / "empty.html").write_text("<p>")
    flags = [*QUIET_CHROMIUM, "--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=program("chromium"), args=flags
        ).new_page()
        page.goto(page_file.as_uri())
        *errors, (refusal,) = page.evaluate(ERRORS, [*texts, not_uniform])
    assert len(texts) > 20 and [error for error in errors if error] == []
    assert "must only be called from uniform control flow" in refusal
