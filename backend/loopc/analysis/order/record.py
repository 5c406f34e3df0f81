"""The events of a probed run as plain data: grids, buffers and steps on a clock."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from loopc.analysis.order.probes import Lifetime, Parallel, StoreProbe
from loopc.analysis.order.toy_caches import LINE_POINTS, SIZES, ToyCaches
from loopc.ir.algorithm import StageId
from loopc.ir.program import Program, Role, Storage

Coordinates = tuple[int, ...]

_LONGEST_GAP = 8


class Grid(NamedTuple):
    """The box of an input or Func that the run touched. Cell 0 is at `mins`.

    The first dimension runs fastest. A "source" is not traced, but a Func that reads it is.
    """

    name: str
    kind: Literal["input", "source", "func", "output"]
    variables: tuple[str, ...]
    mins: Coordinates
    extents: Coordinates
    gapped: bool = False  # whether long runs of untouched rows or columns were each cut to one
    folds: tuple[tuple[str, int], ...] = ()  # each folded variable, with its fold factor
    work: float = 1.0  # how often each point is computed at full size, on average


class OrderBuffer(NamedTuple):
    """One allocation, alive from tick `start` to tick `end`."""

    grid: int
    start: int
    end: int
    points: int  # that it has room for


class OrderStep(NamedTuple):
    """One point, or one vector of them, computed at `tick`."""

    tick: int
    stage: str
    task: int  # counted within its parallel loop, or -1 outside any
    thread: int
    buffer: int
    stores: tuple[int, ...]  # cells of the buffer's grid
    loads: tuple[tuple[int, tuple[int, ...]], ...]  # each grid read, with its cells
    again: tuple[int, ...]  # the stores that this stage had already made
    evicted: tuple[int, ...]  # cells of a folded buffer that the stores overwrite
    #: Its accesses that a toy cache may miss: the grid, the cell, and the largest that does.
    misses: tuple[tuple[int, int, int], ...] = ()


class Order(NamedTuple):
    """Steps are sorted by tick. Tasks go to whichever thread is free, and overlap in time.

    On a GPU a task is a block, and the steps of its threads share their ticks.
    """

    grids: tuple[Grid, ...]  # inputs, and then Funcs with producers first
    buffers: tuple[OrderBuffer, ...]
    steps: tuple[OrderStep, ...]
    threads: int
    complete: bool = True  # False if the run was too long, and this is its beginning
    gpu: bool = False
    inlined: tuple[str, ...] = ()  # into the Funcs that were traced
    omitted: tuple[str, ...] = ()  # stored Funcs that were not traced, the nearest first
    cache_sizes: tuple[int, ...] = SIZES  # of the toy caches, in lines
    line_points: int = LINE_POINTS
    note: str = ""  # what was changed to make it small


class _Cells:
    """Numbers the cells of a grid. Columns 0, 1, 3, 500 and 501 are drawn at 0, 1, 3, 5 and 6."""

    def __init__(self, points: Iterable[Coordinates]) -> None:
        self.drawn: list[dict[int, int]] = []  # where each coordinate of each dimension goes
        self.gapped = False
        for side in zip(*points, strict=True):
            drawn = {min(side): 0}
            for a, b in pairwise(sorted(set(side))):
                far = b - a - 1 > _LONGEST_GAP
                drawn[b] = drawn[a] + (2 if far else b - a)
                self.gapped |= far
            self.drawn.append(drawn)
        self.mins = tuple(map(min, self.drawn))
        self.extents = tuple(max(drawn.values()) + 1 for drawn in self.drawn)

    def number(self, at: Coordinates) -> int:
        number = 0
        for d in reversed(range(len(at))):
            number = number * self.extents[d] + self.drawn[d][at[d]]
        return number


@dataclass(eq=False)
class _Allocation:
    storage: Storage
    mins: Coordinates
    start: int
    end: int = -1
    slots: dict[Coordinates, Coordinates] = field(default_factory=dict)  # what a fold now holds


@dataclass
class _RawStep:
    """An OrderStep in coordinates. Cells can be numbered only once the run has ended."""

    probe: StoreProbe
    tick: int
    task: int
    thread: int
    buffer: _Allocation
    lane: int = -1
    stores: list[Coordinates] = field(default_factory=list)
    loads: dict[str, set[Coordinates]] = field(default_factory=dict)
    evicted: list[Coordinates] = field(default_factory=list)
    misses: list[tuple[str, Coordinates, int]] = field(default_factory=list)


class Recorder:
    """Give it each event with `receive`, and then ask for the `order`."""

    def __init__(self, program: Program, threads: int) -> None:
        self.program = program
        self.clocks, self.thread, self.task = [0] * threads, 0, -1
        self.thread_loops: list[tuple[int, int]] = []  # open GPU thread loops: first and last tick
        self.buffers: list[_Allocation] = []
        self.live: dict[Storage, _Allocation] = {}
        self.steps: list[_RawStep] = []
        self.caches = [ToyCaches() for _ in range(threads)]
        self.open: _RawStep | None = None  # the step that a vector's next lane would join

    def receive(self, label: StoreProbe | Lifetime | Parallel, values: tuple[int, ...]) -> None:
        if isinstance(label, StoreProbe):
            self._point(label, values)
            return
        self.open, now = None, self.clocks[self.thread]
        match label:
            # Inside a vector loop, each lane announces the buffer that the lanes then share.
            case Lifetime(storage, starts=True) if storage not in self.live:
                self._allocate(storage, values)
            case Lifetime(storage, starts=False) if buffer := self.live.pop(storage, None):
                buffer.end = max(now - 1, buffer.start)
            case Parallel("fork", gpu_threads=True):
                self.thread_loops.append((now, now))
            case Parallel("iteration", gpu_threads=True):
                start, end = self.thread_loops[-1]
                self.clocks[self.thread], self.thread_loops[-1] = start, (start, max(end, now))
            case Parallel("join", gpu_threads=True):
                self.clocks[self.thread] = max(self.thread_loops.pop()[1], now)
            case Parallel("iteration"):
                self.task, self.thread = self.task + 1, self.clocks.index(min(self.clocks))
            case Parallel(phase):
                self.clocks = [now if phase == "fork" else max(self.clocks)] * len(self.clocks)
                self.thread, self.task = 0, -1

    def _allocate(self, storage: Storage, mins: Coordinates) -> _Allocation:
        start = 0 if storage.role is Role.OUTPUT else self.clocks[self.thread]
        buffer = self.live[storage] = _Allocation(storage, mins, start)
        self.buffers.append(buffer)
        return buffer

    def _point(self, probe: StoreProbe, values: tuple[int, ...]) -> None:
        touched = [(s, tuple([values[n] for n in at])) for s, at in probe.accesses]
        storage, count = touched[0][0], len(probe.run.store.parts)
        stores, loads = [at for _, at in touched[:count]], touched[count:]
        step = self.open
        if step is None or step.probe is not probe or values[0] <= step.lane:
            buffer = self.live.get(storage) or self._allocate(storage, ())
            now = self.clocks[self.thread]
            step = self.open = _RawStep(probe, now, self.task, self.thread, buffer)
            buffer.start = min(buffer.start, step.tick)  # a later task may reach it sooner
            self.steps.append(step)
            self.clocks[self.thread] += 1
        buffer, step.lane = step.buffer, values[0]
        step.stores += stores
        for at in stores if storage.folded else ():
            sides = enumerate(zip(at, buffer.mins, storage.extents, strict=True))
            slot = tuple((c - low) % n if d in storage.folded else c for d, (c, low, n) in sides)
            if buffer.slots.get(slot, at) != at:
                step.evicted.append(buffer.slots[slot])
            buffer.slots[slot] = at
        for source, where in (*loads, *touched[:count]):
            mins = held.mins if (held := self.live.get(source)) else ()
            if lines := self.caches[self.thread].access(source, mins, where):
                step.misses.append((source.name, where, lines))
        for source, where in loads:
            step.loads.setdefault(source.name, set()).add(where)
        for source in (storage, *(source for source, _ in loads)):
            if source.role is Role.ROOT and (used := self.live.get(source)):
                used.end = max(used.end, step.tick)

    def _boxes(self) -> dict[str, _Cells]:
        algorithm = self.program.algorithm
        touched: dict[str, set[Coordinates]] = {
            name: set() for name in (*algorithm.inputs, *algorithm.functions)
        }
        for step in self.steps:
            touched[step.buffer.storage.name].update(step.stores)
            for name, points in step.loads.items():
                touched[name] |= points
        return {name: _Cells(points) for name, points in touched.items() if points}

    def _grid(self, name: str, box: _Cells, work: Mapping[str, float]) -> Grid:
        algorithm, shape = self.program.algorithm, (box.mins, box.extents, box.gapped)
        if name in algorithm.inputs:
            return Grid(name, "input", tuple(f"_{d}" for d in range(len(box.extents))), *shape)
        args = algorithm.functions[name].args
        if name not in work:
            return Grid(name, "source", args, *shape)
        storages = (buffer.storage for buffer in self.buffers if buffer.storage.name == name)
        folds = {args[d]: s.extents[d] for s in storages for d in sorted(s.folded)}
        kind: Literal["output", "func"] = "output" if name in algorithm.outputs else "func"
        return Grid(name, kind, args, *shape, tuple(folds.items()), work[name])

    def order(self, work: Mapping[str, float], unmarked: Collection[str]) -> Order:
        """`work` has `Grid.work` for each traced Func. `again` is empty for the `unmarked`."""
        boxes = self._boxes()
        grids = tuple(self._grid(name, box, work) for name, box in boxes.items())
        grid_of = {name: i for i, name in enumerate(boxes)}

        def cells(name: str, points: Iterable[Coordinates]) -> tuple[int, ...]:
            return tuple(map(boxes[name].number, points))

        first: dict[tuple[StageId, Coordinates], _RawStep] = {}

        def repeated(step: _RawStep) -> Iterator[Coordinates]:
            """An update revisits points by design, so it recomputes one only in a new buffer."""
            stage = step.probe.run.nest.stage
            for at in () if stage.func in unmarked else step.stores:
                earlier = first.setdefault((stage, at), step)
                if earlier.buffer is not step.buffer if stage.number else earlier is not step:
                    yield at

        last = max(self.clocks) - 1
        used = {step.buffer for step in self.steps}
        numbers = {buffer: n for n, buffer in enumerate(b for b in self.buffers if b in used)}
        buffers = tuple(
            OrderBuffer(
                grid_of[buffer.storage.name],
                buffer.start,
                last if buffer.end < 0 else buffer.end,
                buffer.storage.bytes // buffer.storage.type.bytes,
            )
            for buffer in numbers
        )
        steps = tuple(
            OrderStep(
                step.tick,
                str(step.probe.run.nest.stage),
                step.task,
                step.thread,
                numbers[step.buffer],
                cells(name, step.stores),
                tuple((grid_of[n], cells(n, sorted(at))) for n, at in step.loads.items()),
                cells(name, repeated(step)),
                cells(name, step.evicted),
                tuple((grid_of[n], boxes[n].number(at), lines) for n, at, lines in step.misses),
            )
            for step in sorted(self.steps, key=lambda step: step.tick)
            for name in [step.buffer.storage.name]
        )
        return Order(grids, buffers, steps, len(self.clocks))
