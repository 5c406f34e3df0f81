import pickle
import random

import pytest

from loopc.ir import build, index
from loopc.ir.expr import const, evaluate
from loopc.ir.extremes import greatest, least
from loopc.ir.intervals import between, intervals
from loopc.ir.ops import Op
from loopc.ir.text import show
from loopc.ir.types import F32, I32

RANGES = [(0, 11), (0, 7), (-3, 4)]
XO, XI, Y = VARS = [index.loop_var(d, n, *RANGES[d]) for d, n in enumerate(["xo", "xi", "y"])]
RULES = {
    index.add: lambda a, b: a + b,
    index.sub: lambda a, b: a - b,
    index.mul: lambda a, b: a * b,
    index.div: lambda a, b: (a - a % abs(b)) // b if b else 0,
    index.mod: lambda a, b: a % abs(b) if b else 0,
    index.minimum: min,
    index.maximum: max,
}


def random_index(rng, depth):
    """A simplified expression, and a function that does the same sum without simplifying."""
    if depth == 0 or rng.random() < 0.15:
        place, factor = rng.randrange(3), rng.choice([1, 1, 2, 8, -1])
        return index.times(VARS[place], factor), lambda point: factor * point[place]
    rule = rng.choice([*RULES, index.add, index.sub])
    a, first = random_index(rng, depth - 1)
    if rng.random() < 0.5:
        k = rng.choice([-3, 0, 1, 2, 3, 4, 8, 16, 20])
        return rule(a, index.number(k)), lambda point: RULES[rule](first(point), k)
    b, second = random_index(rng, depth - 1)
    return rule(a, b), lambda point: RULES[rule](first(point), second(point))


def value_at(e, point):
    return evaluate(e, lambda var: point[var.value.depth])


@pytest.mark.parametrize("seed", range(4))
def test_simplified_indices_keep_their_values_and_stay_in_their_bounds(seed):
    rng = random.Random(seed)
    for _ in range(250):
        e, plain = random_index(rng, 4)
        for _ in range(12):
            point = [rng.choice([lo, hi, rng.randint(lo, hi)]) for lo, hi in RANGES]
            assert value_at(e, point) == plain(point), show(e)
            assert e.lo <= least(e) <= plain(point) <= greatest(e) <= e.hi, show(e)


def test_an_interval_holds_every_value_and_shrinks_with_its_variable():
    rng = random.Random(0)
    for _ in range(400):
        e, plain = random_index(rng, 3)
        lo, hi = sorted(rng.sample(range(8), 2))
        part, whole = (
            intervals([e], index.loop_bit(1), lambda _, ends=ends: between(*ends))[0]
            for ends in ((lo, hi), (0, 7))
        )
        point = [rng.randint(*RANGES[0]), rng.randint(lo, hi), rng.randint(*RANGES[2])]
        ends = [value_at(end, point) for end in (whole.lo, part.lo, part.hi, whole.hi)]
        assert ends[0] <= ends[1] <= plain(point) <= ends[2] <= ends[3], show(e)


def test_equal_sums_are_one_node():
    assert index.add(index.plus(XO, 1), Y) is index.plus(index.add(Y, XO), 1)
    assert index.sub(index.plus(XO, 1), XO) is index.ONE


def test_division_takes_a_split_loop_apart():
    x = index.add(index.times(XO, 8), XI)
    assert show(index.div(x, 4)) == "2*xo + xi // 4"
    assert show(index.div(x, 16)) == "xo // 2"
    assert index.mod(x, 8) is XI


def test_the_extent_of_a_clamped_window_is_bounded():
    start = index.times(XO, 8)
    assert greatest(index.sub(index.minimum(index.plus(start, 7), index.number(90)), start)) == 7


def test_int32_arithmetic_that_may_wrap_is_not_cancelled():
    big = const(I32, 1 << 30)
    product = build.binary(Op.MUL, build.cast(I32, XO), big)
    assert value_at(build.binary(Op.DIV, product, big), [2, 0, 0]) == -2


def test_the_two_float_zeros_are_different_nodes():
    assert const(F32, 0.0) is not const(F32, -0.0)


def test_an_expression_comes_back_from_a_pickle_as_itself():
    e = index.minimum(index.add(XO, Y), XI)
    assert pickle.loads(pickle.dumps(e)) is e
