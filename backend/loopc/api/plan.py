"""`lower`, and the Plan that it gives."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from loopc.api import constraints, layouts
from loopc.api.any_size import lower_any_size
from loopc.api.arguments import output_regions, snapshot_with
from loopc.api.kernel import Kernel
from loopc.api.planned import Planned
from loopc.ir.target import Target, as_target
from loopc.lowering.driver import lower_resolved
from loopc.runtime.quiet import Checkpoint, carry_on
from loopc.runtime.resources import checked_cores
from loopc.schedule.resolve import resolve, specialized
from loopc.schedule.value import Schedule, as_schedule


class Plan(Planned):
    """A pipeline under one schedule, at known sizes. Looking at it needs no LLVM."""

    __module__ = "loopc"

    def compile(self, *, emulate: bool = False, checkpoint: Checkpoint = carry_on) -> Kernel:
        """Generate machine code, or fetch it from the cache.

        `emulate` runs a GPU schedule on the CPU. `checkpoint` is called between modules, and
        may raise to give up.
        """
        return Kernel(self, emulate=emulate, checkpoint=checkpoint)

    def build(
        self,
        folder: str | PathLike[str],
        name: str,
        *,
        arguments: Sequence[Any] | None = None,
        shared: bool = False,
        benchmark: bool = False,
        targets: Sequence[Target | str] | None = None,
    ) -> list[Path]:
        """Write `name.h` and `name.a`, for a C function `name`. Returns the paths written.

        `arguments` orders the inputs and Params, as objects or names. `shared` adds a shared
        library and `name.py`, and `benchmark` a C program that checks and times the library.
        With several x86 `targets`, a call runs the first that its CPU supports.
        """
        from loopc.api.build import build  # loads LLVM

        return build(self, folder, name, arguments, targets, shared=shared, benchmark=benchmark)


def lower(
    out: Any,
    sizes: Any,
    schedule: Schedule | str | None = None,
    *,
    inputs: Mapping[str, Any] | None = None,
    target: Target | str = "host",
    cores: int | None = None,
    any_size: bool = False,
) -> Plan:
    """Plan a Func or Pipeline at these sizes, or raise if the schedule is illegal.

    `sizes` are in Var order, each an extent or a (min, extent) pair. With no `schedule`, the
    directives now on the Funcs are used. With `any_size`, the code serves other sizes too.
    """
    taken, target = snapshot_with(out, inputs), as_target(target)
    cores = checked_cores(cores, target)
    algorithm = taken.algorithm
    regions = output_regions(algorithm, sizes)
    chosen = as_schedule(taken, schedule)
    resolved = resolve(algorithm, chosen.directives)
    planned = layouts.planned_sizes(algorithm, regions, taken.inputs, taken.parameters)
    constraints.check(algorithm, planned)
    if any_size:
        lowered = lower_any_size(resolved, planned, target)
        resolved = specialized(resolved, lowered.program.sizes)
        return Plan(taken, chosen, resolved, regions, planned, lowered, target, cores)
    resolved = specialized(resolved, planned)
    lowered = lower_resolved(resolved, planned, target)
    declared = layouts.with_declared_strides(algorithm, lowered.program.sizes, planned)
    if declared != planned:
        lowered = lower_resolved(resolved, declared, target)
    return Plan(taken, chosen, resolved, regions, lowered.program.sizes, lowered, target, cores)
