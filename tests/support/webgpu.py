"""Run on the WebGPU adapter, or pretend that it is a lesser one."""

from dataclasses import replace

import pytest

import loopc as hl
from loopc.ir import adapter as adapters
from loopc.runtime.gpu.webgpu import device

TARGET = "host-webgpu"


def need_adapter():
    if why := adapters.why_no_adapter():
        pytest.skip(f"{why} apt-get install mesa-vulkan-drivers")
    device()  # with its real features, before any test pretends


def need_types(*types):
    """Laptops' GPUs often lack float64. The software adapter has every type."""
    if not all(map(hl.Target(TARGET).supports_type, types)):
        pytest.skip(f"this adapter lacks one of {types}")


def on_device(out, sizes, schedule, **keywords):
    return hl.lower(out, sizes, schedule, target=TARGET, **keywords).compile()


def wgsl(kernel):
    return "\n".join(launch.assembly for launch in kernel.resources)


def pretend(monkeypatch, **changes):
    """Kernels still run on the real adapter."""
    real = adapters.adapter()
    monkeypatch.setattr(adapters, "_described", lambda: replace(real, **changes))


def pretend_the_least(monkeypatch):
    """No more than WebGPU promises."""
    least = adapters.Adapter()
    fields = "threads", "block", "shared_bytes", "buffers", "buffer_bytes", "features"
    pretend(monkeypatch, name="Least", **{name: getattr(least, name) for name in fields})


def lose_the_device(state):
    """A task for the worker. It leaves wgpu's Python as it is, as a real loss would."""
    from wgpu.backends.wgpu_native._api import libf

    libf.wgpuDeviceDestroy(device()._internal)
