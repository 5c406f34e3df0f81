"""`export`: a schedule as code to keep."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from loopc.api.arguments import output_regions
from loopc.api.plan import lower
from loopc.api.planned import Planned
from loopc.ir.errors import HalideError
from loopc.ir.target import Target
from loopc.schedule.value import Schedule

if TYPE_CHECKING:
    from loopc.interop.exporting import Export


def export(
    out: Any,
    sizes: Any,
    schedule: Schedule | str | None = None,
    *,
    format: str = "loopc",
    algorithm: bool = False,
    min_sizes: Any = None,
    inputs: Mapping[str, Any] | None = None,
    target: Target | str = "host",
    cores: int | None = None,
) -> str:
    """Source text that defines `apply_schedule(out)`, which finds the other Funcs from the output.

    `format` is "loopc", "halide" (its Python) or "cpp". With `algorithm=True` the Python is a
    whole module that also defines `run(inputs, sizes=None)`. An illegal schedule raises.
    `min_sizes` promises that the output is never smaller, so that Halide needs no guards.
    """
    from loopc.interop.exporting import FORMATS, halide_source, loopc_source

    if format not in FORMATS:
        raise HalideError(f"There is no format {format!r}. Choose from: {', '.join(FORMATS)}.")
    if algorithm and format == "cpp":
        raise HalideError('algorithm=True writes a Python module. Use format="halide" or "loopc".')
    plan = lower(out, sizes, schedule, inputs=inputs, target=target, cores=cores)
    request = export_request(plan, min_sizes)
    if format == "loopc":
        return loopc_source(request, algorithm=algorithm)
    return halide_source(request, algorithm=algorithm, cpp=format == "cpp")


def export_request(plan: Planned, min_sizes: Any = None) -> "Export":
    from loopc.interop.exporting import Export

    chosen = plan._snapshot.algorithm, plan.schedule, plan._resolved, plan._program.sizes
    folds: dict[tuple[str, str], int] = {}
    made = [r for own in plan._lowered.realizations.values() for r in own]
    rings = {(r.function.name, r.function.args[r.ring.time]) for r in made if r.ring}
    for r in made:
        for d, size in r.folds.items():
            key = r.function.name, r.function.args[d]
            folds[key] = max(size, folds.get(key, 0))
    promised = _promised(plan, min_sizes)
    return Export(*chosen, folds, frozenset(rings), str(plan.target), plan.cores, promised)


def _promised(plan: Planned, min_sizes: Any) -> dict[tuple[str, str], int]:
    if min_sizes is None:
        return {}
    algorithm, promised = plan._snapshot.algorithm, {}
    try:
        least = output_regions(algorithm, min_sizes)
    except HalideError as error:
        raise HalideError(f"min_sizes has the form of sizes. {error}") from None
    for name, *regions in zip(algorithm.outputs, least, plan._regions, strict=True):
        for var, (_, low), (_, now) in zip(algorithm.functions[name].args, *regions, strict=True):
            if low > now:
                raise HalideError(
                    f"min_sizes promises that {name} has at least {low} along {var}, but sizes "
                    f"gives it {now}. Promise less, or export for larger sizes."
                )
            promised[name, var] = low
    return promised
