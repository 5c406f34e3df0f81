"""Halide's code for a Plan, and paired timings that take either compiler's code."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from loopc.api import layouts
from loopc.api.export import export_request
from loopc.api.kernel import Kernel, side_by_side
from loopc.api.planned import Planned
from loopc.interop.halide_compiler import RefusedByHalide, pipeline_object, runtime_object
from loopc.ir.errors import ScheduleError
from loopc.ir.layout import Layout
from loopc.ir.types import Type
from loopc.runtime import comparison, timing
from loopc.runtime.comparison import Comparison
from loopc.runtime.quiet import Checkpoint

if TYPE_CHECKING:
    from loopc._tooling.halide_runtime import LoadedPipeline


class HalideKernel:
    """What Halide compiles from a Plan's export, with the Plan's sizes as `min_sizes`.

    Halide may abort, so this belongs in a process that can be lost. Inputs must be native arrays.
    """

    def __init__(self, plan: Planned, checkpoint: Checkpoint) -> None:
        self.plan = plan
        least = list(plan._regions) if len(plan._regions) > 1 else plan._regions[0]
        try:
            self._object = pipeline_object(export_request(plan, least), plan.target, checkpoint)
        except ScheduleError as error:
            raise RefusedByHalide(str(error)) from None
        runtime_object(checkpoint)  # compiled now, or the first run would pay for it

    @cached_property
    def _loaded(self) -> "LoadedPipeline":
        """Code for another machine is compiled, and never gets here."""
        from loopc._tooling.halide_runtime import LoadedPipeline

        return LoadedPipeline(self._object)

    def _output_layouts(self) -> list[tuple[str, Type, Layout]]:
        functions, sizes = self.plan._snapshot.algorithm.functions, self.plan._program.sizes
        return [
            (name, type_, layout)
            for name in self.plan._snapshot.algorithm.outputs
            for type_, layout in zip(functions[name].types, sizes.outputs[name], strict=True)
        ]

    def new_outputs(self) -> list[layouts.Array]:
        return [layouts.new_array(n, t.dtype, layout) for n, t, layout in self._output_layouts()]

    def writing(self, outputs: list[layouts.Array]) -> timing.Run:
        from loopc._tooling.halide_runtime import buffer_argument, scalar_argument

        taken, sizes = self.plan._snapshot, self.plan._program.sizes
        arguments = [
            buffer_argument(given.type, taken.inputs[name].array, sizes.inputs[name])
            for name, given in taken.algorithm.inputs.items()
        ]
        for name, parameter in taken.algorithm.parameters.items():
            arguments.append(scalar_argument(parameter.type, taken.parameters[name]))
        for (_, type_, layout), array in zip(self._output_layouts(), outputs, strict=True):
            arguments.append(buffer_argument(type_, array, layout))
        return self._loaded.bound(arguments, self.plan.cores)

    def __call__(self) -> Any:
        self.writing(outputs := self.new_outputs())(1)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def benchmark(self, *, seconds: float, checkpoint: Checkpoint) -> timing.Timing:
        return timing.benchmark(self.writing(self.new_outputs()), seconds, checkpoint)


AnyKernel = Kernel | HalideKernel


def stage_shares(kernel: Kernel, seconds: float, checkpoint: Checkpoint) -> dict[str, float]:
    """Each stage's share of the time, without the rest of a profile."""
    from loopc.api import profile  # loads LLVM

    found = profile.stage_shares(kernel.plan, kernel._prepare(None), seconds, checkpoint)
    return {str(stage): own.share for stage, own in found.items()}


def rank(
    kernels: Sequence[AnyKernel],
    seconds: float,
    checkpoint: Checkpoint,
    report: Callable[[list[Comparison]], None] = lambda so_far: None,
    *,
    against_first: bool = False,
) -> list[Comparison]:
    """Time kernels of one problem in turns, each against the quickest or else the first."""
    with _runs(kernels) as runs:
        return comparison.rank(runs, seconds, checkpoint, report, ranking=not against_first)


@contextmanager
def _runs(kernels: Sequence[AnyKernel]) -> Iterator[list[timing.Run]]:
    """The kernels of each compiler share their outputs, since an address affects the time."""
    own = [kernel for kernel in kernels if isinstance(kernel, Kernel)]
    outputs = next((k.new_outputs() for k in kernels if isinstance(k, HalideKernel)), [])
    with ExitStack() as stack:
        runs = iter(stack.enter_context(side_by_side(own)) if own else ())
        yield [next(runs) if isinstance(k, Kernel) else k.writing(outputs) for k in kernels]
