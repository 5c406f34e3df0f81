"""ScheduleFeatures: the record that Halide's autoschedulers keep of a stage, and what it means."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

from loopc.ir.errors import HalideError


class Field(NamedTuple):
    name: str
    unit: str
    meaning: str


def parse_fields(table: str) -> tuple[Field, ...]:
    """Read entries of a name and a unit on one line, and their meaning on the next."""
    lines = table.strip().splitlines()
    entries = zip(lines[::2], lines[1::2], strict=True)
    return tuple(Field._make([*head.split(), meaning.strip()]) for head, meaning in entries)


_CPU = """
num_realizations allocations
    How many times the Func's buffer comes into being.
num_productions productions
    How many times the stage's loops are entered.
points_computed_per_realization points
    Points computed for each allocation of the buffer, on average.
points_computed_per_production points
    Points computed each time the stage's loops are entered, on average.
points_computed_total points
    Points computed in a whole run, with overlap, tails and warm-up.
points_computed_minimum points
    The fewest points that any schedule must compute.
innermost_loop_extent iterations
    Trips of the innermost tile of loops, counting a vector as one.
innermost_pure_loop_extent iterations
    The same without reduction loops.
unrolled_loop_extent copies
    Copies of the stage's body that its unrolled loops make.
inner_parallelism tasks
    Tasks that the stage's own parallel loops start.
outer_parallelism tasks
    Tasks started by the parallel loops around the stage.
bytes_at_realization bytes
    Size of the region that one allocation covers, before folding.
bytes_at_production bytes
    Size of the region that one production must leave ready.
bytes_at_root bytes
    Size of all of the Func that the pipeline needs.
innermost_bytes_at_realization bytes
    Length of a row of the region that one allocation covers.
innermost_bytes_at_production bytes
    Length of a row of the region of one production.
innermost_bytes_at_root bytes
    Length of a row of all that the pipeline needs.
inlined_calls calls
    Calls to an inlined Func as written, before equal ones are shared.
unique_bytes_read_per_realization bytes
    Bytes of its producers that are read for one allocation.
unique_lines_read_per_realization rows
    Rows of its producers that are read for one allocation.
allocation_bytes_read_per_realization bytes
    Whole size of the regions that it reads from, where they are computed.
working_set bytes
    Regions of the Funcs that are stored inside the stage's loops.
vector_size lanes
    Points that it computes at once.
native_vector_size lanes
    Lanes of the target's vectors for the narrowest type that it uses.
num_vectors vectors
    Whole vectors computed in a run.
num_scalars points
    Points computed outside whole vectors.
scalar_loads_per_vector loads
    Single loads for one vector: one for a broadcast, one a lane for a gather.
vector_loads_per_vector loads
    Vector loads for one vector; a stride of 2 to 4 takes that many.
scalar_loads_per_scalar loads
    Loads for one point.
bytes_at_task bytes
    Size of the region that one task writes, or allocates if the stage is nested.
innermost_bytes_at_task bytes
    Length of a row of that region; short rows make threads share cache lines.
unique_bytes_read_per_vector bytes
    Bytes of its producers that one vector reads.
unique_lines_read_per_vector rows
    Rows of its producers that one vector reads.
unique_bytes_read_per_task bytes
    Bytes of inputs and root buffers that one task of a root stage reads.
unique_lines_read_per_task rows
    Rows of inputs and root buffers that one task of a root stage reads.
working_set_at_task bytes
    Regions of the Funcs that are stored inside the root stage around it.
working_set_at_production bytes
    Regions of the Funcs stored where it is computed, or further in.
working_set_at_realization bytes
    Regions of the Funcs stored where it is stored, or further in.
working_set_at_root bytes
    Regions of all the stored Funcs, outputs included.
"""


class ScheduleFeatures:
    """What a schedule means for one stage, as numbers. Fields go by attribute, index or name.

    `fields` lists each one's name, unit and meaning. A subclass with other `fields` describes
    another kind of machine, and is chosen by the names that are given.
    """

    __module__ = "loopc"
    __slots__ = ("_values",)
    _values: dict[str, float]

    fields: ClassVar[tuple[Field, ...]] = parse_fields(_CPU)

    def __new__(cls, **values: float) -> Self:
        for kind in (cls, *cls.__subclasses__()):
            known = {field.name: float(values.get(field.name, 0)) for field in kind.fields}
            if values.keys() <= known.keys():
                made = object.__new__(kind)
                object.__setattr__(made, "_values", known)
                return made
        unknown = sorted(values.keys() - {field.name for field in cls.fields})
        raise HalideError(f"{unknown[0]} is not a feature. See {cls.__name__}.fields.")

    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, float]]:
        return (), self._values

    def __getstate__(self) -> None:
        """The values all go through `__new__`."""

    @classmethod
    def num_features(cls) -> int:
        return len(cls.fields)

    @classmethod
    def version(cls) -> int:
        """The version of Halide's struct whose fields and order these are."""
        return 3

    def as_dict(self) -> dict[str, float]:
        return dict(self._values)

    def equal(self, other: "ScheduleFeatures") -> bool:
        return self == other

    def dump(self) -> str:
        """Text with a line for each field: its name, value and unit."""
        width = max(len(field.name) for field in self.fields) + 1
        return "\n".join(
            f"{name + ':':{width}} {value:.15g} {unit}"
            for (name, unit, _), value in zip(self.fields, self, strict=True)
        )

    def __getattr__(self, name: str) -> float:
        if name.startswith("_") or name not in self._values:
            raise AttributeError(f"There is no feature {name}.", name=name, obj=self)
        return self._values[name]

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("Features are read-only. Change the schedule, and lower it again.")

    def __getitem__(self, key: int | str) -> float:
        return self._values[key] if isinstance(key, str) else tuple(self)[key]

    def __iter__(self) -> Iterator[float]:
        return iter(self._values.values())

    def __len__(self) -> int:
        return len(self._values)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._values]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ScheduleFeatures) and self._values == other._values

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return self.dump()
