"""Ways to get a case's answer, and to compare two answers."""

import numpy as np

import loopc
from loopc.ir.snapshot import snapshot
from loopc.runtime.memory import poisoned
from loopc.schedule.plain import plain_schedule
from support.generator import laid_out
from support.guarded import guarded


def run(out, case, schedule, target):
    return run_plan(loopc.lower(out, case.sizes, schedule, target=target), case.seed)


def run_plan(plan, seed):
    return run_kernel(plan.compile(), plan._regions, seed)


def run_kernel(kernel, regions, seed, inputs=None):
    """The outputs as a flat list, computed into guarded and poisoned arrays."""
    plan, sizes = kernel.plan, list(regions) if len(regions) > 1 else regions[0]
    algorithm, rng, arrays = plan._snapshot.algorithm, np.random.default_rng(seed), []
    for name, region in zip(algorithm.outputs, regions, strict=True):
        function = algorithm.functions[name]
        for type_ in function.types:
            array = np.empty([n for _, n in reversed(region)], type_.dtype)
            if any(dimension.stride for dimension in function.dimensions):  # interleaved
                arrays.append(np.moveaxis(guarded(np.moveaxis(array, 0, -1)), -1, 0))
            else:
                arrays.append(laid_out(array, rng))
    with poisoned():
        for _ in range(2 if plan._made.program.memoized else 1):  # the second uses what was kept
            for array in arrays:
                array[...] = 77
            kernel(inputs, sizes=sizes, out=arrays if len(arrays) > 1 else arrays[0])
    return arrays


def difference(actual, expected, *, signed_zeros=True):
    """Where two lists of arrays first differ, or None. Any NaN equals any other."""
    for number, (a, b) in enumerate(zip(actual, expected, strict=True)):
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            return f"output {number} is {a.dtype}{a.shape}, not {b.dtype}{b.shape}"
        if a.dtype.name == "bfloat16":
            a, b = a.astype(np.float32), b.astype(np.float32)
        same = a == b
        if a.dtype.kind == "f":
            same = (same & (np.signbit(a) == np.signbit(b)) if signed_zeros else same) | (
                np.isnan(a) & np.isnan(b)
            )
        if not same.all():
            at = tuple(int(n) for n in np.argwhere(~same)[0])
            where = f"{np.sum(~same)} of {a.size} points, first at offset {list(at[::-1])}"
            return f"output {number} differs at {where}: {a[at]}, not {b[at]}"
    return None


def for_halide(array):
    """Halide knows 64-bit integers only as C's `long long`."""
    return array.view({"l": "q", "L": "Q"}.get(array.dtype.char, array.dtype))


def run_halide(case):
    """Halide's outputs, or None if it refuses: its bounds are sometimes looser than ours."""
    import halide

    def buffer(array, mins):
        array = for_halide(array)
        made = halide.Buffer(array) if array.ndim else halide.Buffer(array[None]).sliced(0, 0)
        made.set_min(list(mins))
        return made

    try:
        names = case.define(halide)
    except (halide.HalideError, TypeError):
        return None
    taken = snapshot(case.build())
    algorithm = taken.algorithm
    dense = {name: np.array(binding.array, order="C") for name, binding in taken.inputs.items()}
    for name, array in dense.items():
        names[name].set(buffer(array, taken.inputs[name].mins))
    for directive in plain_schedule(algorithm).directives:
        if directive.stage.func in names:
            names[directive.stage.func].compute_root()
    outputs = [
        (np.zeros([n for _, n in reversed(region)], type_.dtype), [low for low, _ in region])
        for name, region in zip(algorithm.outputs, case.regions, strict=True)
        for type_ in algorithm.functions[name].types
    ]
    try:
        target = halide.get_host_target().with_feature(halide.TargetFeature.StrictFloat)
        names["out"].realize([buffer(*output) for output in outputs], target)
    except halide.HalideError:
        return None
    return [array for array, _ in outputs]
