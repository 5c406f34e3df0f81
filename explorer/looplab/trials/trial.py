"""What came of trying one schedule, and the conditions that it was tried under."""

import json
import math
import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from loopc import Schedule, ScheduleFeatures, Timing
from loopc._tooling.types import SOFTWARE

Status = Literal["ok", "illegal", "wrong", "crashed", "timeout", "cancelled", "untimed"]
Backend = Literal["loopc", "halide"]

#: For each output, the (min, extent) of each dimension.
Regions = tuple[tuple[tuple[int, int], ...], ...]


@dataclass(frozen=True, eq=False)
class TrialContext:
    """Times can be compared only within one context."""

    algorithm: str  # a digest of the definitions
    sizes: Regions
    inputs: tuple[tuple[str, tuple[int, ...]], ...]  # each input's extents
    parameters: tuple[tuple[str, int | float], ...]
    target: str
    cores: int
    machine: str
    backend: Backend = "loopc"  # whose code was timed
    any_size: bool = False  # whether that code serves every size, as Halide's always does
    cases: tuple[str, ...] = ()  # the further sizes and inputs that a time is the mean over

    @property
    def on_software(self) -> bool:
        """Whether the GPU is only a driver that runs kernels on the CPU."""
        return self.machine.endswith(SOFTWARE)

    @cached_property
    def parameter_texts(self) -> dict[str, str]:
        """Values are compared as text, since NaN equals nothing and 0.0 equals -0.0."""
        return {name: repr(value) for name, value in self.parameters}

    @cached_property
    def _identity(self) -> tuple[Any, ...]:
        setup = self.sizes, self.inputs, *self.parameter_texts.items()
        code = self.backend, self.any_size
        return self.algorithm, self.target, self.cores, self.machine, setup, code, self.cases

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TrialContext) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)


@dataclass(frozen=True)
class Trial:
    """One schedule, compiled, checked and timed as far as that was possible.

    Only a trial whose `status` is "ok" has a `timing`. `error` is the largest difference from
    the reference output, as a share of that output's largest value.

    A trial stays equal to itself when it is named, starred or read back from a file.
    """

    text: str = field(repr=False)
    context: TrialContext = field(repr=False, compare=False)
    status: Status
    message: str = field(default="", compare=False)
    timing: Timing | None = field(default=None, compare=False)
    error: float | None = field(default=None, compare=False)
    number: int = 0  # from 1, once a History has it
    name: str = field(default="", compare=False)
    starred: bool = field(default=False, compare=False)
    origin: str = field(default="", repr=False, compare=False)  # what asked for it, such as "sweep"
    created: float = field(default_factory=time.time, repr=False)
    details: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)  # as JSON
    _packed_features: bytes = field(default=b"", repr=False, compare=False)

    @cached_property
    def schedule(self) -> Schedule:
        # Without line numbers, which would point into a text that the user never saw.
        return Schedule(replace(d, line=0) for d in Schedule.parse(self.text).directives)

    @cached_property
    def features(self) -> Mapping[str, ScheduleFeatures]:
        """By stage name. Empty if the schedule was illegal."""
        return {stage: ScheduleFeatures(**row) for stage, row in self.feature_values.items()}

    @cached_property
    def feature_values(self) -> dict[str, dict[str, float]]:
        return (
            dict(json.loads(zlib.decompress(packed))) if (packed := self._packed_features) else {}
        )

    @property
    def is_right(self) -> bool:
        """Whether its output was checked and matched. An emulated GPU's may, with no time."""
        return self.status == "ok" or (self.status == "untimed" and self.error is not None)

    @property
    def label(self) -> str:
        return f"#{self.number} {self.name}".strip()


def median(trial: Trial) -> float:
    """In seconds. It is infinite for a trial with no time, which therefore sorts last."""
    return trial.timing.median if trial.timing else math.inf


def is_complete(trial: Trial) -> bool:
    """False if it was stopped, whether before it had a time or with only a first rough one."""
    return trial.status != "cancelled" and not trial.details.get("rough")


def pack(features: Mapping[str, ScheduleFeatures]) -> bytes:
    """Features stay packed until asked for, so that a long history opens quickly."""
    rows = {stage: values.as_dict() for stage, values in features.items()}
    return zlib.compress(json.dumps(rows).encode())
