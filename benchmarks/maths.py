"""The error and the speed of each maths function, in vectors on one core, beside NumPy's speed.

The error is the greatest found, in units in the last place, with and without fused multiply-add.
"""

import sys
from pathlib import Path

import click
import numpy as np
from measuring import fastest

import loopc as hl

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.accuracy import NAMES, computed, errors, operands

POINTS = 1 << 13  # so that they stay in a cache


def nanoseconds(name, dtype):
    """For each point: ours, and NumPy's if it has the function."""
    data = np.random.default_rng(0).uniform(0.1, 0.9, (1 + (name in ("pow", "atan2")), POINTS))
    data = (data + (name == "acosh")).astype(dtype)
    x, out = hl.Var("x"), hl.Func("out")
    out[x] = getattr(hl, name)(*(hl.Buffer(row)[x] for row in data))
    ours = hl.lower(out, [POINTS], "out.vectorize(x, 16)").compile().benchmark(seconds=0.05).median
    plain = name.removeprefix("fast_")
    theirs = getattr(np, f"arc{plain[1:]}" if plain[0] == "a" else plain, None)
    return ours * 1e9 / POINTS, theirs and fastest(lambda: theirs(*data), 0.05) * 1e9 / POINTS


def worst(name, dtype, count):
    arrays = operands(name, dtype, count)
    results = (computed(name, arrays, target=target) for target in ("host", "x86-64-linux-sse41"))
    return max(errors(name, arrays, found).max() for found in results)


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--count", default=2_000_000, help="Arguments in float32; float64 has one in 200.")
def main(names, count):
    print("| Function | float32: ulp | ns | NumPy's | float64: ulp | ns | NumPy's |")
    print("|---" * 7 + "|")
    for name in names or [*sorted(NAMES), "fast_exp", "fast_log", "fast_sin", "fast_cos"]:
        cells = [f"`{name}`"]
        for dtype, own in [("float32", count), ("float64", count // 200)][: 1 + (name in NAMES)]:
            cells.append(f"{worst(name, dtype, own):.1f}" if name in NAMES else "")
            cells += [f"{time:.2g}" if time else "" for time in nanoseconds(name, dtype)]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
