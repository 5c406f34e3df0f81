"""Do loopc and Halide rank schedules alike? Spearman's correlation over 30 random ones each."""

import random

import click
import halide
import numpy as np
from measuring import fastest, tell_halide_the_size
from scipy.stats import spearmanr
from workload import padded, random_array, wrap

import loopc


def blur(hl, choose):
    image = random_array((1024, 1024), np.uint16, 4096)
    x, y, xo, yo, xi, yi = hl.vars("x y xo yo xi yi")
    across, out = hl.funcs("across out")
    source = padded(hl, image, "image")
    across[x, y] = sum(source[x + d, y] for d in (-1, 0, 1)) // 3
    out[x, y] = sum(across[x, y + d] for d in (-1, 0, 1)) // 3

    lanes = choose([1, 1, 4, 8, 16, 32])
    out.tile(x, y, xo, yo, xi, yi, choose([32, 128, 1024]), choose([4, 32, 128]))
    if lanes > 1:
        out.vectorize(xi, lanes)
    if choose([False, False, True]):
        out.reorder(yi, xi)
    if choose([False, True]):
        out.parallel(yo)
    place = choose(["inline", "root", "strip", "tile", "row", "slide"])
    if place == "root":
        across.compute_root()
    elif place == "slide":
        across.store_at(out, xo).compute_at(out, yi)
    elif place != "inline":
        across.compute_at(out, {"strip": yo, "tile": xo, "row": yi}[place])
    if place != "inline" and lanes > 1 and choose([False, True, True]):
        across.vectorize(x, lanes)
    return out, np.empty_like(image)


def matmul(hl, choose, size=256):
    left, right = (random_array((size, size), np.float32, seed=seed) for seed in (1, 2))
    j, i, jo, io, ji, ii = hl.vars("j i jo io ji ii")
    dot, out = hl.funcs("dot out")
    k = hl.RDom([(0, size)], "k").x
    dot[j, i] = 0.0
    dot[j, i] += wrap(hl, left, "left")[k, i] * wrap(hl, right, "right")[j, k]
    out[j, i] = dot[j, i]

    width, height, lanes = choose([8, 16, 32, 64]), choose([1, 2, 4, 16]), choose([1, 4, 8, 8])
    out.tile(j, i, jo, io, ji, ii, width, height)
    if choose([False, True]):
        out.parallel(io)
    dot.compute_at(out, jo)
    dot.update().reorder(*choose([(k, j, i), (j, k, i), (j, i, k), (j, i, k), (i, j, k)]))
    if lanes > 1:
        out.vectorize(ji, lanes)
        dot.vectorize(j, lanes).update().vectorize(j, lanes)
    if width * height <= 16 * lanes and choose([False, True]):
        dot.update().unroll(j).unroll(i)
    return out, np.empty_like(left)


def run_time(hl, pipeline, seed):
    out, result = pipeline(hl, random.Random(seed).choice)
    if hl is halide:
        tell_halide_the_size(out, result.shape)
    target = hl.Buffer(result)
    out.realize(target)
    return fastest(lambda: out.realize(target), 0.05, 3), result


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(["blur", "matmul"]))
@click.option("--schedules", default=30)
def main(names, schedules):
    for pipeline in (p for p in (blur, matmul) if not names or p.__name__ in names):
        times = []
        for seed in range(schedules):
            (ours, got), (theirs, expected) = (run_time(m, pipeline, seed) for m in (loopc, halide))
            np.testing.assert_allclose(got, expected, rtol=1e-5)
            times.append((ours, theirs))
            print(f"{pipeline.__name__} {seed:2}: {ours * 1e3:7.2f} ms, Halide {theirs * 1e3:7.2f}")
        correlation = spearmanr(*zip(*times, strict=True)).statistic
        print(f"{pipeline.__name__}: rank correlation {correlation:.3f}\n")


if __name__ == "__main__":
    main()
