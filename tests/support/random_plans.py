"""The Plan of a random pipeline under a random schedule."""

import loopc
from support.generator import generate


def random_plans(seeds, **options):
    """Each seed with its Plan, but for the few whose schedule `lower` refuses."""
    for seed in seeds:
        try:
            plan = loopc.lower(*generate(seed), **options)
        except loopc.HalideError:
            continue
        yield seed, plan
