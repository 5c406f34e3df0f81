"""Intervals in terms of symbols hold every value, and do not grow with the symbols' ranges."""

import random

import pytest

from loopc.ir import build, index
from loopc.ir.expr import COORDS, Coord, const, evaluate, node
from loopc.ir.intervals import Interval, intervals
from loopc.ir.ops import Op
from loopc.ir.symbols import SymbolId, symbol
from loopc.ir.types import I32, INDEX

MOST = 1 << 22
VARIABLES = [node(Op.COORD, INDEX, (), Coord(n, f"v{n}", -MOST, MOST)) for n in range(2)]
STARTS = [symbol(SymbolId("a", "min", n), -MOST, MOST - 8, 0) for n in range(2)]
DOMAIN = [Interval(start, index.plus(start, 5)) for start in STARTS]
u, v = VARIABLES


def on_bits(op, mask):
    return build.cast(INDEX, build.binary(op, build.cast(I32, u), const(I32, mask)))


CASES = {
    "product": index.mul(u, v),
    "square": index.mul(u, u),
    "quotient": index.div(u, v),
    "quotient by a positive": index.div(u, index.maximum(v, index.ONE)),
    "quotient by a natural": index.div(u, index.maximum(v, index.ZERO)),
    "remainder": index.mod(u, v),
    "or": on_bits(Op.OR, 5),
    "xor": on_bits(Op.XOR, 1),
    "and": on_bits(Op.AND, ~6),
}


@pytest.mark.parametrize("name", CASES)
def test_the_ends_hold_every_value_and_stay_near(name):
    e, rng = CASES[name], random.Random(name)
    (ends,) = intervals([e], COORDS, lambda var: DOMAIN[var.value.number])
    for _ in range(40):
        starts = {start: rng.randint(-12, 9) for start in STARTS}
        lo, hi = (evaluate(end, starts.get) for end in ends)
        first, second = (range(start, start + 6) for start in starts.values())
        values = [evaluate(e, {u: a, v: b}.get) for a in first for b in second]
        assert -200 < lo <= min(values) <= max(values) <= hi < 200
