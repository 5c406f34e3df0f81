"""All that stays the same from trial to trial: a pipeline, its data, its sizes and its target."""

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any, get_args

import loopc
from loopc import HalideError, Plan, Schedule, Target, _tooling
from looplab.trials.trial import Backend, Trial, TrialContext


@dataclass(frozen=True, eq=False)
class Problem(_tooling.BoundPipeline):
    """Made by `make_problem`."""

    tolerance: float | None = None
    backend: Backend = "loopc"
    any_size: bool = False  # always so for Halide
    cases: tuple["Problem", ...] = ()  # the same at other sizes and inputs, to be timed too

    def lower(self, schedule: Schedule | str | None, *, any_size: bool | None = None) -> Plan:
        """By default for the code that is timed. Halide's is exported from a fixed-size plan."""
        own = self.any_size and self.backend == "loopc"
        return super().lower(schedule, any_size=own if any_size is None else any_size)

    @cached_property
    def context(self) -> TrialContext:
        snapshot, options = self.snapshot, self.target.options
        device = _tooling.this_host().device(self.target) if self.on_device else None
        return TrialContext(
            self.fingerprint,
            self.regions,
            tuple((name, data.array.shape[::-1]) for name, data in sorted(snapshot.inputs.items())),
            tuple(sorted(snapshot.parameters.items())),
            " ".join([str(self.target), *(f"{name}={value}" for name, value in options.items())]),
            self.cores,
            f"{machine_name()}, {device}" if device else machine_name(),
            self.backend,
            self.any_size,
            tuple(_case_text(case.context) for case in self.cases),
        )

    @cached_property
    def why_not_run(self) -> str:
        """Why this machine can compile the target's code but not run it, if that is so."""
        if missing := self.target._missing_here():
            return f"Compiled but not run: this machine lacks {', '.join(missing)}."
        return ""

    @cached_property
    def emulated(self) -> bool:
        """Whether the target is a GPU that this machine lacks. Trials are then not timed."""
        return self.target.gpu is not None and not loopc.host_supports_target_device(self.target)

    @property
    def on_device(self) -> bool:
        return self.target.gpu is not None and not self.emulated

    @property
    def is_webgpu(self) -> bool:
        return self.target.gpu is not None and self.target.gpu.vendor == "webgpu"

    def refusal(self, schedule: object, error: Exception) -> Trial:
        """The trial of an illegal schedule. Its text is empty if the schedule does not parse."""
        try:
            text = str(Schedule.parse(schedule) if isinstance(schedule, str) else schedule)
        except HalideError:
            text = ""
        kept = text if isinstance(schedule, str | Schedule) else ""
        return Trial(kept, self.context, "illegal", str(error))

    def changed(self, **changes: Any) -> "Problem":
        """The same pipeline with other arguments of `make_problem`, and with no further cases."""
        own = {n: data for n, data in self.snapshot.inputs.items() if n not in self.seeded}
        kept: dict[str, Any] = {"sizes": self.regions, "target": self.target, "cores": self.cores}
        kept |= {"tolerance": self.tolerance, "backend": self.backend, "any_size": self.any_size}
        return make_problem(replace(self.snapshot, inputs=own), **kept | changes)

    def in_context(self, context: TrialContext) -> "Problem":
        """With a context's sizes, Params and code and, on this machine, its target and cores."""
        if context == self.context or context.algorithm != self.context.algorithm:
            return self
        changes: dict[str, Any] = {"sizes": context.sizes, "inputs": dict(context.parameters)}
        changes |= {"backend": context.backend, "any_size": context.any_size}
        if context.machine.startswith(machine_name()):
            name, *settings = context.target.split()
            pairs = (setting.partition("=") for setting in settings)
            options = {option: _option_value(value) for option, _, value in pairs}
            changes |= {"target": Target(name, options=options), "cores": context.cores}
        return self.changed(**changes)


def _case_text(context: TrialContext) -> str:
    """As in `640×480; src 642×482; gain=2`. It identifies the case, so it leaves nothing out."""
    outputs = ("×".join(f"{low}:{n}" if low else str(n) for low, n in box) for box in context.sizes)
    inputs = (f"{name} {'×'.join(map(str, extents))}" for name, extents in context.inputs)
    values = (f"{name}={text}" for name, text in context.parameter_texts.items())
    return "; ".join([*outputs, *inputs, *values])


def _option_value(text: str) -> bool | int | str:
    return int(text) if text.isdecimal() else {"True": True, "False": False}.get(text, text)


def machine_name() -> str:
    host = _tooling.this_host()
    return f"{host.model}, {host.cores} cores"


def make_problem(
    out: Any,
    sizes: Any,
    *,
    inputs: Mapping[str, Any] | None = None,
    target: Target | str = "host",
    cores: int | None = None,
    tolerance: float | None = None,
    backend: Backend = "loopc",
    any_size: bool = False,
    cases: Iterable[Any] | None = None,
) -> Problem:
    """Check what the user gave, and fill each input that has no data with seeded noise."""
    if tolerance is not None and not (
        isinstance(tolerance, numbers.Real) and 0 <= tolerance <= math.inf
    ):
        raise HalideError(
            "tolerance is the largest error allowed, as a share of the largest output value, "
            f"such as 1e-5. It cannot be {tolerance!r}."
        )
    if backend not in get_args(Backend):
        raise HalideError(f'backend is "loopc" or "halide": whose code is timed. Not {backend!r}.')
    if not isinstance(any_size, bool):
        raise HalideError(f"any_size is True or False, not {any_size!r}.")
    out, inputs = _tooling.generated(out, inputs, target)
    if type(out).__module__.partition(".")[0] == "halide" or isinstance(out, str | PathLike):
        out, inputs = loopc.from_halide(out, inputs), None
    problem = Problem.of(out, sizes, inputs, target, cores)
    if backend == "halide":
        problem.check_halide()
    any_size = any_size or backend == "halide"
    problem = replace(problem, tolerance=tolerance, backend=backend, any_size=any_size)
    if any_size and backend == "loopc":  # if no schedule can serve any size, say why at once
        problem.lower(problem.plain().schedule)
    return problem if cases is None else replace(problem, cases=_further(problem, cases))


def _further(problem: Problem, cases: Any) -> tuple[Problem, ...]:
    example = 'cases is a list of (sizes, inputs) pairs, such as [([640, 480], {"src": small})]'
    if not isinstance(cases, Iterable) or isinstance(cases, str | Mapping):
        raise HalideError(f"{example}. It cannot be a {type(cases).__name__}.")
    found = []
    for number, case in enumerate(cases, 1):
        match case:
            case (sizes, None | Mapping() as inputs):
                try:
                    own = problem.regions if sizes is None else sizes
                    found.append(problem.changed(sizes=own, inputs=inputs))
                    found[-1].plain()  # an input that is too small is no fault of any schedule
                except HalideError as error:
                    raise HalideError(f"In case {number}: {error}") from None
            case _:
                raise HalideError(f"{example}, where either may be None. Case {number} is not.")
    return tuple(found)
