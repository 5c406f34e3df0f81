"""What runs in the worker process. A task is a function that takes the WorkerState first."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

import loopc
from loopc import Comparison, HalideError, Kernel, Schedule, Timing, _tooling
from loopc._tooling.types import AnyKernel, CacheMisses, Order, Pressure, RaceError, StageCode
from looplab.trials.channel import Shared, share
from looplab.trials.checking import Arrays, Difference, difference, share_beyond
from looplab.trials.problem import Problem
from looplab.trials.process import HALIDE_COMPILING, TIMEOUT, Fault
from looplab.trials.trial import Backend

PREPARING, COMPILING, CHECKING, TIMING = "preparing", "compiling", "checking", "timing"

_PLAIN_TIMEOUT = 600.0
_FIRST_TIMING = 0.012  # seconds of timing before the user sees a number
_KEPT_KERNELS = 4
#: The error allowed of those that round floats otherwise. Where a float decides a branch or an
#: index, that moves a few values far, so a share of the values may have more.
_ROUNDING, _OUTLIERS = {"Halide": 1e-3, "WebGPU": 1e-4}, 0.01
_EMULATED = "Right under emulation, and free of races. With no GPU to run it on, it has no time."


@dataclass(frozen=True)
class Reference:
    """What the plain schedule computes, and about how long it takes."""

    outputs: Shared
    seconds: float


class WorkerState:
    """What a worker keeps between tasks. `send` gives the parent a message."""

    problem: Problem

    def __init__(self, send: Callable[[str, Any], None], cancelled: Callable[[], bool]) -> None:
        self._send, self._cancelled = send, cancelled
        self._step, self._sent_at = ("", TIMEOUT), 0.0
        self.interruptible = False  # whether a checkpoint may come between any two lines
        self.reference: Reference | None = None
        self.exact: Arrays | None = None  # from a run with float64 sums
        self.kernels: dict[tuple[Backend, Schedule], AnyKernel] = {}

    def warm_up(self) -> None:
        """Load LLVM and the runtime now, so that the first trial does not."""
        x, f = loopc.Var("x"), loopc.Func("f")
        f[x] = x
        loopc.lower(f.vectorize(x, 4), [8]).compile()()

    def begin(self, step: str, timeout: float = TIMEOUT) -> None:
        """From now on, the parent kills this process if `timeout` passes with no checkpoint."""
        self._step, self._sent_at = (step, timeout), 0.0
        self.checkpoint()

    def checkpoint(self) -> None:
        if self._cancelled():
            raise Fault("cancelled", "Stopped before it finished.")
        if (now := time.monotonic()) > self._sent_at + self._step[1] / 20:
            self._sent_at = now
            self._send("step", self._step)

    def report(self, progress: Any) -> None:
        self._send("report", progress)

    def begin_running(self, limit: float | None = None, *, emulated: bool = False) -> None:
        plain = self.reference.seconds if self.reference else 0.0
        slowdown = 6 if emulated or self.problem.emulated else 1
        self.begin("One run", limit or max(10.0, 20 * plain) * slowdown)

    def kernel(self, schedule: Schedule, backend: Backend | None = None) -> AnyKernel:
        """By default from the compiler whose code the problem times."""
        problem, key = self.problem, (backend or self.problem.backend, schedule)
        if (kernel := self.kernels.pop(key, None)) is None and key[0] == "halide":
            self.begin(HALIDE_COMPILING, 6 * TIMEOUT)
            kernel = problem.halide_kernel(schedule, self.checkpoint)
        elif kernel is None:
            self.begin("Compiling")
            plan = problem.lower(schedule)
            kernel = plan.compile(emulate=problem.emulated, checkpoint=self.checkpoint)
        self.kernels = dict([*self.kernels.items(), (key, kernel)][-_KEPT_KERNELS:])
        return kernel

    def own_kernel(self, schedule: Schedule) -> Kernel:
        """loopc's, which alone can be listed and profiled."""
        return cast(Kernel, self.kernel(schedule, "loopc"))

    def runnable(self, schedule: Schedule, backend: Backend | None = None) -> AnyKernel:
        """The kernel, with the timeout for one run in force."""
        if self.problem.why_not_run:
            raise HalideError(self.problem.why_not_run)
        kernel = self.kernel(schedule, backend)
        self.begin_running()
        return kernel

    def paired(self, a: AnyKernel, b: AnyKernel, seconds: float = 1.0) -> Comparison:
        return _tooling.rank([a, b], seconds, self.checkpoint, against_first=True)[1]


