"""The instructions for one point of a stage, as the code generator will write them.

A value is computed once for all the unrolled copies that share it, and outside the loops that do
not change it. Clamps at an image's edge cost nothing, since a loop's steady state has none.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from loopc.analysis.accesses import Access, strides_along
from loopc.analysis.program_info import StageRun
from loopc.cost.instructions import Instructions
from loopc.cost.machine import Machine
from loopc.cost.prices import lane_bytes, registers
from loopc.ir import build, index
from loopc.ir.directives import EXPANDED_KINDS, LoopKind
from loopc.ir.expr import MEMORY, Expr, walk
from loopc.ir.ops import MATHS_INSTRUCTIONS, Op
from loopc.ir.program import Storage, expressions
from loopc.ir.strides import NONLINEAR, SHUFFLED_STRIDE, elements_in_word, slopes_of
from loopc.ir.types import BOOL, F64, INDEX
from loopc.lowering.tree import Loop

#: Cycles from an operation's operands to its result, and for a stored value to be loaded again.
_FLOAT_LATENCY, _MULTIPLY_LATENCY, _DIVIDE_LATENCY, _FORWARDING = 4, 3, 13, 7
#: Instructions that a core has in flight. Shorter chains overlap with those that follow.
_WINDOW = 200
#: Instructions in one loop body, past which they do not stay decoded.
_HUGE_BODY = 3000
#: Bytes of a table that is looked up by shuffles.
_SMALL_TABLE = 64

Vector = tuple[Loop, ...]  # the vector loops whose iterations are the lanes


class Surroundings(NamedTuple):
    machine: Machine
    trips: Callable[[Loop], int]
    in_registers: Collection[Storage]
    produced_in: Mapping[Storage, int]  # the bits of the loops around a Func's production
    computed: dict[Loop, set[int]]  # so far, by the stages that share a loop


def _bits(loops: Iterable[Loop]) -> int:
    return sum(index.loop_bit(loop.depth) for loop in loops)


def _latency(e: Expr) -> int:
    if e.op is Op.MATH and e.value in MATHS_INSTRUCTIONS:
        return 2 * MATHS_INSTRUCTIONS[e.value][e.type == F64]
    if e.op is Op.DIV or (e.op is Op.MATH and e.value == "sqrt"):
        return _DIVIDE_LATENCY
    if e.type.is_float and e.op not in (Op.MIN, Op.MAX, Op.SELECT):
        return _FLOAT_LATENCY
    return _MULTIPLY_LATENCY if e.op is Op.MUL else 1


def _tests_edges(e: Expr) -> bool:
    """Whether it only compares coordinates with limits, as a boundary condition does."""
    if e.type != BOOL or e.uses & MEMORY:
        return False
    return not any(part.op in (Op.DIV, Op.MOD, Op.MUL) or part.type.is_float for part in walk([e]))


class Body:
    def __init__(self, run: StageRun, around: Surroundings) -> None:
        self.around, self.machine, self.trips = around, around.machine, around.trips
        self.store = store = run.store
        #: Those that go round more than once, outermost first.
        self.loops = [loop for loop in run.nest.loops[-1].path if self.trips(loop) > 1]
        self.rolled = next((x for x in self.loops[::-1] if x.kind not in EXPANDED_KINDS), None)
        self.reductions = [x for x in self.loops if x.reduction and x.nest is run.nest]
        tests = [test for test in run.context.tests if test.uses & MEMORY]
        self.nodes = walk([*expressions(store), *tests], lambda e: e.op is not Op.CONST)
        self.uses: dict[Expr, int] = {}  # the bits of the loops that change each value
        waits: dict[Expr, int] = {}  # cycles since the stage's own last result was loaded
        for e in self.nodes:
            uses = e.uses
            for arg in e.args:
                uses |= self.uses.get(arg, 0)
            if e.op is Op.LOAD:
                uses |= around.produced_in.get(e.value, 0)
                if e.value in store.storages:
                    waits[e], uses = 0, uses | _bits(self.reductions)
            elif before := [waits[arg] for arg in e.args if arg in waits]:
                waits[e] = max(before) + _latency(e)
            self.uses[e] = uses
        self.chain = max((waits.get(value, 0) for value in store.values), default=0)
        self.at = around.produced_in.get(store.storages[0], 0)  # the loops that move the store
        for e in store.index:
            self.at |= self.uses.get(e, 0)
        moving = MEMORY | _bits(self.reductions)
        #: Whether the results stay in registers while the innermost rolled loop runs.
        self.promoted = self.rolled in self.reductions and not tests and not self.at & moving
        self._strides: dict[Loop, dict[Access, float]] = {}

    def share_values(self) -> None:
        """Under `compute_with`, later stages need not compute them again."""
        if self.rolled and self.rolled.shared:
            self.around.computed.setdefault(self.rolled, set()).update(self._keys.values())

    @cached_property
    def _keys(self) -> dict[Expr, int]:
        """The same for values that differ only in whose loop counters they use."""
        keys: dict[Expr, int] = {}
        for e in self.nodes:
            value = e.value.depth if e.op is Op.LOOP else e.value
            keys[e] = hash((e.op, e.type, value, *(keys.get(arg, arg) for arg in e.args)))
        return keys

    @cached_property
    def _accesses(self) -> list[Access]:
        loads = (Access(e.value, e.args) for e in self.nodes if e.op is Op.LOAD)
        return [*(Access(storage, self.store.index) for storage in self.store.storages), *loads]

    def _stride(self, access: Access, loop: Loop) -> float:
        if loop not in self._strides:
            found = strides_along(self._accesses, loop.depth)
            self._strides[loop] = dict(zip(self._accesses, found, strict=True))
        return self._strides[loop][access]

    def _copies(self, uses: int, vector: Vector) -> int:
        """How many vectors share a value that these loops change."""
        count = 1
        for loop in reversed(self.loops):
            changes = uses & index.loop_bit(loop.depth) or loop.kind is LoopKind.PARALLEL
            if changes and loop.kind not in EXPANDED_KINDS:
                break
            if not changes and loop not in vector:
                count *= self.trips(loop)
        return count

    def _unrolled(self, vector: Vector) -> list[Loop]:
        """The loops whose copies make up the innermost rolled loop's body."""
        depth = self.rolled.depth if self.rolled else -1
        return [loop for loop in self.loops if loop.depth > depth and loop not in vector]

    def one_point(self, vector: Vector) -> Instructions:
        found, lanes, bits = Instructions(), math.prod(map(self.trips, vector)), _bits(vector)
        done = self.around.computed.get(self.rolled, ()) if self.rolled else ()
        widest = self._widest_lane(vector)
        shares: dict[int, float] = {}
        for e in self.nodes:
            uses, own = self.uses[e], e.op is Op.LOAD and e.value in self.store.storages
            uses = self.at if own and self.promoted else uses
            if uses not in shares:
                shares[uses] = 1 / (lanes * self._copies(uses, vector))
            if done and self._keys[e] in done:
                continue
            if own and self.promoted and e.value in self.around.in_registers:
                continue
            if e.op is Op.LOAD:
                self._load(found, Access(e.value, e.args), vector, shares[uses])
            elif e.op.is_foldable or e.op is Op.LINEAR:
                size = widest if e.hi - e.lo < 256**widest or widest < 2 else lane_bytes(e)
                size = min(lane_bytes(e), widest if self._is_dot(vector) else size)
                width = registers(lanes, size, self.machine) if uses & bits else 0
                self._operation(found, e, width, shares[uses])
        times = 1 / (lanes * (self._copies(self.at, vector) if self.promoted else 1))
        for storage in self.store.storages:
            self._store(found, Access(storage, self.store.index), vector, times)
        if summed := math.prod(self.trips(loop) for loop in vector if loop.reduction):
            across = times * math.log2(summed / (4 if summed <= 4 and lanes > summed else 1))
            found.shuffles += max(across, 0)
            found.simple += max(across, 0)
        self._add_waits(found, vector, lanes)
        copies = lanes * math.prod(map(self.trips, self._unrolled(vector)))
        found.spills = self._spills(found, vector, widest) if vector else 0
        found.undecoded = found.total * (found.total * copies > _HUGE_BODY)
        return found

    def _is_dot(self, vector: Vector) -> bool:
        """Whether integers are summed across lanes, for which there are widening instructions."""
        value = self.store.values[0]
        return value.op is Op.ADD and not value.type.is_float and any(x.reduction for x in vector)

    def _widest_lane(self, vector: Vector) -> int:
        """In bytes. Integer arithmetic is done in fewer bits where that gives the same result."""
        value, own = self.store.values[0], self.store.storages
        read = max((x.type.bytes for x, _ in self._accesses if x not in own), default=8)
        if self._is_dot(vector):
            multiplies = any(build.uncast(arg).op is Op.MUL for arg in value.args)
            return max(read, 4 // self.machine.dot_terms) if multiplies else read
        floats = any(e.type.is_float for e in self.nodes)
        return 2 if max(read, value.type.bytes) <= 2 and not floats else 8

    @cached_property
    def _lane_by_lane(self) -> set[Expr]:
        """Other integers only say where a vector starts, or whether it is at an edge."""
        slopes = slopes_of(e for _, at in self._accesses for e in at)
        values = walk(self.store.values, lambda e: e.op is not Op.LOAD and not _tests_edges(e))
        return {e for e, own in slopes.items() if NONLINEAR in own.values()} | {*values}

    def _operation(self, found: Instructions, e: Expr, width: int, times: float) -> None:
        """`width` is in registers, and 0 for a scalar."""
        divides = e.op in (Op.DIV, Op.MOD)
        if _tests_edges(e.args[0] if e.op is Op.SELECT else e):
            return
        if e.type is INDEX and e not in self._lane_by_lane:
            found.integers += times * (3 * divides + 0.25)
            return
        times *= max(width, 1)
        if e.op is Op.MATH and e.value in MATHS_INSTRUCTIONS:
            count = times * MATHS_INSTRUCTIONS[e.value][e.type == F64]
            found.multiplies += 0.6 * count
            found.simple += 0.4 * count
            found.latency += 0.2 * count  # a polynomial is a chain, and few of them overlap
        elif (divides and e.type.is_float) or (e.op is Op.MATH and e.value == "sqrt"):
            found.divides += times * (1.7 if e.op is Op.MATH else 1) * e.type.bytes / 4
        elif divides and e.args[1].op is not Op.CONST:
            found.divides += times * (self.machine.vector_bytes / e.type.bytes if width else 1.5)
        else:
            by_constant = divides or (e.op is Op.MUL and e.args[1].op is Op.CONST)
            shifts = by_constant and not e.type.is_float and int(e.args[1].value).bit_count() == 1
            count = 1 if shifts or not divides else 2 if e.type.bytes == 2 else 6
            if not width and not e.type.is_float:
                found.integers += times * count
            elif e.op in (Op.MUL, Op.FMA, Op.DIV, Op.MOD) and not shifts:
                found.multiplies += times
                found.simple += times * (count - 1)
            elif e.op is Op.CAST:
                found.shuffles += times
                found.simple += 3 * times * (e.args[0].type.is_float and not e.type.is_float)
            else:
                found.simple += times

    def _span(self, access: Access, vector: Vector) -> tuple[float, int]:
        """The elements from a vector's first lane to its last, and how many of them it takes."""
        moves = [(self._stride(access, loop), self.trips(loop)) for loop in vector]
        span = 1 + sum(stride * (trips - 1) for stride, trips in moves)
        return span, math.prod(trips for stride, trips in moves if stride)

    def _load(self, found: Instructions, access: Access, vector: Vector, times: float) -> None:
        (span, taken), size = self._span(access, vector), access.storage.type.bytes
        lanes = math.prod(map(self.trips, vector))
        in_memory = access.storage not in self.around.in_registers
        if span == 1 or span == taken == lanes:
            found.loads += times * in_memory * registers(taken, size, self.machine)
        elif span <= SHUFFLED_STRIDE * lanes:
            found.loads += times * in_memory * registers(math.ceil(span), size, self.machine)
            width = registers(max(math.ceil(span), lanes), size, self.machine)
            found.shuffles += times * width * (1.5 if span > lanes else 1)
        elif not in_memory or access.storage.bytes <= _SMALL_TABLE:
            found.shuffles += times * lanes / 2
        else:
            found.gathered += times * taken / self._neighbours(access, vector)

    def _neighbours(self, access: Access, vector: Vector) -> int:
        """How many gathers share one word for each lane."""
        count = self._alike[_anchor(access)]
        for loop in self._unrolled(vector):
            count *= self.trips(loop) if self._stride(access, loop) == 1 else 1
        return min(count, elements_in_word(access.storage.type.bytes))

    @cached_property
    def _alike(self) -> Counter[Access]:
        return Counter(map(_anchor, set(self._accesses)))

    def _store(self, found: Instructions, access: Access, vector: Vector, times: float) -> None:
        if access.storage in self.around.in_registers:
            return
        span, taken = self._span(access, vector)
        width = registers(taken, access.storage.type.bytes, self.machine)
        step = (span - 1) / max(taken - 1, 1)
        fills = (x for x in self._unrolled(vector) if self._stride(access, x) == 1)
        if span == taken:
            found.stores += times * width
        elif step <= SHUFFLED_STRIDE and any(self.trips(loop) == step for loop in fills):
            found.stores += times * width
            found.shuffles += times * width * step
        else:
            found.scattered += times * taken

    def _add_waits(self, found: Instructions, vector: Vector, lanes: int) -> None:
        """Each step of an update waits for the last. The points inside that loop run together."""
        serial = [loop for loop in self.reductions if loop not in vector]
        if not serial or not self.chain or self.at & MEMORY:
            return
        inside = [x for x in self.loops if x.depth > serial[-1].depth and x not in vector]
        points = lanes * math.prod(map(self.trips, inside))
        carried = self.promoted or (self.rolled is serial[-1] and not inside)
        latency = self.chain + _FORWARDING * (not carried and serial[-1].kind is LoopKind.SERIAL)
        steps = math.prod(map(self.trips, serial))
        found.latency += latency / points * min(found.total * points * steps / _WINDOW, 1)

    def _spills(self, found: Instructions, vector: Vector, widest: int) -> float:
        """Loads and stores of values that the registers have no room for."""
        lanes, bits = math.prod(map(self.trips, vector)), _bits(vector)
        room, unrolled = self.machine.registers, self._unrolled(vector)

        def width(e: Expr) -> int:
            size = min(lane_bytes(e), widest)
            return registers(lanes, size, self.machine) if self.uses.get(e, 0) & bits else 1

        def copies(uses: int) -> int:
            return math.prod(self.trips(x) for x in unrolled if uses & index.loop_bit(x.depth))

        if self.promoted:  # the sums, and the operands that the innermost copies go through
            sums = copies(self.at) * sum(map(width, self.store.values))
            loads = [
                e for e in self.nodes if e.op is Op.LOAD and e.value not in self.store.storages
            ]
            outer = next((x for x in unrolled if not x.reduction), None)
            kept = (e for e in loads if outer and not self.uses[e] & index.loop_bit(outer.depth))
            pure = ~_bits(self.reductions)
            live = sums + sum(width(e) * copies(self.uses[e] & pure) for e in kept) + 1
            live += self.store.values[0].op is not Op.FMA
            steps = lanes * copies(self.at)
            return 2 * min(max(live - room, 0), sums) / steps
        # A value that is only loaded can be loaded again, so it takes no room.
        values = [e for e in self.nodes if e.op.is_foldable and e.type is not INDEX]
        held = {e: width(e) for e in values if self.uses[e] & bits}
        last = {arg: e for e in held for arg in e.args}
        live = most = 0
        for e, own in held.items():
            most = max(most, live := live + own)
            live -= sum(held.get(arg, 0) for arg in set(e.args) if last[arg] is e)
        return found.arithmetic * max(1 - room / max(most, 1), 0)


def _anchor(access: Access) -> Access:
    """The same but for a constant along the storage's dense dimension."""
    sides = zip(access.coordinates, access.storage.strides, strict=True)
    at = (index.plus(e, -index.terms(e)[1]) if stride == 1 else e for e, stride in sides)
    return Access(access.storage, tuple(at))
