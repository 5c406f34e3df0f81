"""Time a blur against a kernel that only copies, and a float32 matmul, on the WebGPU adapter.

`make gpu` runs it. Every time is from timestamp queries, without transfers.
"""

import argparse
import sys

import numpy as np

import loopc as hl
from gpu import BLUR, MATMUL, blur, matmul
from loopc.ir.adapter import adapter, why_no_adapter

TARGET = "host-webgpu"


def copy_seconds(n, seconds):
    (x, y), out = hl.vars("x y"), hl.Func("out")
    out[x, y] = hl.Buffer(np.ones((n, n), np.float32), name="src")[x, y]
    kernel = hl.lower(out, [n, n], "out.gpu_tile(x, y, xi, yi, 64, 4)", target=TARGET).compile()
    return kernel.benchmark(seconds=seconds).median


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, help="a multiple of 128; 2048, or 512 in software")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each timing")
    args = parser.parse_args()
    if why := why_no_adapter():
        sys.exit(why)
    n = args.size or (512 if adapter().is_software else 2048)
    print(adapter())
    copy = copy_seconds(n, args.seconds)
    for build, written, rate in (
        (blur, BLUR, lambda seconds: f"{copy / seconds:.0%} of the speed of a copy"),
        (matmul, MATMUL, lambda seconds: f"{2 * n**3 / seconds / 1e9:.3g} GFLOP/s"),
    ):
        out, expected = build(n)
        automatic = hl.autoschedule(out, [n, n], target=TARGET)
        for kind, schedule in (("written", written), ("automatic", automatic)):
            kernel = hl.lower(out, [n, n], schedule, target=TARGET).compile()
            np.testing.assert_allclose(kernel(), expected, rtol=1e-4)
            timing = kernel.benchmark(seconds=args.seconds)
            print(f"{build.__name__}, {kind}: {rate(timing.median)}, in {timing}")


if __name__ == "__main__":
    try:
        main()
    except hl.HalideError as error:
        sys.exit(str(error))
