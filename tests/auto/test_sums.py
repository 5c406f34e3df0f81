"""Products and long sums: where their vectors run, what is packed, and how they are cut."""

import random

import numpy as np
import pytest

import loopc as hl
from loopc import _tooling
from loopc.api.automatic import scheduling_problem
from loopc.auto.scheduling import designer_for
from loopc.runtime.memory import poisoned
from support.unscheduled import data, plain_answer, x, y

AVX2, ZEN4 = "x86-64-linux-avx2", "x86-64-linux-tune_znver4-avx512_zen4"


def planned(out, sizes, target=AVX2, **options):
    schedule = hl.autoschedule(out, sizes, target=target, cores=2, **options)
    return hl.lower(out, sizes, schedule, target=target, cores=2)


def product(cut, n=512):
    a, b, k = data("a", (n, n)), data("b", (n, n)), hl.RDom([(0, n)], "k")
    j, (left, term, acc, out) = hl.Var("j"), hl.funcs("left term acc out")
    left[j, x, y] = a[j, y]
    term[j, x, y] = b[x, j] * (left[j, x, y] if cut == "term and factor" else a[j, y])
    acc[x, y] = 0.0
    acc[x, y] += term[k.x, x, y] if cut else b[x, k.x] * a[k.x, y]
    out[x, y] = acc[x, y]
    return out, [n, n]


@pytest.mark.parametrize("cut", ["term", "term and factor"])
def test_a_product_gets_the_same_inner_loop_however_it_is_cut_into_funcs(cut):
    def inner_loop(way):
        plan = planned(*product(way))
        demands = _tooling.estimate(plan).demands
        busiest = demands[max(demands, key=lambda run: run.points)].instructions
        return busiest.multiplies, busiest.simple, round(busiest.loads, -4)

    assert inner_loop(cut) == inner_loop("")
    out, sizes = product(cut, 96)
    strict, free = (hl.autoschedule(out, sizes, reassociate=flag) for flag in (False, True))
    expected = plain_answer(out, sizes)
    np.testing.assert_array_equal(hl.lower(out, sizes, strict).compile()(), expected)
    np.testing.assert_allclose(hl.lower(out, sizes, free).compile()(), expected, rtol=1e-5)


@pytest.mark.parametrize("strict", [False, True])
def test_a_factored_sum_fuses_an_inlined_product_unless_that_is_strict(strict):
    (term, out), k = hl.funcs("term out"), hl.RDom([(0, 8)], "k")
    value = data("a", (8,))[x] * data("b", (8,))[x]
    term[x] = hl.strict_float(value) if strict else value
    out[()] += term[k.x]
    for schedule in ("", "part = out.update(0).rfactor(k.x, u)\npart.compute_root()"):
        text = _tooling.lowered_text(hl.lower(out, [], schedule, target=AVX2))
        assert ("fma(" in text) == (bool(schedule) and not strict)


@pytest.mark.parametrize(
    ("schedule", "fused"),
    [
        ("out.update(0).atomic().reorder(k.y, k.x)", 1),
        ("out.update(0).specialize(wide).atomic().reorder(k.y, k.x)", 0),
    ],
)
def test_only_the_update_and_the_branch_that_reorder_a_sum_fuse_its_product(schedule, fused):
    (term, out), k = hl.funcs("term out"), hl.RDom([(0, 4), (0, 2)], "k")
    wide = hl.Param(hl.Bool(), "wide", False)
    term[x] = data("a", (8,))[x] * data("b", (8,))[x]
    out[()] = hl.f32(wide)
    out[()] += term[k.x + 4 * k.y]
    out[()] += term[k.x + k.y]
    assert _tooling.lowered_text(hl.lower(out, [], schedule, target=AVX2)).count("fma(") == fused


def byte_product(n=256):
    a, b, k = data("a", (n, n), np.uint8), data("b", (n, n), np.int8), hl.RDom([(0, n)], "k")
    out = hl.Func("out")
    out[x, y] = hl.sum(hl.i32(a[k.x, y]) * hl.i32(b[x, k.x]))
    return out, [n, n]


@pytest.mark.parametrize(
    ("target", "instruction"), [(AVX2, "vpmaddwd"), (ZEN4, "vpdpbusd")], ids=["pairs", "fours"]
)
def test_a_product_of_bytes_uses_dot_products_on_a_packed_operand(target, instruction):
    plan = planned(*byte_product(), target)
    assert "b.in_(sum)" in str(plan.schedule)
    assert instruction in plan.compile().assembly


