"""Warn when an input has another size than was planned, while the output keeps its size."""

from collections.abc import Mapping
from functools import cached_property

from loopc.api.planned import Planned
from loopc.ir.algorithm import Algorithm
from loopc.ir.errors import warn
from loopc.ir.expr import walk
from loopc.ir.ops import Op
from loopc.ir.snapshot import Binding


def growing_dimensions(algorithm: Algorithm) -> dict[str, set[int]]:
    """For each input, the dimensions along which a larger output reads more of it.

    In out[x] = sum(image[x + r] * weights[r]) + table[image[x]], only image has one.
    """
    functions = algorithm.functions
    growing: dict[str, set[int]] = {name: set() for name in (*functions, *algorithm.inputs)}
    for name in algorithm.outputs:
        growing[name].update(range(len(functions[name].args)))
    for name, function in reversed(functions.items()):
        moving = {function.args[dim] for dim in growing[name]}
        for e in (e for d in function.definitions for e in d.nodes if e.op in (Op.CALL, Op.READ)):
            for dim, arg in enumerate(e.args):
                parts = walk([arg], lambda part: part.op not in (Op.CALL, Op.READ))
                if any(part.op is Op.VAR and part.value in moving for part in parts):
                    growing[e.value if e.op is Op.READ else e.value[0]].add(dim)
    return {name: growing[name] for name in algorithm.inputs}


class PlannedShapes:
    def __init__(self, plan: Planned) -> None:
        self._plan, self._sizes = plan, plan._sizes
        self._shapes = {name: layout.extents[::-1] for name, layout in self._sizes.inputs.items()}

    @cached_property
    def _growing(self) -> dict[str, set[int]]:
        return growing_dimensions(self._plan._resolved.algorithm)

    def warn_if_other(self, arrays: Mapping[str, Binding], remedy: str = "Pass sizes=") -> None:
        for name, planned in self._shapes.items():
            if (shape := arrays[name].array.shape) != planned and self._matters(name, shape):
                made = {name: list(own[0].extents) for name, own in self._sizes.outputs.items()}
                kept = " and ".join(f"{output} keeps its sizes {made[output]}" for output in made)
                warn(
                    f"{name} has the shape {shape} where the Plan's has {planned}, but {kept}. "
                    f"{remedy}[...], in Var order: the reverse of a shape."
                )

    def _matters(self, name: str, shape: tuple[int, ...]) -> bool:
        # An input that was planned without data has only the region that is read, which may be
        # smaller than the output. One of the output's size is then no surprise.
        outputs = () if name in self._plan._snapshot.inputs else self._sizes.outputs.values()
        fitting = {extent for own in outputs for extent in own[0].extents}
        planned, given = self._sizes.inputs[name].extents, shape[::-1]
        return any(given[d] != planned[d] and given[d] not in fitting for d in self._growing[name])
