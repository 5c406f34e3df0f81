"""Code for any size: which parts of the layouts vary, and whether given arrays fit the result."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from loopc.api import layouts
from loopc.api.arguments import declared_range
from loopc.ir import build
from loopc.ir.algorithm import Algorithm, Dimension, StageId
from loopc.ir.errors import HalideError, ScheduleError
from loopc.ir.expr import TRUE, Expr, evaluate, node, walk
from loopc.ir.layout import SHAPE_FIELDS, Layout, Region, Sizes
from loopc.ir.ops import Op
from loopc.ir.program import Program, Role
from loopc.ir.snapshot import Snapshot
from loopc.ir.strides import SHUFFLED_STRIDE
from loopc.ir.symbols import GIVEN_RANGES, Let, SymbolId, message, run_prologue
from loopc.ir.target import Target
from loopc.ir.types import BOOL
from loopc.lowering.driver import lower_resolved
from loopc.lowering.tree import Lowered
from loopc.schedule import branches, factors
from loopc.schedule.resolve import in_branches, specialized
from loopc.schedule.resolved import Resolved

#: An extent up to this, as of the channels of an image, is part of the code.
MOST_FIXED = 4
#: Each combination of `specialize` branches is a program of its own.
MOST_VARIANTS = 64
#: Where there are no typical sizes. Inputs are the larger, so that they hold what is read.
_NOMINAL_OUTPUT, _NOMINAL_INPUT = (0, 1 << 10), (0, 1 << 14)


class Variant(NamedTuple):
    condition: Expr  # over SHAPE and PARAM nodes
    program: Program


def lower_any_size(resolved: Resolved, sizes: Sizes, target: Target) -> Lowered:
    """For the specializations that hold at the typical `sizes`, which it must accept."""
    try:
        typical = _completed(resolved.algorithm, sizes)
        varying = _varying(resolved, typical, guessed=typical.inputs.keys() - sizes.inputs.keys())
        lowered = _lowered(specialized(resolved, typical), typical, varying, target)
        values = _given(lowered.program, typical) or {}
        if not typical.nominal and (failed := run_prologue(lowered.program.prologue, values)):
            raise HalideError(message(failed.parts, values))
    except HalideError as error:
        if typical.nominal or target.gpu is not None:
            raise
        lower_resolved(specialized(resolved, sizes), sizes, target)  # its error is the plainer
        raise ScheduleError(f"{error}\nCode for just these sizes has no such trouble.") from None
    return lowered


def variants(
    taken: Snapshot,
    resolved: Resolved,
    sizes: Sizes | None,
    target: Target,
    embedded: Collection[str] = (),
) -> list[Variant]:
    """A program for each combination of `specialize` branches. The first that holds is the one.

    With no `sizes` it is as in Halide: only what is declared is fixed, and the first stride is 1.
    The inputs in `embedded` keep their layouts.
    """
    algorithm = resolved.algorithm
    if sizes is None:
        regions = tuple(_nominal_region(resolved, name) for name in algorithm.outputs)
        arrays = {name: taken.inputs[name] for name in embedded}
        planned = layouts.planned_sizes(algorithm, regions, arrays, taken.parameters)
        typical = replace(_completed(algorithm, planned), nominal=True)
        guessed = {*typical.inputs, *typical.outputs}
    else:
        typical = _completed(algorithm, sizes)
        guessed = typical.inputs.keys() - sizes.inputs.keys()
    varying = {i for i in _varying(resolved, typical, guessed) if i.name not in embedded}
    made = []
    for tests in _outcomes(resolved):
        own = in_branches(resolved, tests)
        met = (e for stage in _tests_of(own) for e, holds in stage if holds)
        condition = TRUE
        for e in met:
            condition = e if condition is TRUE else node(Op.AND, BOOL, (condition, e))
        made.append(Variant(condition, _lowered(own, typical, varying, target).program))
    return made


def _outcomes(resolved: Resolved) -> Iterator[dict[StageId, branches.Tests]]:
    each = branches.outcomes(resolved.source[1]) if resolved.source else {}
    if (count := math.prod(map(len, each.values()))) > MOST_VARIANTS:
        raise ScheduleError(
            f"The specializations of {', '.join(map(str, each))} make {count:,} combinations, and "
            f"a library may hold {MOST_VARIANTS}. Specialize fewer stages."
        )
    for chosen in product(*each.values()):
        tests = [pair for own in chosen for pair in own]
        if len(dict(tests)) == len(set(tests)):  # no condition both holds and fails
            yield dict(zip(each, chosen, strict=True))


def _tests_of(resolved: Resolved) -> list[branches.Tests]:
    return [stage.tests for func in resolved.funcs.values() for stage in func.stages]


def _lowered(
    resolved: Resolved, typical: Sizes, varying: Collection[SymbolId], target: Target
) -> Lowered:
    """Under `specialize(src.dim(0).stride() == 1)`, that stride is a constant."""
    if target.gpu is not None:
        raise HalideError(f"Code for any size is for CPUs, not {target}. Leave any_size out.")
    equal = {}
    for condition in (e for tests in _tests_of(resolved) for e, holds in tests if holds):
        for test in build.conjuncts(condition):
            if test.op is Op.EQ and [arg.op for arg in test.args] == [Op.SHAPE, Op.CONST]:
                name, dimension, field = test.args[0].value
                equal[SymbolId(name, field, dimension)] = test.args[1].value
    inputs, outputs = dict(typical.inputs), dict(typical.outputs)
    for (name, field, dimension, *_), value in equal.items():
        if name in inputs:
            inputs[name] = _with(inputs[name], field, dimension, value)
        else:
            own = range(1 if field == "stride" else len(outputs[name]))
            outputs[name] = tuple(
                _with(layout, field, dimension, value) if element in own else layout
                for element, layout in enumerate(outputs[name])
            )
    sizes = replace(typical, inputs=inputs, outputs=outputs, varying=frozenset(varying) - {*equal})
    return lower_resolved(resolved, sizes, target)


def _with(layout: Layout, field: str, dimension: int, value: int) -> Layout:
    parts = [list(part) for part in layout]
    parts[SHAPE_FIELDS.index(field)][dimension] = value
    return Layout(*map(tuple, parts))


def _nominal_region(resolved: Resolved, name: str) -> Region:
    function = resolved.algorithm.functions[name]
    return _nominal(_dimensions(resolved, name, len(function.args)), _NOMINAL_OUTPUT)


def _nominal(dimensions: Collection[Dimension], default: tuple[int, int]) -> Region:
    def side(d: Dimension) -> tuple[int, int]:
        declared = map(_constant, (d.min, d.extent))
        pairs = zip(declared, declared_range(d) or default, strict=True)
        low, extent = (guess if value is None else value for value, guess in pairs)
        return low, extent

    return tuple(map(side, dimensions))


def _constant(e: Expr | None) -> int | None:
    return None if e is None else evaluate(e)


def _dimensions(resolved: Resolved, name: str, rank: int) -> list[Dimension]:
    """What is declared of an input or output. `bound` declares an output's region too."""
    algorithm = resolved.algorithm
    if name in algorithm.inputs:
        return list(algorithm.inputs[name].dimensions)
    function = algorithm.functions[name]
    found = list(function.dimensions or [Dimension()] * rank)
    for bound in resolved.funcs[name].bounds:
        own = found[d := function.args.index(bound.var)]
        found[d] = replace(own, min=own.min or bound.min, extent=own.extent or bound.extent)
    return found


