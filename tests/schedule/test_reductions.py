"""rfactor, and the order in which an update's iterations may run."""

import itertools
import operator
import pickle
import random

import numpy as np
import pytest

import loopc as hl
from loopc.schedule.dependences import OrderError

DATA = np.random.default_rng(1).integers(0, 4, (7, 10)).astype(np.int32)


def reduction(start, step, *, where=None, dtype=np.int32):
    x, f, r = hl.Var("x"), hl.Func("f"), hl.RDom([(0, 10), (0, 7)], "r")
    value = hl.Buffer(DATA.astype(dtype), "src")[r.x, r.y]
    if where:
        r.where(where(r))
    f[x] = start
    f[x] = step(f[x], value, r)
    return f


def run(f, schedule=""):
    return np.array(hl.lower(f, [2], schedule).compile()()).tolist()


TOP = 2**31 - 1
COMMUTATIVE = {
    "sum": (5, lambda f, v, r: v + f - r.x),
    "product": (3, lambda f, v, r: f * (v | 1)),
    "max": (-9, lambda f, v, r: hl.max(f, v - r.y - 5)),
    "min by select": (9, lambda f, v, r: hl.select(v < f, v, f)),
    "and": (-1, lambda f, v, r: f & (v | 6)),
    "xor": (1, lambda f, v, r: f ^ (v << r.y)),
    "count": (0, lambda f, v, r: hl.select(v > 1, f + 1, f)),
    "narrow": (hl.u8(7), lambda f, v, r: hl.u8(hl.i32(f) + v * 99)),
    "difference twice": (4, lambda f, v, r: v - (r.x - f)),
    "growth": (1, lambda f, v, r: f + f * v),
    "doubling": (3, lambda f, v, r: f << hl.u8(v == 3)),
    "max of two": (0, lambda f, v, r: hl.min(hl.max(f, v), hl.max(f, r.x))),
    "any": (False, lambda f, v, r: hl.select(v + r.x == 12, True, f)),
    "all": (True, lambda f, v, r: hl.select(f, v + r.x != 12, False)),
    "saturating sum": (hl.u8(7), lambda f, v, r: hl.saturating_add(hl.u8(v * 9), f)),
    "saturating cast": (hl.u8(7), lambda f, v, r: hl.u8_sat(hl.u16(f) + hl.u8(v))),
    "capped sum": (hl.u8(200), lambda f, v, r: hl.u8(hl.min(hl.i32(f) + hl.u8(v), 99))),
    "sum by select": (
        hl.u8(90),
        lambda f, v, r: hl.select(f > 255 - hl.u8(v * 2), hl.u8(255), f + hl.u8(v * 2)),
    ),
    "tuple": ((0, 9), lambda f, v, r: (f[0] + v, hl.min(f[1], v + r.x))),
    "complex": ((1, 0), lambda f, v, r: (f[0] * v - f[1] * (r.x + 1), f[0] * (r.x + 1) + f[1] * v)),
}
ORDERED = {
    "first least": (
        (9, -1),
        lambda f, v, r: (hl.min(f[0], v), hl.select(v < f[0], r.x + 10 * r.y, f[1])),
    ),
    "last greatest": (
        (0, -1),
        lambda f, v, r: (hl.max(v, f[0]), hl.select(f[0] > v, f[1], r.x + 10 * r.y)),
    ),
    "last value": (7, lambda f, v, r: v + r.x * r.y),
    "least, greatest and sum": (
        (9, -1, -1, -1, 0),
        lambda f, v, r: (
            hl.select(f[0] <= v, f[0], v),
            hl.select(v < f[0], r.x + 10 * r.y, f[1]),
            hl.select(v >= f[3], r.x + 10 * r.y, f[2]),
            hl.max(f[3], v),
            f[4] + v,
        ),
    ),
    "last of all ties": (
        (TOP, -1),
        lambda f, v, r: (hl.min(f[0], v * 0 + TOP), hl.select(v * 0 + TOP <= f[0], r.y, f[1])),
    ),
}
OUTER = [
    "rfactor(r.y, u)",
    "split(r.y, o, i, 3).rfactor(o, u)",
    "fuse(r.x, r.y, t).split(t, o, i, 16).rfactor(o, u)",
]
INNER = [
    "rfactor(r.x, u)",
    "split(r.x, o, i, 4).rfactor([(i, u), (r.y, w)])",
    "fuse(r.x, r.y, t).split(t, o, i, 8).rfactor(i, u)",
]
TRANSPOSED = "fuse(r.y, r.x, t).rfactor(t, u)"


@pytest.mark.parametrize("where", [None, lambda r: r.x + 2 * r.y < 7, lambda r: r.x * r.y == 11])
@pytest.mark.parametrize("name", [*COMMUTATIVE, *ORDERED])
def test_rfactor_keeps_the_answer(name, where):
    f = reduction(*(COMMUTATIVE | ORDERED)[name], where=where)
    expected = run(f)
    for calls in OUTER + INNER + [TRANSPOSED] * (name in COMMUTATIVE):
        text = f"part = f.update(0).{calls}\npart.compute_root().update(0).parallel(u)"
        assert run(f, text) == expected, calls


