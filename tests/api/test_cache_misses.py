import math
import pickle
from collections import Counter, OrderedDict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loopc as hl
from loopc.api.cache_misses import simulate
from loopc.ir.hardware import checked_caches
from loopc.runtime.quiet import carry_on
from support.random_plans import random_plans
from support.small_pipelines import box_blur, histogram, product, transpose

x, y = hl.vars("x y")
CACHES = [(32 << 10, 8), (512 << 10, 8)]
HUGE = [(64 << 20, 16)]


def misses(out, sizes, schedule="", caches=CACHES, **options):
    return hl.lower(out, sizes, schedule, **options).cache_misses(caches=caches)


def with_budget(plan, budget, caches=CACHES):
    given = plan._program, plan._snapshot.inputs, plan.target, checked_caches(caches)
    return simulate(*given, carry_on, budget)


def test_a_transpose_misses_at_every_load_until_it_is_tiled():
    lines = 1024 * 1024 * 4 // 64
    plain = misses(transpose(), [1024, 1024])
    assert list(plain) == [{"src": 16 * lines, "out": lines}] * 2 and not plain.sampled
    tiled = misses(transpose(), [1024, 1024], "out.tile(x, y, xi, yi, 16, 16)")
    assert tiled[1] == {"src": lines, "out": lines}
    assert tiled[0]["src"] == 16 * lines  # its 16 rows share one set of 8 ways


def test_with_enough_ways_the_same_cache_has_no_conflicts():
    found = misses(transpose(), [256, 256], caches=[(32 << 10, 512)])
    assert list(found) == [{"src": 4096, "out": 4096}]


