"""One step as an LLVM module that gives its accesses to `runtime/caches.ll`.

    for x: g[x] = f[x] + 1    ->    for x: touch(f, x); touch(g, x)

Parallel loops run in order. Only the values that decide an address or a branch are computed.
"""

import hashlib
from collections import defaultdict
from itertools import count
from typing import NamedTuple

from loopc.codegen.cpu import CpuWriter, Given
from loopc.codegen.llvm.function import Module, Value, constant, vector_type
from loopc.codegen.tracing.accesses import Touch, Trace
from loopc.codegen.tracing.sampling import Windows
from loopc.ir import index
from loopc.ir.algorithm import StageId
from loopc.ir.expr import TRUE
from loopc.ir.program import Allocate, Block, For, If, Produce, Statement, Storage, Store, written

SIMULATOR = "the simulator"
#: These agree with `runtime/caches.ll`.
_PHASES, _GAP, _PHASE_CELLS, _NO_OFFSET = 7, 2, 8, -(1 << 63)
_EACH_LANE = """\
define internal i1 @{name}(ptr %simulator, ptr %site, {vector} %offsets, i64 %count) nounwind {{
  %cells = alloca {vector}
  store {vector} %offsets, ptr %cells
  call void @loopc_touch_each(ptr %simulator, ptr %site, ptr %cells, i64 {lanes}, i64 %count)
  ret i1 false
}}"""


class Site(NamedTuple):
    """The accesses of one stage to one buffer, which are counted together."""

    stage: StageId
    storage: Storage


class TracedStep(NamedTuple):
    """Its `run` takes a cell for each slot: SIMULATOR, a Site's counters, an array or a Param."""

    text: str
    slots: tuple[Given, ...]
    may_skip: bool

    @property
    def key(self) -> str:
        return hashlib.blake2b(self.text.encode(), digest_size=20).hexdigest()

    def llvm_ir(self) -> str:
        return self.text


def traced_step(trace: Trace, stage: StageId, windows: Windows) -> TracedStep:
    """`stage` is the step's outermost."""
    module = Module()
    writer = _TraceWriter(module, trace, stage, windows)
    writer.function("define i32 @run(ptr %cells) nounwind", trace.block)
    return TracedStep(module.text(), tuple(writer.cells), any(s in windows for s in trace.reads))


class _TraceWriter(CpuWriter):
    def __init__(self, module: Module, trace: Trace, stage: StageId, windows: Windows) -> None:
        super().__init__(module, defaultdict(count().__next__))
        self.trace, self.stage, self.windows = trace, stage, windows
        self.touching = True

    def block(self, block: Block) -> None:
        for s in block:
            self.code.start_statement()
            if isinstance(s, Store | For):
                self.stage = s.stage
            for touch in self.trace.reads[s] if self.touching else ():
                self.f.hoisted_call("i1", *self._call(touch), touch.storage)
            if isinstance(s, For):
                self._loop(s)
            elif isinstance(s, Store | If | Allocate | Produce):
                super().block((s,))

    def store(self, s: Store) -> None:
        calls = [*map(self._call, self.trace.writes[s])] if self.touching else []
        if self.trace.computes(s):
            self.plain_store(s)
        for name, args in calls:
            self.f.effect("i1", self.f.call_text("i1", name, *args))
        for storage in s.storages:
            self.f.forget(storage)

    def counter(self, value: Value) -> Value:
        """Hidden from LLVM's strength reduction, which in a deep nest outlasts the simulation."""
        return self.f.effect(value.type, f'call {value.type} asm "", "=r,0"({value})')

    def other(self, statement: Statement) -> None:
        assert isinstance(statement, Allocate)
        computed = tuple(x for x in statement.storages if x in self.trace.computed)
        super().other(Allocate(computed, statement.body))

    def _call(self, touch: Touch) -> tuple[str, list[Value]]:
        f, lanes, name = self.f, touch.offset.lanes, "loopc_touch"
        offset = f.resize(self.code.value(touch.offset), "i64", lanes)
        if touch.mask is not TRUE:
            nowhere = constant("i64", _NO_OFFSET, lanes)
            offset = f.select(self.code.value(touch.mask), offset, nowhere)
        if lanes:
            name, declared = f"each.{lanes}", f.module.declarations
            declared["each"] = "declare void @loopc_touch_each(ptr, ptr, ptr, i64, i64) nounwind"
            vector = vector_type("i64", lanes)
            declared[name] = _EACH_LANE.format(name=name, vector=vector, lanes=lanes)
        site = self.given(Site(self.stage, touch.storage))
        return name, [self.given(SIMULATOR), site, offset, self.code.value(touch.length)]

    def _loop(self, loop: For) -> None:
        if not self.touching:
            if not self.trace.can_skip(loop):
                self.serial_loop(loop)
        elif loop in self.windows:
            self._sampled_loop(loop)
        else:
            self.serial_loop(loop)

    def _sampled_loop(self, loop: For) -> None:
        """The simulator gives the iterations of each phase, and weighs their accesses."""
        f, simulator = self.f, self.given(SIMULATOR)
        ends = self.code.values([loop.min, index.add(loop.min, loop.extent)])
        cells = f.at_entry("ptr", f"alloca [{_PHASE_CELLS} x i64]")
        first, last = constant("i64", 0), constant("i64", _PHASES)
        with f.loop(first, last, written(loop.body), may_be_empty=False) as phase:
            window = constant("i64", self.windows[loop])
            f.call("loopc_phase", simulator, cells, phase, *ends, window)
            start, stop = (
                f.effect("i64", f"load i64, {f.offset(cells, 'i64', constant('i64', n))}")
                for n in range(2)
            )
            is_gap = f.compare("icmp eq", phase, constant("i64", _GAP))
            self.iterations(loop, start, f.select(is_gap, start, stop), may_be_empty=True)
            if not self.trace.can_skip(loop):
                self.touching = False
                self.iterations(loop, start, f.select(is_gap, stop, start), may_be_empty=True)
                self.touching = True
