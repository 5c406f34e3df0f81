"""Build an Algorithm from the Funcs, parameters and buffers of a serialized Halide pipeline."""

import re
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from loopc.interop.expressions import Unsupported, translate, type_of
from loopc.interop.hlpipe import Record
from loopc.interop.naming import loop_name, without_counter
from loopc.ir.algorithm import (
    BOUNDARY_SUFFIXES,
    Algorithm,
    Axis,
    Definition,
    Dimension,
    Function,
    Input,
    Parameter,
)
from loopc.ir.errors import HalideError
from loopc.ir.expr import TRUE, Expr, const, evaluate, node, rewrite, walk, with_args
from loopc.ir.ops import Op
from loopc.ir.packets import check_packets
from loopc.ir.snapshot import Binding
from loopc.ir.types import BOOL, I32, Type
from loopc.ir.undefined import settled
from loopc.lang.definition import only_pure_vars_bare
from loopc.lang.naming import NameTable, producers_first
from loopc.schedule.wrappers import sources

MOST_DIMENSIONS = 32
_ONE = const(I32, 1)


class ImportedAlgorithm:
    """The algorithm of a pipeline. `names` maps Halide's name for each Func to ours."""

    def __init__(self, pipeline: Record, *, scheduled: bool) -> None:
        self.records = {record.name: record for record in pipeline.funcs}
        self.outputs = list(pipeline.outputs)
        self.declared = {record.name: record for record in pipeline.parameters}
        self.buffers = {record.name: record for record in pipeline.buffers}
        self.externals = {record.name: record for record in pipeline.externals}
        self.output_of_buffer = {
            b: name for name in self.outputs for b in self.records[name].buffers
        }
        self.inputs: dict[str, Input] = {}
        self.parameters: dict[str, Parameter] = {}
        self.arrays: dict[str, Binding] = {}
        self.values: dict[str, int | float] = {}
        arguments = (name for name in self.declared if name not in self.records)
        self.names = NameTable([*self.buffers, *self.externals, *arguments])
        self.loop_name = partial(loop_name, unnamed={})
        self._rvars: dict[str, str] = {}
        self._scheduled = scheduled
        self.raw = self._read_funcs()
        self._check_calls()
        self._name_funcs()

    # Expressions

    def variable(self, record: Record, type_: Type) -> Expr:
        name, owner = record.name, record.param or record.image
        if owner and (shape := re.fullmatch(r".*\.(min|extent|stride)\.(\d+)", name, re.S)):
            if owner in self.output_of_buffer:
                owner = self.output_of_buffer[owner]
                rank = len(self.records[owner].args)
            else:
                rank = len(self.input(owner).dimensions)
            if int(shape[2]) >= rank:
                raise ValueError("it asks for a dimension that is not there")
            return node(Op.SHAPE, I32, (), (owner, int(shape[2]), shape[1]))
        if owner:
            return node(Op.PARAM, self.parameter(owner).type, (), owner)
        if name in self._rvars:
            return node(Op.RVAR, I32, (), self._rvars[name])
        return node(Op.VAR, I32, (), self.loop_name(name))

    def call(self, record: Record, type_: Type, args: tuple[Expr, ...]) -> Expr:
        if any(arg.type != I32 for arg in args):
            raise ValueError("a coordinate is not an int32")
        if record.call == "Halide":
            return node(Op.CALL, type_, args, (record.name, record.value_index))
        image = self.input(record.name)
        if (image.type, len(image.dimensions)) != (type_, len(args)):
            raise ValueError("a read does not fit its buffer")
        return node(Op.READ, type_, args, image.name)

    def expr(self, record: Record | None) -> Expr | None:
        """A factor, bound or constraint, under our names."""
        return None if record is None else self.renamed(translate(record, self))[0]

    def renamed(self, *roots: Expr) -> tuple[Expr, ...]:
        def change(e: Expr, args: tuple[Expr, ...]) -> Expr:
            if e.op is Op.CALL and self.names[e.value[0]] in self.inputs:
                return node(Op.READ, e.type, args, self.names[e.value[0]])
            if e.op is Op.CALL or (e.op is Op.SHAPE and e.value[0] in self.outputs):
                return node(e.op, e.type, args, (self.names[e.value[0]], *e.value[1:]))
            return with_args(e, args)

        return rewrite(roots, change)

    # Inputs and Params

    def input(self, name: str) -> Input:
        if name not in self.inputs:
            if name in self.buffers:
                self.arrays[name] = binding = _binding(self.buffers[name])
                type_, rank = type_of(self.buffers[name].type), binding.array.ndim
            else:
                record = self.externals.get(name) or self.declared[name]
                type_, rank = type_of(record.type), record.dimensions
            if not 0 <= rank <= MOST_DIMENSIONS:
                raise ValueError("a buffer has too many dimensions")
            self.inputs[name] = Input(name, type_, (Dimension(),) * rank, name in self.buffers)
        return self.inputs[name]

    def parameter(self, name: str) -> Parameter:
        if name not in self.parameters:
            record = self.externals.get(name) or self.declared[name]
            if record.is_buffer:
                raise Unsupported(f"it takes the address of the buffer {name}")
            self.parameters[name] = Parameter(name, type_of(record.type))
        return self.parameters[name]

    def _read_parameter(self, name: str) -> None:
        record = self.declared[name]
        default, *rest = map(self.expr, (record.default, record.estimate, record.min, record.max))
        self.complete_parameter(name, default, *rest)
        if record.has("bits"):  # its current value
            dtype = self.parameters[name].type.dtype
            self.values[name] = np.frombuffer(record.bits.to_bytes(8, "little"), dtype, 1)[0].item()

    def complete_parameter(self, name: str, *parts: Expr | None) -> None:
        """Give a Param its value, estimate, min and max."""
        value, estimate, low, high = parts
        if (known := constant_value(value)) is not None:
            self.values[name] = known
        type_ = self.parameters[name].type
        self.parameters[name] = Parameter(name, type_, constant_value(estimate), low, high)

    def _dimensions(self, buffer: str, func: Record | None, rank: int) -> tuple[Dimension, ...]:
        """The constraints of a buffer, with the estimates of the Func that reads or fills it."""
        constraints = self.declared[buffer].constraints if buffer in self.declared else []
        estimates = {bound.var: bound for bound in func.schedule.estimates} if func else {}
        dimensions = []
        for d in range(rank):
            ends: list[Expr | None] = [None] * 5
            if d < len(constraints):
                parts = ("min", "extent", "stride", "min_estimate", "extent_estimate")
                ends = [self.expr(getattr(constraints[d], part)) for part in parts]
            if func is not None and (bound := estimates.get(func.args[d])):
                ends[3:] = self.expr(bound.min), self.expr(bound.extent)
            dimensions.append(dimension(d, *ends))
        return tuple(dimensions)

    # Funcs

    def _read_funcs(self) -> dict[str, Function]:
        """The outputs and all that they call, under Halide's names, producers first."""
        function = cache(self.function)
        funcs: dict[str, Function] = {}
        for name in producers_first(self.outputs, lambda name: function(name).producers):
            if not all(producer in funcs for producer in function(name).producers):
                raise ValueError("its Funcs call each other in a circle")
            funcs[name] = function(name)
        return funcs

    def function(self, name: str) -> Function:
        record, label = self.records[name], without_counter(name)
        try:
            if record.extern:
                raise Unsupported(f"it is an extern stage, which calls `{record.extern}`")
            definitions = tuple(map(self._definition, (record.pure, *record.updates)))
        except Unsupported as error:
            raise HalideError(
                f"loopc cannot represent the Func {record.name}: {error}. Import the part of the "
                "pipeline that lies before or after it."
            ) from None
        args = tuple(map(self.loop_name, record.args))
        for number, d in enumerate(definitions):
            check_packets(name, d.nodes, walk([d.predicate]), is_update=number > 0)
        marked = (replace(d, args=only_pure_vars_bare(d.args, args)) for d in definitions)
        definitions = tuple(
            settled(name, _predicate_as_select(name, d), is_update=number > 0)
            for number, d in enumerate(marked)
        )
        return Function(name, args, definitions, label * (label in BOUNDARY_SUFFIXES), label=label)

    def _definition(self, record: Record) -> Definition:
        axes = record.schedule.rvars
        self._rvars = {axis.var: self.loop_name(axis.var) for axis in axes}
        definition = Definition(
            tuple(translate(arg, self, coordinate=True) for arg in record.args),
            tuple(translate(value, self) for value in record.values),
            tuple(
                Axis(self._rvars[a.var], translate(a.min, self), translate(a.extent, self))
                for a in axes
            ),
            translate(record.predicate, self) if record.predicate else TRUE,
        )
        self._rvars = {}
        ends = (e for axis in definition.rvars for e in (axis.min, axis.extent))
        if (
            any(e.type != I32 for e in (*definition.args, *ends))
            or definition.predicate.type != BOOL
        ):
            raise ValueError("a definition has the wrong types")
        return definition

    def _check_calls(self) -> None:
        for function in self.raw.values():
            for definition in function.definitions:
                shape = len(definition.args), tuple(value.type for value in definition.values)
                if shape != (len(function.args), function.types) or not function.types:
                    raise ValueError("an update does not fit its Func")
                for e in definition.nodes:
                    if e.op is Op.CALL:
                        callee, element = self.raw[e.value[0]], e.value[1]
                        if len(e.args) != len(callee.args) or e.type != callee.types[element]:
                            raise ValueError("a call does not fit its Func")

    def _name_funcs(self) -> None:
        """A name goes first to an output, and then to the first Func that has it."""
        for name, function in self.raw.items():
            if image := self._image_read_by(function):
                self.names[name] = image
        for name in (*self.outputs, *self.raw):
            label = self.raw[name].label
            if label and label not in self.names.taken and label not in BOUNDARY_SUFFIXES:
                self.names.claim(name, label)
        for name, function in self.raw.items():
            wanted = function.label or "f"
            if function.boundary and (source := next(sources(function), None)):
                wanted = f"{self.names.get(source, source)}_{BOUNDARY_SUFFIXES[wanted]}"
            self.names.claim(name, wanted)

    def _image_read_by(self, function: Function) -> str | None:
        """The input, if this is only Halide's wrapper of one, such as `src_im`."""
        (first, *updates), record = function.definitions, self.records[function.name]
        value = first.values[0]
        if updates or len(first.values) > 1 or value.op not in (Op.READ, Op.CALL):
            return None
        image = value.value if value.op is Op.READ else self.names.get(value.value[0])
        if image is None or value.args != first.args or function.name in self.outputs:
            return None
        if self._scheduled and record.schedule.compute.var:
            return None
        is_lambda = function.label == "lambda" and not record.schedule.wrappers
        return str(image) if is_lambda or function.label == f"{image}_im" else None

    def algorithm(self) -> Algorithm:
        """Call this last: reading a schedule can bring in more Params."""
        functions: dict[str, Function] = {}
        readers: dict[str, Record] = {}  # Halide keeps an input's estimates in its `_im` Func
        for old, function in self.raw.items():
            if (name := self.names[old]) in self.inputs:
                if function.label != "lambda":
                    readers[name] = self.records[old]
                continue
            definitions = tuple(map(self._renamed_definition, function.definitions))
            function = replace(function, name=name, definitions=definitions)
            if old in self.outputs:
                record = self.records[old]
                declared = self._dimensions(record.buffers[0], record, len(function.args))
                function = replace(function, dimensions=declared)
            functions[name] = function
        done: set[str] = set()
        while waiting := [name for name in (*self.inputs, *self.parameters) if name not in done]:
            done.update(waiting)  # a constraint may name an input or Param that nothing else does
            for name in waiting:
                if name in self.inputs:
                    rank = len(self.inputs[name].dimensions)
                    declared = self._dimensions(name, readers.get(name), rank)
                    self.inputs[name] = replace(self.inputs[name], dimensions=declared)
                elif name in self.declared:
                    self._read_parameter(name)
        outputs = tuple(self.names[name] for name in self.outputs)
        return Algorithm(functions, outputs, dict(self.inputs), dict(self.parameters))

    def _renamed_definition(self, old: Definition) -> Definition:
        predicate, *rest = self.renamed(old.predicate, *old.args, *old.values)
        axes = tuple(
            Axis(a.name, self.renamed(a.min)[0], self.renamed(a.extent)[0]) for a in old.rvars
        )
        return Definition(
            tuple(rest[: len(old.args)]), tuple(rest[len(old.args) :]), axes, predicate
        )


