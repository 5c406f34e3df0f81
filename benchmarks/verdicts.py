"""How often `compare` is right: on a schedule against itself, and against 20% more of its work."""

import collections
import itertools
import statistics

import click
import numpy as np

import loopc as hl

SCHEDULES = [
    "out.vectorize(x, 16)\nacross.compute_at(out, y).vectorize(x, 16)",
    "out.vectorize(x, 16).parallel(y, 8)",
    "across.compute_root()",
    "out.split(y, yo, y, 40).parallel(yo).vectorize(x, 8)\nacross.compute_at(out, yo)",
]


def blur():
    x, y = hl.vars("x y")
    across, out = hl.funcs("across out")
    source = hl.Buffer(np.ones((482, 514), np.float32))
    across[x, y] = source[x, y] + source[x + 1, y] + source[x + 2, y]
    out[x, y] = across[x, y] + across[x, y + 1] + across[x, y + 2]
    return out


@click.command(help=__doc__)
@click.option("--trials", default=200)
def main(trials):
    out = blur()
    for label, rows in (("itself", 400), ("20% more rows", 480)):
        results = [
            hl.compare(*(hl.lower(out, [512, n], schedule).compile() for n in (400, rows)))
            for schedule in itertools.islice(itertools.cycle(SCHEDULES), trials)
        ]
        counts = collections.Counter(result.verdict for result in results)
        shares = ", ".join(f"{verdict} {n / trials:.1%}" for verdict, n in counts.most_common())
        ratio = statistics.median(result.ratio for result in results)
        print(f"against {label}, {trials} times: {shares}; median ratio {ratio:.3f}")


if __name__ == "__main__":
    main()
