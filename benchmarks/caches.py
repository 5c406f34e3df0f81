"""Simulated cache misses beside Cachegrind's, beside the clock, and beside a run with no sampling.

python benchmarks/caches.py cachegrind   # needs valgrind, a C compiler and AVX2
python benchmarks/caches.py tiles
python benchmarks/caches.py sampling
"""

import argparse
import math
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from measuring import seconds

import loopc as hl
from loopc import _tooling
from loopc.api.cache_misses import simulate
from loopc.runtime.quiet import carry_on
from looplab import gallery

CACHES = [(32 << 10, 8), (1 << 20, 16)]  # Cachegrind has two levels
x, y = hl.vars("x y")

# The arrays are square, of floats, and a page apart. Writing over another first empties the caches.
DRIVER = """
#include <stdlib.h>
#include <string.h>
#include "kernel.h"

static unsigned char *room;

static struct halide_buffer_t *square(int n) {{
    struct halide_buffer_t *b = calloc(1, sizeof *b);
    b->dim = calloc(2, sizeof *b->dim);
    b->dim[0].extent = b->dim[1].extent = b->dim[1].stride = n;
    b->dim[0].stride = 1;
    b->dimensions = 2;
    b->type.code = 2, b->type.bits = 32, b->type.lanes = 1;
    b->host = memset(room, 0, 4L * n * n);
    room += (4L * n * n + 4095) / 4096 * 4096 + 4096;
    return b;
}}

int main(int count, char **words) {{
    struct halide_buffer_t *b[3];
    room = aligned_alloc(4096, 64 << 20);
    {buffers}
    volatile char *other = malloc(8 << 20);
    for (int i = 0; i < 8 << 20; i += 64) other[i] = 1;
    return count > 1 ? kernel({arguments}) : 0;
}}
"""


def image(name):
    return hl.ImageParam(hl.Float(32), 2, name)


def transpose():
    out = hl.Func("out")
    out[x, y] = image("src")[y, x]
    tiles = [f"out.tile(x, y, xi, yi, {n}, {n})" for n in (4, 8, 64)]
    return out, 2048, [2048], ["", *tiles, "out.tile(x, y, xi, yi, 8, 32).vectorize(xi)"]


def matmul():
    (acc, out), k = hl.funcs("acc out"), hl.RDom([(0, 512)], "k")
    acc[x, y] += image("a")[k.x, y] * image("b")[x, k.x]
    out[x, y] = acc[x, y]
    registers = """
        out.tile(x, y, xi, yi, 16, 4).vectorize(xi, 8)
        acc.compute_at(out, x).vectorize(x, 8).unroll(x).unroll(y)
        acc.update(0).reorder(x, y, k.x).vectorize(x, 8).unroll(x).unroll(y)
    """
    schedules = [
        "acc.compute_root()",
        "acc.compute_root()\nacc.update(0).reorder(x, k.x, y).vectorize(x, 8)",
        "acc.compute_root()\nacc.update(0).tile(x, y, xi, yi, 32, 32).split(k.x, ko, ki, 32)"
        ".reorder(xi, ki, yi, ko, x, y).vectorize(xi, 8)",
        registers,
        registers.replace("compute_at(out, x)", "compute_at(out, y)")
        + "out.reorder(y, x)\npanel = b.in_()\npanel.compute_at(out, x).vectorize(_0, 8)",
    ]
    return out, 512, [512, 512], schedules


def stencil():
    src, (rows, out) = image("src"), hl.funcs("rows out")
    rows[x, y] = sum(src[x + d, y] for d in range(1, 5)) + src[x, y]
    out[x, y] = sum(rows[x, y + d] for d in range(1, 5)) + rows[x, y]
    vectors = "out.vectorize(x, 8)\nrows.vectorize(x, 8)"
    schedules = [
        "",
        "rows.compute_root()\nout.reorder(y, x)",
        f"{vectors}.compute_root()",
        f"{vectors}.store_root().compute_at(out, y)",
        "out.tile(x, y, xi, yi, 128, 32).vectorize(xi, 8)\nrows.compute_at(out, x).vectorize(x, 8)",
    ]
    return out, 2000, [2004], schedules


