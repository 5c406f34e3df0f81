"""Which iterations to simulate, of a program that has too many.

A loop with a window of c runs its first 2c iterations and its last 2c + 1. At each end, c fill the
caches and the next c stand for those that were skipped. `runtime/caches.ll` has the weights.

Outer loops are cut before inner ones, on whose exact footprint the nearest caches depend. But a
loop that bulges, as one over diagonals of tiles does, has ends that cannot stand for its middle.
It runs whole if the budget can be met inside it.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loopc.codegen.tracing.accesses import Trace
from loopc.codegen.typical import Typical
from loopc.ir import index
from loopc.ir.arithmetic import floor_power
from loopc.ir.expr import MEMORY
from loopc.ir.hardware import LINE_BYTES
from loopc.ir.program import Block, For, If, children, statements
from loopc.ir.vectors import lane_offsets

#: A window should span the period of its loop's misses. These are the longest that are honoured,
#: each with how far the budget may be overrun for it. The first that is within that is used.
_LONGEST_PERIODS = {64: 1.5, 16: 6.0, 4: 6.0, 1: math.inf}
_UNKNOWN_PERIOD = 8
_BULGE = 1.5  # the middle iteration's accesses, over the mean of those near the ends

Windows = dict[For, int]


class _Body(NamedTuple):
    own: float  # accesses outside its loops
    loops: Sequence["_Loop"]

    @property
    def accesses(self) -> float:
        return self.own + sum(loop.accesses for loop in self.loops)


class _Loop(NamedTuple):
    statement: For
    trips: int
    body: _Body
    accesses: float
    at: Typical  # just outside it


def choose_windows(traces: Sequence[Trace], budget: float) -> Windows:
    """So that about `budget` accesses are simulated. None is needed if the program has no more."""
    steps = [(trace, _body(trace, trace.block, Typical())) for trace in traces]
    whole = _Body(0, [loop for _, body in steps for loop in body.loops])
    windows: Windows = {}
    if whole.accesses > budget:
        loops = [(trace, loop) for trace, body in steps for loop in _every_loop(body)]
        periods = {loop.statement: _period(trace, loop.statement) for trace, loop in loops}
        bulging = {loop.statement for trace, loop in loops if _bulges(trace, loop)}
        for longest, overrun in _LONGEST_PERIODS.items():
            windows, least = {}, {loop: min(period, longest) for loop, period in periods.items()}
            if overrun < math.inf:
                least = {loop: n for loop, n in least.items() if loop not in bulging}
            if _cut(whole, budget, least, windows) <= overrun * budget:
                break
    return windows


def _body(trace: Trace, block: Block, at: Typical) -> _Body:
    own, loops = 0.0, []
    for s in block:
        own += sum(touch.offset.lanes or 1 for touch in (*trace.reads[s], *trace.writes[s]))
        if isinstance(s, For):
            trips, body = at.trips(s), _body(trace, s.body, at.inside(s))
            loops.append(_Loop(s, trips, body, trips * max(body.accesses, 1), at))
        else:
            sides = (s.body, s.otherwise) if isinstance(s, If) else (children(s),)
            inner = [_body(trace, side, at) for side in sides]
            own += max(side.own for side in inner)
            loops += [loop for side in inner for loop in side.loops]
    return _Body(own, loops)


def _bulges(trace: Trace, loop: _Loop) -> bool:
    """Beside its second iteration and its last but one, which no tail shortens."""
    if loop.trips <= 4:
        return False
    ends = (loop.at.inside(loop.statement, n) for n in (1, loop.trips - 2))
    mean = sum(_body(trace, loop.statement.body, end).accesses for end in ends) / 2
    return loop.body.accesses > _BULGE * mean


def _every_loop(body: _Body) -> Iterator[_Loop]:
    for loop in body.loops:
        yield loop
        yield from _every_loop(loop.body)


def _period(trace: Trace, loop: For) -> int:
    """In iterations. A loop that moves along a row of floats misses in one of every 16."""
    period = 2
    for s in statements(loop.body):
        for storage, offset, *_ in (*trace.reads[s], *trace.writes[s]):
            base = lane_offsets(offset, offset.lanes).base if offset.lanes else offset
            if (slope := index.slope(base, loop.depth)) is None or offset.uses & MEMORY:
                period = max(period, _UNKNOWN_PERIOD)
            elif 0 < (step := abs(slope) * storage.type.bytes) < LINE_BYTES:
                period = max(period, LINE_BYTES // math.gcd(step, LINE_BYTES))
    return period


def _cut(body: _Body, budget: float, least: Windows, windows: Windows) -> float:
    """Share a budget among the loops of a body, and give the accesses that remain.

    What a short loop leaves of its share goes to the longer ones. One that has no `least` window
    runs whole.
    """
    spent = body.own
    for left, loop in zip(
        range(len(body.loops), 0, -1),
        sorted(body.loops, key=lambda loop: loop.accesses),
        strict=True,
    ):
        share, each = max(budget - spent, 0) / left, max(loop.body.accesses, 1)
        trips = loop.trips
        over = loop.accesses > share or (not trips and loop.statement.extent.hi * each > share)
        if over and loop.statement in least:
            window = max(least[loop.statement], floor_power((share / each - 1) / 4))
            windows[loop.statement], trips = window, min(trips, 4 * window + 1)
        if max(trips, 1) * each > share:
            each = max(_cut(loop.body, share / max(trips, 1), least, windows), 1)
        spent += trips * each
    return spent
