"""Code for any size, beside loopc's code for one size and Halide's code for any.

The three run in turns in one process, into one array, and the fastest run of each counts. Each is
compiled in a fresh process with an empty cache, and the fastest round counts.
"""

import importlib
import runpy
import statistics
from pathlib import Path

import click
import numpy as np
from measuring import in_fresh_process, seconds, warm_up

KINDS = {"any": "loopc", "fixed": "loopc", "halide": "halide"}
RATIOS = [("run", "fixed"), ("run", "halide"), ("compile", "fixed"), ("compile", "halide")]


def prepared(kind, suite, name):
    """The workload, and a function that compiles it and gives one that fills an array."""
    hl = importlib.import_module(KINDS[kind])
    workload = runpy.run_path(str(suite))["WORKLOADS"][name](hl)
    workload.tune()

    def compiled():
        if kind == "halide":
            workload.output.compile_jit()
            return lambda array: workload.output.realize(hl.Buffer(array))
        kernel = hl.lower(workload.output, workload.shape[::-1], any_size=kind == "any").compile()
        return lambda array: kernel(out=array)

    return workload, compiled


def compile_time(kind, suite, name):
    warm_up(importlib.import_module(KINDS[kind]))
    return seconds(prepared(kind, suite, name)[1])


def run_times(suite, name, budget):
    made = {kind: prepared(kind, suite, name) for kind in KINDS}
    runs = {kind: compiled() for kind, (_, compiled) in made.items()}
    workload = made["fixed"][0]
    array, answers = runs["fixed"](None), {}  # laid out as the pipeline declares
    for kind, run in runs.items():
        array.fill(1)
        run(array)
        answers[kind] = array.astype(float)
    np.testing.assert_array_equal(answers["any"], answers["fixed"])
    allowed = workload.tolerance * np.abs(answers["halide"]).max()
    np.testing.assert_allclose(answers["any"], answers["halide"], 0, allowed)
    times, spent = {kind: [] for kind in KINDS}, 0.0
    while len(times["any"]) < 15 or spent < budget:
        for kind, run in runs.items():  # three each, so that the other's threads have gone to sleep
            times[kind] += [seconds(lambda run=run: run(array)) for _ in range(3)]
            spent += sum(times[kind][-3:])
    return {kind: min(own) for kind, own in times.items()}


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--suite", "suites", multiple=True, default=[Path(__file__).with_name("classic.py")])
@click.option("--rounds", default=2, type=click.IntRange(1))
@click.option("--seconds", "budget", default=3.0, help="To spend on running each workload.")
def main(names, suites, rounds, budget):
    known = {name: suite for suite in suites for name in runpy.run_path(str(suite))["WORKLOADS"]}
    print(
        "| Workload | Run, ms | Over fixed | Over Halide | Compile, ms | Over fixed | Over Halide |"
    )
    print("|---" * 7 + "|")
    ratios = {key: [] for key in RATIOS}
    for name in names or known:
        found = {"run": in_fresh_process(run_times, known[name], name, budget)}
        found["compile"] = {
            kind: min(
                in_fresh_process(compile_time, kind, known[name], name) for _ in range(rounds)
            )
            for kind in KINDS
        }
        cells = [name]
        for what, peer in RATIOS:
            ratios[what, peer].append(found[what]["any"] / found[what][peer])
            cells += [f"{found[what]['any'] * 1e3:.3g}"] * (peer == "fixed")
            cells.append(f"{ratios[what, peer][-1]:.2f}")
        print("|", " | ".join(cells), "|", flush=True)
    print()
    for (what, peer), own in ratios.items():
        mean = statistics.geometric_mean(own)
        print(f"{what} over {peer}: geomean {mean:.2f}, worst {max(own):.2f}")


if __name__ == "__main__":
    main()