def load(state: WorkerState, problem: Problem, inputs: Shared, reference: Reference | None) -> None:
    state.problem = problem.with_arrays(inputs.arrays)
    state.reference, state.exact, state.kernels = reference, None, {}


def make_reference(state: WorkerState) -> Reference:
    outputs, seconds = _run_plain(state, state.problem)
    state.reference = Reference(share(outputs), seconds)
    return state.reference


def try_schedule(
    state: WorkerState, schedule: Schedule, seconds: float | None, limit: float | None
) -> dict[str, Any]:
    """The fields of its Trial. Reports each step, and the fields with a first rough time."""
    state.report(COMPILING)
    kernel = state.kernel(schedule)
    if state.problem.why_not_run:
        return {"status": "untimed", "message": state.problem.why_not_run}
    state.report(CHECKING)
    on_card = state.problem.on_device
    with _tooling.poisoned():  # memory left by an earlier run could hide a missing store
        try:
            if on_card:
                _look_for_races(state, schedule, limit)
            state.begin_running(limit)
            outputs, once = _run(kernel)
        except RaceError as error:
            return {"status": "wrong", "message": str(error)}
    fields = check_outputs(state, outputs, state.problem.reassociates(schedule))
    if fields["status"] != "ok":
        return fields
    del outputs
    if state.problem.emulated:
        state.begin("Compiling for the GPU", 4 * TIMEOUT)
        details = _gpu_details(state.own_kernel(schedule))
        why = _tooling.this_host().why_no_webgpu if state.problem.is_webgpu else ""
        message = f"{_EMULATED} {why}".strip()
        return fields | {"status": "untimed", "message": message, "details": details}
    state.report(TIMING)
    state.begin_running(limit)
    if once > 0.25 and not on_card:  # on a card, `once` includes setting it up and copying
        first = Timing.of([once])
    else:
        first = kernel.benchmark(seconds=_FIRST_TIMING, checkpoint=state.checkpoint)
    fields["message"] = f"{first.note} {fields['message']}".strip()
    state.report(fields | {"timing": first})
    if seconds is None:  # a confidence interval needs six runs
        seconds = min(max(0.2, 7 * first.median), 2.0)
    return fields | {"timing": kernel.benchmark(seconds=seconds, checkpoint=state.checkpoint)}


def check_outputs(state: WorkerState, outputs: Arrays, reassociated: bool) -> dict[str, Any]:
    """A schedule gives the plain one's bits, unless it adds floats in another order.

    Such a sum is judged against a float64 run, because the serial sum is often less accurate.
    """
    assert state.reference is not None
    plain, tolerance = state.reference.outputs.arrays, state.problem.tolerance
    against, allowed = "the plain schedule's", 0.0
    if reassociated:
        wide = state.problem.in_float64()
        if state.exact is None:
            state.exact = _run_plain(state, wide)[0] if wide else plain
        rounding = 1e-4 if wide else 1e-10
        serial = difference(plain, state.exact).error
        against, allowed = "a float64 run's", max(rounding, 4 * serial if serial < np.inf else 0)
    expected = state.exact if reassociated and state.exact else plain
    found = difference(outputs, expected)
    if tolerance is None and (other := _rounds_otherwise(state.problem)):
        return _check_floats(other, outputs, expected, found, against, allowed)
    if tolerance is not None:
        right = found.error <= tolerance
    else:
        right = found.error <= allowed or (reassociated and found.off_by_one)
    if right:
        note = f"Within {found.error:.1e} of {against} output." if found.count else ""
        return {"status": "ok", "error": found.error, "message": note}
    message = (
        f"The output differs from {against} in {found.count:,} values: {found.example}. "
        f"That is {found.error:.1e} of the largest value, where "
        f"{allowed if tolerance is None else tolerance:.2g} is allowed, so it was not timed. "
        "Look for a race that allow_race_conditions lets in, or pass a `tolerance`."
    )
    return {"status": "wrong", "error": found.error, "message": message}


