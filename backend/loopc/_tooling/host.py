"""What the explorer shows of this machine, and of a GPU target's options."""

from dataclasses import dataclass
from typing import Any

from loopc.ir.adapter import why_no_adapter
from loopc.ir.host import host
from loopc.ir.target import Target
from loopc.lowering.gpu.options import GPU_OPTIONS, Option, chosen_options
from loopc.runtime.cache import compiler_digest
from loopc.runtime.resources import default_cores


@dataclass(frozen=True)
class HostSummary:
    """A GPU and the build take a while to find, so they are found only when asked for."""

    model: str
    cores: int
    build = property(lambda self: compiler_digest())
    why_no_webgpu = property(lambda self: why_no_adapter())

    def device(self, target: Target) -> str | None:
        """What a GPU target's kernels would run on, if anything."""
        from loopc.runtime.gpu.executable import device_name  # loads LLVM

        return device_name(target.gpu) if target.gpu else None


def this_host() -> HostSummary:
    return HostSummary(host().model, default_cores())


def gpu_options(target: Target) -> dict[str, tuple[Option, Any]]:
    """Each option of the AMD scheduler, with its value in a target."""
    chosen = chosen_options(target)
    return {
        name: (option, chosen.get(name, option.default)) for name, option in GPU_OPTIONS.items()
    }