def test_rfactor_will_not_lose_an_order_that_the_answer_needs():
    running = reduction((1, 2), lambda f, v, r: (f[0] + v, f[0] + r.x))
    for calls in (*OUTER, INNER[0]):
        assert run(running, f"f.update(0).{calls}") == run(running)
    for f, calls in ((running, INNER[1]), (reduction(*ORDERED["first least"]), TRANSPOSED)):
        with pytest.raises(hl.HalideError, match="depends on its order"):
            run(f, f"f.update(0).{calls}")


@pytest.mark.parametrize("place", ["compute_root()", "compute_at(argmin, x)", "compute_inline()"])
def test_an_argmin_in_lanes_finds_the_first_of_equal_values_and_passes_over_nan(place):
    data = np.array([5, np.nan, 3, 9, 9, 4, 1, 8, 1, 1, np.nan], np.float32)
    x, out, r = hl.Var("x"), hl.Func("out"), hl.RDom([(0, 11)], "r")
    out[x] = hl.argmin(hl.Buffer(data, "src")[r.x] + x)[0]
    text = "part = argmin.update(0).split(r.x, o, i, 4).rfactor(i, u)"
    assert run(out, f"{text}\npart.{place}.update(0).vectorize(u, 4)") == [6, 6]


def random_update(rng, type_):
    """A step that combines the old value with others in a few random ways, often associative."""
    operators = [operator.add, operator.sub, operator.mul, operator.and_, operator.or_]
    operators += [operator.xor, hl.min, hl.max, hl.saturating_add]
    chosen = rng.sample(operators, 2)

    def build(f, v, r, depth):
        if not depth:
            return f
        other = hl.cast(type_, rng.choice([v * 37, r.x - v, 200, 1, 0, v]))
        a, b = build(f, v, r, depth - 1), rng.choice([other, other, build(f, v, r, depth - 1)])
        if (kind := rng.random()) < 0.15:
            return hl.select(rng.choice([v > 1, a < b]), a, b)
        if kind < 0.3:
            wide = hl.cast(rng.choice([hl.Int(32), hl.UInt(16)]), a) + hl.u8(v)
            return hl.cast(type_, hl.min(wide, rng.choice([100, 255, 300])))
        return rng.choice(chosen)(*rng.sample([a, b], 2))

    return lambda f, v, r: build(f, v, r, rng.randint(1, 2))


def test_whatever_rfactor_takes_keeps_its_answer():
    taken = 0
    for seed in range(250):
        rng = random.Random(seed)
        type_ = rng.choice([hl.UInt(8), hl.UInt(8), hl.Int(8), hl.Int(32)])
        where = rng.choice([lambda r: r.x + r.y < 3, lambda r: r.x * r.y == 11, lambda r: r.x < 99])
        f = reduction(hl.cast(type_, rng.randint(0, 255)), random_update(rng, type_), where=where)
        if not f.rvars():
            continue
        try:
            factored = run(f, f"f.update(0).{rng.choice(OUTER + INNER)}")
        except hl.HalideError as error:
            assert "not known to be associative" in str(error)
        else:
            taken += 1
            assert factored == run(f), seed
    assert taken > 40


def test_rfactor_may_keep_no_rvar():
    assert run(reduction(0, lambda f, v, r: f + v), "f.update(0).rfactor([])") == [DATA.sum()] * 2


