"""A Program as machine code that runs in one native call."""

import copy
import ctypes
import struct
import weakref
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from loopc.codegen.cpu import Unit, unit
from loopc.codegen.fingerprint import Slot
from loopc.codegen.locating import located_ir
from loopc.ir.algorithm import Algorithm, StageId
from loopc.ir.directives import EXPANDED_KINDS
from loopc.ir.errors import HalideError
from loopc.ir.expr import walk
from loopc.ir.program import For, Program, Role, Statement, Storage, Store, children, statements
from loopc.ir.symbols import Let, SymbolId, Values
from loopc.ir.target import Target
from loopc.ir.types import I64, INDEX
from loopc.runtime import jit, memory
from loopc.runtime.events import Handler, Listener, cell_format, report
from loopc.runtime.listing import Line, StageCode, stage_code
from loopc.runtime.native import native
from loopc.runtime.quiet import Checkpoint, carry_on

# The cells of native.ll's %Frame.
_SCRIPT, _CORES, _REPEATS, _CELLS, _MARK, _VALUES = range(6)
_NONE: frozenset[int] = frozenset()


def array_arguments(algorithm: Algorithm) -> list[tuple[str, int]]:
    """The name and Tuple element of each array that `run` takes: the inputs, then the outputs."""
    arrays = [(name, 0) for name in algorithm.inputs]
    for name in algorithm.outputs:
        arrays += [(name, element) for element in range(len(algorithm.functions[name].types))]
    return arrays


def _effort(source: Unit) -> int:
    """A guess at compile time: the step's operations, for each lane and unrolled iteration."""
    total = 0
    stack: list[tuple[Statement, int]] = [(source.step, 1)]
    while stack:
        statement, copies = stack.pop()
        if isinstance(statement, Store):
            total += copies * len(walk(statement.values))
        elif isinstance(statement, For) and statement.kind in EXPANDED_KINDS:
            copies *= statement.extent.hi
        stack.extend((child, copies) for child in children(statement))
    return total


class Shortcut(NamedTuple):
    """For one run: the steps to leave out, and ROOT storages that have memory of their own."""

    skipped: frozenset[int]
    arenas: Mapping[Storage, memory.Arena]


class RunFrame:
    """The values of one run. Each thread that runs an Executable at the same time has its own."""

    def __init__(self, values: int, widest: int, cores: int) -> None:
        self.cells = (ctypes.c_int64 * (_VALUES + values + widest))()
        self.address = ctypes.addressof(self.cells)
        self.cells[_CORES] = cores
        self.cells[_CELLS] = self.address + 8 * (_VALUES + values)
        self.mark = self.address + 8 * _MARK
        self.arena = 0  # the address that the ROOT cells were worked out from


