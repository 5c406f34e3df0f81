"""From the user's objects to an Algorithm and its directives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from loopc.ir import algorithm as ir
from loopc.ir.directives import Directive
from loopc.ir.errors import HalideError
from loopc.ir.expr import Expr as Node
from loopc.ir.expr import evaluate
from loopc.ir.ops import Op
from loopc.ir.snapshot import Binding, Snapshot, not_a_pipeline
from loopc.lang.buffer import Buffer
from loopc.lang.capture_directives import capture_directives, leaves
from loopc.lang.convert import freeze_alone, freeze_one, mentions
from loopc.lang.expr import Expr, describe, walk
from loopc.lang.func import Func
from loopc.lang.naming import NameTable, producers_first
from loopc.lang.parameters import ImageParam, Param
from loopc.lang.pipeline import Pipeline
from loopc.lang.recording import Named, epoch
from loopc.lang.shapes import Declared


@dataclass(frozen=True, eq=False)
class Capture:
    """A Snapshot without its data. A Func or Pipeline caches it until the next epoch."""

    epoch: int
    algorithm: ir.Algorithm
    directives: tuple[Directive, ...]
    names: NameTable  # also of the Funcs that directives make
    images: dict[str, Buffer | ImageParam]
    params: dict[str, Param]


def take_snapshot(out: Any) -> Snapshot:
    cached = capture(out)
    interface = out._interface if isinstance(out, Pipeline) else None
    return Snapshot(cached.algorithm, cached.directives, *current_bindings(out), interface)


def current_bindings(out: Any) -> tuple[dict[str, Binding], dict[str, int | float]]:
    cached, inputs = capture(out), {}
    for name, image in cached.images.items():
        buffer = image if isinstance(image, Buffer) else image._buffer
        if buffer is not None:
            inputs[name] = buffer.binding
    return inputs, {name: p._value for name, p in cached.params.items() if p._value is not None}


def capture(out: Any, *, directives: bool = True) -> Capture:
    if not isinstance(out, Func | Pipeline):
        raise not_a_pipeline(out)
    cached: Capture | None = out._captured
    now = epoch()
    if cached is not None and cached.epoch == now and directives:
        return cached
    outputs = [f._callee() for f in (out._outputs if isinstance(out, Pipeline) else [out])]
    if not outputs:
        raise HalideError("This Pipeline has no outputs. Make it with Pipeline([f, g]).")
    requirements = out._requirements if isinstance(out, Pipeline) else []
    funcs = producers_first(outputs, Func._producers)
    sources, unnamed = _gather(funcs, outputs, requirements)
    updates = (ir.StageId(f._name, n) for f in funcs for n in range(1, len(f._definitions)))
    names = NameTable(map(str, updates))  # no Func may be called "f.update(0)"
    names.claim_all([*sources, *funcs])
    if unnamed:
        names.number_variables(unnamed, {var.name() for f in funcs for var in f._vars})
    images = {names[s]: s for s in sources if isinstance(s, Buffer | ImageParam)}
    params = {names[s]: s for s in sources if isinstance(s, Param)}
    algorithm = ir.Algorithm(
        {names[f]: _function(f, names) for f in funcs},
        tuple(names[f] for f in outputs),
        {name: _input(image, names) for name, image in images.items()},
        {name: _parameter(param, names) for name, param in params.items()},
        tuple(freeze_one(e, names) for e in requirements),
    )
    if cached is not None and _parts(cached.algorithm) == _parts(algorithm):
        algorithm = cached.algorithm  # so that what others cached about it stays valid
    if not directives:
        return Capture(now, algorithm, (), names, images, params)
    entries = [entry for thing in (*sources, *funcs) for entry in thing._recorded]
    named = tuple(capture_directives(entries, names, outputs))
    out._captured = cached = Capture(now, algorithm, named, names, images, params)
    return cached


def _parts(a: ir.Algorithm) -> tuple[Any, ...]:
    return list(a.functions.items()), a.outputs, a.inputs, a.parameters, a.requirements


def _other_expressions(thing: Named) -> Iterable[Expr]:
    """The constraints, limits and factors of a Func or input, which may bring in more Params."""
    for entry in thing._recorded:
        yield from (leaf for leaf in leaves(entry.args) if isinstance(leaf, Expr))
    if isinstance(thing, Func):
        yield from thing._spare_params
    if isinstance(thing, Param):
        yield from thing._limits.values()
    elif isinstance(thing, Func | ImageParam):
        for declared in thing._declared:
            yield from declared.constraints.values()


def _gather(
    funcs: Sequence[Func], outputs: Sequence[Func], requirements: Sequence[Expr]
) -> tuple[list[Named], list[str]]:
    """The inputs and Params of a pipeline, and its unnamed variables."""
    found = dict.fromkeys(m for f in funcs for d in f._definitions for m in d.mentions)
    shaped = [owner for f in funcs for d in f._definitions for owner in d.shaped]
    pending: list[Named] = [*funcs, *(m for m in found if not isinstance(m, str | Func))]
    exprs = list(requirements)
    while pending or exprs:
        nodes = walk([*exprs, *(e for thing in pending for e in _other_expressions(thing))])
        shaped += [e.value[0] for e in nodes if e.op is Op.SHAPE]
        pending = [m for m in mentions(nodes) if m not in found and not isinstance(m, Func)]
        exprs = []
        found.update(dict.fromkeys(pending))
    for owner in shaped:
        if isinstance(owner, Func) and owner not in outputs:
            raise HalideError(
                f"The shape of {owner.name()}.output_buffer() is used, but {owner.name()} is not "
                "an output of this pipeline. Use a Param for that size."
            )
    sources = [m for m in found if not isinstance(m, str | Func)]
    return sources, [m for m in found if isinstance(m, str)]


def _estimate(e: Expr) -> int:
    """An estimate may be written in terms of Params that have estimates themselves."""
    if e.op is Op.CONST:
        return int(e.value)
    frozen, things = freeze_alone(e)

    def estimate_of(leaf: Node) -> Any:
        if leaf.op is Op.PARAM:
            param = things[leaf.value]
            return param._value if param._estimate is None else param._estimate
        name, index, part = leaf.value
        given = getattr(things[name], "_declared", None)
        pair = given[index].estimate if given and part != "stride" else None
        return pair[part == "extent"].value if pair else None

    value = evaluate(frozen, estimate_of)
    if not isinstance(value, int):
        raise HalideError(f"The estimate {describe(e)} has no value. Give a number instead.")
    return value


def _dimensions(declared: Sequence[Declared], names: NameTable) -> tuple[ir.Dimension, ...]:
    return tuple(
        ir.Dimension(
            estimate=d.estimate and (_estimate(d.estimate[0]), _estimate(d.estimate[1])),
            any_stride=d.any_stride,
            **{part: freeze_one(e, names) for part, e in d.constraints.items()},
        )
        for d in declared
    )


def _function(func: Func, names: NameTable) -> ir.Function:
    definitions = tuple([definition.freeze(names) for definition in func._definitions])
    args = tuple([arg.value for arg in definitions[0].args])
    declared = any(d.constraints or d.estimate for d in func._declared)
    dimensions = _dimensions(func._declared, names) if declared else ()
    label = func._given_name or ("" if func._name == "f" else func._name)
    label = label if func._label is None else func._label
    return ir.Function(names[func], args, definitions, func._boundary, dimensions, label)


def _input(image: Buffer | ImageParam, names: NameTable) -> ir.Input:
    if isinstance(image, Buffer):
        return ir.Input(names[image], image._scalar, (ir.Dimension(),) * image.dimensions(), True)
    dimensions = _dimensions(image._declared, names)
    return ir.Input(names[image], image._scalar, dimensions, trace_loads=image._traced)


def _parameter(param: Param, names: NameTable) -> ir.Parameter:
    limits = {end: freeze_one(e, names) for end, e in param._limits.items()}
    return ir.Parameter(names[param], param._scalar, param._estimate, **limits)
