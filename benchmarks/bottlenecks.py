"""A kernel made for each verdict, what it gets, and the gain of the fix that follows."""

import numpy as np
from workload import random_array, wrap

import loopc as hl

x, y = hl.vars("x y")
VECTORS = "out.parallel(y).vectorize(x, 16)"


def floats(name, *shape):
    return wrap(hl, random_array(shape, np.float32), name)


def main_memory():
    """An intermediate that is written out whole, and read back."""
    first, out = hl.funcs("first out")
    first[x, y] = floats("src", 4096, 4097)[x, y] * 2
    out[x, y] = first[x, y] + first[x + 1, y]
    slow = f"{VECTORS}\nfirst.compute_root().parallel(y).vectorize(x, 16)"
    return out, [4096, 4096], "out", slow, f"{VECTORS}\nfirst.compute_at(out, y).vectorize(x, 16)"


def cache():
    """A transpose that fits the last cache, and takes one value from each line that it fetches."""
    out = hl.Func("out")
    out[x, y] = floats("src", 1024, 1024)[y, x]
    tiles = "out.tile(x, y, xi, yi, 8, 16).parallel(y)"
    return out, [1024, 1024], "out", "out.parallel(y, 16)", tiles


def nearest_cache():
    """A small matrix product that loads and stores its sums at every step."""
    out, k = hl.Func("out"), hl.RDom([(0, 8)], "k")
    out[x, y] += floats("a", 512, 8)[k.x, y] * floats("b", 8, 512)[x, k.x]
    start = f"{VECTORS}\nout.update(0).parallel(y, 32)"
    fixed = f"{start}.split(x, x, xi, 64).reorder(xi, k.x, x).vectorize(xi, 16).unroll(xi)"
    slow = f"{start}.split(x, x, xi, 64).reorder(xi, x, k.x).vectorize(xi, 16).unroll(xi)"
    return out, [512, 512], "out.update(0)", slow, fixed


def arithmetic():
    out = hl.Func("out")
    out[x, y] = hl.exp(hl.sin(floats("src", 256, 256)[x, y]))
    return out, [256, 256], "out", "out.parallel(y)", VECTORS


def chain():
    """A filter along each column, where a step needs the one before."""
    out, r = hl.Func("out"), hl.RDom([(0, 256)], "r")
    out[x, y] = hl.f32(x + y)
    out[x, y] = (out[x, y] * 0.5 + floats("taps", 256)[r.x]) * 0.25 + 1
    start = f"{VECTORS}\nout.update(0).parallel(y)"
    fixed = f"{start}.split(x, x, xi, 64).reorder(xi, r.x, x).vectorize(xi, 16).unroll(xi)"
    return out, [128, 64], "out.update(0)", f"{start}.vectorize(x, 8)", fixed


def gathers():
    """Vectors across the rows of a narrow array."""
    src, out = floats("src", 2048, 24), hl.Func("out")
    out[x, y] = src[x, y] + src[x + 8, y]
    across = "out.split(y, y, yi, 256).parallel(y).vectorize(yi, 8)"
    return out, [16, 2048], "out", across, "out.split(y, y, yi, 256).parallel(y).vectorize(x, 8)"


def threads():
    out, sizes, stage, _, fixed = arithmetic()
    return out, sizes, stage, "out.vectorize(x, 16)", fixed


#: With the bound that each is made to have.
KERNELS = {
    main_memory: "memory",
    cache: "memory",
    nearest_cache: "memory",
    arithmetic: "arithmetic",
    chain: "chain",
    gathers: "shuffles",
    threads: "threads",
}


def main():
    for build, bound in KERNELS.items():
        out, sizes, stage, *schedules = build()
        before, after = (hl.lower(out, sizes, schedule).compile() for schedule in schedules)
        verdict, gain = before.profile()[stage].verdict, hl.compare(after, before)
        mark = "" if verdict.bound == bound else "  NOT THE VERDICT THAT IT WAS MADE FOR"
        print(f"{build.__name__}: the fix is {gain.ratio:.2f}× faster{mark}\n  {verdict}")


if __name__ == "__main__":
    main()
