"""Runs one scheduled algorithm on any arrays, specialising it on each layout that it meets."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from loopc.api import any_size, constraints, layouts
from loopc.api.arguments import Number, output_regions
from loopc.api.layouts import Array
from loopc.ir.errors import HalideError, ScheduleError
from loopc.ir.layout import Layout, Region, Sizes, dense
from loopc.ir.program import Program
from loopc.ir.snapshot import Binding
from loopc.ir.target import Target
from loopc.lowering.driver import lower_resolved
from loopc.runtime.events import Handler, requirements_only
from loopc.runtime.quiet import Checkpoint, carry_on
from loopc.schedule.resolve import specialized, tests_at
from loopc.schedule.resolved import Resolved

if TYPE_CHECKING:
    from loopc.runtime.executable import Executable as CpuExecutable
    from loopc.runtime.gpu.executable import GpuExecutable

    Executable = CpuExecutable | GpuExecutable

# A loaded module takes about 60 kB, so a Runner of many modules keeps fewer specialisations.
_LEAST_KEPT, _MOST_KEPT, _MODULES_KEPT = 32, 1024, 2048
_random = random.Random(0)


@dataclass
class _Entry:
    """The code for one signature of arrays, and one value of each Param that it depends on."""

    executable: Executable
    sizes: Sizes
    spans: list[tuple[int, int, int]]  # each array's first and last byte, and its element's size
    checked: list[Number] | None = None  # Params that are known to meet the constraints
    addresses: list[int] | None = None  # the latest that it accepted

    def accepts(self, addresses: list[int]) -> bool:
        """Whether the arrays are aligned, and no output overlaps another array."""
        if addresses == self.addresses:
            return True
        taken: list[tuple[int, int]] = []
        inputs = len(self.sizes.inputs)
        for address, (low, high, size) in zip(addresses, self.spans, strict=False):
            if address % size:
                return False
            low, high = address + low, address + high
            if len(taken) >= inputs:
                for begin, end in taken:
                    if low < end and begin < high:
                        return False
            taken.append((low, high))
        self.addresses = addresses
        return True


@dataclass(slots=True)
class Call:
    """Everything ready for a run. `arrays` keeps the addresses among `arguments` valid."""

    executable: Executable
    arguments: list[Number]
    arrays: list[Binding]
    copies: Sequence[tuple[Array, Array]]  # (output, the temporary that is written instead)

    @property
    def inputs(self) -> dict[str, Binding]:
        return dict(zip(self.executable.program.algorithm.inputs, self.arrays, strict=False))

    @property
    def outputs(self) -> list[Binding]:
        return self.arrays[len(self.executable.program.algorithm.inputs) :]

    def run(self, repeats: int = 1, on_event: Handler = requirements_only) -> None:
        """For timings and probes: prints are silent by default, and `copies` are not made."""
        self.executable.run(self.arguments, repeats, on_event)


def _remember(table: dict[Any, Any], key: Any, value: Any, most: int = _MOST_KEPT) -> Any:
    """Add to a cache, and return the value that was evicted, if any.

    Eviction is random: evicting the oldest would miss every time on a cycle of `most + 1` keys.
    """
    full = len(table) >= most and key not in table
    dropped = table.pop(_random.choice(list(table)), None) if full else None
    table[key] = value
    return dropped


@dataclass(eq=False, repr=False)
class Runner:
    resolved: Resolved
    target: Target
    cores: int
    waits_for_timing: bool = False  # whether compiling waits while any process times a kernel
    emulate: bool = False
    any_size: bool = False

    def __post_init__(self) -> None:
        self.algorithm = algorithm = self.resolved.algorithm
        self._constrained = constraints.has_constraints(algorithm)
        self._outputs = [
            (name, type_, len(function.args))
            for name in algorithm.outputs
            for function in [algorithm.functions[name]]
            for type_ in function.types
        ]
        functions = (algorithm.functions[name] for name, *_ in self._outputs)
        self._undefined = [i for i, function in enumerate(functions) if function.starts_undefined]
        self._entries: dict[Any, _Entry] = {}
        self._fixed: tuple[int, ...] = ()  # positions of the Params that any program depends on
        self._executables: dict[Program, Executable] = {}
        self._regions: dict[str, tuple[Region, ...]] = {}
        self._makers: dict[Any, list[tuple[Callable[[], Array], tuple[int, ...]]]] = {}
        self.latest: Executable | None = None

    def compile(self, program: Program, checkpoint: Checkpoint = carry_on) -> Executable:
        """Compile a program of this schedule, and keep it for the arrays that it fits."""
        from loopc.runtime.memoization import executable_type  # loads LLVM

        common = program, self.target, self.cores, checkpoint
        if self.target.gpu is None:
            kind = executable_type(program)
            executable: Executable = kind(*common, waits_for_timing=self.waits_for_timing)
        else:
            from loopc.runtime.gpu.executable import GpuExecutable

            executable = GpuExecutable(*common, emulate=self.emulate)
        self.latest = executable
        names = enumerate(self.algorithm.parameters)
        deciding = {*program.fixed}
        if program.sizes.varying is not None:
            deciding = any_size.deciding_parameters(self.resolved, program)
        self._fixed = tuple(i for i, name in names if name in deciding or i in self._fixed)
        most = min(max(_MODULES_KEPT // max(len(program.steps), 1), _LEAST_KEPT), _MOST_KEPT)
        if (dropped := _remember(self._executables, program, executable, most)) is not None:
            entries = list(self._entries.items())
            self._entries = {
                key: e for key, e in entries if e.executable.program is not dropped.program
            }
        return executable

    def specialise(self, sizes: Sizes) -> Executable:
        for program, executable in list(self._executables.items()):
            if program.sizes.varying is not None:
                if bound := self._bound(executable, sizes):
                    return bound
            elif (
                program.sizes.outputs == sizes.outputs
                and program.sizes.inputs == sizes.inputs
                and all(repr(v) == repr(sizes.parameters.get(n)) for n, v in program.fixed.items())
            ):
                return executable
        if self.any_size:
            with suppress(ScheduleError):  # then these sizes get code of their own
                program = any_size.lower_any_size(self.resolved, sizes, self.target).program
                if bound := self._bound(self.compile(program), sizes):
                    return bound
        resolved = specialized(self.resolved, sizes)
        return self.compile(lower_resolved(resolved, sizes, self.target).program)

    def _bound(self, executable: Executable, sizes: Sizes) -> Executable | None:
        """Code for any size, made ready for these if it serves them."""
        program, source = executable.program, self.resolved.source
        if source and tests_at(*source, sizes) != tests_at(*source, program.sizes):
            return None
        values = any_size.symbol_values(program, sizes)
        return None if values is None else cast("CpuExecutable", executable).at(values)

    def regions(self, sizes: Any) -> tuple[Region, ...]:
        """`output_regions`, cached by `repr`, since 4.0 == 4 but only 4 is a legal size."""
        if type(sizes) is not list and type(sizes) is not tuple:
            return output_regions(self.algorithm, sizes)
        if (found := self._regions.get(key := repr(sizes))) is None:
            _remember(self._regions, key, found := output_regions(self.algorithm, sizes))
        return found

    def new_outputs(
        self,
        regions: tuple[Region, ...],
        inputs: Mapping[str, Binding],
        parameters: Mapping[str, Number],
    ) -> list[Binding]:
        makers = self._makers.get(regions)
        if makers is None:
            sizes = layouts.planned_sizes(self.algorithm, regions, inputs, parameters)
            each = [layout for own in sizes.outputs.values() for layout in own]
            makers = [
                (layouts.array_maker(name, type_.dtype, layout), layout.mins)
                for (name, type_, _), layout in zip(self._outputs, each, strict=True)
            ]
            functions = self.algorithm.functions
            strides = (d.stride for name in sizes.outputs for d in functions[name].dimensions)
            if all(stride is None or stride.lo == stride.hi for stride in strides):
                _remember(self._makers, regions, makers)
        made = [Binding(make(), mins) for make, mins in makers]
        for i in self._undefined:  # so that the points which nothing writes are the same each time
            made[i].array.fill(0)
        return made

    def run(
        self,
        inputs: Mapping[str, Binding],
        parameters: Mapping[str, Number],
        outputs: Sequence[Binding],
    ) -> None:
        call = self.prepare(inputs, parameters, outputs)
        call.executable.run(call.arguments)
        for real, temporary in call.copies:
            real[...] = temporary

    def prepare(
        self,
        inputs: Mapping[str, Binding],
        parameters: Mapping[str, Number],
        outputs: Sequence[Binding],
    ) -> Call:
        """Most of a small call's time goes here, so the usual path does as little as it can."""
        algorithm = self.algorithm
        try:
            arrays = [*map(inputs.__getitem__, algorithm.inputs), *outputs]
            values = [*map(parameters.__getitem__, algorithm.parameters)]
        except KeyError as missing:
            (name,) = missing.args
            what = "array" if name in algorithm.inputs else "value"
            raise HalideError(
                f"{name} has no {what}. Give it one with {name}.set(...), or pass "
                f"inputs={{{name!r}: ...}}."
            ) from None
        signature, addresses = layouts.identify(arrays)
        entry = self._entries.get(self._key(signature, values) if self._fixed else signature)
        for array, _ in outputs:
            if not array.flags.writeable:
                entry = None
        copies: Sequence[tuple[Array, Array]] = ()
        if entry is None or not entry.accepts(addresses):
            constraints.check(algorithm, self._sizes(arrays, values))
            copies = self._copy_unusable(arrays)
            signature, addresses = layouts.identify(arrays)
            sizes = self._sizes(arrays, values)
            entry = _Entry(self.specialise(sizes), sizes, list(map(layouts.span_of, arrays)))
            _remember(self._entries, self._key(signature, values), entry)
        elif self._constrained and values != entry.checked:
            named = dict(zip(algorithm.parameters, values, strict=True))
            constraints.check(algorithm, Sizes(entry.sizes.outputs, entry.sizes.inputs, named))
            entry.checked = values
        self.latest = entry.executable
        return Call(entry.executable, [*addresses, *values], arrays, copies)

    def _key(self, signature: tuple[Any, ...], values: list[Number]) -> tuple[Any, ...]:
        """Params are compared by `repr`, since 0.0 == -0.0 and NaN != NaN."""
        return (*signature, *[(i, repr(values[i])) for i in self._fixed])

    def _sizes(self, arrays: list[Binding], values: list[Number]) -> Sizes:
        algorithm, count = self.algorithm, len(self.algorithm.inputs)
        if len(arrays) - count != len(self._outputs):
            raise HalideError(
                f"{', '.join(algorithm.outputs)} needs {len(self._outputs)} output buffers, "
                f"but got {len(arrays) - count}."
            )
        inputs = {}
        for (name, source), binding in zip(algorithm.inputs.items(), arrays, strict=False):
            layouts.check_array(name, source.type, len(source.dimensions), binding)
            inputs[name] = layouts.layout_of(binding)
        outputs: dict[str, tuple[Layout, ...]] = {}
        for (name, type_, dimensions), binding in zip(self._outputs, arrays[count:], strict=True):
            layouts.check_array(name, type_, dimensions, binding)
            own = outputs[name] = (*outputs.get(name, ()), layouts.layout_of(binding))
            if own[0][:2] != own[-1][:2]:
                raise HalideError(f"The arrays for {name}'s tuple must have one shape and mins.")
        return Sizes(outputs, inputs, dict(zip(algorithm.parameters, values, strict=True)))

    def _copy_unusable(self, arrays: list[Binding]) -> list[tuple[Array, Array]]:
        """Replace each array that generated code cannot use in place. Returns `Call.copies`."""
        count = len(self.algorithm.inputs)
        copies = []
        written: list[Array] = []
        for i, (name, type_, _) in enumerate(self._outputs, count):
            array, mins = arrays[i]
            if not array.flags.writeable:
                raise HalideError(f"The array for the output {name} is read-only. Pass a copy.")
            native = layouts.is_native(array)
            if native and layouts.overlaps_itself(layouts.layout_of(arrays[i])):
                raise HalideError(f"The array for the output {name} overlaps itself. Pass a copy.")
            near = [other for other in written if np.may_share_memory(array, other)]
            if any(np.shares_memory(array, other) for other in near):
                raise HalideError(f"The array for {name} overlaps another output. Pass a copy.")
            written.append(array)
            if near or not native:
                layout = dense(mins, array.shape[::-1])
                arrays[i] = Binding(layouts.new_array(name, type_.dtype, layout), mins)
                copies.append((array, arrays[i].array))
                if self.algorithm.functions[name].starts_undefined:
                    arrays[i].array[...] = array
        for i, source in enumerate(self.algorithm.inputs.values()):
            array, mins = arrays[i]
            shared = any(np.may_share_memory(array, other) for other, _ in arrays[count:])
            if shared or not layouts.is_native(array):
                arrays[i] = Binding(array.astype(source.type.dtype, order="C"), mins)
        return copies
