"""Does the cost model choose better than chance, with the same number of trials?

A pool of schedules is made by random moves and measured once. Searches are then replayed on those
times, so many seeds cost no more machine time than one.
"""

import random
from operator import itemgetter
from pathlib import Path
from statistics import geometric_mean, mean

import click
from pools import builders, pool
from scipy.stats import spearmanr

import loopc

FOLDER = Path(__file__).parent


def replay(measured, trials, seed):
    """The best time that the model finds and that chance does, over the best that there was."""
    first, *rest = offered = random.Random(seed).sample(measured, 3 * len(measured) // 4)
    least = min(seconds for _, seconds in offered)
    searches = ([first, *order[: trials - 1]] for order in (sorted(rest, key=itemgetter(0)), rest))
    return [min(seconds for _, seconds in tried) / least for tried in searches]


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--suite", "suites", multiple=True, help="[default: classic.py and awkward.py]")
@click.option("--pool", "count", default=40, show_default=True, help="Schedules for each workload.")
@click.option("--trials", default=8, show_default=True)
@click.option("--seeds", default=20, show_default=True)
@click.option("--keep", "folder", help="A folder that keeps the times, for another run.")
def main(names, suites, count, trials, seeds, folder):
    suites = suites or (FOLDER / "classic.py", FOLDER / "awkward.py")
    workloads = builders(suites)
    print(
        "| Workload | Rank correlation | Best found by the model | By chance |\n" + "|---" * 4 + "|"
    )
    searches, correlations = [], []
    for name in names or workloads:
        found = pool(name, workloads[name](loopc), count, folder)
        measured = [(model.time, seconds) for model, seconds in found]
        correlations.append(spearmanr(measured).statistic)
        own = [replay(measured, trials, seed) for seed in range(seeds)]
        searches += own
        model, chance = map(geometric_mean, zip(*own, strict=True))
        print(
            f"| {name} | {correlations[-1]:.2f} | {model:.3f} | {chance:.3f} |",
            flush=True,
        )
    model, chance = map(geometric_mean, zip(*searches, strict=True))
    wins, losses = sum(a < b for a, b in searches), sum(a > b for a, b in searches)
    print(f"\nRank correlation: mean {mean(correlations):.2f}, least {min(correlations):.2f}.")
    print(f"Geomean {model:.3f} against {chance:.3f}.")
    print(f"Of {len(searches)} searches the model won {wins}, and chance won {losses}.")


if __name__ == "__main__":
    main()