def _rounds_otherwise(problem: Problem) -> str:
    """Who has made the output, if its floats need not be the plain schedule's."""
    on_webgpu = problem.is_webgpu and problem.on_device
    other = "Halide" if problem.backend == "halide" else "WebGPU" * on_webgpu
    return other if other and problem.has_floats else ""


def _check_floats(
    who: str, outputs: Arrays, expected: Arrays, found: Difference, against: str, allowed: float
) -> dict[str, Any]:
    if not found.count:
        return {"status": "ok", "error": 0.0, "message": ""}
    allowed = max(allowed, _ROUNDING[who])
    share = share_beyond(outputs, expected, allowed)
    message = (
        f"{who} rounds floats otherwise. Its output differs from {against} in {found.count:,} "
        f"values, by up to {found.error:.1e} of the largest: {found.example}. {share:.2%} differ "
        f"by over {allowed:.0e} (and integers by over 1), where {_OUTLIERS:.0%} may"
    )
    if share <= _OUTLIERS:
        return {"status": "ok", "error": found.error, "message": f"{message}."}
    message += ", so it was not timed. If that difference is acceptable, pass a `tolerance`."
    return {"status": "wrong", "error": found.error, "message": message}


def profile(state: WorkerState, schedule: Schedule, seconds: float = 0.15) -> Any:
    state.runnable(schedule, "loopc")
    return state.own_kernel(schedule).profile(seconds=seconds, checkpoint=state.checkpoint)


def shares(state: WorkerState, schedule: Schedule) -> dict[str, float]:
    state.runnable(schedule, "loopc")
    return _tooling.stage_shares(state.own_kernel(schedule), 0.15, state.checkpoint)


def cache_misses(state: WorkerState, schedule: Schedule) -> CacheMisses:
    state.begin("Simulating the caches")
    return state.problem.lower(schedule, any_size=False).cache_misses(checkpoint=state.checkpoint)


def missed_lines(state: WorkerState, schedules: tuple[Schedule, ...]) -> list[tuple[int, ...]]:
    return [cache_misses(state, schedule).totals for schedule in schedules]


def stage_code(state: WorkerState, schedule: Schedule, stage: str) -> StageCode:
    kernel = state.own_kernel(schedule)
    state.begin("Listing the code", 4 * TIMEOUT)
    return _tooling.stage_code(kernel, stage)


def median(state: WorkerState, schedule: Schedule, seconds: float) -> float:
    return state.runnable(schedule).benchmark(seconds=seconds, checkpoint=state.checkpoint).median


def compare(state: WorkerState, a: Schedule, b: Schedule) -> Comparison:
    return state.paired(state.runnable(a), state.runnable(b))


def both_compilers(state: WorkerState, schedule: Schedule) -> tuple[Comparison, Difference, int]:
    """Halide's time and output against loopc's, and how many values the outputs have."""
    state.problem.check_halide()
    ours, theirs = state.runnable(schedule, "loopc"), state.runnable(schedule, "halide")
    outputs = _run(ours)[0]
    found = difference(_run(theirs)[0], outputs)
    return state.paired(ours, theirs), found, sum(output.size for output in outputs)


