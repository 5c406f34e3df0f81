"""Coordinates in min and max keep their values, and their intervals hold all of them."""

import random

from loopc.ir import build, index
from loopc.ir.expr import COORDS, Coord, evaluate, node, walk
from loopc.ir.intervals import between, intervals
from loopc.ir.ops import Op
from loopc.ir.piecewise import envelope
from loopc.ir.types import BOOL, I32, INDEX

POINTS = range(-20, 61)
X = node(Op.COORD, INDEX, (), Coord(0, "x", POINTS[0], POINTS[-1]))


def zigzag(rng, depth):
    if not depth:
        return index.plus(index.times(X, rng.choice([1, 1, -1, 2])), rng.randint(-30, 30))
    a, b = zigzag(rng, depth - 1), zigzag(rng, rng.randrange(depth))
    test = rng.choice([index.below, index.equal])(zigzag(rng, 0), index.number(rng.randint(0, 9)))
    return rng.choice(
        [
            index.mod(a, rng.choice([33, 40, 70])),
            build.select(rng.choice([test, build.negate(test)]), a, b),
            index.minimum(a, b),
            index.sub(b, a),
            index.div(a, 2),
        ]
    )


def hull(coordinates, points):
    values = [evaluate(e, lambda _, at=at: at) for e in coordinates for at in points]
    return min(values), max(values)


def test_an_envelope_has_the_same_ends_at_every_point_and_bounds_every_stretch():
    rewritten = 0
    for seed in range(300):
        rng = random.Random(seed)
        given = tuple(zigzag(rng, rng.randint(1, 2)) for _ in range(rng.randint(1, 2)))
        found = envelope(given)
        rewritten += found != given and not any(e.op in (Op.MOD, Op.SELECT) for e in walk(found))
        assert all(hull(found, [at]) == hull(given, [at]) for at in POINTS), seed
        first, last = sorted(rng.sample(POINTS, 2))
        low, high = hull(given, range(first, last + 1))
        for form in (given, found):
            ends = intervals(form, COORDS, {X: between(first, last)}.get)
            assert min(lo.value for lo, _ in ends) <= low <= high <= max(hi.value for _, hi in ends)
    assert rewritten > 100


def int32_zigzag(rng, base, depth):
    def number(low, high):
        return build.const(I32, rng.randint(low, high))

    if not depth:
        return build.apply(Op.ADD, I32, (base, number(-30, 30)))
    a, b = int32_zigzag(rng, base, depth - 1), int32_zigzag(rng, base, rng.randrange(depth))
    test = build.apply(rng.choice([Op.LT, Op.LE, Op.EQ, Op.NE]), BOOL, (b, number(0, 9)))
    wrapping = build.apply(Op.MUL, I32, (b, build.const(I32, 1 << 28)))
    other = rng.choice([b, b, wrapping, build.apply(Op.MOD, I32, (b, number(30, 70)))])
    return build.select(test, *rng.sample([a, other], 2))


def test_an_envelope_of_selects_after_a_shift_has_the_same_values():
    rewritten = 0
    for seed in range(200):
        rng = random.Random(seed)
        base = build.apply(Op.SHR, I32, (build.cast(I32, X), build.const(I32, rng.randint(1, 2))))
        given = (build.cast(INDEX, int32_zigzag(rng, base, rng.randint(1, 2))),)
        found = envelope(given)
        rewritten += not any(e.op is Op.SELECT for e in walk(found))
        assert all(hull(found, [at]) == hull(given, [at]) for at in POINTS), seed
    assert rewritten > 80
