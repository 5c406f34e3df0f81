"""The targets that one library can hold code for."""

from typing import Any

from loopc.aot.machines import needs
from loopc.ir.errors import HalideError
from loopc.ir.target import Target, TargetFeature, as_target

_OF_THE_INTERFACE = (
    TargetFeature.NoRuntime,
    TargetFeature.NoBoundsQuery,
    TargetFeature.UserContext,
)


def checked_targets(given: Any) -> list[Target]:
    if not isinstance(given, list | tuple) or not given:
        raise HalideError(
            f'targets is a list such as ["x86-64-avx2", "x86-64-sse41"], not {given!r}.'
        )
    targets = list(map(as_target, given))
    first = targets[0]
    for n, target in enumerate(targets):
        if target.has_gpu_feature():
            raise HalideError(
                f"A library runs on the CPU, so it cannot be built for {target}. Use a CPU's "
                "target and schedule, or `loopc.export` to have Halide build it."
            )
        if n and (target.machine.triple != first.machine.triple or target.machine.arch != "x86"):
            raise HalideError(
                f"One library cannot hold both {first} and {target}: it can choose only among x86 "
                "CPUs on one system. Build a library for each."
            )
        for feature in _OF_THE_INTERFACE:
            if target.has_feature(feature) != first.has_feature(feature):
                raise HalideError(
                    f"Give {feature.value} to all of a library's targets, or to none."
                )
        for earlier in targets[:n]:
            if needs(earlier) < needs(target):
                raise HalideError(
                    f"The code for {target} would never run, since {earlier} comes before it and "
                    "runs wherever it does. List the most demanding target first."
                )
    # Halide tells apart some CPUs that get the same test here, and only the first would ever run.
    return [t for n, t in enumerate(targets) if needs(t) not in map(needs, targets[:n])]
