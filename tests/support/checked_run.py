"""Run an integer Program in Python, and fail on any access outside a buffer.

Guard pages cannot see a stray access to a buffer on the stack. This can. It also checks that
each loop counter lies in the range that its node claims.
"""

import functools

from loopc.ir.arithmetic import compute
from loopc.ir.expr import walk
from loopc.ir.ops import Op
from loopc.ir.program import Allocate, For, If, Produce, Role, Store

JUNK = -12345


class CheckedRun:
    def __init__(self, program, steps=None):
        """`steps` are flattened ones, to run in place of the program's own."""
        self.flat = steps is not None
        self.counters, self.buffers = {}, {}
        self.order = functools.cache(walk)
        for storage in program.storages:
            self.allocate(storage)
        self.block(steps if self.flat else program.steps)
        self.outputs = [self.buffers[s][1] for s in program.storages if s.role is Role.OUTPUT]

    def allocate(self, storage):
        self.buffers[storage] = self.values(storage.mins), [JUNK] * (storage.bytes // 4)

    def offset(self, storage, point):
        mins, cells = self.buffers[storage]
        if self.flat:
            assert 0 <= point[0] < len(cells), f"{storage} at {point}"
            return point[0]
        offset = 0
        for d, (at, low, extent) in enumerate(zip(point, mins, storage.extents, strict=True)):
            at = (at - low) % extent if d in storage.folded else at - low
            assert 0 <= at < extent, f"{storage} from {mins} at {point}"
            offset += at * storage.strides[d]
        return offset

    def values(self, roots, *, in_range=False):
        known = {}
        for e in self.order(roots):
            args = [known[a] for a in e.args]
            if e.op is Op.CONST:
                known[e] = e.value
            elif e.op is Op.LINEAR:
                known[e] = e.value[1] + sum(map(int.__mul__, e.value[0], args))
            elif e.op is Op.LOOP:
                known[e] = self.counters[e.value.depth]
                assert not in_range or e.lo <= known[e] <= e.hi, f"{e} is {known[e]}"
            elif e.op is Op.LOAD:
                known[e] = self.buffers[e.value][1][self.offset(e.value, args)]
            else:
                known[e] = compute(e.op, e.type, e.args[0].type, args, e.value)
        return [known[root] for root in roots]

    def block(self, block):
        for s in block:
            if isinstance(s, Store):
                point = self.values(s.index, in_range=True)
                for n, value in enumerate(self.values(s.values, in_range=True)):
                    at = self.offset(s.storages[n], point[n:] if self.flat else point)
                    self.buffers[s.storages[n]][1][at] = value
            elif isinstance(s, For):
                start, extent = self.values((s.min, s.extent))
                counters = range(start, start + extent)
                # Backwards, so that a loop which wrongly counts on its order goes wrong.
                for counter in reversed(counters) if s.kind.value == "parallel" else counters:
                    self.counters[s.depth] = counter
                    self.block(s.body)
            elif isinstance(s, If):
                self.block(s.body if self.values((s.condition,))[0] else s.otherwise)
            elif isinstance(s, Allocate | Produce):
                for storage in s.storages if isinstance(s, Allocate) else ():
                    self.allocate(storage)
                self.block(s.body)