def cachegrind(plan, sides):
    """The data misses of a program that calls the kernel, less those of one that does not."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plan.build(folder, "kernel")
        buffers = " ".join(f"b[{n}] = square({side});" for n, side in enumerate(sides))
        arguments = ", ".join(f"b[{n}]" for n in range(len(sides)))
        (folder / "main.c").write_text(DRIVER.format(buffers=buffers, arguments=arguments))
        link = ["cc", "-O1", "main.c", "kernel.a", "-lpthread", "-lm", "-Wl,-z,now", "-o", "main"]
        subprocess.run(link, cwd=folder, check=True)
        (l1, l1_ways), (last, last_ways) = CACHES
        tool = ["valgrind", "-q", "--tool=cachegrind", "--cache-sim=yes", "--log-file=log"]
        tool += [f"--D1={l1},{l1_ways},64", f"--LL={last},{last_ways},64"]

        def misses(*words):
            run = [*tool, "--cachegrind-out-file=counts", "./main", *words]
            subprocess.run(run, cwd=folder, check=True)
            lines = dict(
                line.split(": ", 1)
                for line in (folder / "counts").read_text().splitlines()
                if line.startswith(("events:", "summary:"))
            )
            count = dict(
                zip(lines["events"].split(), map(int, lines["summary"].split()), strict=True)
            )
            return np.array([count["D1mr"] + count["D1mw"], count["DLmr"] + count["DLmw"]])

        return misses("call") - misses()


def against_cachegrind():
    print("kernel     schedule     our L1    theirs   ratio   our last    theirs   ratio")
    worst = 0.0
    for build in (transpose, matmul, stencil):
        out, side, inputs, schedules = build()
        for number, schedule in enumerate(schedules, 1):
            plan = hl.lower(out, [side, side], schedule, target="x86-64-linux-avx2", cores=1)
            ours, theirs = plan.cache_misses(caches=CACHES), cachegrind(plan, [*inputs, side])
            pairs = list(zip(ours.totals, theirs, strict=True))
            worst = max(worst, *(abs(a / b - 1) for a, b in pairs))
            cells = "".join(f"{a:12,}{b:12,}{a / b:7.3f}" for a, b in pairs)
            print(f"{build.__name__:10} {number}{cells}{'  sampled' * ours.sampled}", flush=True)
    print(f"The largest difference is {worst:.1%}.")


def ranks(values):
    """Equal values share the mean of their ranks."""
    values = np.asarray(values)
    return [(values < v).sum() + (values == v).sum() / 2 for v in values]


def against_the_clock():
    out, side, *_ = transpose()
    inputs = {"src": np.ones((side, side), np.float32)}
    tiles = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 2048)
    schedules = [f"out.tile(x, y, xi, yi, {n}, {n})" for n in tiles]
    plans = [hl.lower(out, [side, side], s, inputs=inputs, cores=1) for s in schedules]
    ranked = _tooling.rank([plan.compile() for plan in plans], 8.0, carry_on)
    times, misses = [c.b.median for c in ranked], [plan.cache_misses().totals for plan in plans]
    print(f"Caches: {plans[0].target.caches}\ntile       ms   misses at each level")
    for n, time, totals in zip(tiles, times, misses, strict=True):
        print(f"{n:4} {1e3 * time:8.2f}", *(f"{count:11,}" for count in totals))
    rho = np.corrcoef(ranks(times), ranks([*map(sum, misses)]))[0, 1]
    print(f"Spearman's correlation of the time with the sum of the misses: {rho:.2f}")


def against_no_sampling():
    print("example      schedule    seconds   sampled ÷ whole, at each level")
    for name in gallery.names():
        example = gallery.load(name)
        for label, schedule in example.schedules.items():
            plan = hl.lower(example.out, example.sizes, schedule)
            taken, found, ratios = seconds(plan.cache_misses), plan.cache_misses(), []
            if found.sampled:
                given = plan._program, plan._snapshot.inputs, plan.target, plan.target.caches
                whole = simulate(*given, carry_on, math.inf)
                ratios = [f"{a / b:.3f}" for a, b in zip(found.totals, whole.totals, strict=True)]
            print(f"{name:12} {label:10} {taken:8.2f}  ", *ratios, flush=True)


if __name__ == "__main__":
    parts = {
        "cachegrind": against_cachegrind,
        "tiles": against_the_clock,
        "sampling": against_no_sampling,
    }
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
