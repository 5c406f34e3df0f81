"""A launch as a module of WGSL.

Binding 0 has 8 bytes of zeros, and 8 for each Param. It is no uniform, since Mesa compiles a
uniform's values in. The kernel's buffers follow in order. Last, if the driver may cut loops short,
is a word in which the kernel reports that it did.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from itertools import count

from loopc.codegen.accumulation import accumulation
from loopc.codegen.gpu.kernel import GpuKernel, refuse_events
from loopc.codegen.gpu.thread import thread_code
from loopc.codegen.wgsl.expressions import Expressions
from loopc.codegen.wgsl.maths import maths_call
from loopc.codegen.wgsl.memory import Memory, cell_type, from_word
from loopc.codegen.wgsl.operations import Operations
from loopc.codegen.wgsl.values import ZERO, Value, call, comment, identifier, resized, type_name
from loopc.ir.adapter import Adapter
from loopc.ir.expr import Expr, node
from loopc.ir.ops import Op
from loopc.ir.program import (
    Barrier,
    Block,
    For,
    If,
    Statement,
    Storage,
    Store,
    children,
    statements,
    written,
)
from loopc.ir.types import BOOL, I32, Type
from loopc.lowering.gpu.accesses import storage_uses
from loopc.lowering.gpu.coordinates import Coordinates
from loopc.lowering.gpu.tasks import BLOCK_DEPTH, THREAD_DEPTH, Shape, Space
from loopc.lowering.gpu.webgpu import MAX_GRID

ENTRY_POINT = "main"
_ROUNDS = (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.FMA)


@dataclass(frozen=True)
class Shader:
    text: str
    grid: Shape  # to dispatch
    writes: tuple[bool, ...]  # of each binding after the Params
    watches_loops: bool


def shader_of(
    kernel: GpuKernel, unpacked: Collection[Storage], adapter: Adapter, *, strict: bool
) -> Shader:
    """`unpacked` are the storages that any launch writes. `strict` keeps floats in their order."""
    refuse_events(kernel)
    return _Writer(kernel, unpacked, adapter, strict).shader()


class _Writer:
    def __init__(
        self, kernel: GpuKernel, unpacked: Collection[Storage], adapter: Adapter, strict: bool
    ) -> None:
        self.kernel, self.launch, self.adapter, self.strict = kernel, kernel.launch, adapter, strict
        self.body = thread_code(self.launch, fma=False, has_float16=False, has_maths=True)
        self._numbers, self.typed, self.operations = count(), Coordinates(self.body), Operations()
        self.memory = Memory(kernel, self.body, unpacked, adapter, self._name)
        self.parameters = {s: self._name(s) for s in kernel.slots if isinstance(s, str)}
        roots = [e for s in statements(self.body) for e in self.typed.of(s)]
        self.code = Expressions(self.operations, self._special, roots, written(self.body))
        self.counters: dict[int, tuple[Value, Type]] = {}
        self.broadcasts: dict[str, str] = {}  # their declarations, by name
        self.retries = False  # whether a loop repeats until an atomic exchange succeeds
        # A pure stage that only writes gives every point its one value, in any order.
        self.shares_buffers = any(
            use.storage in kernel.written
            and self.launch.space(use.storage) is Space.GLOBAL
            and (not use.writes or (use.stage is not None and use.stage.number > 0))
            for use in storage_uses(self.launch.body)
        )

    def _name(self, name: str) -> str:
        return identifier(name, next(self._numbers))

    def shader(self) -> Shader:
        code, kernel, most = self.code, self.kernel, self.adapter.most_iterations
        grid = self._indices()
        for line in self.memory.function_lines:
            code.line(line)
        self._block(self.body)
        writes = [storage in kernel.written for storage in kernel.buffers]
        declarations = [*self.memory.module_lines, *self.broadcasts.values()]
        watches = most is not None and (self.retries or _iterations(self.body) >= most)
        if watches:
            writes.append(True)
            declarations.append(
                f"@group(0) @binding({len(writes)}) var<storage, read_write> cut_short: u32;"
            )
            self._watch_loops()
        fields = {"zero": "u32"} | {
            field: type_name(cell_type(kernel.parameter_types[name]))
            for name, field in self.parameters.items()
        }
        lines = [
            comment(f"{self.launch}"),
            "struct Params {",
            *(f"  @size(8) {field}: {type_}," for field, type_ in fields.items()),
            "}",
            "@group(0) @binding(0) var<storage, read> params: Params;",
            *declarations,
            "",
            f"@compute @workgroup_size({', '.join(map(str, self.launch.threads))})",
            f"fn {ENTRY_POINT}(@builtin(workgroup_id) block: vec3u,",
            "        @builtin(local_invocation_id) thread: vec3u) {",
            *code.lines,
            "}",
            *(f"\n{text}" for text in self.operations.functions.values()),
        ]
        return Shader("\n".join(lines) + "\n", grid, tuple(writes), watches)

    def _indices(self) -> Shape:
        """Name the indices of the thread and its block. Gives the grid to dispatch."""
        launch, grid = self.launch, self.launch.grid
        blocks = [f"block.{axis}" for axis in "xyz"]
        if max(grid) > MAX_GRID:
            rows = -(-launch.blocks // MAX_GRID)
            width = -(-launch.blocks // rows)
            self.code.line(f"let number = block.x + block.y * {width}u;")
            self.code.line(f"if {launch.blocks}u <= number {{ return; }}")
            blocks = [f"number / {math.prod(grid[:axis])}u % {grid[axis]}u" for axis in range(3)]
            grid = width, rows, 1
        for axis, letter in enumerate("xyz"):
            for name, depth, shape, source in (
                (f"block_{letter}", BLOCK_DEPTH, launch.grid, blocks[axis]),
                (f"thread_{letter}", THREAD_DEPTH, launch.threads, f"thread.{letter}"),
            ):
                if shape[axis] > 1:
                    self.code.line(f"let {name} = i32({source});")
                self.counters[depth + axis] = (
                    Value(name) if shape[axis] > 1 else call("i32", source),
                    I32,
                )
        return grid

    def _watch_loops(self) -> None:
        self.code.line("// Once this driver has cut a loop short, it runs any other only once.")
        self.code.line("var laps = 0u;")
        self.code.line(f"loop {{ laps++; if {ZERO} + 2u <= laps {{ break; }} }}")
        self.code.line("if laps == 1u { cut_short = 1u; }")

    def _special(self, e: Expr, args: list[Value]) -> Value | None:
        match e.op:
            case Op.LOOP:
                counter, type_ = self.counters[e.value.depth]
                return resized(counter, type_, e.type)
            case Op.ARG:
                field = Value(f"params.{self.parameters[e.value]}")
                return from_word(field, cell_type(e.type), e.type)
            case Op.LOAD:
                place = self.memory.places[e.value]
                return place.load(place.position(e.args[0], args[0]), self.code.named)
            case Op.MATH if e.type.is_float:
                return maths_call(self.operations, e, args)
        if self.strict and e.type.is_float and e.op in _ROUNDS:
            return self.operations.rounded(self.operations.apply(e, args), e.type)
        return None

    def _block(self, block: Block) -> None:
        code = self.code
        for s in block:
            code.start_statement()
            match s:
                case Store() if s.atomic and self.memory.places[s.storages[0]].is_atomic:
                    self._atomic(s)
                case Store():
                    self._store(s)
                case If():
                    with code.block(f"if {self._control(s, self.typed.exact(s.condition))}"):
                        self._block(s.body)
                    if s.otherwise:
                        with code.block("else"):
                            self._block(s.otherwise)
                case For():
                    self._loop(s)
                case Barrier():
                    code.line("workgroupBarrier();" + " storageBarrier();" * self.shares_buffers)
                case _:
                    self._block(children(s))

    def _control(self, s: Statement, e: Expr) -> Value:
        """A test or a bound. WGSL must be able to prove it uniform if there is a barrier inside.

        Lowering has made it so. But WGSL trusts no load from memory that the kernel writes, so
        such a value goes from the first thread to all.
        """
        code = self.code
        value = code.value(e)
        if e not in code.volatile or not any(isinstance(x, Barrier) for x in statements((s,))):
            return value
        cell = cell_type(e.type)
        name = f"uniform_{type_name(cell)}"
        self.broadcasts[name] = f"var<workgroup> {name}: {type_name(cell)};"
        code.line(f"if all(thread == vec3u()) {{ {name} = {type_name(cell)}({value}); }}")
        loaded = call("workgroupUniformLoad", f"&{name}")
        return code.let(call("bool", loaded) if e.type == BOOL else loaded)

    def _loop(self, loop: For) -> None:
        code, ends = self.code, self.typed.ends(loop)
        start, stop = (code.named(self._control(loop, end)) for end in ends)
        name, outer = self._name(loop.name), self.counters
        self.counters = outer | {loop.depth: (Value(name), ends[0].type)}
        with code.block(f"for (var {name} = {start}; {name} < {stop}; {name}++)"):
            self._block(loop.body)
        self.counters = outer

    def _position(self, storage: Storage, offset: Expr) -> Value:
        typed = self.typed.offset(offset)
        return self.memory.places[storage].position(typed, self.code.value(typed))

    def _store(self, s: Store) -> None:
        code = self.code
        positions = list(map(self._position, s.storages, s.index))
        values = [code.value(self.typed.exact(value)) for value in s.values]
        if len(values) > 1:  # each may read what another is about to change
            positions, values = list(map(code.named, positions)), list(map(code.named, values))
        for storage, position, value in zip(s.storages, positions, values, strict=True):
            for line in self.memory.places[storage].store(position, value, code.named):
                code.line(line)

    def _atomic(self, s: Store) -> None:
        code, storage, found = self.code, s.storages[0], accumulation(s)
        place = self.memory.places[storage]
        pointer = f"&{place.element(code.named(self._position(storage, s.index[0])))}"
        if found and (function := place.atomic_function(found.op)):
            code.line(f"{call(function, pointer, code.value(self.typed.exact(found.operand)))};")
            return
        self.retries = True
        with code.block("loop"):
            seen = code.let(call("atomicLoad", pointer))
            code.start_statement()
            old = self.typed.exact(node(Op.LOAD, storage.type, s.index, storage))
            code.know(old, code.named(place.decoded(seen)))
            new = place.encoded(code.value(self.typed.exact(s.values[0])))
            swap = call("atomicCompareExchangeWeak", pointer, seen, new)
            code.line(f"if {swap}.exchanged {{ break; }}")


def _iterations(block: Block) -> int:
    """The most that one thread's loops can make in all, counting each loop's last test."""
    return sum(
        (max(s.extent.hi, 0) + 1) * (_iterations(s.body) + 1)
        if isinstance(s, For)
        else _iterations(children(s))
        for s in block
    )