def _completed(algorithm: Algorithm, sizes: Sizes) -> Sizes:
    """With nominal layouts and values for the inputs and Params that have none."""
    values = {name: _constant(p.min) or 1 for name, p in algorithm.parameters.items()}
    whole = replace(sizes, inputs=dict(sizes.inputs), parameters={**values, **sizes.parameters})
    inputs = {
        name: sizes.inputs.get(name)
        or layouts.declared_layout(name, own, _nominal(own, _NOMINAL_INPUT), whole)
        for name, source in algorithm.inputs.items()
        for own in [source.dimensions]
    }
    return replace(whole, inputs=inputs, nominal=len(inputs) > len(sizes.inputs))


def _varying(resolved: Resolved, typical: Sizes, guessed: Collection[str]) -> set[SymbolId]:
    """Of an array in `guessed`, only what is declared stays fixed, and the first stride."""
    arrays = [(name, 0, layout) for name, layout in typical.inputs.items()]
    arrays += [(n, *pair) for n, own in typical.outputs.items() for pair in enumerate(own)]
    found = set()
    for name, element, layout in arrays:
        declared = _dimensions(resolved, name, len(layout.extents))
        small = [n <= MOST_FIXED and name not in guessed for n in layout.extents]
        inner = _innermost(layout, small)
        if name in guessed:
            inner = {0} if declared and not declared[0].any_stride else set()
        for d, dimension in enumerate(declared):
            for field, values in zip(SHAPE_FIELDS, layout, strict=True):
                lo, hi = GIVEN_RANGES[field]
                kept = d in inner if field == "stride" else small[d]
                is_declared = _constant(getattr(dimension, field)) == values[d]
                if not kept and not is_declared and lo <= values[d] <= hi:
                    found.add(SymbolId(name, field, d, element * (field == "stride")))
    return found


def _innermost(layout: Layout, small: list[bool]) -> set[int]:
    """The dimension of least stride, and that of the pixels if it holds interleaved channels."""
    order = sorted(range(len(small)), key=lambda d: abs(layout.strides[d]) or math.inf)
    if order[1:] and small[order[0]] and not small[order[1]]:
        return set(order[: 1 + (abs(layout.strides[order[1]]) <= SHUFFLED_STRIDE)])
    return set(order[:1])


def _given(program: Program, sizes: Sizes) -> dict[Any, Any] | None:
    """The Params and the symbols that arrays give. None if an array does not fit the code."""
    values: dict[Any, Any] = dict(sizes.parameters)
    for storage in (s for s in program.storages if s.role in (Role.INPUT, Role.OUTPUT)):
        name = storage.name
        own = sizes.inputs[name] if storage.role is Role.INPUT else sizes.outputs[name]
        layout = own if isinstance(own, Layout) else own[storage.element]
        shape = storage.mins, storage.extent_exprs, storage.stride_exprs
        for field, exprs, actual in zip(SHAPE_FIELDS, shape, layout, strict=True):
            for e, value, extent in zip(exprs, actual, layout.extents, strict=True):
                if not e.lo <= value <= e.hi and (field != "stride" or extent > 1):
                    return None
                if e.op is Op.SYMBOL:
                    values[e.value.id] = value
    return values


def symbol_values(program: Program, sizes: Sizes) -> Mapping[Any, Any] | None:
    """The value of every symbol for some arrays and Params. None if the code is not for them."""
    values = _given(program, sizes)
    return None if values is None or run_prologue(program.prologue, values) else values


def deciding_parameters(resolved: Resolved, program: Program) -> set[str]:
    """The Params on which the choice of a program, or the value of a symbol, depends."""
    roots = [line.value if isinstance(line, Let) else line.condition for line in program.prologue]
    if resolved.source:
        algorithm, directives = resolved.source
        conditions = (branch[-1] for _, branch in branches.all_branches(directives))
        roots += (factors.bind(e, algorithm, BOOL) for e in conditions)
    return {e.value for e in walk(roots) if e.op is Op.ARG or e.op is Op.PARAM}
