"""What `realize` and its like do. Each Func or Pipeline keeps its code until it changes.

`lang.running` imports this module lazily, and uses the layers above `lang` only through it.
"""

import weakref
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from loopc.api.arguments import declared_range
from loopc.api.plan import Plan, lower
from loopc.api.runner import Runner
from loopc.ir.algorithm import Algorithm, Dimension
from loopc.ir.directives import Directive
from loopc.ir.expr import evaluate, walk
from loopc.ir.ops import Op
from loopc.ir.snapshot import Binding, snapshot
from loopc.ir.target import Target, as_target
from loopc.ir.text import show_block
from loopc.lang.capture import capture as capture
from loopc.lang.capture import current_bindings
from loopc.lang.capture import take_snapshot as take_snapshot
from loopc.lang.restore import replace_directives as replace_directives
from loopc.runtime.resources import default_cores
from loopc.schedule.resolve import resolve

_NOMINAL_EXTENT = 256  # for showing a pipeline that has never been given sizes


@dataclass
class _Cached:
    algorithm: Algorithm
    directives: tuple[Directive, ...]
    runner: Runner


_kept: weakref.WeakKeyDictionary[Any, _Cached] = weakref.WeakKeyDictionary()


def _runner(out: Any, target: Target | str | None) -> Runner:
    """As in Halide, a target once given holds until the pipeline changes."""
    now, cached = capture(out), _kept.get(out)
    if (
        cached is None
        or cached.algorithm is not now.algorithm
        or (cached.directives is not now.directives and cached.directives != now.directives)
        or (
            target not in (None, cached.runner.target) and as_target(target) != cached.runner.target
        )
    ):
        resolved = resolve(now.algorithm, now.directives)
        runner = Runner(resolved, as_target(target), default_cores())
        cached = _kept[out] = _Cached(now.algorithm, now.directives, runner)
    cached.directives = now.directives
    return cached.runner


def realize(out: Any, request: Any, target: Target | str | None = None) -> list[Binding]:
    """Fill a Binding for each element of each output: those given, or new ones of given sizes."""
    runner = _runner(out, target)
    inputs, parameters = current_bindings(out)
    if isinstance(request, list) and request and isinstance(request[0], Binding):
        outputs = request
    else:
        outputs = runner.new_outputs(runner.regions(request), inputs, parameters)
    runner.run(inputs, parameters, outputs)
    return outputs


def compile_jit(out: Any, target: Target | str | None = None) -> Runner:
    """Check the schedule and fix the target. Code needs sizes, so the first run generates it."""
    runner = _runner(out, target)
    _ = runner.target.machine  # raises for a target that has no code generator
    return runner


def input_regions(out: Any, sizes: Any, target: Target | str | None = None) -> dict[str, Binding]:
    """Zeros over the region that these sizes need, for each input that has no array."""
    taken = snapshot(out)
    sources = {
        name: replace(
            source, dimensions=tuple(replace(d, estimate=None) for d in source.dimensions)
        )
        for name, source in taken.algorithm.inputs.items()
    }
    bare = replace(taken, algorithm=replace(taken.algorithm, inputs=sources))
    layouts = lower(bare, sizes, target=as_target(target))._program.sizes.inputs
    return {
        name: Binding(np.zeros(layouts[name].extents[::-1], source.type.dtype), layouts[name].mins)
        for name, source in sources.items()
        if name not in taken.inputs
    }


def host_supports_target_device(target: Target | str) -> bool:
    """Whether this machine can run what is compiled for a target."""
    chosen = as_target(target)
    if not chosen.supported() or chosen._missing_here():
        return False
    if chosen.gpu is None:
        return True
    from loopc.runtime.gpu.executable import device_name

    return device_name(chosen.gpu) is not None


def _plan_to_show(out: Any, target: Target | str | None) -> Plan:
    """At the sizes last realized; else at those declared or estimated; else at nominal ones."""
    runner, taken = _runner(out, target), snapshot(out)
    algorithm = taken.algorithm
    sizes = []
    for name in algorithm.outputs:
        if runner.latest is not None:
            layout = runner.latest.program.sizes.outputs[name][0]
            sizes.append(list(zip(layout.mins, layout.extents, strict=True)))
            continue
        function = algorithm.functions[name]
        ranges = dict(zip(function.args, map(declared_range, function.dimensions), strict=False))
        for bound in runner.resolved.funcs[name].bounds:
            if bound.extent is not None:
                ranges[bound.var] = declared_range(Dimension(bound.min, bound.extent))
        sizes.append([ranges.get(var) or (0, _NOMINAL_EXTENT) for var in function.args])
    # Data matters here only through the shapes that the algorithm asks for.
    definitions = [d for f in algorithm.functions.values() for d in f.definitions]
    nodes = [e for d in definitions for e in d.nodes]
    nodes += walk(e for d in definitions for axis in d.rvars for e in (axis.min, axis.extent))
    asked = {e.value[0] for e in nodes if e.op is Op.SHAPE}
    inputs = {n: b for n, b in taken.inputs.items() if n in asked or runner.latest is not None}
    for name, source in algorithm.inputs.items():
        if name in asked and name not in inputs:
            region = [declared_range(d) or (0, _NOMINAL_EXTENT) for d in source.dimensions]
            shape = [extent for _, extent in reversed(region)]
            array = np.zeros(shape, source.type.dtype)  # its pages are never touched
            inputs[name] = Binding(array, tuple(low for low, _ in region))
    values = {
        name: (p.min is not None and evaluate(p.min)) or 1
        for name, p in algorithm.parameters.items()
        if p.estimate is None and name not in taken.parameters
    }
    # A GPU schedule is shown even before it has been given a GPU target.
    on_gpu = any(directive.name.startswith("gpu") for directive in taken.directives)
    shown = "host-cuda" if on_gpu and target is None and not runner.target.gpu else runner.target
    return lower(replace(taken, inputs=inputs), sizes, inputs=values, target=shown)


def loop_nest_text(out: Any) -> str:
    return str(_plan_to_show(out, None).loop_nest)


def lowered_text(out: Any, target: Target | str | None = None) -> str:
    return show_block(_plan_to_show(out, target)._program.steps)


def compile_to(out: Any, paths: Any, arguments: Any, name: str, targets: Any) -> None:
    from loopc.api import compile_to  # loads LLVM

    compile_to.compile_to(out, paths, arguments, name, targets)
