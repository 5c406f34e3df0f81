"""A program for a host and a GPU, as data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from math import prod

from loopc.ir import index
from loopc.ir.algorithm import StageId
from loopc.ir.directives import LoopKind
from loopc.ir.expr import Expr
from loopc.ir.program import Block, For, Produce, Statement, Storage, Store, statements, written

Shape = tuple[int, int, int]

#: Thread and block indices are LOOP nodes, deeper than any real loop: x here, then y and z.
THREAD_DEPTH, BLOCK_DEPTH = 140, 143
THREAD_BITS = sum(index.loop_bit(THREAD_DEPTH + axis) for axis in range(3))


class Space(Enum):
    GLOBAL = "global"
    SHARED = "shared"
    PRIVATE = "register"  # one thread's own: registers, if every index is a constant


def thread_index(axis: int, count: int) -> Expr:
    return index.loop_var(THREAD_DEPTH + axis, f"thread.{'xyz'[axis]}", 0, count - 1)


def block_index(axis: int, count: int) -> Expr:
    return index.loop_var(BLOCK_DEPTH + axis, f"block.{'xyz'[axis]}", 0, count - 1)


@dataclass(frozen=True, eq=False)
class Launch:
    """Every thread of every block runs `body`, and all of a block's reach the same Barriers.

    The body has only serial and unrolled loops and no Allocate. A Store in it is atomic only if
    other threads may update the same point. Storages that are not listed here are global.
    """

    stage: StageId  # the owner of the outermost GPU loop
    grid: Shape
    threads: Shape
    body: Block
    shared: Mapping[Storage, range]  # the bytes of each; they overlap if never live together
    private: tuple[Storage, ...]

    @property
    def blocks(self) -> int:
        return prod(self.grid)

    @property
    def block_size(self) -> int:
        return prod(self.threads)

    @property
    def shared_bytes(self) -> int:
        return max((span.stop for span in self.shared.values()), default=0)

    @property
    def stages(self) -> tuple[StageId, ...]:
        return stages_of(self.body)

    def __str__(self) -> str:
        names = " ".join(", ".join(map(str, self.stages)).split())
        grid, threads = ("×".join(map(str, shape)) for shape in (self.grid, self.threads))
        return f"{names}: {grid} blocks of {threads} threads"

    def space(self, storage: Storage) -> Space:
        if storage in self.shared:
            return Space.SHARED
        return Space.PRIVATE if storage in self.private else Space.GLOBAL


@dataclass(frozen=True, eq=False)
class HostLoop:
    """The tasks inside see the counter as an int32 Param called `counter`."""

    counter: str
    min: Expr
    extent: Expr
    body: tuple["Task", ...]


@dataclass(frozen=True, eq=False)
class HostIf:
    condition: Expr
    body: tuple["Task", ...]


#: A Produce is work for the CPU.
Task = Launch | Produce | HostLoop | HostIf


@dataclass(frozen=True, eq=False)
class DeviceProgram:
    """Tasks run in order. What they pass each other is an input, an output or a ROOT storage."""

    tasks: tuple[Task, ...]
    spaces: Mapping[Storage, Space]  # of the Program's storages that are made inside a launch

    @property
    def work(self) -> list[Launch | Produce]:
        return list(_work(self.tasks))

    @property
    def launches(self) -> list[Launch]:
        return [task for task in _work(self.tasks) if isinstance(task, Launch)]

    @cached_property
    def written(self) -> frozenset[Storage]:
        """By any launch."""
        return written(tuple(s for launch in self.launches for s in launch.body))


def _work(tasks: tuple[Task, ...]) -> Iterator[Launch | Produce]:
    for task in tasks:
        if isinstance(task, HostLoop | HostIf):
            yield from _work(task.body)
        else:
            yield task


def has_loop(statement: Statement, *kinds: LoopKind) -> bool:
    return any(isinstance(s, For) and s.kind in kinds for s in statements((statement,)))


def stages_of(block: Block) -> tuple[StageId, ...]:
    return tuple(dict.fromkeys(s.stage for s in statements(block) if isinstance(s, Store)))