def by_hand(accesses, caches):
    """Each access is a name and an address."""
    sets = [[OrderedDict() for _ in range(size // 64 // ways)] for size, ways in caches]
    counts = [Counter() for _ in caches]
    for name, address in accesses:
        for (_, ways), level, count in zip(caches, sets, counts, strict=True):
            lines = level[address // 64 % len(level)]
            hit = lines.pop(address // 64, False)
            lines[address // 64] = True
            if hit:
                break
            count[name] += 1
            if len(lines) > ways:
                lines.popitem(last=False)
    return counts


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.sampled_from([32, 48, 64]),
    st.sampled_from([2, 4, 8, 16]),
    st.lists(st.tuples(st.integers(1, 12), st.integers(1, 5)), min_size=1, max_size=3),
)
def test_it_agrees_with_lru_worked_out_in_python(side, tile, shapes):
    caches = sorted((64 * sets * ways, ways) for sets, ways in shapes)
    src, out = 4096, 4096 * (2 + math.ceil(side * side * 4 / 4096))
    corners = [(a, b) for b in range(0, side, tile) for a in range(0, side, tile)]
    points = [(a + i, b + j) for a, b in corners for j in range(tile) for i in range(tile)]
    accesses = []
    for i, j in points:
        accesses += [("src", src + 4 * (i * side + j)), ("out", out + 4 * (j * side + i))]
    found = misses(transpose(), [side, side], f"out.tile(x, y, xi, yi, {tile}, {tile})", caches)
    assert list(found) == by_hand(accesses, caches)


def test_a_sliding_window_is_fetched_once_and_a_root_buffer_twice():
    sizes, vectors = [1024, 1022], "out.vectorize(x, 16)\nrows.vectorize(x, 16)"
    at_root = misses(box_blur(), sizes, f"{vectors}.compute_root()")
    assert at_root[1]["rows"] == 2 * 1024 * 32
    assert [own["rows"].misses[1] for own in at_root.stages.values()] == [1024 * 32] * 2
    assert misses(box_blur(), sizes, f"{vectors}.store_root().compute_at(out, y)")[1]["rows"] == 128


def test_a_sum_in_a_register_touches_no_memory():
    found = misses(product(64), [16, 16], "dot.compute_root()")
    touched = {name: traffic.bytes for name, traffic in found.stages["dot.update(0)"].items()}
    assert touched == {"left": 256 * 64 * 4, "right": 256 * 64 * 4, "dot": 256 * 2 * 4}


@pytest.mark.parametrize(
    "schedule",
    ["", "where.compute_root()", "where.compute_at(out, y).vectorize(x, 8)\nout.vectorize(x, 8)"],
)
@pytest.mark.parametrize("budget", [math.inf, 2000])
def test_data_decides_the_lines_of_a_lookup(schedule, budget):
    keys = np.tile(np.arange(64, dtype=np.uint8) % 5, (512, 1))
    where, out = hl.funcs("where out")
    where[x, y] = hl.i32(hl.Buffer(keys, "keys")[x, y]) * 32
    out[x, y] = hl.Buffer(np.zeros(8192, np.float32), "table")[where[x, y]]
    found = with_budget(hl.lower(out, [64, 512], schedule), budget, HUGE)
    assert (found[0]["table"], found[0]["out"], found.sampled) == (5, 2048, budget < math.inf)


def test_an_input_with_no_data_is_taken_to_be_noise():
    assert misses(histogram(64, 64), [256], "counts.compute_root()")[0]["counts"] == 16


def test_points_that_a_where_leaves_out_are_not_touched():
    out, r = hl.Func("out"), hl.RDom([(0, 256)], "r")
    r.where(hl.Buffer(np.arange(256) < 64, "flags")[r.x])
    out[x] = 0.0
    out[r.x] = 1.0
    assert misses(out, [256]).stages["out.update(0)"]["out"].bytes == 64 * 4


def test_nor_are_the_lanes_of_a_masked_tail():
    out = hl.Func("out")
    out[x, y] = hl.ImageParam(hl.Float(32), 2, "src")[x, y]
    schedule = "out.never_partition_all().vectorize(x, 64, TailStrategy.GuardWithIf)"
    touched = misses(out, [100, 3], schedule).stages["out"]
    assert (touched["src"].bytes, touched["out"].bytes) == (1200, 1200)


def triangle():
    out, r = hl.Func("out"), hl.RDom([(0, 600), (0, 600)], "r")
    r.where(r.x <= r.y)
    out[x] = 0.0
    out[r.y] += hl.ImageParam(hl.Float(32), 2, "a")[r.x, r.y]
    return out


def table(n):
    out, r = hl.Func("out"), hl.RDom([(1, n), (1, n)], "r")
    out[x, y] = hl.undef(hl.Int(32))
    out[r.x, r.y] = hl.min(out[r.x - 1, r.y], out[r.x, r.y - 1]) + 1
    return out


@pytest.mark.parametrize(
    ("out", "sizes", "schedule"),
    [
        (product(192), [192, 192], ""),
        (product(256), [256, 256], "dot.compute_root().update(0).reorder(j, k.x).vectorize(j, 8)"),
        (box_blur(), [1000, 700], "rows.compute_root()"),
        (box_blur(), [300, 200], "rows.compute_root()"),
        (box_blur(), [1000, 700], "out.tile(x, y, xi, yi, 50, 20)\nrows.compute_at(out, x)"),
        (transpose(), [1000, 1000], ""),
        (triangle(), [600], ""),
        (table(2048), [2049] * 2, "out.update(0).tile(r.x, r.y, xi, yi, 128, 64).skew(r.y, r.x)"),
    ],
)
def test_a_sample_of_a_twentieth_is_within_a_tenth_of_the_whole(out, sizes, schedule):
    plan, caches = hl.lower(out, sizes, schedule), [(16 << 10, 4), (512 << 10, 8), (4 << 20, 16)]
    whole = with_budget(plan, math.inf, caches)
    made = sum(run.points for run in plan._info.runs.values()) * 2
    part = with_budget(plan, made / 20, caches)
    assert part.sampled and not whole.sampled
    assert part.totals == pytest.approx(whole.totals, rel=0.1)


def test_a_long_program_is_sampled_and_says_so():
    found = misses(product(4096), [4096, 4096])
    assert found.sampled and "estimates" in str(found)
    assert found[0]["right"] == pytest.approx(4096**3, rel=0.01)
    assert pickle.loads(pickle.dumps(found)) == found


def test_random_schedules_fetch_each_line_of_an_output_once_from_a_huge_cache():
    checked = 0
    for seed, plan in random_plans(range(40)):
        found, sampled = plan.cache_misses(caches=[(1024, 2), *HUGE]), with_budget(plan, 50)
        assert all(found[0][name] >= lines for name, lines in found[1].items()), seed
        assert sampled[0].keys() == found[0].keys(), seed
        for name in plan._resolved.algorithm.outputs:
            own = [s for s in plan._program.storages if (s.name, s.role.name) == (name, "OUTPUT")]
            if sum(s.name == name for s in plan._program.storages) == len(own):
                least = sum(math.ceil(s.bytes / 64) for s in own)
                assert found[1].get(name, 0) >= least, seed
                checked += found[1].get(name, 0) == least
    assert checked > 25


def test_the_caches_are_the_targets_even_if_it_cannot_run_here():
    plan = hl.lower(transpose(), [64, 64], "out.vectorize(x, 8)", target="arm-64-linux")
    assert plan.cache_misses().caches == plan.target.caches
    assert plan.cache_misses()[-1] == {"src": 256, "out": 256}


@pytest.mark.parametrize(
    ("options", "caches", "words"),
    [
        ({}, [], "one to three levels"),
        ({}, [(100, 8)], "cannot have 8 ways"),
        ({}, [(1 << 40, 8)], "at most 4 GiB"),
        ({"target": "host-cuda"}, None, "Only a CPU's caches"),
    ],
)
def test_what_cannot_be_simulated_is_refused(options, caches, words):
    with pytest.raises(hl.HalideError, match=words):
        misses(transpose(), [8, 8], caches=caches, **options)


def test_a_checkpoint_stops_it_in_the_middle_of_a_step():
    plan, calls = hl.lower(product(4096), [4096, 4096]), []
    plan.cache_misses(caches=CACHES)  # so that nothing is left to compile

    def checkpoint():
        calls.append(1)
        if len(calls) > 8:
            raise KeyboardInterrupt

    given = plan._program, {}, plan.target, checked_caches(CACHES)
    with pytest.raises(KeyboardInterrupt):
        simulate(*given, checkpoint, 2e8)
