"""What an export's guards cost on Halide: its time over that of the same directives as written.

    python benchmarks/export_guards.py PIPELINE.py SCHEDULE.sched --sizes 2592 1944 3

PIPELINE.py defines `build(hl)`, which returns the output Func and a list of its ImageParams and
Params, and `data()`, which returns the arrays by name. All variants are compiled for any size.
"""

import argparse
import os
import runpy
import time
from pathlib import Path

import halide
import numpy as np

import loopc
from loopc.api.export import export_request
from loopc.interop.dialects import Python
from loopc.interop.exporting import python_functions
from loopc.interop.schedule_code import ScheduleCode
from loopc.runtime import comparison


def unguarded(plan):
    """Source that applies the plan's own directives, and only the bounds that Halide insists on."""
    algorithm, own = plan._snapshot.algorithm, plan.schedule.directives
    adapted = export_request(plan).adapted().directives
    bounds = [d for d in adapted if d.name == "bound" and d not in own]
    directives = loopc.Schedule([*own, *bounds]).directives
    code = ScheduleCode(algorithm, directives, Python(), as_written=True)
    return "\n".join(["import re", "import halide as hl", *python_functions(code)])


def compiled(pipeline, source, arrays, output):
    """A function that runs Halide's code so many times, and the seconds that it took to compile."""
    out, arguments = pipeline["build"](halide)
    for argument in arguments:
        if isinstance(argument, halide.ImageParam):
            argument.set(arrays[argument.name().partition("$")[0]])
    exec(source, names := {})
    names["apply_schedule"](out)
    start = time.process_time()
    out.compile_jit()

    def run(repeats):
        for _ in range(repeats):
            out.realize(output)

    return run, time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pipeline")
    parser.add_argument("schedule", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", required=True)
    parser.add_argument("--min-sizes", type=int, nargs="+", help="default: the sizes")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=6.0)
    args = parser.parse_args()
    os.environ["HL_NUM_THREADS"] = str(args.threads)

    pipeline = runpy.run_path(args.pipeline)
    data = pipeline["data"]()
    given = pipeline["build"](loopc)[0], args.sizes, args.schedule.read_text()
    plan = loopc.lower(*given, inputs=data)
    promise = args.min_sizes or args.sizes
    sources = {
        "no guards": unguarded(plan),
        "export": loopc.export(*given, inputs=data, format="halide"),
        "export, min_sizes": loopc.export(*given, inputs=data, format="halide", min_sizes=promise),
    }
    result = plan.compile()()  # in the layout that the pipeline declares
    arrays, output = {name: halide.Buffer(a) for name, a in data.items()}, halide.Buffer(result)
    runs, compiles, answers = [], [], []
    for source in sources.values():
        run, seconds = compiled(pipeline, source, arrays, output)
        result[...] = 0
        run(1)
        runs, compiles, answers = [*runs, run], [*compiles, seconds], [*answers, result.copy()]
    found = comparison.rank(runs, args.seconds, lambda: None, lambda _: None, ranking=False)
    print(f"{'':18} {'time':>9} {'ratio':>6} {'99% interval':>13} {'compile':>8}  output")
    for name, c, seconds, answer in zip(sources, found, compiles, answers, strict=True):
        same = "same" if np.array_equal(answer, answers[0]) else "DIFFERS"
        print(
            f"{name:18} {c.b.median * 1e3:6.2f} ms {c.ratio:6.2f} {c.low:5.2f} to {c.high:4.2f} "
            f"{seconds:6.1f} s  {same}"
        )


if __name__ == "__main__":
    main()
