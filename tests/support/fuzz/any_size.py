"""A case's code for any size, run at other sizes and compared with code for each of them."""

from dataclasses import replace

import numpy as np

import loopc
from loopc.ir.snapshot import snapshot
from loopc.schedule.plain import plain_schedule
from support.fuzz.judges import difference, run_kernel, run_plan
from support.fuzz.subject import CORES, Failure, is_small

OTHER_SIZES = 3
EXTENTS = [1, 1, 2, 3, 5, 8, 9, 16, 17, 31, 33, 40, 70]
MOST_POINTS = 4000


def _resized(region, rng):
    """An extent of four or less is part of the code, so it mostly stays."""
    while True:
        made = [
            (low + rng.choice([0, 0, 1, -3, 7]), rng.choice(EXTENTS))
            if extent > 4 or rng.random() < 0.03
            else (low, extent)
            for low, extent in region
        ]
        if np.prod([extent for _, extent in made]) <= MOST_POINTS:
            return made


def _other_case(case, rng):
    shapes = {key: _resized(region, rng) for key, region in case.shapes.items()}
    regions = tuple(_resized(region, rng) for region in case.regions)
    return replace(case, shapes=shapes, regions=regions)


def any_size(s):
    if not (s.plan and is_small(s.plan)):
        return
    case, target, rng = s.case, s.reference.target, s.rng("any size")
    options = {"target": target, "cores": CORES}
    try:
        plan = loopc.lower(s.reference.taken, case.sizes, case.schedule, any_size=True, **options)
        kernel = plan.compile()
    except loopc.HalideError:
        yield "refused for any size"
        return
    s.expect(run_kernel(kernel, plan._regions, case.seed), "code for any size")
    for _ in range(OTHER_SIZES):
        other = _other_case(case, rng)
        try:
            taken = snapshot(other.build())
            if not is_small(loopc.lower(taken, other.sizes, case.schedule, **options)):
                continue
            plain = loopc.lower(taken, other.sizes, plain_schedule(taken.algorithm), **options)
            expected = run_plan(plain, case.seed)
        except (loopc.HalideError, MemoryError):
            continue
        before = len(kernel._runner._executables)
        arrays = run_kernel(kernel, plain._regions, case.seed, dict(taken.inputs))
        if found := difference(arrays, expected):
            text = f"at {other.sizes}, with the inputs {other.shapes}: {found}"
            raise Failure("code for any size differs from the plain schedule", text)
        again = len(kernel._runner._executables) > before
        yield "another size compiled again" if again else "another size run"
