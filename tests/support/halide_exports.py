"""Run a random case's export on Halide at several sizes, against loopc's plain schedule.

python -m support.halide_exports stencil|random FIRST_SEED LAST_SEED
"""

import contextlib
import inspect
import multiprocessing
import os
import random
import re
import signal
import sys
from collections import Counter
from dataclasses import replace
from unittest import mock

import halide
import numpy as np

import loopc
from loopc.interop import adapting
from loopc.ir.snapshot import snapshot
from loopc.schedule.plain import plain_schedule
from support.fuzz.judges import difference, for_halide
from support.generator import Case, random_case
from support.random_schedules import Scheduler

COORDINATES = [*["{} + 1", "{} - 2", "{}"] * 3, "2 * {}", "{} // 2", "5 - {}", "hl.clamp({}, 0, 6)"]


def stencil_case(seed):
    """A chain with no boundary condition, so that Halide refuses one point too many."""
    rng = random.Random(f"stencil {seed}")
    lines = ['x, y = hl.vars("x y")', 'f0 = hl.ImageParam(hl.Int(32), 2, "f0")']
    for n in range(1, last := rng.randint(3, 5)):
        shape = [rng.choice(COORDINATES).format(var) for var in rng.choice(["xy"] * 7 + ["yx"])]
        moved = ", ".join(f"{c} + {rng.randint(0, 2)}" for c in shape)
        lines.append(f'f{n} = hl.Func("f{n}")')
        lines.append(f"f{n}[x, y] = f{n - 1}[{', '.join(shape)}] * 3 + f{n - 1}[{moved}]")
        if rng.random() < 0.2:
            lines.append(f'r{n} = hl.RDom([(0, 3)], "r{n}")')
            lines.append(f"f{n}[x, y] += f{n - 1}[x + r{n}.x, y]")
    region = tuple((rng.randint(-3, 3), rng.randint(17, 70)) for _ in "xy")
    case = Case(seed, (*lines, f"out = f{last - 1}"), {}, (region,), exact=True)
    scheduler = Scheduler(rng, snapshot(case.define()["out"]).algorithm, case.regions)
    return replace(case, directives=tuple(scheduler.write()))


def resized(case, extent_of):
    regions = (tuple((low, extent_of(n)) for low, n in region) for region in case.regions)
    return replace(case, regions=tuple(regions))


def _at_least(case, least):
    """Right at the limits that an export's header states, if it has one output."""
    algorithm = snapshot(case.define()["out"]).algorithm
    if len(case.regions) > 1:
        return case
    spans = zip(algorithm.functions[algorithm.outputs[0]].args, case.regions[0], strict=True)
    region = tuple(
        (low, max((int(n) for each, n in least if each == var), default=extent))
        for var, (low, extent) in spans
    )
    return replace(case, regions=(region,))


def _source(case, promise=False):
    least = case.sizes if promise else None
    given = case.build(), case.sizes, case.schedule
    return loopc.export(*given, format="halide", algorithm=True, min_sizes=least)


def _with_every_guard(case):
    def every_dimension(resolved):
        return {(name, var) for name, f in resolved.algorithm.functions.items() for var in f.args}

    with (
        mock.patch.object(adapting, "exact_dimensions", every_dimension),
        mock.patch.object(adapting.Adapted, "_needs_to_shift", return_value=None),
    ):
        return _source(case)


def _pipeline(source):
    exec(source, module := {})
    out, arguments = module["define"]()
    names = list(inspect.signature(module["apply_schedule"]).parameters)[1:]
    module["apply_schedule"](out, *(arguments[name] for name in names))
    return out, arguments


def outcomes(case, *, promise):
    """By size: "right", "refused: ...", "wrong: ..." or, if guards fail too, "not for Halide".

    It is empty if the export drops no guard. The promise is of the case's own sizes, so only an
    export without one is run below them.
    """
    case = replace(case, directives=tuple(d for d in case.directives if d.name != "memoize"))
    try:
        source, guarded = _source(case, promise), _with_every_guard(case)
    except loopc.HalideError:
        return {}
    if source == guarded or (promise and source == _source(case)):
        return {}
    sizes = {"at": case}
    if "must have min" not in source and "multiple of" not in source:
        sizes["above"] = resized(case, lambda n: n + 3)
        least = re.findall(r"along (\w+) must be at least (\d+)", source)
        least += [pair[::-1] for pair in re.findall(r"(\d+) along (\w+) of", source)]
        sizes["least"] = _at_least(case, least)
        if "must be" not in source:
            sizes["below"] = resized(case, lambda n: max(n // 2, 1))
            sizes["one"] = resized(case, lambda n: 1)
    try:
        baseline = _pipeline(guarded)
    except halide.HalideError:
        return {"at": "not for Halide"}
    found, pipeline = {}, _pipeline(source)
    for name, sized in sizes.items():
        with contextlib.suppress(loopc.HalideError):  # not every algorithm suits every size
            found[name] = _outcome(sized, *pipeline)
            if found[name] != "right" and _outcome(sized, *baseline) != "right":
                return found | {name: "not for Halide"}
    return found


def _buffer(array, mins):
    array = for_halide(array)
    made = halide.Buffer(array) if array.ndim else halide.Buffer(array[None]).sliced(0, 0)
    made.set_min(list(mins))
    return made


def _outcome(case, out, arguments):
    taken = snapshot(case.build())
    expected = loopc.lower(taken, case.sizes, plain_schedule(taken.algorithm)).compile()()
    expected = list(expected) if isinstance(expected, tuple) else [expected]
    dense = {name: np.array(given.array, order="C") for name, given in taken.inputs.items()}
    for name, argument in arguments.items():
        given = taken.inputs.get(name)
        argument.set(_buffer(dense[name], given.mins) if given else taken.parameters[name])
    functions = map(taken.algorithm.functions.get, taken.algorithm.outputs)
    regions = [r for f, r in zip(functions, case.regions, strict=True) for _ in f.types]
    actual = [np.zeros_like(array) for array in expected]
    buffers = [_buffer(a, [low for low, _ in r]) for a, r in zip(actual, regions, strict=True)]
    try:
        out.realize(
            buffers, halide.get_host_target().with_feature(halide.TargetFeature.StrictFloat)
        )
    except halide.HalideError as error:
        return f"refused: {str(error).strip()[:200]}"
    wrong = case.exact and difference(actual, expected, signed_zeros=False)
    return f"wrong: {wrong}" if wrong else "right"


def main(kind, first, last):
    """Each seed has a process of its own, since Halide may abort."""
    counts, make = Counter(), stencil_case if kind == "stencil" else random_case
    for seed in range(int(first), int(last)):
        ours, theirs = multiprocessing.Pipe()
        if not (child := os.fork()):
            signal.alarm(60)
            try:
                theirs.send([outcomes(make(seed), promise=p) for p in (False, True)])
            except Exception as error:
                theirs.send([{"at": f"raised: {error!r}"[:200]}])
            os._exit(0)
        status = os.waitpid(child, 0)[1]
        found = [{"at": signal.strsignal(os.WTERMSIG(status))}] if status else ours.recv()
        for promise, each in enumerate(found):
            for size, outcome in each.items():
                counts[outcome.partition(":")[0]] += 1
                if outcome not in ("right", "not for Halide"):
                    print(seed, "promised" * promise, size, outcome, flush=True)
        if seed % 20 == 19 or seed == int(last) - 1:
            print(f"up to {seed}:", dict(counts), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