def gram(samples, size=48):
    a, b = (data(name, (samples, size)) for name in "ab")
    out, k = hl.Func("out"), hl.RDom([(0, samples)], "k")
    out[x, y] = hl.sum(a[y, k.x] * b[x, k.x])
    return out, [size, size]


def test_a_long_product_is_cut_into_blocks_that_suit_the_targets_cache():
    def terms(cache):
        features = planned(*gram(1 << 16), hl.Target(AVX2, caches=[32 << 10, cache])).features
        update = features["sum_intm.update(0)"]
        return update.points_computed_per_production / update.unrolled_loop_extent / 8

    assert terms(256 << 10) * 64 <= 256 << 10
    assert terms(2 << 20) > terms(256 << 10)
    assert "rfactor" not in str(planned(*gram(1 << 16), reassociate=False).schedule)


def test_a_tile_takes_several_rows_of_an_image_that_vectors_do_not_divide():
    c, out, r = hl.Var("c"), hl.Func("out"), hl.RDom([(0, 3), (0, 3), (0, 32)], "r")
    taps, image = data("taps", (48, 32, 3, 3)), data("image", (32, 26, 10))
    out[x, y, c] = hl.sum(taps[r.x, r.y, r.z, c] * image[x + r.x, y + r.y, r.z])
    update = planned(out, [8, 24, 48]).features["sum.update(0)"]
    assert update.bytes_at_production == 12 * 32


def random_product(rng):
    """Small whole numbers, so that every order of the sum gives one answer."""
    m, n, depth = (rng.choice([5, 16, 37, 64]) for _ in range(3))
    depth = max(depth, -(-(1 << 14) // (m * n))) + rng.choice([0, 16, 31])
    types = rng.choice([("float32",) * 2, ("uint8", "int8"), ("int16",) * 2, ("float64",) * 2])
    numbers, k = np.random.default_rng(m), hl.RDom([(0, depth)], "k").x
    arrays = [
        numbers.integers(0, 9, (size, depth)).astype(t)
        for size, t in zip((m, n), types, strict=True)
    ]
    factors = []
    for name, array, var in zip("ab", arrays, (y, x), strict=True):
        turned = rng.random() < 0.5
        source = hl.Buffer(array.T.copy() if turned else array, name=name)
        value = source[var, k] if turned else source[k, var]
        factors.append(value if types[0][0] == "f" else hl.i32(value))
    out = hl.Func("out")
    if rng.random() < 0.3:
        out[x, y] += factors[0] * factors[1]
    else:
        out[x, y] = hl.sum(factors[0] * factors[1])
    return out, [n, m], arrays[0].astype(int) @ arrays[1].astype(int).T


@pytest.mark.parametrize("seed", range(8))
def test_every_way_to_run_a_random_product_gives_its_answer(seed):
    out, sizes, expected = random_product(random.Random(seed))
    small = hl.Target("host", caches=[1 << 10, 2 << 10])  # so that it is cut into blocks
    designer = designer_for(scheduling_problem(out, sizes, target=small if seed % 2 else "host"))
    answers = designer.design().answers
    ways = [{}] + [
        {question: option}
        for question, (chosen, options) in answers.items()
        if question.topic in ("vectors along", "blocks")
        for option in options
        if option != chosen
    ]
    assert len(ways) > 1
    for overrides in ways:
        with poisoned():
            result = hl.lower(out, sizes, designer.design(overrides).schedule).compile()()
        np.testing.assert_array_equal(result, expected, str(overrides))


@pytest.mark.parametrize("target", [AVX2, ZEN4])
@pytest.mark.parametrize("rows", [32, 64, 128])
def test_partial_sums_are_stored_along_their_vectors_when_the_total_is_not(target, rows):
    (j, i), out, k = hl.vars("j i"), hl.Func("out"), hl.RDom([(0, 3072)], "k")
    out[j, i] = hl.sum(data("left", (rows, 3072))[k.x, i] * data("right", (768, 3072))[k.x, j])
    caches = [(32 << 10, 8), (1 << 20, 8), (32 << 20, 16)]
    plan = planned(out, [768, rows], hl.Target(target, caches=caches))
    assert plan.compile().assembly.count("shuf") < 100