def rank(state: WorkerState, schedules: list[Schedule], seconds: float) -> list[Comparison]:
    """Each schedule against the fastest, in about `seconds` each. Reports the results so far."""
    kernels = [state.runnable(schedule) for schedule in schedules]
    if len(kernels) > 1:
        return _tooling.rank(kernels, seconds * len(kernels), state.checkpoint, state.report)
    timing = kernels[0].benchmark(seconds=seconds, checkpoint=state.checkpoint)
    return [Comparison(1.0, 1.0, 1.0, "same", timing, timing)]


def listing(state: WorkerState, schedule: Schedule, kind: str) -> str:
    """`kind` is "llvm_ir", "assembly" or "wgsl"."""
    kernel = state.own_kernel(schedule)
    state.begin("Listing the code", 4 * TIMEOUT)
    if kind == "wgsl":
        return "\n".join(launch.assembly for launch in kernel.resources)
    return str(getattr(kernel, kind))


def build(
    state: WorkerState, schedule: Schedule, name: str, arguments: tuple[str, ...], shared: bool
) -> dict[str, bytes]:
    """The files of a library for any size, by name."""
    state.begin("Building", 4 * TIMEOUT)
    plan = state.problem.lower(schedule, any_size=True)
    with tempfile.TemporaryDirectory() as folder:
        paths = plan.build(folder, name, arguments=arguments, shared=shared)
        return {path.name: path.read_bytes() for path in paths}


def advice(state: WorkerState, schedule: Schedule) -> Any:
    """Advice lowers each fix, which takes too long for the notebook's kernel to wait for."""
    state.begin("Finding advice")
    state.interruptible = True  # it runs no generated code and holds no lock
    try:
        return state.problem.lower(schedule, any_size=False).advice
    finally:
        state.interruptible = False


def resources(state: WorkerState, schedule: Schedule) -> list[tuple[Any, Pressure | None]]:
    """Each launch on a GPU, with its curve of live registers if it has one."""
    kernel = state.own_kernel(schedule)
    state.begin("Compiling for the GPU", 4 * TIMEOUT)
    return [(launch, launch.pressure) for launch in kernel.resources]


def order(state: WorkerState, schedule: Schedule, focus: str | None = None) -> Order:
    state.begin("Tracing")
    return _tooling.evaluation_order(state.problem.lower(schedule, any_size=False), focus=focus)


def _look_for_races(state: WorkerState, schedule: Schedule, limit: float | None) -> None:
    """On a card, a data race can go unnoticed. So a schedule that allows races is emulated."""
    if any(d.name == "allow_race_conditions" for d in schedule.directives):
        state.begin("Compiling")
        emulated = state.problem.lower(schedule).compile(emulate=True, checkpoint=state.checkpoint)
        state.begin_running(limit, emulated=True)
        emulated()


def _run(kernel: AnyKernel) -> tuple[Arrays, float]:
    start = time.perf_counter()
    result = kernel()
    return result if isinstance(result, tuple) else (result,), time.perf_counter() - start


def _run_plain(state: WorkerState, problem: Problem) -> tuple[Arrays, float]:
    state.begin("Running the plain schedule, which trials are checked against,", _PLAIN_TIMEOUT)
    try:
        return _run(problem.plain().compile(checkpoint=state.checkpoint))
    except HalideError as error:
        raise HalideError(
            f"The plain schedule, which trials are checked against, cannot run: {error}"
        ) from None


def _gpu_details(kernel: Kernel) -> dict[str, Any]:
    """For `Trial.details`. Occupancy is that of the worst launch, as a share of its maximum."""
    launches, transactions = kernel.resources, _tooling.estimate(kernel.plan).global_transactions
    shares = [x.occupancy / x.max_occupancy for x in launches if x.occupancy is not None]
    known = {"occupancy": min(shares, default=0)} if len(shares) == len(launches) else {}
    return {"launches": len(launches), **known, "traffic": transactions}