def test_rfactor_takes_argmax():
    x, out, r = hl.Var("x"), hl.Func("out"), hl.RDom([(0, 10), (0, 7)], "r")
    out[x] = hl.argmax(hl.Buffer(DATA, "src")[r.x, r.y] + x)[1]
    assert run(out, "argmax.update(0).rfactor(r.y, u)") == [DATA.argmax() // 10] * 2


@pytest.mark.parametrize(
    "step",
    [
        lambda f, v, r: v - f,
        lambda f, v, r: f * 2 + v,
        lambda f, v, r: f + f + v,
        lambda f, v, r: hl.min(f + v, 9),
        lambda f, v, r: hl.i32(hl.u8(f)) + v,
        lambda f, v, r: hl.select(f > 3, f + v, f),
        lambda f, v, r: hl.select(v > 1, f + 1, 0),
        lambda f, v, r: hl.saturating_add(f, v - 2),
        lambda f, v, r: hl.max(f + v, f + 1),
    ],
)
def test_rfactor_refuses_what_is_not_associative(step):
    with pytest.raises(hl.HalideError, match="not known to be associative"):
        run(reduction(0, step), "f.update(0).rfactor(r.y, u)")


def test_a_float_sum_is_reordered_only_when_asked(resolved):
    swap = "f.update(0).reorder(r.y, r.x)"
    integers = reduction(0, lambda f, v, r: f + v)
    floats = reduction(0.0, lambda f, v, r: f + v, dtype=np.float32)
    assert run(integers, swap) == run(floats, swap + ".atomic()") == [DATA.sum()] * 2
    with pytest.raises(hl.HalideError, match=r"Floats round differently.*atomic\(\)"):
        run(floats, swap)
    assert resolved(floats, swap + ".atomic()").reassociated == {("f", 1)}
    assert resolved(floats, "f.update(0).rfactor(r.y, u)").reassociated == {("f", 1), ("f_intm", 1)}
    assert not resolved(floats, "f.update(0).atomic()").reassociated
    assert not resolved(integers, "f.update(0).rfactor(r.y, u)").reassociated


def test_a_race_is_shown_by_two_iterations():
    x, f, r = hl.Var("x"), hl.Func("f"), hl.RDom([(3, 8)], "r")
    f[x] = x
    f[r.x] = f[r.x - 3] + 1
    with pytest.raises(OrderError) as caught:
        hl.lower(f, [11], "f.update(0).vectorize(r.x, 4)")
    conflict = pickle.loads(pickle.dumps(caught.value)).conflict
    assert (conflict.first, conflict.second) == ({"r.x": 3}, {"r.x": 6})
    assert "iteration (r.x = 3) writes f[3], and then (r.x = 6) reads it" in str(caught.value)
    kernel = hl.lower(f, [11], "f.update(0).vectorize(r.x, 3)").compile()
    assert list(kernel()) == [0, 1, 2, 1, 2, 3, 2, 3, 4, 3, 4]


def test_dependences_that_the_solver_cannot_settle_are_refused(monkeypatch):
    monkeypatch.setattr("loopc.schedule.conflicts._MOST_OPERATIONS", 100)
    x, f, r = hl.Var("x"), hl.Func("unsettled"), hl.RDom([(0, 8)], "r")
    f[x] = x
    f[r.x] = f[r.x + 8] + 1
    with pytest.raises(hl.HalideError, match="too intricate to settle"):
        hl.lower(f, [16], "unsettled.update(0).parallel(r.x)")


def test_a_scatter_races_unless_it_is_atomic():
    x, f, r = hl.Var("x"), hl.Func("f"), hl.RDom([(0, 10), (0, 7)], "r")
    f[x] = 0
    f[hl.Buffer(DATA, "src")[r.x, r.y] % 2] += 1
    with pytest.raises(hl.HalideError, match=r"may write f\[\?\].*\n.*rfactor.*atomic"):
        run(f, "f.update(0).parallel(r.y)")
    assert run(f, "f.update(0).atomic().parallel(r.y)") == np.bincount(DATA.flat[:] % 2).tolist()


@pytest.mark.parametrize("seed", range(130))
def test_dependences_are_exact(seed):
    """Every pair of iterations is tried by brute force."""
    rng = random.Random(seed)
    a, b, c, d, e, limit = (rng.randint(-3, 4) for _ in range(6))
    scale = rng.choice([2**30, 2**31 - 1, 3**19])

    def wrapped(n):
        return (n * scale if isinstance(n, hl.Expr) else (n * scale + 2**31) % 2**32 - 2**31) % 7

    def byte(n):
        return hl.i32(hl.u8(n * 64)) if isinstance(n, hl.Expr) else n * 64 % 256

    bend = rng.choice([lambda n: n, lambda n: n // 2, lambda n: n % 5, wrapped, byte])
    factor, order, at_once = rng.randint(1, 3), rng.sample("oiy", 3), rng.choice([*"oiy", None])

    def write(x, y):
        return bend(a * x + 5 * b * y)

    def read(x, y):
        return c * x + 5 * d * y + e

    def counters(x, y):
        return [{"o": (x - 1) // factor, "i": (x - 1) % factor, "y": y}[n] for n in reversed(order)]

    def upset(p, q):
        touch = write(*p) in (write(*q), read(*q)) or read(*p) == write(*q)
        pairs = zip(reversed(order), counters(*p), counters(*q), strict=True)
        loop, first, second = next(pair for pair in pairs if pair[1] != pair[2])
        return touch and (loop == at_once or first > second)

    points = [(x, y) for y in range(3) for x in range(1, 5) if x - y > limit - 2]
    illegal = any(upset(p, q) for p, q in itertools.combinations(points, 2))

    v, f, out, r = hl.Var("v"), hl.Func("f"), hl.Func("out"), hl.RDom([(1, 4), (0, 3)], "r")
    r.where(r.x - r.y > limit - 2)
    f[v] = v
    f[write(r.x, r.y)] = f[read(r.x, r.y)] * 3 + 1
    out[v] = f[v]
    text = f"f.update(0).rename(r.y, y).split(r.x, o, i, {factor}).reorder({', '.join(order)})"
    text += f".parallel({at_once})" * bool(at_once)
    if not illegal:
        hl.lower(out, [4], text + "\nf.compute_root()")
        return
    with pytest.raises(OrderError) as caught:
        hl.lower(out, [4], text + "\nf.compute_root()")
    conflict = caught.value.conflict
    assert upset(tuple(conflict.first.values()), tuple(conflict.second.values()))
