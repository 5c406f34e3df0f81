"""A compiled pipeline: call it, time it, profile it or read its code."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from loopc.api.arguments import bind, output_bindings, output_mins
from loopc.api.planned import Planned
from loopc.api.runner import Call, Runner
from loopc.api.shape_warning import PlannedShapes
from loopc.ir.errors import HalideError
from loopc.ir.snapshot import Binding
from loopc.runtime import comparison, timing
from loopc.runtime.comparison import Comparison
from loopc.runtime.quiet import Checkpoint, carry_on
from loopc.runtime.timing import Timing

if TYPE_CHECKING:
    from loopc.api.profile import Profile
    from loopc.runtime.gpu.executable import GpuExecutable
    from loopc.runtime.gpu.resources import Resources
    from loopc.runtime.listing import StageCode

Inputs = Mapping[str, Any] | None


class Kernel:
    """Machine code for a Plan, from `Plan.compile()`. Several threads may call it at once."""

    __module__ = "loopc"

    def __init__(
        self, plan: Planned, *, emulate: bool = False, checkpoint: Checkpoint = carry_on
    ) -> None:
        self.plan = plan
        self._mins = output_mins(plan._resolved.algorithm, plan._regions)
        self._runner = Runner(
            plan._resolved,
            plan.target,
            plan.cores,
            waits_for_timing=True,
            emulate=emulate,
            any_size=plan.any_size,
        )
        self._executable = self._runner.compile(plan._made.program, checkpoint)
        self._planned = PlannedShapes(plan)

    def __call__(self, inputs: Inputs = None, *, sizes: Any = None, out: Any = None) -> Any:
        """Compute the output array, or a tuple of them.

        `inputs` maps names to arrays and numbers, and overrides the Plan's. `out` is filled
        instead of a new array. Each new combination of sizes, shapes and strides compiles once,
        unless the Plan is for any size.
        The output has the Plan's sizes unless `sizes` or `out` gives others, whatever the inputs.
        """
        runner, taken, regions = self._runner, self.plan._snapshot, self.plan._regions
        arrays, values = taken.inputs, taken.parameters
        if inputs is not None:
            arrays, values = bind(runner.algorithm, arrays, values, inputs)
        if sizes is not None:
            regions = runner.regions(sizes)
        if out is None:
            outputs = runner.new_outputs(regions, arrays, values)
        elif sizes is None:
            outputs = output_bindings(out, self._mins)
        else:
            outputs = output_bindings(out, output_mins(runner.algorithm, regions))
            self._check_shapes(outputs, regions)
        runner.run(arrays, values, outputs)
        if inputs is not None and sizes is None and out is None:
            self._planned.warn_if_other(arrays)
        return outputs[0].array if len(outputs) == 1 else tuple([o.array for o in outputs])

    def _check_shapes(self, outputs: list[Binding], regions: Any) -> None:
        algorithm, rest = self._runner.algorithm, iter(outputs)
        for name, region in zip(algorithm.outputs, regions, strict=True):
            for _, (array, mins) in zip(algorithm.functions[name].types, rest, strict=False):
                if (given := tuple(zip(mins, array.shape[::-1], strict=False))) != region:
                    raise HalideError(
                        f"sizes asks for {list(region)} of {name}, but out covers {list(given)}. "
                        "Sizes are in Var order, the reverse of a NumPy shape."
                    )

    def _prepare(self, inputs: Inputs, outputs: list[Binding] | None = None) -> Call:
        runner, taken = self._runner, self.plan._snapshot
        arrays, values = bind(runner.algorithm, taken.inputs, taken.parameters, inputs)
        outputs = outputs or runner.new_outputs(self.plan._regions, arrays, values)
        call = runner.prepare(arrays, values, outputs)
        self._planned.warn_if_other(arrays, "Lower again with other sizes=")
        return call

    def benchmark(
        self, inputs: Inputs = None, *, seconds: float = 0.25, checkpoint: Checkpoint = carry_on
    ) -> Timing:
        """Time the generated code for up to about `seconds`, and for at least one run.

        `checkpoint` is called between runs, and may raise to give up.
        """
        call = self._prepare(inputs)
        with _timed(call) as run:
            return _noted(timing.benchmark(run, seconds, checkpoint), call.executable)

    def profile(
        self, inputs: Inputs = None, *, seconds: float = 0.25, checkpoint: Checkpoint = carry_on
    ) -> "Profile":
        """Each stage's share of the time, its memory, its threads and its roofline figures."""
        from loopc.api.profile import profile

        return profile(self.plan, self._prepare(inputs), seconds, checkpoint)

    @property
    def llvm_ir(self) -> str:
        """The IR of each module, as LLVM gets it."""
        return self._executable.llvm_ir

    @property
    def assembly(self) -> str:
        """The assembly of each module. A launch for WebGPU has WGSL."""
        return self._executable.assembly

    def assembly_of(self, stage: Any) -> str:
        """The assembly of one stage's loops, with comments around the hot one.

        `stage` is a Func, an update, or its name. An inlined Func gives the stages that hold it.
        """
        return str(stage_code(self, stage))

    @property
    def resources(self) -> "list[Resources]":
        """The registers, memory and occupancy of each launch, on a GPU target."""
        if not hasattr(type(self._executable), "resources"):
            raise HalideError('Only a GPU kernel has resources. Try target="amdgpu-gfx90a".')
        return list(cast("GpuExecutable", self._executable).resources)

    def __repr__(self) -> str:
        return repr(self.plan).replace("Plan", "Kernel", 1)


