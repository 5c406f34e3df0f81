"""rfactor, and the order in which an update's iterations may run."""

import itertools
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
    "fuse(r.y, r.x, t).rfactor(t, u)",
]


@pytest.mark.parametrize("where", [None, lambda r: r.x + 2 * r.y < 7])
@pytest.mark.parametrize("name", [*COMMUTATIVE, *ORDERED])
def test_rfactor_keeps_the_answer(name, where):
    f = reduction(*(COMMUTATIVE | ORDERED)[name], where=where)
    expected = run(f)
    for calls in OUTER + INNER * (name in COMMUTATIVE):
        text = f"part = f.update(0).{calls}\npart.compute_root().update(0).parallel(u)"
        assert run(f, text) == expected, calls


@pytest.mark.parametrize("calls", INNER)
def test_rfactor_will_not_reorder_ties(calls):
    with pytest.raises(hl.HalideError, match="settles ties by order"):
        run(reduction(*ORDERED["first least"]), f"f.update(0).{calls}")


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
        lambda f, v, r: v,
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
    assert resolved(floats, swap + ".atomic()").reassociated == {"f"}
    assert resolved(floats, "f.update(0).rfactor(r.y, u)").reassociated == {"f", "f_intm"}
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


def test_a_scatter_races_unless_it_is_atomic():
    x, f, r = hl.Var("x"), hl.Func("f"), hl.RDom([(0, 10), (0, 7)], "r")
    f[x] = 0
    f[hl.Buffer(DATA, "src")[r.x, r.y] % 2] += 1
    with pytest.raises(hl.HalideError, match=r"may write f\[\?\].*\n.*rfactor.*atomic"):
        run(f, "f.update(0).parallel(r.y)")
    assert run(f, "f.update(0).atomic().parallel(r.y)") == np.bincount(DATA.flat[:] % 2).tolist()


@pytest.mark.parametrize("seed", range(80))
def test_dependences_are_exact(seed):
    """Every pair of iterations is tried by brute force."""
    rng = random.Random(seed)
    a, b, c, d, e, limit = (rng.randint(-3, 4) for _ in range(6))
    bend = rng.choice([lambda n: n, lambda n: n // 2, lambda n: n % 5])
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