def _predicate_as_select(name: str, definition: Definition) -> Definition:
    """`rfactor` can leave a predicate with no RDom to belong to. A select says the same."""
    if definition.rvars or definition.predicate is TRUE:
        return definition
    values = []
    for element, value in enumerate(definition.values):
        old = node(Op.CALL, value.type, definition.args, (name, element))
        values.append(node(Op.SELECT, value.type, (definition.predicate, value, old)))
    return Definition(definition.args, tuple(values))


def constant_value(e: Expr | None) -> Any:
    return None if e is None else evaluate(e)


def dimension(d: int, *ends: Expr | None) -> Dimension:
    """From a min, extent, stride, and estimates of the first two.

    Halide gives every buffer a first stride of 1, which loopc has no need of.
    """
    low, extent, stride, *estimates = ends
    first, count = map(constant_value, estimates)
    estimate = None if first is None or count is None else (first, count)
    return Dimension(low, extent, None if d == 0 and stride is _ONE else stride, estimate)


def _binding(record: Record) -> Binding:
    """The data is a dense copy, whose dimensions Halide has partly sorted by their old strides."""
    dims, dtype = record.dims, type_of(record.type).dtype
    if len(dims) > MOST_DIMENSIONS:
        raise ValueError("a buffer has too many dimensions")
    order, strides = list(range(len(dims))), [dim.stride for dim in dims]
    for end in reversed(range(1, len(dims))):  # Halide's own passes, which do not fully sort
        for at in range(end, 0, -1):
            if strides[order[at - 1]] > strides[order[at]]:
                order[at - 1], order[at] = order[at], order[at - 1]
    order.reverse()
    if any(dim.extent < 0 for dim in dims):
        raise ValueError("a buffer has a negative extent")
    stored = record.data.view(dtype).reshape([dims[d].extent for d in order])
    array = stored.transpose([order.index(d) for d in reversed(range(len(dims)))])
    return Binding(array.copy(order="K"), tuple(dim.min for dim in dims))
