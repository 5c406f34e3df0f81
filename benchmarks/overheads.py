"""What surrounds the work: the cost of a call, an idle pool's CPU, and a new process's start."""

import os
import subprocess
import sys
import tempfile
import time
import timeit

import halide
import numpy as np
from measuring import fastest

import loopc

SCRIPT = """
import sys, numpy as np
hl = __import__(sys.argv[1])
x, y = hl.vars("x y")
across, out = hl.funcs("across out")
image = np.ones((512, 512), np.float32)
source = hl.BoundaryConditions.repeat_edge(hl.Buffer(image))
across[x, y] = source[x - 1, y] + source[x, y] + source[x + 1, y]
out[x, y] = across[x, y - 1] + across[x, y] + across[x, y + 1]
out.vectorize(x, 16).parallel(y, 16)
across.compute_at(out, y).vectorize(x, 16)
assert out.realize([512, 512])[3, 3] == 9
"""


def tiny(hl, data):
    image, gain = hl.ImageParam(hl.Float(32), 2, "image"), hl.Param(hl.Float(32), "gain", 2.0)
    x, y, out = hl.Var("x"), hl.Var("y"), hl.Func("out")
    out[x, y] = image[x, y] * gain
    image.set(hl.Buffer(data))
    return out


def calls():
    data, result = np.ones((2, 4, 4), np.float32)
    ours, theirs = tiny(loopc, data), tiny(halide, data)
    kernel = loopc.lower(ours, [4, 4]).compile()
    parallel = loopc.lower(ours, [4, 4], "out.parallel(y)").compile()
    our_buffer, their_buffer = loopc.Buffer(result), halide.Buffer(result)
    for label, call in {
        "kernel(out=array)": lambda: kernel(out=result),
        "kernel(out=array), with a parallel loop": lambda: parallel(out=result),
        "kernel()": kernel,
        "kernel({an array, a Param})": lambda: kernel({"image": data, "gain": 3.0}),
        "realize(buffer)": lambda: ours.realize(our_buffer),
        "realize(sizes)": lambda: ours.realize([4, 4]),
        "Halide's realize(buffer)": lambda: theirs.realize(their_buffer),
    }.items():
        print(f"{label:42}{min(timeit.repeat(call, number=1000, repeat=7)) * 1e3:6.1f} µs")


def idle():
    time.sleep(0.2)
    start = time.process_time()
    time.sleep(1)
    print(f"{'CPU used in an idle second':42}{(time.process_time() - start) * 1e3:6.1f} ms")


def first_result():
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"XDG_CACHE_HOME": cache}
        for compiler in ("loopc", "halide"):
            command = [sys.executable, "-c", SCRIPT, compiler]
            best = fastest(lambda: subprocess.run(command, env=environment, check=True))  # noqa: B023
            print(f"{f'a new process, to its result ({compiler})':42}{best * 1e3:6.0f} ms")


if __name__ == "__main__":
    calls()
    idle()
    first_result()
