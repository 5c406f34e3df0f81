"""How a compile grows with stages and with pixels, and whether many compiles leak memory."""

import gc
import resource
import sys

import click
import numpy as np
import psutil
from measuring import in_fresh_process, seconds, warm_up

import loopc as hl


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 2 ** (20 if sys.platform == "darwin" else 10)


def compile_chain(stages, side):
    """Each stage has its own constant, so that no two share code."""
    warm_up(hl)
    x, y = hl.vars("x y")
    f = hl.BoundaryConditions.repeat_edge(hl.Buffer(np.empty((side, side), np.float32)))
    for number in range(stages):
        previous, f = f, hl.Func(f"stage{number}")
        f[x, y] = previous[x - 1, y] + previous[x, y + 1] * (number + 2)
        f.compute_root().vectorize(x, 8).parallel(y, 8)
    before = peak_megabytes()
    return seconds(lambda: hl.lower(f, [side, side]).compile()), peak_megabytes() - before


def resident_while_compiling(count):
    x, resident = hl.Var("x"), []
    for number in range(count + 1):
        f = hl.Func("f")
        f[x] = x + number
        assert f.realize([4])[0] == number
        if number % max(count // 5, 1) == 0:
            gc.collect()
            resident.append((number, psutil.Process().memory_info().rss / 2**20))
    return resident


@click.command(help=__doc__)
@click.option("--compiles", default=10_000, help="How many to look for a leak in; 0 skips that.")
def main(compiles):
    for stages, side in [(10, 1000), (100, 1000), (1000, 1000), (10, 3162), (10, 10_000)]:
        time, memory = in_fresh_process(compile_chain, stages, side)
        print(
            f"{stages:5} stages, {side**2 / 1e6:4.0f} Mpixel: {time:6.3f} s, {memory:5.1f} MiB more"
        )
    for number, size in in_fresh_process(resident_while_compiling, compiles) if compiles else ():
        print(f"after {number:6} compiles: {size:.1f} MiB resident")


if __name__ == "__main__":
    main()