def stage_code(kernel: Kernel, stage: Any) -> "StageCode":
    lowered = kernel.plan._made
    name = stage.name() if callable(getattr(stage, "name", None)) else stage
    known = {str(s): s for f in lowered.program.algorithm.functions.values() for s in f.stages}
    if not isinstance(name, str) or name not in known:
        raise HalideError(f"There is no stage called {name!r}. They are: {', '.join(known)}.")
    hosts = (nest.stage for nest in lowered.nests.values() if name in nest.body.inlined)
    return kernel._executable.code_of([*dict.fromkeys(hosts)] or [known[name]])


def _timed(call: Call) -> AbstractContextManager[timing.Run]:
    """A GPU keeps its buffers between the runs, and has its own clock."""
    if hasattr(call.executable, "timed"):
        return call.executable.timed(call.arguments)
    return nullcontext(call.run)


def _noted(found: Timing, executable: object) -> Timing:
    return replace(found, note=getattr(executable, "timing_note", ""))


def compare(
    a: Kernel,
    b: Kernel,
    *,
    inputs: Inputs = None,
    seconds: float = 1.0,
    checkpoint: Checkpoint = carry_on,
) -> Comparison:
    """Time two Kernels in turns, and call `b` "faster", "slower", the "same" or "unknown"."""
    if not (isinstance(a, Kernel) and isinstance(b, Kernel)):
        raise HalideError("compare takes two Kernels, as lower(out, sizes).compile() gives.")
    with side_by_side([a, b], inputs) as (run_a, run_b):
        found = comparison.compare(run_a, run_b, seconds, checkpoint)
    return replace(found, a=_noted(found.a, a._executable), b=_noted(found.b, b._executable))


@contextmanager
def side_by_side(kernels: list[Kernel], inputs: Inputs = None) -> Iterator[list[timing.Run]]:
    """Kernels share their output arrays if they can, since an array's address affects the time."""
    first, *others = kernels
    calls = [first._prepare(inputs)]
    outputs = calls[0].outputs
    for kernel in others:
        alike = _output_kinds(kernel) == _output_kinds(first)
        calls.append(kernel._prepare(inputs, outputs if alike else None))
    with ExitStack() as stack:
        yield [stack.enter_context(_timed(call)) for call in calls]


def _output_kinds(kernel: Kernel) -> list[Any]:
    program = kernel.plan._made.program
    functions = program.algorithm.functions
    return [(functions[name].types, own) for name, own in program.sizes.outputs.items()]
