"""Runs one scheduled algorithm on any arrays, specialising it on each layout that it meets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from loopc.api import constraints, layouts
from loopc.api.arguments import Number, Region
from loopc.api.layouts import Array
from loopc.ir.errors import HalideError
from loopc.ir.layout import Layout, Sizes, dense
from loopc.ir.program import Program
from loopc.ir.target import Target
from loopc.lang.snapshot import Binding
from loopc.lower import lower_program
from loopc.runtime.quiet import Checkpoint, carry_on
from loopc.schedule.resolved import Resolved

if TYPE_CHECKING:
    from loopc.runtime.executable import Executable

_KEPT = 32  # specialisations; an older one comes back from the code cache


@dataclass
class _Route:
    """How to call for arrays of one shape, strides and type, with nothing copied."""

    executable: Executable
    sizes: Sizes
    spans: list[tuple[int, int, int]]  # each array's first and last byte, and its element's size
    fixed: list[tuple[int, str]]  # the place and repr of each Param that the code depends on
    checked: list[Number] | None  # Params that are known to meet the constraints


class Call(NamedTuple):
    """Everything ready for a run. `arrays` keeps the addresses among `arguments` valid."""

    executable: Executable
    arguments: list[Number]
    arrays: list[Binding]
    copies: list[tuple[Array, Array]]  # outputs that were written elsewhere: (real, stand-in)


def _remember(table: dict[Any, Any], key: Any, value: Any) -> None:
    table[key] = value
    for old in list(table)[:-_KEPT]:
        table.pop(old, None)


class Runner:
    def __init__(self, resolved: Resolved, target: Target, cores: int, *, patient: bool) -> None:
        self.resolved, self.target, self.cores, self._patient = resolved, target, cores, patient
        self.algorithm = algorithm = resolved.algorithm
        self._constrained = constraints.has_constraints(algorithm)
        self._outputs = [
            (name, type_, len(function.args))
            for name in algorithm.outputs
            for function in [algorithm.functions[name]]
            for type_ in function.types
        ]
        self._routes: dict[Any, _Route] = {}
        self._executables: dict[Program, Executable] = {}
        self._recipes: dict[Any, list[tuple[str, np.dtype[Any], Layout]]] = {}
        self.latest: Executable | None = None

    def build(self, program: Program, checkpoint: Checkpoint = carry_on) -> Executable:
        from loopc.runtime.executable import Executable  # loads LLVM

        return Executable(program, self.target, self.cores, checkpoint, patient=self._patient)

    def adopt(self, program: Program, checkpoint: Checkpoint = carry_on) -> Executable:
        """Compile a program of this schedule, and use it for the arrays that it fits."""
        self.latest = executable = self.build(program, checkpoint)
        _remember(self._executables, program, executable)
        return executable

    def specialise(self, sizes: Sizes) -> Executable:
        for program, executable in list(self._executables.items()):
            if (
                program.sizes.outputs == sizes.outputs
                and program.sizes.inputs == sizes.inputs
                and all(repr(v) == repr(sizes.parameters.get(n)) for n, v in program.fixed.items())
            ):
                return executable
        return self.adopt(lower_program(self.resolved, sizes, self.target))

    def new_outputs(
        self,
        regions: tuple[Region, ...],
        inputs: Mapping[str, Binding],
        parameters: Mapping[str, Number],
    ) -> list[Binding]:
        recipe = self._recipes.get(regions)
        if recipe is None:
            sizes = layouts.planned_sizes(self.algorithm, regions, inputs, parameters)
            each = [layout for own in sizes.outputs.values() for layout in own]
            recipe = [(n, t.dtype, own) for (n, t, _), own in zip(self._outputs, each, strict=True)]
            functions = self.algorithm.functions
            strides = (d.stride for name in sizes.outputs for d in functions[name].dimensions)
            if all(stride is None or stride.lo == stride.hi for stride in strides):
                _remember(self._recipes, regions, recipe)
        return [Binding(layouts.new_array(n, dtype, own), own.mins) for n, dtype, own in recipe]

    def run(
        self,
        inputs: Mapping[str, Binding],
        parameters: Mapping[str, Number],
        outputs: Sequence[Binding],
    ) -> None:
        executable, arguments, _arrays, copies = self.prepare(inputs, parameters, outputs)
        executable.run(arguments)
        for real, stand_in in copies:
            real[...] = stand_in

    def prepare(
        self,
        inputs: Mapping[str, Binding],
        parameters: Mapping[str, Number],
        outputs: Sequence[Binding],
    ) -> Call:
        algorithm = self.algorithm
        try:
            arrays = [inputs[name] for name in algorithm.inputs]
            values = [parameters[name] for name in algorithm.parameters]
        except KeyError as missing:
            (name,) = missing.args
            what = "array" if name in algorithm.inputs else "value"
            raise HalideError(
                f"{name} has no {what}. Give it one with {name}.set(...), or pass "
                f"inputs={{{name!r}: ...}}."
            ) from None
        arrays += outputs
        route = self._routes.get(_signature(arrays))
        addresses = [array.ctypes.data for array, _ in arrays]
        copies: list[tuple[Array, Array]] = []
        if route is None or not self._serves(route, arrays, addresses, values):
            given = self._sizes(arrays, values)
            constraints.check(algorithm, given)
            copies = self._make_usable(arrays)
            route = self._route(arrays, values)
            addresses = [array.ctypes.data for array, _ in arrays]
        elif self._constrained and values != route.checked:
            named = dict(zip(algorithm.parameters, values, strict=True))
            constraints.check(algorithm, Sizes(route.sizes.outputs, route.sizes.inputs, named))
            route.checked = values
        self.latest = route.executable
        return Call(route.executable, addresses + values, arrays, copies)

    def _serves(
        self, route: _Route, arrays: list[Binding], addresses: list[int], values: list[Number]
    ) -> bool:
        """The checks that depend on where the arrays lie, and so must be made at every call."""
        for place, text in route.fixed:
            if repr(values[place]) != text:
                return False
        first_output = len(self.algorithm.inputs)
        taken: list[tuple[int, int]] = []
        for place, (low, high, size) in enumerate(route.spans):
            address = addresses[place]
            if address % size:
                return False
            low, high = address + low, address + high
            if place >= first_output:
                if not arrays[place].array.flags.writeable:
                    return False
                for begin, end in taken:
                    if low < end and begin < high:
                        return False
            taken.append((low, high))
        return True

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

    def _make_usable(self, arrays: list[Binding]) -> list[tuple[Array, Array]]:
        """Put a stand-in for each array that generated code cannot use where it lies."""
        count = len(self.algorithm.inputs)
        copies = []
        written: list[Array] = []
        for place, (name, type_, _) in enumerate(self._outputs, count):
            array, mins = arrays[place]
            if not array.flags.writeable:
                raise HalideError(f"The array for the output {name} is read-only. Pass a copy.")
            native = layouts.is_native(array)
            if native and layouts.overlaps_itself(layouts.layout_of(arrays[place])):
                raise HalideError(f"The array for the output {name} overlaps itself. Pass a copy.")
            near = [other for other in written if np.may_share_memory(array, other)]
            if any(np.shares_memory(array, other) for other in near):
                raise HalideError(f"The array for {name} overlaps another output. Pass a copy.")
            written.append(array)
            if near or not native:
                layout = dense(mins, array.shape[::-1])
                arrays[place] = Binding(layouts.new_array(name, type_.dtype, layout), mins)
                copies.append((array, arrays[place].array))
        for place, source in enumerate(self.algorithm.inputs.values()):
            array, mins = arrays[place]
            shared = any(np.may_share_memory(array, other) for other, _ in arrays[count:])
            if shared or not layouts.is_native(array):
                arrays[place] = Binding(array.astype(source.type.dtype, order="C"), mins)
        return copies

    def _route(self, arrays: list[Binding], values: list[Number]) -> _Route:
        sizes = self._sizes(arrays, values)
        executable = self.specialise(sizes)
        spans = [
            (*layouts.byte_span(layouts.layout_of(b), b.array.itemsize), b.array.itemsize)
            for b in arrays
        ]
        fixed = [
            (place, repr(values[place]))
            for place, name in enumerate(self.algorithm.parameters)
            if name in executable.program.fixed
        ]
        # The constraints were not checked on a stand-in's layout, so no Params count as checked.
        route = _Route(executable, sizes, spans, fixed, checked=None)
        _remember(self._routes, _signature(arrays), route)
        return route


def _signature(arrays: list[Binding]) -> tuple[Any, ...]:
    return tuple([(array.shape, array.strides, array.dtype, mins) for array, mins in arrays])