class Executable:
    """`run` takes the address of each of `array_arguments`, then the value of each Param."""

    def __init__(
        self,
        program: Program,
        target: Target,
        cores: int,
        checkpoint: Checkpoint = carry_on,
        *,
        waits_for_timing: bool = True,
    ) -> None:
        self.program, self.target, self.cores = program, target, cores
        self._units = [unit(step, target) for step in program.steps]
        self._missing = target._missing_here()
        self._frames: list[RunFrame] = []
        self._lifetimes = memory.lifetimes([u.slots for u in self._units])
        self._symbols = [*{s: 0 for u in self._units for s in u.slots if isinstance(s, SymbolId)}]
        if self._missing:
            return
        if program.sizes.varying is None:
            self._find_room({})
        self._native = native()
        self._code = jit.load(
            self._units,
            target.machine,
            checkpoint,
            waits_for_timing=waits_for_timing,
            effort=_effort,
        )
        self._lay_out_values()
        self._scripts: dict[tuple[bool, frozenset[int]], tuple[Any, dict[int, int]]] = {}

    def at(self, values: Values) -> Self:
        """The same code for any size, ready to run with these values of its symbols."""
        bound = copy.copy(self)
        bound._frames = []
        bound._find_room(values)
        return bound

    def _find_room(self, values: Values) -> None:
        self.values = values
        self._offsets, self._arena_bytes = memory.pack(self._lifetimes, values)
        memory.check_fit(self.program, self._arena_bytes, self.cores, values)
        weakref.finalize(self, memory.drop_large_arenas, self._arena_bytes)

    def _lay_out_values(self) -> None:
        """A frame's values: arrays, Params, symbols, ROOT addresses and lengths, and contexts."""
        algorithm = self.program.algorithm
        arrays = array_arguments(algorithm)
        names: list[Any] = [*arrays, *algorithm.parameters, *self._symbols]
        self._first_root = len(names)
        names += self._lifetimes
        self._first_context = len(names) + len(self._lifetimes)
        self._positions = {name: position for position, name in enumerate(names)}
        types = (parameter.type for parameter in algorithm.parameters.values())
        self._arguments = struct.Struct("=" + "Q" * len(arrays) + cell_format(types))
        self._with_events = [number for number, u in enumerate(self._units) if u.events]

    def _position(self, slot: Slot) -> int:
        if isinstance(slot, Storage) and slot.role is not Role.ROOT:
            return self._positions[slot.name, slot.element]
        return self._positions[slot]

    def _write_script(self, poison: bool, skipped: frozenset[int]) -> tuple[Any, dict[int, int]]:
        """The script that `loopc_run` follows, and the step that each of its entries is for."""
        words: list[int] = []
        steps: dict[int, int] = {}
        entries = {code: code.address("run") for code in set(self._code)}
        for number, (step, code) in enumerate(zip(self._units, self._code, strict=True)):
            if number in skipped:
                continue
            for slot in step.slots if poison else ():
                if isinstance(slot, Storage) and self._lifetimes.get(slot, (-1,))[0] == number:
                    position = self._positions[slot]
                    words += [self._native.poison_step, 2, position, position + len(self._offsets)]
            steps[len(words)] = number
            words += [entries[code], 1 + len(step.slots), self._first_context + number]
            words += map(self._position, step.slots)
        script = (ctypes.c_int64 * (len(words) + 1))(*words)
        return script, {ctypes.addressof(script) + 8 * at: step for at, step in steps.items()}

    def new_frame(self) -> RunFrame:
        if self._missing:
            raise HalideError(
                f"This machine cannot run code for {self.target}: it lacks "
                f"{', '.join(self._missing)}. The kernel still gives .assembly and .llvm_ir; to "
                'run it, use the target "host".'
            )
        widest = max((len(u.slots) for u in self._units), default=0) + 2
        frame = RunFrame(self._first_context + len(self._units), widest, self.cores)
        for position, storage in enumerate(self._offsets, self._first_root + len(self._offsets)):
            frame.cells[_VALUES + position] = memory.bytes_of(storage, self.values)
        if self._symbols:
            self._write_symbols(frame)
        return frame

    def _write_symbols(self, frame: RunFrame) -> None:
        lets = (line.symbol for line in self.program.prologue if isinstance(line, Let))
        types = {e.value.id: e.type for e in lets if e.type is not INDEX}
        cells = "=" + cell_format(types.get(id_, I64) for id_ in self._symbols)
        start = 8 * (_VALUES + self._positions[self._symbols[0]])
        struct.pack_into(cells, frame.cells, start, *(self.values[id_] for id_ in self._symbols))

    def run(
        self,
        arguments: Sequence[int | float],
        repeats: int = 1,
        on_event: Handler = report,
        frame: RunFrame | None = None,
        shortcut: Shortcut | None = None,
    ) -> None:
        """The profiler passes its own `frame`, to read the calling thread's Mark from it."""
        borrowed = frame is None
        if frame is None:
            try:
                frame = self._frames.pop()
            except IndexError:
                frame = self.new_frame()
        cells = frame.cells
        variant = memory.Switches.poison, shortcut.skipped if shortcut else _NONE
        if variant not in self._scripts:
            self._scripts.setdefault(variant, self._write_script(*variant))
        script, steps = self._scripts[variant]
        cells[_SCRIPT], cells[_REPEATS] = ctypes.addressof(script), repeats
        self._arguments.pack_into(cells, 8 * _VALUES, *arguments)
        arena = listener = None
        if self._offsets:
            arena = self._borrow_arena(frame)
        for storage, own in shortcut.arenas.items() if shortcut else ():
            cells[_VALUES + self._positions[storage]] = own.address
        if self._with_events:
            listener = Listener(on_event)
            for number in self._with_events:
                context = listener.context(self._units[number].events)
                cells[_VALUES + self._first_context + number] = context
        try:
            failed = self._native.run(frame.address)
        finally:
            if borrowed:
                self._frames.append(frame)
            if arena is not None:
                memory.give_back(arena)
        if listener is not None:
            listener.close()
        if failed:
            sizes = memory.local_bytes(
                (self.program.steps[steps[failed]],), self.cores, self.values
            )
            raise memory.does_not_fit(max(sizes, key=sizes.__getitem__), self.values)

    def _borrow_arena(self, frame: RunFrame) -> memory.Arena:
        try:
            arena = memory.borrow(self._arena_bytes)
        except MemoryError:
            largest = max(self._offsets, key=lambda s: memory.bytes_of(s, self.values))
            raise memory.does_not_fit(largest, self.values) from None
        if frame.arena != arena.address:
            frame.arena = arena.address
            for position, offset in enumerate(self._offsets.values(), _VALUES + self._first_root):
                frame.cells[position] = arena.address + offset
        return arena

    def _listing(self, comment: str, text: Any) -> str:
        """Each distinct module once, under the names of the stages that use it."""
        users: dict[str, list[str]] = {}
        for step, source in zip(self.program.steps, self._units, strict=True):
            users.setdefault(source.key, []).extend(map(str, step.stages))
        sources = {source.key: source for source in self._units}
        return "\n".join(
            f"{comment} {' '.join(', '.join(names).split())}\n{text(sources[key])}"
            for key, names in users.items()
        )

    @cached_property
    def llvm_ir(self) -> str:
        return self._listing(";", lambda source: source.llvm_ir())

    @cached_property
    def assembly(self) -> str:
        machine = self.target.machine
        return self._listing(self._comment, lambda source: jit.assembly(source.llvm_ir(), machine))

    @property
    def _comment(self) -> str:
        return "#" if self.target.machine.arch == "x86" else "//"

    def code_of(self, stages: Collection[StageId]) -> StageCode:
        """If several steps compute them, the hot loop's mix is that of the busiest."""
        machine, parts = self.target.machine, []
        for source in self._units:
            if any(isinstance(s, Store) and s.stage in stages for s in statements((source.step,))):
                ir, places = located_ir(source)
                text = jit.assembly(ir, machine, commented=True)
                parts.append(stage_code(text, places, stages, machine.arch, self._comment))
        busiest = max(
            parts, key=lambda part: part.passes * sum(part.mix.values()), default=StageCode()
        )
        names = " ".join(", ".join(map(str, stages)).split())
        lines = [line for part in parts for line in part.lines]
        names += " has no instructions of its own" * (not lines)
        return replace(busiest, lines=(Line(f"{self._comment} {names}"), *lines))
