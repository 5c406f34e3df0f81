"""The WebGPU device of this process, through wgpu, and the shaders that it has compiled."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from loopc.codegen.wgsl.shader import ENTRY_POINT, Shader
from loopc.ir.adapter import TIMESTAMPS, adapter, wgpu_adapter, why_no_adapter
from loopc.ir.errors import HalideError
from loopc.runtime.gpu.card import EMULATE, CardLostError
from loopc.runtime.quiet import compiling

_KEPT_PIPELINES = 256


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Raise wgpu's errors as ours."""
    import wgpu

    try:
        yield
    except wgpu.GPUOutOfMemoryError:
        raise MemoryError from None
    except (wgpu.GPUError, RuntimeError) as error:
        said = str(error).strip()
        if "device is lost" in said.lower():
            raise CardLostError(f"The WebGPU device was lost while {doing}.") from error
        raise HalideError(f"{adapter().name} failed while {doing}. wgpu said:\n{said}") from error


def device() -> Any:
    """It has all of the adapter's limits, and each optional feature that kernels can use."""
    if why := why_no_adapter():
        raise HalideError(f"{why}\n{EMULATE}")
    return _device_of(wgpu_adapter())


@functools.cache
def _device_of(own: Any) -> Any:
    with explained("opening it"):
        return own.request_device_sync(required_features=sorted(adapter().features))


def tick_seconds() -> float | None:
    """The unit of a timestamp, if the adapter has them. wgpu has no public call for this."""
    from wgpu.backends.wgpu_native._api import libf

    if TIMESTAMPS not in adapter().features:
        return None
    return float(libf.wgpuQueueGetTimestampPeriod(device().queue._internal)) * 1e-9


class Pipeline(NamedTuple):
    compiled: Any
    bindings: Any  # the layout of its one bind group


@functools.lru_cache(maxsize=_KEPT_PIPELINES)
def pipeline_of(shader: Shader) -> Pipeline:
    """The Params have a dynamic offset, so that one buffer holds those of many launches."""
    own = device()
    kinds: list[dict[str, Any]] = [{"type": "read-only-storage", "has_dynamic_offset": True}]
    kinds += [{"type": "storage" if writes else "read-only-storage"} for writes in shader.writes]
    entries = [{"binding": n, "visibility": "COMPUTE", "buffer": k} for n, k in enumerate(kinds)]
    with explained("compiling a kernel"), compiling():
        bindings = own.create_bind_group_layout(entries=entries)
        stage = {"module": own.create_shader_module(code=shader.text), "entry_point": ENTRY_POINT}
        layout = own.create_pipeline_layout(bind_group_layouts=[bindings])
        return Pipeline(own.create_compute_pipeline(layout=layout, compute=stage), bindings)
