"""The number by which Halide's `Pipeline.get_func` knows each Func."""

import re
from collections.abc import Iterator

from loopc.ir.algorithm import Algorithm
from loopc.schedule.wrappers import sources


def halide_order(algorithm: Algorithm) -> list[str]:
    """Names in Halide's order: depth first, with producers sorted by the stem of their name.

    Halide also numbers the Func through which it reads an ImageParam, or a Buffer that has a
    boundary condition. Those appear here under the input's name.
    """
    calls: dict[str, list[str]] = {}
    for name, function in algorithm.functions.items():
        calls[name] = [
            source
            for source in sources(function)
            if source in algorithm.functions
            or function.boundary
            or not algorithm.inputs[source].embedded
        ]
    met = {name: at for at, name in enumerate(_visit(algorithm, calls, first=True))}

    def stem(name: str) -> str:
        if name in algorithm.inputs:
            return f"{name}_im"
        return (
            "repeat_edge"
            if algorithm.functions[name].boundary
            else re.sub(r"\d*(\$.*)?$", "", name)
        )

    for called in calls.values():
        called.sort(key=lambda name: (stem(name), met[name]))
    return list(_visit(algorithm, calls, first=False))


def _visit(algorithm: Algorithm, calls: dict[str, list[str]], *, first: bool) -> Iterator[str]:
    """Each name once, depth first: on the way down if `first`, and else on the way back."""
    seen: set[str] = set()
    path: list[tuple[str | None, Iterator[str]]] = [(None, iter(algorithm.outputs))]
    while path:
        name = next((name for name in path[-1][1] if name not in seen), None)
        if name is not None:
            seen.add(name)
            path.append((name, iter(calls.get(name, ()))))
            if first:
                yield name
        elif (done := path.pop()[0]) is not None and not first:
            yield done
