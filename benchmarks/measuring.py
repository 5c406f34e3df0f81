"""Clocks and fresh processes, for the scripts in this folder."""

import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def fastest(action, budget=0.4, least=5):
    """The best of repeated runs, which is the figure that other work disturbs least."""
    times, spent = [], 0.0
    while len(times) < least or spent < budget:
        times.append(seconds(action))
        spent += times[-1]
    return min(times)


def _with_cache(folder, function, arguments):
    os.environ["XDG_CACHE_HOME"] = folder
    return function(*arguments)


def in_fresh_process(function, *arguments):
    """Call a module's function in a new interpreter that has an empty code cache."""
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as process:
        return process.submit(_with_cache, folder, function, arguments).result()


def warm_up(hl):
    """Load LLVM and start the threads, which is paid once in a process and not per pipeline."""
    n, ramp = hl.Var("n"), hl.Func("ramp")
    ramp[n] = n + 1
    ramp.parallel(n, 16).vectorize(n, 4).realize([128])


def tell_halide_the_size(output, shape):
    """loopc always knows the output's size when it compiles, so Halide should too."""
    for dimension, extent in enumerate(shape[::-1]):
        output.output_buffer().dim(dimension).set_bounds(0, extent)
