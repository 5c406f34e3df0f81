"""Automatic schedules beside the libraries that people use for the same jobs.

Needs opencv-python-headless, onnx and onnxruntime. The sides take turns, each in a fresh process
so that no idle thread of one spins during the other, and the fastest run of any round counts.
"""

import runpy
from pathlib import Path
from statistics import geometric_mean

import click
import numpy as np
from measuring import fastest, in_fresh_process

import loopc
import looplab


def job_of(suite, name):
    return runpy.run_path(str(suite))["JOBS"][name](loopc)


def library_time(suite, name):
    job = job_of(suite, name)
    return fastest(job.call), job.library, job.call()


def schedules(suite, name, shape, seconds):
    out, sizes = job_of(suite, name).output, shape[::-1]
    found = {"autoschedule": loopc.autoschedule(out, sizes)}
    if seconds:
        found["tune"] = looplab.tune(out, sizes, seconds, progress=False).best.schedule
    return {who: str(schedule) for who, schedule in found.items()}


def our_time(suite, name, schedule, expected):
    job = job_of(suite, name)
    kernel = loopc.lower(job.output, expected.shape[::-1], schedule).compile()
    result = kernel()
    allowed = job.tolerance * np.abs(expected).max()
    np.testing.assert_allclose(result.astype(float), expected, 0, allowed)
    return fastest(lambda: kernel(out=result))


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--suite", default=Path(__file__).with_name("jobs.py"))
@click.option("--tune", "seconds", default=0.0, help="Also tune each job for this long.")
@click.option("--rounds", default=2, type=click.IntRange(1))
def main(names, suite, seconds, rounds):
    ratios = {}
    for name in names or runpy.run_path(str(suite))["JOBS"]:
        theirs, ours, texts = [], {}, None
        for _ in range(rounds):
            took, library, expected = in_fresh_process(library_time, suite, name)
            theirs.append(took)
            texts = texts or in_fresh_process(schedules, suite, name, expected.shape, seconds)
            for who, text in texts.items():
                took = in_fresh_process(our_time, suite, name, text, expected)
                ours[who] = min(took, ours.get(who, took))
        for who, took in ours.items():
            ratios.setdefault(who, []).append(took / min(theirs))
        cells = " | ".join(f"{own[-1]:.2f}" for own in ratios.values())
        print(f"| {name} | {library} | {min(theirs) * 1e3:.3g} | {cells} |", flush=True)
    for who, own in ratios.items():
        print(f"{who}: geomean {geometric_mean(own):.2f}, worst {max(own):.2f}")


if __name__ == "__main__":
    main()
