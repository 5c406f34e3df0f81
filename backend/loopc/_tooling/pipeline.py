"""A pipeline with its data, sizes and target: all that stays the same from schedule to schedule."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from loopc._tooling.kernels import HalideKernel
from loopc.api.arguments import bind, output_regions
from loopc.api.automatic import scheduling_problem
from loopc.api.export import export
from loopc.api.layouts import Array, is_native
from loopc.api.noise import noise
from loopc.api.plan import Plan, lower
from loopc.auto.moves import Moves
from loopc.auto.scheduling import designer_for
from loopc.interop.halide_compiler import installation
from loopc.ir.algorithm import Algorithm
from loopc.ir.errors import HalideError
from loopc.ir.layout import Region
from loopc.ir.precision import widen_reductions
from loopc.ir.snapshot import Binding, Snapshot, snapshot
from loopc.ir.target import Target, as_target
from loopc.runtime.quiet import Checkpoint
from loopc.runtime.resources import checked_cores
from loopc.schedule.fingerprint import fingerprint
from loopc.schedule.plain import plain_schedule
from loopc.schedule.resolve import resolve
from loopc.schedule.text import schedule_text
from loopc.schedule.value import Schedule, as_schedule


def algorithm_of(out: Any) -> Algorithm:
    """Of a Func or a Pipeline. That of a Plan also has the Funcs that its schedule makes."""
    return out._program.algorithm if isinstance(out, Plan) else snapshot(out).algorithm


def estimated_sizes(out: Any) -> tuple[Region, ...]:
    """For each output. Raises if one has no estimates."""
    return output_regions(algorithm_of(out), None)


@dataclass(frozen=True, eq=False)
class BoundPipeline:
    """In `snapshot` every input has data, and `seeded` names those that were given noise."""

    snapshot: Snapshot
    regions: tuple[Region, ...]
    target: Target
    cores: int
    seeded: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        out: Any,
        sizes: Any,
        inputs: Mapping[str, Any] | None,
        target: Target | str,
        cores: int | None,
    ) -> Self:
        taken = snapshot(out)
        algorithm = taken.algorithm
        arrays, values = bind(algorithm, taken.inputs, taken.parameters, inputs)
        for name, parameter in algorithm.parameters.items():
            if name not in values:
                if parameter.estimate is None:
                    raise HalideError(
                        f"The Param {name} has no value. Pass one, as in inputs={{{name!r}: 1}}."
                    )
                values[name] = parameter.estimate
        taken = replace(taken, inputs=arrays, parameters=values)
        target = as_target(target)
        bound = cls(taken, output_regions(algorithm, sizes), target, checked_cores(cores, target))
        if not (missing := tuple(name for name in algorithm.inputs if name not in arrays)):
            return bound
        layouts = (
            replace(bound, snapshot=replace(taken, interface=None)).plain()._program.sizes.inputs
        )
        made = {n: noise(n, algorithm.inputs[n].type.dtype, layouts[n]) for n in missing}
        return replace(bound, snapshot=replace(taken, inputs=arrays | made), seeded=missing)

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.snapshot.algorithm)

    @property
    def file_header(self) -> str:
        """The first lines of a schedule file for this algorithm."""
        return schedule_text((), self.fingerprint)

    def read(self, schedule: Schedule | str) -> Schedule:
        """A schedule in the algorithm's own names."""
        return as_schedule(self.snapshot, schedule)

    def lower(self, schedule: Schedule | str | None, *, any_size: bool = False) -> Plan:
        options: dict[str, Any] = {"target": self.target, "cores": self.cores}
        return lower(self.snapshot, self.regions, schedule, any_size=any_size, **options)

    def halide_kernel(self, schedule: Schedule, checkpoint: Checkpoint) -> HalideKernel:
        return HalideKernel(self.lower(schedule, any_size=False), checkpoint)

    def check_halide(self) -> None:
        """Raise if Halide cannot time this pipeline here."""
        if self.target.gpu is not None:
            raise HalideError(
                f"Halide's code is timed only on CPUs, and {self.target} is a GPU. "
                "Choose a CPU target, or time loopc's code."
            )
        installation()

    @property
    def has_floats(self) -> bool:
        functions = self.snapshot.algorithm.functions.values()
        return any(e.type.is_float for f in functions for d in f.definitions for e in d.nodes)

    def export(self, schedule: Schedule, format: str, *, algorithm: bool) -> str:
        options: dict[str, Any] = {"target": self.target, "cores": self.cores}
        given = self.snapshot, self.regions, schedule
        return export(*given, format=format, algorithm=algorithm, **options)

    def reassociates(self, schedule: Schedule) -> bool:
        """Whether a schedule adds floats in another order than the plain one."""
        return bool(resolve(self.snapshot.algorithm, self.read(schedule).directives).reassociated)

    def plain(self) -> Plan:
        return self.lower(plain_schedule(self.snapshot.algorithm), any_size=False)

    def moves(self, pinned: Schedule | str | None = None, seed: int = 0) -> Moves:
        """The steps of a search."""
        options: dict[str, Any] = {"pinned": pinned, "target": self.target, "cores": self.cores}
        return Moves(designer_for(scheduling_problem(self.snapshot, self.regions, **options)), seed)

    def in_float64(self) -> Self | None:
        """With its float32 sums accumulated in float64, or None if it has none."""
        wide = widen_reductions(self.snapshot.algorithm)
        same = wide is self.snapshot.algorithm
        return None if same else replace(self, snapshot=replace(self.snapshot, algorithm=wide))

    def native_arrays(self) -> list[Array]:
        """Its inputs, in forms that generated code can read in place."""
        arrays = (data.array for data in self.snapshot.inputs.values())
        return [a if is_native(a) else a.astype(a.dtype.newbyteorder("="), "C") for a in arrays]

    def with_arrays(self, arrays: list[Any]) -> Self:
        """With these for its inputs' arrays, as it goes to a worker and arrives there."""
        pairs = zip(self.snapshot.inputs.items(), arrays, strict=True)
        inputs = {name: Binding(array, data.mins) for (name, data), array in pairs}
        return replace(self, snapshot=replace(self.snapshot, inputs=inputs, interface=None))
